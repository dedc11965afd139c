//! Changes to the calling thread that last for one call.

use std::marker::PhantomData;
use std::ptr;

use cuda_sys::driver::*;

/// Keeps a context current, and then restores the one that was.
pub(crate) struct Bound {
    pushed: bool,
    _thread: PhantomData<*const ()>,
}

impl Bound {
    /// # Safety
    /// `context` is a valid handle.
    #[inline]
    pub(crate) unsafe fn new(context: CUcontext) -> Result<Self, (&'static str, CUresult)> {
        let mut current = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        succeeded("cuCtxGetCurrent", unsafe { cuCtxGetCurrent(&mut current) })?;
        if current == context {
            return Ok(Self { pushed: false, _thread: PhantomData });
        }
        // SAFETY: the caller's promise.
        unsafe { Self::push(context) }
    }

    /// # Safety
    /// As [`Self::new`].
    #[inline]
    pub(crate) unsafe fn push(context: CUcontext) -> Result<Self, (&'static str, CUresult)> {
        // SAFETY: the caller's promise.
        succeeded("cuCtxPushCurrent", unsafe { cuCtxPushCurrent(context) })?;
        Ok(Self { pushed: true, _thread: PhantomData })
    }
}

impl Drop for Bound {
    #[inline]
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: the pointer is to a temporary. Popping what was just pushed fails only once
            // the driver has shut down.
            let _ = unsafe { cuCtxPopCurrent(&mut ptr::null_mut()) };
        }
    }
}

/// Keeps this thread's calls from invalidating a capture that they take no part in.
pub(crate) struct Relaxed {
    before: CUstreamCaptureMode,
    _thread: PhantomData<*const ()>,
}

impl Relaxed {
    #[inline]
    pub(crate) fn new() -> Result<Self, (&'static str, CUresult)> {
        let mut mode = CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the pointer is to a local.
        let status = unsafe { cuThreadExchangeStreamCaptureMode(&mut mode) };
        succeeded("cuThreadExchangeStreamCaptureMode", status)?;
        Ok(Self { before: mode, _thread: PhantomData })
    }
}

impl Drop for Relaxed {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the pointer is to a field, which holds a mode that the driver gave.
        let _ = unsafe { cuThreadExchangeStreamCaptureMode(&mut self.before) };
    }
}

/// What every call that is not hot runs inside.
#[must_use]
pub(crate) struct Scope {
    _bound: Bound,
    _relaxed: Relaxed,
}

impl Scope {
    /// # Safety
    /// `context` is a valid handle.
    pub(crate) unsafe fn new(context: CUcontext) -> Result<Self, (&'static str, CUresult)> {
        // SAFETY: the caller's promise.
        Ok(Self { _relaxed: Relaxed::new()?, _bound: unsafe { Bound::new(context) }? })
    }
}

/// A status with its call's name. It is cheaper than an `Error`, which a drop would throw away.
#[inline]
pub(crate) fn succeeded(
    call: &'static str,
    status: CUresult,
) -> Result<(), (&'static str, CUresult)> {
    if status == CUDA_SUCCESS { Ok(()) } else { Err((call, status)) }
}

/// The `Error` for what [`succeeded`] returned.
#[inline]
#[track_caller]
pub(crate) fn explained<T>(result: Result<T, (&'static str, CUresult)>) -> crate::Result<T> {
    match result {
        Ok(value) => Ok(value),
        Err((call, status)) => Err(crate::error::from_driver(status, call)),
    }
}
