//! A failed driver call that has not been explained yet.

use cuda_sys::driver::{CUDA_ERROR_NOT_PERMITTED, CUDA_SUCCESS, CUresult};

use super::{Error, from_driver};

/// A status with its call's name. Making an [`Error`] reads the driver's log, which is wasted on a
/// drop, so this becomes one only at a `?`.
#[derive(Clone, Copy)]
pub(crate) struct Failure {
    pub(crate) call: &'static str,
    pub(crate) status: CUresult,
}

impl Failure {
    #[inline]
    pub(crate) fn check(call: &'static str, status: CUresult) -> Result<(), Self> {
        if status == CUDA_SUCCESS { Ok(()) } else { Err(Self { call, status }) }
    }
}

/// Repeats a step that leads up to a release, if it fails. A release has no later chance, so one
/// failed step would otherwise leak the handle.
pub(crate) fn twice<T>(step: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
    step().or_else(|failure| match failure.status {
        CUDA_ERROR_NOT_PERMITTED => Err(failure),
        _ => step(),
    })
}

impl From<Failure> for Error {
    #[inline]
    #[track_caller]
    fn from(failure: Failure) -> Self {
        from_driver(failure.status, failure.call)
    }
}

/// Calls the driver, and gives a [`Failure`] for any status but success.
macro_rules! attempt {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::error::Failure::check(stringify!($function), ::cuda_sys::driver::$function($($argument),*))
    };
}
pub(crate) use attempt;
