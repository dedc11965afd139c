//! Fills.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::driver::Driver;
use crate::error::{Result, ensure};
use crate::work::{Fill, Operation, Rows};

impl Driver {
    pub fn plan_fill(&self, request: &CUDA_MEMSET_NODE_PARAMS) -> Result<Operation> {
        let &CUDA_MEMSET_NODE_PARAMS { dst: address, pitch, value, height, .. } = request;
        let element = request.elementSize as usize;
        ensure!([1, 2, 4].contains(&element), "the element size is {element}, not 1, 2 or 4");
        let (to, width) = (Rows { address, pitch }, request.width.saturating_mul(element));
        ensure!(width > 0 && height > 0, "the fill is empty");
        ensure!(address.is_multiple_of(element as u64), "{address:#x} is not aligned to {element}");
        let fits = height == 1 || (width <= pitch && pitch.is_multiple_of(element));
        ensure!(fits, "the pitch {pitch} does not suit {width} bytes in elements of {element}");
        let read_only = self.memory.holding(address, to.span(width, height))?.is_read_only();
        ensure!(!read_only, "{address:#x} was registered as read-only");
        Ok(Operation::Fill(Fill { to, value, element, width, height }))
    }
}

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
