//! Device memory that has no address.

use std::fmt;
#[cfg(unix)]
use std::os::fd::{AsFd, OwnedFd};

use cuda_sys::driver::*;

use super::granularity::{granularity, properties, round_up};
use crate::error::call;
use crate::handle::{Close, Kind, Owner};
#[cfg(unix)]
use crate::memory::descriptor;
use crate::memory::out_of_memory;
use crate::{Context, Device, Feature, Result};

/// How to create physical memory. See [`PhysicalMemory::with_options`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct PhysicalMemoryOptions {
    handle_types: CUmemAllocationHandleType,
}

impl PhysicalMemoryOptions {
    /// Memory for this process alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the memory be exported as a file descriptor. It needs [`Feature::MemorySharing`].
    pub fn shareable(self) -> Self {
        Self { handle_types: CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR }
    }
}

/// Device memory with no address, which [`Reservation::map`](super::Reservation::map) gives it.
///
/// The memory lasts until this, its mappings and its file descriptors are all gone, in every process.
/// It outlives a reset, with its contents.
pub struct PhysicalMemory {
    owner: Owner,
    size: usize,
    /// Where the memory is. If it was imported, that may not be the context's device.
    pub(super) device: Device,
}

impl PhysicalMemory {
    /// At least `size` bytes on the context's device, with whatever they held before.
    #[doc(alias = "cuMemCreate")]
    #[track_caller]
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        Self::with_options(context, size, PhysicalMemoryOptions::new())
    }

    /// [`Self::new`] with options.
    #[track_caller]
    pub fn with_options(
        context: &Context,
        size: usize,
        options: PhysicalMemoryOptions,
    ) -> Result<Self> {
        const CALL: &str = "cuMemCreate";
        let _scope = context.enter_to_allocate(CALL)?;
        let device = context.device();
        device.require(Feature::VirtualMemory, CALL)?;
        if options.handle_types != CU_MEM_HANDLE_TYPE_NONE {
            device.require(Feature::MemorySharing, CALL)?;
        }
        let properties = properties(device, options.handle_types);
        let (size, mut raw) = (round_up(CALL, size, granularity(&properties)?)?, 0);
        // SAFETY: the pointers are to locals, and the new memory is ours alone.
        unsafe {
            call!(cuMemCreate(&mut raw, size, &properties, 0))
                .map_err(|error| out_of_memory(error, size, device))?;
            Ok(Self::from_raw(context, raw, size))
        }
    }

    /// A new file descriptor with which another process imports the memory, which must have been
    /// created [shareable](PhysicalMemoryOptions::shareable). Send [`Self::size`] with it.
    #[cfg(unix)]
    #[doc(alias = "cuMemExportToShareableHandle")]
    #[track_caller]
    pub fn export_fd(&self) -> Result<OwnedFd> {
        const CALL: &str = "cuMemExportToShareableHandle";
        let context = super::live(self.context(), CALL)?;
        let _scope = context.enter(CALL, "physical memory")?;
        self.device.require(Feature::MemorySharing, CALL)?;
        // SAFETY: the memory is alive, and the call gives a new descriptor.
        unsafe {
            descriptor::export(CALL, "memory", |fd, kind| {
                cuMemExportToShareableHandle(fd, self.raw(), kind, 0)
            })
        }
    }

    /// Imports another process's memory. The descriptor stays the caller's, and may be closed at once.
    /// The driver doesn't tell the memory's size, so `size` is the one that it was created with.
    ///
    /// # Safety
    /// `fd` is from [`Self::export_fd`] or the driver's call beneath it, for memory of this size.
    #[cfg(unix)]
    #[doc(alias = "cuMemImportFromShareableHandle")]
    #[track_caller]
    pub unsafe fn import_fd(context: &Context, fd: impl AsFd, size: usize) -> Result<Self> {
        const CALL: &str = "cuMemImportFromShareableHandle";
        let fd = fd.as_fd();
        let _scope = context.enter(CALL, "context")?;
        context.device().require(Feature::MemorySharing, CALL)?;
        let mut found = properties(context.device(), CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
        let (size, mut raw) = (round_up(CALL, size, granularity(&found)?)?, 0);
        // SAFETY: the caller's promise. The pointers are to locals, and the new handle is ours alone.
        unsafe {
            descriptor::import(CALL, "physical memory", fd, |fd, kind| {
                cuMemImportFromShareableHandle(&mut raw, fd, kind)
            })?;
            let mut memory = Self::from_raw(context, raw, size);
            call!(cuMemGetAllocationPropertiesFromHandle(&mut found, raw))?;
            if found.location.type_ == CU_MEM_LOCATION_TYPE_DEVICE {
                memory.device = Device::from_driver(found.location.__bindgen_anon_1.id);
            }
            Ok(memory)
        }
    }

    /// Borrows another's physical memory, and never releases it.
    ///
    /// # Safety
    /// `raw` is a live handle of `size` bytes on the context's device, and outlives the result.
    pub unsafe fn borrow_raw(
        context: &Context,
        raw: CUmemGenericAllocationHandle,
        size: usize,
    ) -> Self {
        Self { owner: Owner::borrowed(context, raw), size, device: context.device() }
    }

    /// Adopts another's physical memory, and releases its handle on drop.
    ///
    /// # Safety
    /// As [`Self::borrow_raw`], but nobody else releases it.
    pub unsafe fn from_raw(
        context: &Context,
        raw: CUmemGenericAllocationHandle,
        size: usize,
    ) -> Self {
        // SAFETY: the caller's promise.
        let owner = unsafe { Owner::new(context, Kind::PhysicalMemory, raw) };
        Self { owner, size, device: context.device() }
    }

    /// In bytes: what was asked for, rounded up to [`Device::mapping_granularity`].
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The driver's handle.
    #[inline]
    pub fn raw(&self) -> CUmemGenericAllocationHandle {
        self.owner.raw()
    }

    /// The context that the memory was made with, and keeps alive.
    #[inline]
    pub fn context(&self) -> &Context {
        self.owner.context()
    }

    /// Gives up the handle, which the caller then releases.
    #[must_use = "the memory leaks"]
    pub fn into_raw(self) -> (CUmemGenericAllocationHandle, Context) {
        (self.raw(), self.owner.give_up())
    }

    /// Drops the handle, and reports a failure that a drop can't.
    #[doc(alias = "cuMemRelease")]
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        self.owner.close()
    }
}

impl fmt::Debug for PhysicalMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PhysicalMemory({} bytes on {})", self.size, self.device)
    }
}
