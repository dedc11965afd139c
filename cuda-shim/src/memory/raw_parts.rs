//! Buffers over memory that other code allocated, and the way back.

use std::mem;

use bytemuck::Pod;

use super::view::{NO_OWN_CONTEXT, Origin};
use super::{Buffer, Location, PointerInfo};
use crate::error::refuse;
use crate::{Context, Result};

/// Where a buffer's memory came from, and so the call that releases it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Allocator {
    /// Other code's memory, or a module's variable: the buffer frees nothing.
    Foreign,
    /// `cuMemAlloc`, released by `cuMemFree`.
    Device,
    /// `cuMemAllocAsync`, released by `cuMemFreeAsync`.
    Pool,
    /// `cuMemHostAlloc`, released by `cuMemFreeHost`.
    Pinned,
    /// `cuMemHostRegister`, released by `cuMemHostUnregister`.
    Registered,
    /// `cuMemAllocManaged`, released by `cuMemFree`.
    Managed,
    /// `cuIpcOpenMemHandle`, released by `cuIpcCloseMemHandle`.
    Ipc,
    /// `cuMemMap`, for a [`GrowingBuffer`](super::GrowingBuffer). No one call releases it, so it
    /// can't be adopted, and it leaks if it is given up.
    Virtual,
    /// `cuMemPoolImportPointer`, released by `cuMemFree`.
    ImportedPool,
}

/// A [`Buffer`] taken apart.
#[derive(Debug)]
#[non_exhaustive]
pub struct RawParts<T> {
    /// The host's address where there is one, and else the device's.
    pub start: *mut T,
    /// The number of elements.
    pub len: usize,
    /// How to release the memory.
    pub allocator: Allocator,
    /// The context, without which the memory is destroyed.
    pub context: Context,
    /// Whether the buffer refuses writes, even where the driver would allow them.
    pub read_only: bool,
}

impl<T> RawParts<T> {
    /// The parts of a buffer that may be written.
    pub fn new(start: *mut T, len: usize, allocator: Allocator, context: Context) -> Self {
        Self { start, len, allocator, context, read_only: false }
    }
}

impl<T: Pod> Buffer<T> {
    /// Gives up the memory, which the caller then releases. Whatever kept foreign memory alive is
    /// leaked, and work that is queued for it is not waited for.
    #[must_use = "the memory leaks, or dies with its context"]
    pub fn into_raw_parts(self) -> RawParts<T> {
        RawParts {
            start: self.start,
            len: self.len,
            allocator: self.allocator(),
            context: self.owner.give_up(),
            read_only: self.origin.read_only,
        }
    }

    /// Adopts memory, which is released on drop. The kind and the range are checked; after an
    /// error the memory is still the caller's.
    ///
    /// # Safety
    /// The parts are true, and nobody else uses or releases the memory. Memory that the host can
    /// reach is initialised. Pool memory is freed at once on drop, so its work must have finished;
    /// [`Self::free_on`] frees it in a stream's order instead.
    #[track_caller]
    pub unsafe fn from_raw_parts(parts: RawParts<T>) -> Result<Self> {
        const CALL: &str = "from_raw_parts";
        let RawParts { start, len, allocator, context, mut read_only } = parts;
        if allocator == Allocator::Virtual {
            refuse!(
                InvalidArgument,
                CALL,
                "mapped memory can't be adopted, since no one call releases it; borrow it instead"
            );
        }
        let device = context.device();
        let expected = match allocator {
            Allocator::Pinned | Allocator::Registered => Location::Pinned(device),
            Allocator::Managed => Location::Managed(device),
            _ => Location::Device(device),
        };
        if start.is_null() && Self::size_of(CALL, len)? == 0 {
            // SAFETY: there is no memory.
            return Ok(unsafe { Self::own(&context, 0, len, allocator, expected) });
        }
        let mut info = Self::describe(CALL, start, len)?;
        let size = len * size_of::<T>();
        if info.is_unknown() && allocator == Allocator::Foreign {
            info.find_in_graphs(&context, CALL, "the range", size)?;
        }
        require_known(CALL, &info)?;
        let (found, base) = (info.location(), info.base().map_or(0, |base| base as u64));
        if allocator != Allocator::Foreign && found.kind() != expected.kind() {
            refuse!(
                InvalidArgument,
                CALL,
                "{start:p} is {found}, which can't be released as {allocator:?} memory"
            );
        }
        if !matches!(allocator, Allocator::Foreign | Allocator::Ipc) && base != start as u64 {
            refuse!(
                InvalidArgument,
                CALL,
                "{start:p} is inside the allocation at {base:#x}; only a whole one can be adopted"
            );
        }
        info.each_piece(CALL, size, |piece| {
            read_only = read_only || piece.is_read_only(&context)?;
            Ok(())
        })?;
        // SAFETY: the caller's promise. An IPC mapping is closed by its base.
        let mut buffer = unsafe { Self::own(&context, base, len, allocator, found) };
        buffer.start = info.host_ptr().map_or(start, |host| host.cast());
        buffer.origin.read_only = read_only;
        if !info.has_context() {
            buffer.origin.copy_traits |= NO_OWN_CONTEXT;
        }
        buffer.origin.device_offset =
            info.device_ptr().map_or(0, |ptr| ptr.raw().wrapping_sub(buffer.start as u64));
        Ok(buffer)
    }

    /// Borrows CUDA memory of any kind. Its location and context are found from the pointer, and
    /// the range is checked. Plain host memory needs no buffer, and is refused.
    ///
    /// Mapped memory may span mappings and reservations that lie side by side. Memory that a graph
    /// allocates can be borrowed during its capture. The driver doesn't tell its device then, so if
    /// several are in use, its context must be current.
    ///
    /// # Safety
    /// The elements outlive the buffer and its work, and are initialised if the host can reach
    /// them. Nobody writes them while the buffer is read, or uses them while it is written. Their
    /// context is as for [`Context::borrow_raw`].
    #[track_caller]
    pub unsafe fn borrow_raw(start: *mut T, len: usize) -> Result<Self> {
        const CALL: &str = "borrow_raw";
        let mut info = Self::describe(CALL, start, len)?;
        // SAFETY: the caller's promise.
        unsafe {
            let mut of_graph = None;
            if info.is_unknown()
                && let Some(context) = PointerInfo::likely_context()?
            {
                info.find_in_graphs(&context, CALL, "the range", len * size_of::<T>())?;
                of_graph = Some(context);
            }
            require_known(CALL, &info)?;
            let context = match of_graph {
                Some(context) => context,
                None => info.context()?,
            };
            Self::from_raw_parts(RawParts::new(start, len, Allocator::Foreign, context))
        }
    }

    /// No elements, borrowed from nowhere.
    #[cfg(any(feature = "arrow", feature = "dlpack"))]
    pub(crate) fn empty(context: &Context, location: Location) -> Self {
        // SAFETY: there is no memory.
        unsafe { Self::own(context, 0, 0, Allocator::Foreign, location) }
    }

    /// Makes a borrowed buffer hold `keeper`, whose drop releases the memory, until it is dropped
    /// itself. A buffer that owns its memory, or has a keeper, is refused.
    ///
    /// After a drop in a callback, `keeper` is dropped by a later call. Other threads' synchronises wait
    /// for that, so its `Drop` must not wait for them.
    #[track_caller]
    pub fn keep_alive(&mut self, keeper: Box<dyn Send + Sync>) -> Result<()> {
        if self.owner.owns() {
            let held =
                if self.allocator() == Allocator::Foreign { "a keeper" } else { "its own memory" };
            refuse!(
                InvalidArgument,
                "keep_alive",
                "the buffer already has an owner to release: {held}"
            );
        }
        self.owner.keep(keeper);
        Ok(())
    }

    /// The same memory, which the buffer from now on refuses to write.
    #[must_use]
    pub fn into_read_only(mut self) -> Self {
        self.origin.read_only = true;
        self
    }

    /// The same memory as bytes.
    pub fn into_bytes(mut self) -> Buffer<u8> {
        let len = self.view().size();
        let origin = mem::replace(&mut self.origin, Origin::plain_host());
        Buffer { start: self.start.cast(), len, origin, owner: self.owner.take() }
    }

    #[track_caller]
    fn describe(call: &'static str, start: *mut T, len: usize) -> Result<PointerInfo> {
        let size = Self::size_of(call, len)?;
        Self::require_aligned(call, start as u64)?;
        let info = PointerInfo::with_mapping(start)?;
        info.require_room(call, "the range", size)?;
        Ok(info)
    }
}

#[track_caller]
fn require_known(call: &'static str, info: &PointerInfo) -> Result<()> {
    let address = info.address;
    if info.location() == Location::Cpu {
        let really = super::host_memory::stray(address);
        refuse!(InvalidArgument, call, "{address:#x} is not CUDA memory: it is {really}");
    }
    Ok(())
}
