//! Fills.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::Result;

pub fn rows_async<T: Into<u32>>(
    call: &mut Call,
    dst: CUdeviceptr,
    pitch: usize,
    value: T,
    width: usize,
    height: usize,
    stream: CUstream,
) -> Result {
    let stream = call.stream_for_work(stream)?;
    if width == 0 || height == 0 {
        return Ok(());
    }
    call.require_allocated(stream, dst)?;
    let (value, element) = (value.into(), size_of::<T>() as u32);
    let request =
        CUDA_MEMSET_NODE_PARAMS { dst, pitch, value, elementSize: element, width, height };
    let fill = call.plan_fill(&request);
    call.submit(stream, fill)
}

/// It blocks only for memory that the host can touch.
pub fn rows<T: Into<u32>>(
    call: &mut Call,
    address: CUdeviceptr,
    pitch: usize,
    value: T,
    width: usize,
    height: usize,
) -> Result {
    let stream = call.stream_outside_capture(std::ptr::null_mut())?;
    rows_async(call, address, pitch, value, width, height, std::ptr::null_mut())?;
    if call.memory.find(address).is_some_and(|block| block.kind.host_can_touch()) {
        let end = call.queues.end(stream);
        call.synchronize(&[end])?;
    }
    Ok(())
}

pub fn line_async<T: Into<u32>>(
    call: &mut Call,
    address: CUdeviceptr,
    value: T,
    count: usize,
    stream: CUstream,
) -> Result {
    rows_async(call, address, 0, value, count, 1, stream)
}

pub fn line<T: Into<u32>>(call: &mut Call, address: CUdeviceptr, value: T, count: usize) -> Result {
    rows(call, address, 0, value, count, 1)
}
