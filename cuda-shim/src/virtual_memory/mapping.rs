//! Physical memory at an address.

use std::fmt;
use std::sync::Arc;

use cuda_sys::driver::*;

use super::{PhysicalMemory, Reservation, live};
use crate::error::{call, refuse};
use crate::handle::{Close, Kind, Owner};
use crate::{Access, Context, Device, DevicePtr, Result};

/// [Physical memory](PhysicalMemory) at an address of a [`Reservation`], until it is dropped.
///
/// It keeps both alive, and outlives a reset. Use the memory by its address: in a launch, in the calls
/// on bare pointers, or through [`Buffer::borrow_raw`](crate::Buffer::borrow_raw). Such work must have
/// finished before the drop, which does not wait for it.
pub struct Mapping {
    owner: Owner,
    start: u64,
    size: usize,
    /// Where the memory is.
    device: Device,
}

impl Reservation {
    /// Maps all of `memory` at `offset` bytes into the range, and gives the reservation's device
    /// `access` to it. The same memory may be mapped more than once.
    #[doc(alias = "cuMemMap")]
    #[track_caller]
    pub fn map(
        &self,
        offset: usize,
        memory: &PhysicalMemory,
        access: Option<Access>,
    ) -> Result<Mapping> {
        const CALL: &str = "cuMemMap";
        let context = live(self.context(), CALL)?;
        // This also unmaps what was dropped in a callback, which may be in the way.
        let _scope = context.enter_to_allocate(CALL)?;
        let (size, device) = (memory.size(), memory.device);
        let unit = device.mapping_granularity()?;
        if !offset.is_multiple_of(unit) {
            refuse!(
                InvalidArgument,
                CALL,
                "the offset {offset} is no multiple of the granularity, {unit}; \
                 sizes are rounded up, so advance by the memory's own size"
            );
        }
        let claim = Arc::new(self.claim(CALL, offset, size)?);
        let start = claim.span.start;
        // SAFETY: the addresses are reserved and free, and the memory is alive. The mapping is ours
        // alone, and its owner keeps the claim whose span is its handle.
        let owner = unsafe {
            match call!(cuMemMap(start, size, 0, memory.raw(), 0)) {
                Err(error)
                    if error.is(CUDA_ERROR_INVALID_VALUE) || error.is(CUDA_ERROR_NOT_SUPPORTED) =>
                {
                    return Err(error.because(format_args!(
                        "could not map {size} bytes at {start:#x}; memory that is imported or borrowed \
                         must be given the size that it was created with"
                    )));
                }
                result => result?,
            }
            Owner::new(&context, Kind::Mapping, claim.span.handle()).outlived_by(claim)
        };
        let mapping = Mapping { owner, start, size, device };
        if access.is_some() {
            mapping.grant(context.device(), access)?;
        }
        Ok(mapping)
    }
}

impl Mapping {
    /// Sets what `device` may do with the memory at this address. Work that needs more than that must
    /// have finished.
    #[doc(alias = "cuMemSetAccess")]
    #[track_caller]
    pub fn set_access(&self, device: Device, access: Option<Access>) -> Result<()> {
        let context = live(self.context(), "cuMemSetAccess")?;
        let _scope = context.enter("cuMemSetAccess", "mapping")?;
        self.grant(device, access)
    }

    #[track_caller]
    fn grant(&self, device: Device, access: Option<Access>) -> Result<()> {
        require_reach(device, self.device)?;
        // SAFETY: the range is one whole mapping, and there is one description.
        unsafe { call!(cuMemSetAccess(self.start, self.size, &device.with_access(access), 1)) }
    }

    /// The first address.
    #[inline]
    pub fn ptr(&self) -> DevicePtr<u8> {
        DevicePtr::from_raw(self.start)
    }

    /// In bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The context that the mapping was made in, and keeps alive.
    #[inline]
    pub fn context(&self) -> &Context {
        self.owner.context()
    }

    /// Unmaps the memory, and reports a failure that a drop can't.
    #[doc(alias = "cuMemUnmap", alias = "unmap")]
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        self.owner.close()
    }
}

/// Refuses a `device` that can't be given access to the memory of `home`.
#[track_caller]
pub(crate) fn require_reach(device: Device, home: Device) -> Result<()> {
    if device != home && !device.can_access_peer(home)? {
        refuse!(
            Unsupported,
            "cuMemSetAccess",
            "{device} has no peer access to {home}, where the memory is; copy it there instead"
        );
    }
    Ok(())
}

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mapping({} bytes of {} at {:#x})", self.size, self.device, self.start)
    }
}
