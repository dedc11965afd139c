//! Stream memory operations: writing a value, and waiting for one.

use std::ffi::c_uint;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::state::block::Kind;
use crate::state::value::Value;
use crate::state::work::Operation;

fn submit(call: &mut Call, stream: CUstream, value: Value) -> Result {
    let (stream, Value { address, size, .. }) = (call.stream_for_work(stream)?, value);
    let device = call.device_of(call.streams.get(stream)?.context)?;
    let is_plain = size == 4 && value.wait != Some(CU_STREAM_WAIT_VALUE_NOR);
    let supported = is_plain || call.spec(device).wide_stream_values;
    ensure!(
        supported,
        CUDA_ERROR_NOT_SUPPORTED,
        "device {device} has neither 64-bit values nor NOR"
    );
    ensure!(address.is_multiple_of(size as u64), "{address:#x} is not aligned to {size}");
    let is_pooled = matches!(call.memory.holding(address, size)?.kind, Kind::Pool(_));
    ensure!(!is_pooled, "{address:#x} is pool memory, which can't hold a stream's value");
    call.require_allocated(stream, address)?;
    call.submit(stream, Ok(Operation::Value(value)))
}

pub fn write<T: Into<u64>>(
    call: &mut Call,
    stream: CUstream,
    address: CUdeviceptr,
    value: T,
    flags: c_uint,
) -> Result {
    let valid = flags <= CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER.0;
    ensure!(valid, "the flags {flags:#x} are not valid");
    submit(call, stream, Value { address, size: size_of::<T>(), value: value.into(), wait: None })
}

pub fn wait<T: Into<u64>>(
    call: &mut Call,
    stream: CUstream,
    address: CUdeviceptr,
    value: T,
    flags: c_uint,
) -> Result {
    let flushes = flags & CU_STREAM_WAIT_VALUE_FLUSH.0 != 0;
    ensure!(!flushes, CUDA_ERROR_NOT_SUPPORTED, "the device can't flush remote writes");
    ensure!(flags <= CU_STREAM_WAIT_VALUE_NOR.0, "the flags {flags:#x} are not valid");
    let wait = Some(CUstreamWaitValue_flags_enum(flags));
    submit(call, stream, Value { address, size: size_of::<T>(), value: value.into(), wait })
}
