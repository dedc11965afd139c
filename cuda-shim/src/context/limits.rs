//! A context's limits, such as its kernels' stack size.

use cuda_sys::driver::*;

use super::Context;
use crate::error::{Error, Result, call};

impl Context {
    /// One of the context's limits, such as `CU_LIMIT_STACK_SIZE`.
    #[doc(alias = "cuCtxGetLimit")]
    #[track_caller]
    pub fn limit(&self, limit: CUlimit) -> Result<usize> {
        let (_scope, mut value) = (self.enter("cuCtxGetLimit", "context")?, 0);
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuCtxGetLimit(&mut value, limit)) }
            .map_err(|error| self.explain_limit(error, limit, None))?;
        Ok(value)
    }

    /// Sets a limit for every library in the context, and returns what it has become: the driver may round
    /// or clamp the value. It may wait for all the context's work.
    ///
    /// A graph that was instantiated with a larger stack size must not be launched after that is lowered.
    #[doc(alias = "cuCtxSetLimit")]
    #[track_caller]
    pub fn set_limit(&self, limit: CUlimit, value: usize) -> Result<usize> {
        let _scope = self.enter("cuCtxSetLimit", "context")?;
        // SAFETY: the call takes no pointer.
        unsafe { call!(cuCtxSetLimit(limit, value)) }
            .map_err(|error| self.explain_limit(error, limit, Some(value)))?;
        self.limit(limit)
    }

    fn explain_limit(&self, error: Error, limit: CUlimit, value: Option<usize>) -> Error {
        let (device, number) = (self.device(), limit.0);
        let is_set_once = matches!(limit, CU_LIMIT_PRINTF_FIFO_SIZE | CU_LIMIT_MALLOC_HEAP_SIZE);
        match value {
            _ if !error.is(CUDA_ERROR_INVALID_VALUE) && !error.is(CUDA_ERROR_UNSUPPORTED_LIMIT) => {
                error
            }
            Some(_) if is_set_once && error.is(CUDA_ERROR_INVALID_VALUE) => error.because(
                "this limit must be set before any kernel that calls printf or malloc has run",
            ),
            Some(value) => {
                error.because(format_args!("{device} can't set limit {number} to {value}"))
            }
            None => error.because(format_args!("{device} has no limit {number}")),
        }
    }
}
