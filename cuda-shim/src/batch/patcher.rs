//! The kernel that patches a graph's arguments on the device.
//!
//! It is loaded once in each life of a context, and ends with that. Unloading it would make the drop
//! of some other object wait for the context's work.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use cuda_sys::driver::CUfunction;

use crate::error::{call, refuse};
use crate::{Context, Result, process};

const CALL: &str = "batch";

/// The id of a context's life, and that life's patcher.
type Slot = Mutex<Option<(u64, Patcher)>>;

/// By a context's handle. Each has its own lock, so that no load waits for another context's work.
static SLOTS: Mutex<BTreeMap<usize, Arc<Slot>>> = Mutex::new(BTreeMap::new());

/// Valid for as long as the context that it was asked for.
#[derive(Clone, Copy)]
pub(super) struct Patcher(usize);

impl Patcher {
    /// The first call for a context loads it, which waits for the context's work.
    #[track_caller]
    pub(super) fn of(context: &Context) -> Result<Self> {
        // This refuses a forked child, in which a thread that no longer exists may hold the lock.
        let _scope = context.enter(CALL, "context")?;
        let mut slots = SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = Arc::clone(slots.entry(context.raw().addr()).or_default());
        drop(slots);
        let (mut slot, life) =
            (slot.lock().unwrap_or_else(PoisonError::into_inner), context.state().id());
        match *slot {
            Some((id, patcher)) if id == life => Ok(patcher),
            // SAFETY: the scope holds the context.
            _ => Ok(slot.insert((life, unsafe { Self::load(context) }?)).1),
        }
    }

    /// It makes the driver's calls itself, since a `Module`'s may run others' drops under the lock.
    ///
    /// # Safety
    /// `context` is alive and current.
    #[track_caller]
    unsafe fn load(context: &Context) -> Result<Self> {
        process::require_driver(12040, CALL, "patching on the device")?;
        let device = context.device();
        if let (major @ ..7, minor) = device.compute_capability()? {
            refuse!(
                Unsupported,
                CALL,
                "patching on the device needs compute capability 7.0, and {device} has {major}.{minor}"
            );
        }
        let text = concat!(include_str!("patcher.ptx"), "\0");
        let (mut module, mut raw) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the caller's promise. The text is PTX that ends with a NUL, and the other pointers
        // are to locals.
        unsafe {
            call!(cuModuleLoadData(&mut module, text.as_ptr().cast())).and_then(|()| {
                call!(cuModuleGetFunction(&mut raw, module, c"cushim_patch_arguments".as_ptr()))
            })
        }
        .map_err(|error| error.about("loading the kernel that patches on the device"))?;
        Ok(Self(raw.expose_provenance()))
    }

    pub(super) fn raw(self) -> CUfunction {
        ptr::with_exposed_provenance_mut(self.0)
    }
}
