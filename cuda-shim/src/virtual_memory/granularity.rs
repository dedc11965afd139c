//! The unit in which memory is reserved, created and mapped.

use cuda_sys::driver::*;

use crate::error::{call, refuse};
use crate::{Device, Feature, Result};

impl Device {
    /// The unit of virtual memory, in bytes. Sizes are rounded up to a multiple of it, and offsets
    /// must be one.
    #[doc(alias = "cuMemGetAllocationGranularity")]
    #[track_caller]
    pub fn mapping_granularity(self) -> Result<usize> {
        self.require(Feature::VirtualMemory, "cuMemGetAllocationGranularity")?;
        granularity(&properties(self, CU_MEM_HANDLE_TYPE_NONE))
    }
}

/// Describes memory on `device` that can be exported as `handle_types`.
pub(super) fn properties(
    device: Device,
    handle_types: CUmemAllocationHandleType,
) -> CUmemAllocationProp {
    CUmemAllocationProp {
        type_: CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: handle_types,
        location: device.as_location(),
        ..Default::default()
    }
}

#[track_caller]
pub(super) fn granularity(properties: &CUmemAllocationProp) -> Result<usize> {
    let mut bytes = 0;
    // SAFETY: the pointers are to whole values.
    unsafe {
        call!(cuMemGetAllocationGranularity(
            &mut bytes,
            properties,
            CU_MEM_ALLOC_GRANULARITY_MINIMUM
        ))
    }?;
    Ok(bytes)
}

/// `size`, which may not be zero, as a whole number of `unit`s.
#[track_caller]
pub(super) fn round_up(call: &'static str, size: usize, unit: usize) -> Result<usize> {
    match size.checked_next_multiple_of(unit) {
        Some(0) => refuse!(InvalidArgument, call, "the size is zero; ask for at least one byte"),
        Some(rounded) if rounded <= isize::MAX as usize => Ok(rounded),
        _ => refuse!(InvalidArgument, call, "a size of {size} bytes overflows; was it negative?"),
    }
}
