//! The structs of Arrow's C interfaces, under the names that it gives them.
//!
//! Each is released when it is dropped, and may be moved.

use std::ffi::{c_char, c_void};
use std::mem;

/// The type of an array. The default is a released one, for a producer to fill.
#[repr(C)]
#[derive(Debug)]
pub struct ArrowSchema {
    pub(super) format: *const c_char,
    pub(super) name: *const c_char,
    pub(super) metadata: *const c_char,
    pub(super) flags: i64,
    pub(super) n_children: i64,
    pub(super) children: *mut *mut ArrowSchema,
    pub(super) dictionary: *mut ArrowSchema,
    pub(super) release: Option<unsafe extern "C" fn(*mut ArrowSchema)>,
    pub(super) private_data: *mut c_void,
}

pub(super) const NULLABLE: i64 = 2;

#[repr(C)]
#[derive(Debug)]
pub(super) struct ArrowArray {
    pub(super) length: i64,
    pub(super) null_count: i64,
    pub(super) offset: i64,
    pub(super) n_buffers: i64,
    pub(super) n_children: i64,
    pub(super) buffers: *mut *const c_void,
    pub(super) children: *mut *mut ArrowArray,
    pub(super) dictionary: *mut ArrowArray,
    pub(super) release: Option<unsafe extern "C" fn(*mut ArrowArray)>,
    pub(super) private_data: *mut c_void,
}

/// An array's memory, its device, and the event to wait for. The default is a released one, for a
/// producer to fill.
#[repr(C)]
#[derive(Debug)]
pub struct ArrowDeviceArray {
    pub(super) array: ArrowArray,
    pub(super) device_id: i64,
    pub(super) device_type: i32,
    /// Null, or the address of a `CUevent`.
    pub(super) sync_event: *mut c_void,
    pub(super) reserved: [i64; 3],
}

// SAFETY: Arrow lets a consumer move these anywhere, and release them there.
unsafe impl Send for ArrowSchema {}
// SAFETY: a shared reference only reads what no longer changes.
unsafe impl Sync for ArrowSchema {}
// SAFETY: as for a schema.
unsafe impl Send for ArrowDeviceArray {}
// SAFETY: as for a schema.
unsafe impl Sync for ArrowDeviceArray {}

impl ArrowSchema {
    /// Whether it has been released, or moved from, or never filled.
    pub fn is_released(&self) -> bool {
        self.release.is_none()
    }
}

impl ArrowDeviceArray {
    /// Whether it has been released, or moved from, or never filled.
    pub fn is_released(&self) -> bool {
        self.array.release.is_none()
    }
}

impl Default for ArrowSchema {
    fn default() -> Self {
        // SAFETY: every field is an integer, a raw pointer or an optional function.
        unsafe { mem::zeroed() }
    }
}

impl Default for ArrowDeviceArray {
    fn default() -> Self {
        // SAFETY: every field is an integer, a raw pointer or an optional function.
        unsafe { mem::zeroed() }
    }
}

impl Drop for ArrowSchema {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the fields are private, so a producer set this one, for this struct.
            unsafe { release(self) }
        }
    }
}

impl Drop for ArrowArray {
    fn drop(&mut self) {
        if let Some(release) = self.release {
            // SAFETY: the fields are private, so a producer set this one, for this struct.
            unsafe { release(self) }
        }
    }
}
