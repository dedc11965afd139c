//! Sharing device memory and events with other processes on the same machine.

use std::ptr;

use bytemuck::{Pod, Zeroable};
use cuda_sys::driver::*;

use super::{Allocator, Buffer, Location, PointerInfo};
use crate::error::{call, refuse};
use crate::{Context, Error, Event, Result};

/// Names a buffer to another process, for as long as the buffer lives. Send it as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct IpcMemory {
    handle: [u8; 64],
    /// The driver shares whole allocations, of which a borrowed buffer may be a part.
    offset: u64,
    size: u64,
}

/// Names an event to another process, for as long as the event lives. Send it as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct IpcEvent([u8; 64]);

// SAFETY: both are integers with no padding.
unsafe impl Zeroable for IpcMemory {}
// SAFETY: as above.
unsafe impl Pod for IpcMemory {}
// SAFETY: as above.
unsafe impl Zeroable for IpcEvent {}
// SAFETY: as above.
unsafe impl Pod for IpcEvent {}

impl IpcMemory {
    /// Names `size` bytes, from `offset` on, of the allocation that a `CUipcMemHandle` or a
    /// `cudaIpcMemHandle_t` names. Arrow's wire format has those 64 bytes and the size, and no offset.
    pub fn from_driver_bytes(bytes: [u8; 64], offset: usize, size: usize) -> Self {
        Self { handle: bytes, offset: offset as u64, size: size as u64 }
    }

    /// The driver's own handle, which names a whole allocation, and the buffer's offset in that. The
    /// offset is zero unless the buffer was borrowed from within an allocation.
    pub fn to_driver_bytes(&self) -> ([u8; 64], usize) {
        (self.handle, self.offset as usize)
    }

    /// The buffer's size in bytes.
    pub fn size(&self) -> usize {
        self.size as usize
    }
}

impl IpcEvent {
    /// The event that a `CUipcEventHandle` or a `cudaIpcEventHandle_t` names.
    pub fn from_driver_bytes(bytes: [u8; 64]) -> Self {
        Self(bytes)
    }

    /// The driver's own handle.
    pub fn to_driver_bytes(&self) -> [u8; 64] {
        self.0
    }
}

fn cannot_open(error: Error) -> Error {
    if error.is_fatal() || error.is(CUDA_ERROR_OUT_OF_MEMORY) {
        return error;
    }
    error.because("the handle must come whole from another process that is still running")
}

impl<T: Pod> Buffer<T> {
    /// A handle with which another process opens this device memory. Pool memory is refused;
    /// [`Self::export_pooled`] shares that.
    ///
    /// # Safety
    /// The buffer outlives every opening, and the processes order their work on it.
    #[doc(alias = "cuIpcGetMemHandle")]
    #[track_caller]
    pub unsafe fn export_ipc(&self) -> Result<IpcMemory> {
        const CALL: &str = "cuIpcGetMemHandle";
        let _scope = self.context().enter(CALL, "buffer")?;
        match (self.location(), self.allocator()) {
            (Location::Device(_), Allocator::Pool | Allocator::ImportedPool) => {
                refuse!(
                    InvalidArgument,
                    CALL,
                    "pool memory can't be shared this way; allocate plain device memory, or share its pool"
                )
            }
            (Location::Device(_), Allocator::Virtual) => refuse!(
                InvalidArgument,
                CALL,
                "a growing buffer can't be shared; map shareable physical memory in each process"
            ),
            (Location::Device(_), _) => {}
            (other, _) => refuse!(
                InvalidArgument,
                CALL,
                "only device memory can be shared, and this is {other}"
            ),
        }
        let Some(base) = PointerInfo::of(self.start)?.base().filter(|_| self.view().size() != 0)
        else {
            refuse!(InvalidArgument, CALL, "an empty buffer has no memory to share");
        };
        let mut handle = CUipcMemHandle::default();
        // SAFETY: the allocation is alive, and the pointer is to a local.
        unsafe { call!(cuIpcGetMemHandle(&mut handle, base as u64)) }?;
        let (offset, size) = (self.start as u64 - base as u64, self.view().size() as u64);
        Ok(IpcMemory { handle: bytemuck::cast(handle.reserved), offset, size })
    }

    /// Opens another process's buffer, until dropped.
    ///
    /// # Safety
    /// The handle is from [`Self::export_ipc`], whose contract holds. The result outlives its work.
    #[doc(alias = "cuIpcOpenMemHandle")]
    #[track_caller]
    pub unsafe fn open_ipc(context: &Context, memory: &IpcMemory) -> Result<Self> {
        const CALL: &str = "cuIpcOpenMemHandle";
        let _scope = context.enter(CALL, "context")?;
        Self::require_whole_elements(CALL, memory.size)?;
        let handle = CUipcMemHandle { reserved: bytemuck::cast(memory.handle) };
        let mut base = 0;
        // SAFETY: the caller's promise. The mapping is ours to close, and is narrowed to the named
        // range once that is known to lie within it.
        let whole = unsafe {
            call!(cuIpcOpenMemHandle(&mut base, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS.0))
                .map_err(cannot_open)?;
            Self::own(context, base, 0, Allocator::Ipc, Location::Device(context.device()))
        };
        whole.narrow(CALL, memory.offset, memory.size)
    }

    #[track_caller]
    pub(super) fn require_whole_elements(call: &'static str, size: u64) -> Result<()> {
        let each = size_of::<T>();
        if size == 0 || !size.is_multiple_of(each as u64) {
            refuse!(
                InvalidArgument,
                call,
                "the handle names {size} bytes, which is no whole number of {each}-byte elements"
            );
        }
        Ok(())
    }

    /// Gives a buffer that has just been opened the range that its handle names, if that lies within
    /// the allocation. `size` is a whole number of elements.
    #[track_caller]
    pub(super) fn narrow(mut self, call: &'static str, offset: u64, size: u64) -> Result<Self> {
        let info = PointerInfo::with_mapping(self.start)?;
        info.require_room(call, "the handle's range", size.saturating_add(offset) as usize)?;
        Self::require_aligned(call, self.start as u64 + offset)?;
        self.start = self.start.wrapping_byte_add(offset as usize);
        self.len = size as usize / size_of::<T>();
        self.origin.location =
            Location::Device(info.location().device().unwrap_or(self.context().device()));
        Ok(self)
    }
}

impl Event {
    /// A handle with which another process opens this event, which must have been created
    /// [interprocess](crate::EventOptions::interprocess).
    #[doc(alias = "cuIpcGetEventHandle")]
    #[track_caller]
    pub fn export_ipc(&self) -> Result<IpcEvent> {
        let _scope = self.context().enter("cuIpcGetEventHandle", "event")?;
        let mut handle = CUipcEventHandle::default();
        // SAFETY: the event is alive, and the pointer is to a local.
        match unsafe { call!(cuIpcGetEventHandle(&mut handle, self.raw())) } {
            Err(error)
                if error.is(CUDA_ERROR_INVALID_HANDLE) || error.is(CUDA_ERROR_INVALID_VALUE) =>
            {
                Err(error.because("the event must be created with the interprocess option"))
            }
            result => result.map(|()| IpcEvent(bytemuck::cast(handle.reserved))),
        }
    }

    /// Opens another process's event.
    ///
    /// # Safety
    /// The handle is from [`Self::export_ipc`], and that event outlives the result.
    #[doc(alias = "cuIpcOpenEventHandle")]
    #[track_caller]
    pub unsafe fn open_ipc(context: &Context, event: &IpcEvent) -> Result<Self> {
        let _scope = context.enter("cuIpcOpenEventHandle", "context")?;
        let (handle, mut raw) =
            (CUipcEventHandle { reserved: bytemuck::cast(event.0) }, ptr::null_mut());
        // SAFETY: the caller's promise. The opened event is ours to destroy.
        unsafe {
            call!(cuIpcOpenEventHandle(&mut raw, handle)).map_err(cannot_open)?;
            Ok(Self::from_raw(context, raw))
        }
    }
}
