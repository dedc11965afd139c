//! The generated types, which need no library.

use cuda_sys::driver::*;
use cuda_sys::runtime::{cudaError_t, cudaErrorMemoryAllocation};

#[test]
fn known_status_shows_its_name() {
    assert_eq!(CUresult(700).name(), Some("CUDA_ERROR_ILLEGAL_ADDRESS"));
    assert_eq!(format!("{CUDA_ERROR_NO_DEVICE:?}"), "CUDA_ERROR_NO_DEVICE");
    assert_eq!(CUDA_ERROR_NO_DEVICE.to_string(), "CUDA_ERROR_NO_DEVICE (100)");
    assert_eq!(cudaErrorMemoryAllocation.to_string(), "cudaErrorMemoryAllocation (2)");
}

#[test]
fn status_from_the_future_shows_its_number() {
    assert_eq!(CUresult(4242).name(), None);
    assert_eq!(format!("{:?}", CUresult(4242)), "CUresult(4242)");
    assert_eq!(cudaError_t(u32::MAX).to_string(), "unknown cudaError_t (4294967295)");
}

#[test]
fn flags_combine_and_keep_unknown_bits() {
    let mut flags = CU_EVENT_BLOCKING_SYNC | CUevent_flags(1 << 30);
    flags |= CU_EVENT_DISABLE_TIMING;
    assert_eq!(flags.0, 1 << 30 | 3);
    assert!(matches!(flags & CU_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING));
}

#[test]
fn struct_starts_zeroed() {
    let config = CUlaunchConfig::default();
    assert!(config.gridDimX == 0 && config.attrs.is_null());
    assert!(CUDA_HOST_NODE_PARAMS::default().fn_.is_none());
}
