//! The jobs as a program on the driver alone would do them. Its context is current.

use std::ffi::c_void;
use std::ptr;

use cuda_shim::sys::driver::*;
use cuda_shim::{Context, Result, Stream, check};

/// Allocates, does `work` on the memory, and frees it.
///
/// # Safety
/// `work` queues only work on `stream` that stays within `size` bytes.
#[inline(always)]
pub unsafe fn with_memory(
    stream: &Stream,
    size: usize,
    work: impl FnOnce(u64) -> CUresult,
) -> Result<()> {
    let mut address = 0;
    // SAFETY: the caller's promise, and the pointer is to a local.
    unsafe {
        check!(cuMemAllocAsync(&mut address, size, stream.raw()))?;
        check!(work(address))?;
        check!(cuMemFreeAsync(address, stream.raw()))
    }
}

/// Makes the driver calls with which the shim guards an allocation or a free: it looks for a reset and for
/// a capture of the stream, and keeps `call` from spoiling any other capture.
#[inline(always)]
fn guarded(context: &Context, stream: &Stream, call: impl FnOnce() -> CUresult) -> Result<()> {
    let (mut mode, mut status) = (CU_STREAM_CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_STATUS_NONE);
    // SAFETY: the handles are alive, and the pointers are to locals.
    unsafe {
        check!(cuCtxGetId(context.raw(), &mut 0))?;
        check!(cuStreamIsCapturing(stream.raw(), &mut status))?;
        check!(cuThreadExchangeStreamCaptureMode(&mut mode))?;
        check!(call())?;
        check!(cuThreadExchangeStreamCaptureMode(&mut mode))
    }
}

/// Every driver call that a buffer's allocation and drop make.
#[inline(always)]
pub fn allocate_and_free_guarded(stream: &Stream, size: usize) -> Result<()> {
    let (context, mut address) = (stream.context(), 0);
    // SAFETY: the pointer is to a local, and no work uses the memory.
    unsafe {
        guarded(context, stream, || cuMemAllocAsync(&mut address, size, stream.raw()))?;
        guarded(context, stream, || cuMemFreeAsync(address, stream.raw()))
    }
}

/// Copies, and waits for an event of its own.
///
/// # Safety
/// Both sides have `size` bytes.
pub unsafe fn transfer(stream: &Stream, to: u64, from: u64, size: usize) -> Result<()> {
    let mut event = ptr::null_mut();
    // SAFETY: the caller's promise, and the event is ours.
    unsafe {
        check!(cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING.0))?;
        check!(cuMemcpyAsync(to, from, size, stream.raw()))?;
        check!(cuEventRecord(event, stream.raw()))?;
        check!(cuEventSynchronize(event))?;
        check!(cuEventDestroy(event))
    }
}

/// Pins `size` bytes, and gives them back.
pub fn pin(size: usize) -> Result<()> {
    let mut host = ptr::null_mut::<c_void>();
    // SAFETY: the pointer is to a local, and nothing uses the memory.
    unsafe { check!(cuMemHostAlloc(&mut host, size, 0)).and_then(|()| check!(cuMemFreeHost(host))) }
}
