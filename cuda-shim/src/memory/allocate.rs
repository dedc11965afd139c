//! Device, pinned, registered and managed memory.

use std::ffi::c_void;
use std::ptr;

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::{Allocator, Buffer, Location};
use crate::error::{call, refuse};
use crate::handle::{Kind, Owner};
use crate::{Context, Device, Error, Feature, Result, Stream};

/// How to allocate pinned memory. See [`Buffer::pinned_with`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct PinnedOptions(u32);

/// The shim's own bit among the driver's flags.
const UNZEROED: u32 = 1 << 31;

impl PinnedOptions {
    /// Cached memory, pinned for one context.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pins the memory for every context.
    pub fn portable(self) -> Self {
        Self(self.0 | CU_MEMHOSTALLOC_PORTABLE)
    }

    /// Uncached memory, for data that the host only writes: reading it there is very slow.
    pub fn write_combined(self) -> Self {
        Self(self.0 | CU_MEMHOSTALLOC_WRITECOMBINED)
    }

    /// Leaves the memory with whatever it held before, which saves writing all of it once.
    pub fn unzeroed(self) -> Self {
        Self(self.0 | UNZEROED)
    }
}

/// What a device may do with some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Read it.
    ReadOnly,
    /// Read and write it.
    ReadWrite,
}

impl<T: Pod> Buffer<T> {
    /// Device memory with whatever it held before.
    #[doc(alias = "cuMemAlloc")]
    #[track_caller]
    pub fn device(context: &Context, len: usize) -> Result<Self> {
        let size = Self::size_of("cuMemAlloc", len)?;
        let _scope = context.enter_to_allocate("cuMemAlloc")?;
        let (device, mut address) = (context.device(), 0);
        // SAFETY: the pointer is to a local, and the new memory is ours alone.
        unsafe {
            if size != 0 {
                call!(cuMemAlloc(&mut address, size))
                    .map_err(|error| out_of_memory(error, size, device))?;
            }
            Ok(Self::own(context, address, len, Allocator::Device, Location::Device(device)))
        }
    }

    /// Zeroed page-locked host memory, which asynchronous copies need in order not to block.
    #[doc(alias = "cuMemHostAlloc")]
    #[track_caller]
    pub fn pinned(context: &Context, len: usize) -> Result<Self> {
        Self::pinned_with(context, len, PinnedOptions::new())
    }

    /// Zeroed host memory that kernels use in place, through [`Self::ptr`]. With unified addressing
    /// all pinned memory is mapped, so this is [`Self::pinned`] under the name of its other use.
    #[doc(alias = "cuMemHostGetDevicePointer", alias = "zero_copy")]
    #[track_caller]
    pub fn mapped(context: &Context, len: usize) -> Result<Self> {
        Self::pinned(context, len)
    }

    /// [`Self::pinned`] with options.
    #[track_caller]
    pub fn pinned_with(context: &Context, len: usize, options: PinnedOptions) -> Result<Self> {
        let size = Self::size_of("cuMemHostAlloc", len)?;
        let _scope = context.enter_to_allocate("cuMemHostAlloc")?;
        let mut host = ptr::null_mut::<c_void>();
        // SAFETY: the pointer is to a local, and the `size` new bytes are ours alone.
        unsafe {
            if size != 0 {
                let flags = (options.0 & !UNZEROED) | CU_MEMHOSTALLOC_DEVICEMAP;
                call!(cuMemHostAlloc(&mut host, size, flags))
                    .map_err(|error| cannot_pin(error, size))?;
                // Either way the bytes have values: they are mapped pages, and no compiler's scratch.
                if options.0 & UNZEROED == 0 {
                    host.cast::<u8>().write_bytes(0, size);
                }
            }
            Self::own(
                context,
                host as u64,
                len,
                Allocator::Pinned,
                Location::Pinned(context.device()),
            )
            .mapped_here()
        }
    }

    /// Page-locks and maps host memory that the caller owns, for every context, until dropped.
    ///
    /// # Safety
    /// `len` initialised elements at `start` outlive the buffer, and are used only through it. With
    /// [`Access::ReadOnly`] the buffer refuses writes, and others may go on reading them.
    #[doc(alias = "cuMemHostRegister")]
    #[track_caller]
    pub unsafe fn register(
        context: &Context,
        start: *mut T,
        len: usize,
        access: Access,
    ) -> Result<Self> {
        const CALL: &str = "cuMemHostRegister";
        let size = Self::size_of(CALL, len)?;
        let _scope = context.enter_to_allocate(CALL)?;
        let mut flags = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
        if access == Access::ReadOnly {
            context.device().require(Feature::ReadOnlyRegistration, CALL)?;
            flags |= CU_MEMHOSTREGISTER_READ_ONLY;
        }
        let start = if size == 0 { ptr::null_mut() } else { start };
        if size != 0 {
            Self::require_aligned(CALL, start as u64)?;
            // SAFETY: the caller's promise.
            unsafe { call!(cuMemHostRegister(start.cast(), size, flags)) }
                .map_err(|error| cannot_pin(error, size))?;
        }
        let location = Location::Pinned(context.device());
        // SAFETY: the registration is ours alone, and the caller vouches for the memory.
        let mut buffer =
            unsafe { Self::own(context, start as u64, len, Allocator::Registered, location) };
        buffer.origin.read_only = access == Access::ReadOnly;
        buffer.mapped_here()
    }

    /// Zeroed memory that both the host and kernels use, and that the driver moves between them.
    #[doc(alias = "cuMemAllocManaged")]
    #[track_caller]
    pub fn managed(context: &Context, len: usize) -> Result<Self> {
        const CALL: &str = "cuMemAllocManaged";
        let size = Self::size_of(CALL, len)?;
        let _scope = context.enter_to_allocate(CALL)?;
        let (device, mut address) = (context.device(), 0);
        device.require(Feature::ManagedMemory, CALL)?;
        // The buffer would take a failure of this for a no, and refuse the host for the wrong reason.
        super::buffer::all_allow_concurrent_access()?;
        // SAFETY: the pointer is to a local, and the new memory is ours alone.
        let mut buffer = unsafe {
            if size != 0 {
                call!(cuMemAllocManaged(&mut address, size, CU_MEM_ATTACH_GLOBAL.0))
                    .map_err(|error| out_of_memory(error, size, device))?;
            }
            Self::own(context, address, len, Allocator::Managed, Location::Managed(device))
        };
        // The device zeroes it: on some systems the host may not touch it while any kernel runs.
        Stream::new(context)?.fill(&mut buffer, T::zeroed())?;
        Ok(buffer)
    }

    /// # Safety
    /// `address` is zero, or holds `len` elements from `allocator` that nobody else releases.
    #[inline]
    pub(super) unsafe fn own(
        context: &Context,
        address: u64,
        len: usize,
        allocator: Allocator,
        location: Location,
    ) -> Self {
        let kind = match allocator {
            Allocator::Device | Allocator::Managed => Some(Kind::Memory),
            Allocator::Pool | Allocator::ImportedPool => Some(Kind::PoolMemory),
            Allocator::Pinned => Some(Kind::PinnedMemory),
            Allocator::Registered => Some(Kind::RegisteredMemory),
            Allocator::Ipc => Some(Kind::IpcMemory),
            Allocator::Foreign | Allocator::Virtual => None,
        };
        // SAFETY: the caller's promise.
        unsafe {
            let owner = match kind {
                Some(kind) if address != 0 => Owner::new(context, kind, address),
                _ => Owner::borrowed(context, address),
            };
            Self::assemble(address, len, location, allocator, owner)
        }
    }

    /// Learns the address that the current context's kernels use for this pinned memory.
    #[track_caller]
    fn mapped_here(mut self) -> Result<Self> {
        if !self.start.is_null() {
            let mut device = 0;
            // SAFETY: the memory is pinned, and the pointer is to a local.
            unsafe { call!(cuMemHostGetDevicePointer(&mut device, self.start.cast(), 0)) }?;
            self.origin.device_offset = device.wrapping_sub(self.start as u64);
        }
        Ok(self)
    }

    #[track_caller]
    pub(super) fn require_aligned(call: &'static str, address: u64) -> Result<()> {
        let alignment = align_of::<T>();
        if address == 0 {
            refuse!(InvalidArgument, call, "the pointer is null");
        }
        if !address.is_multiple_of(alignment as u64) {
            refuse!(
                InvalidArgument,
                call,
                "{address:#x} is not aligned to the elements' {alignment} bytes"
            );
        }
        Ok(())
    }
}

pub(crate) fn out_of_memory(error: Error, size: usize, device: Device) -> Error {
    if !error.is(CUDA_ERROR_OUT_OF_MEMORY) {
        return error;
    }
    match device.free_memory() {
        Ok(free) => error
            .because(format_args!("asked for {size} bytes, and {device} has {free} bytes free")),
        Err(_) => error.because(format_args!("asked for {size} bytes on {device}")),
    }
}

pub(super) fn cannot_pin(error: Error, size: usize) -> Error {
    if !error.is(CUDA_ERROR_OUT_OF_MEMORY) {
        return error;
    }
    let available = super::host_memory::available();
    let available = available.map(|bytes| format!(", and the host has {bytes} bytes free"));
    error.because(format_args!("asked to pin {size} bytes{}", available.unwrap_or_default()))
}
