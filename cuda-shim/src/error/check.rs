//! Turns a raw status into a `Result`.

use cuda_sys::driver::CUresult;
use cuda_sys::runtime::cudaError_t;

use super::{Result, status};

mod sealed {
    pub trait Sealed: Copy {}
    impl Sealed for super::CUresult {}
    impl Sealed for super::cudaError_t {}
}

/// A raw status: `CUresult` or `cudaError_t`.
pub trait Status: sealed::Sealed {
    /// `Ok` for success, or else an error of `call`, located at the caller.
    #[track_caller]
    fn check(self, call: &'static str) -> Result<()>;
}

impl Status for CUresult {
    #[inline]
    fn check(self, call: &'static str) -> Result<()> {
        if self.0 == 0 { Ok(()) } else { Err(status::from_driver(self, call)) }
    }
}

impl Status for cudaError_t {
    #[inline]
    fn check(self, call: &'static str) -> Result<()> {
        if self.0 == 0 { Ok(()) } else { Err(status::from_runtime(self, call)) }
    }
}

/// Evaluates a raw driver or runtime call once, and returns its status as a [`Result`].
/// The error holds the call's text, file and line.
///
/// ```no_run
/// use cuda_shim::{check, sys::driver::cuInit};
///
/// // SAFETY: `cuInit` takes no pointer.
/// unsafe { check!(cuInit(0)) }?;
/// # Ok::<(), cuda_shim::Error>(())
/// ```
#[macro_export]
macro_rules! check {
    ($call:expr $(,)?) => {
        $crate::Status::check($call, ::core::stringify!($call))
    };
}
