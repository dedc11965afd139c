//! Turns a raw status into a `Result`.

use cuda_sys::Library;
use cuda_sys::driver::CUresult;
use cuda_sys::nvjitlink::nvJitLinkResult;
use cuda_sys::nvrtc::nvrtcResult;
use cuda_sys::runtime::cudaError_t;

use super::{ErrorKind, Result, status};

mod sealed {
    pub trait Sealed: Copy {}
    impl Sealed for super::CUresult {}
    impl Sealed for super::cudaError_t {}
    impl Sealed for super::nvrtcResult {}
    impl Sealed for super::nvJitLinkResult {}
}

/// A raw status: `CUresult`, `cudaError_t`, `nvrtcResult` or `nvJitLinkResult`.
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

impl Status for nvrtcResult {
    fn check(self, call: &'static str) -> Result<()> {
        if self.0 == 0 {
            return Ok(());
        }
        Err(status::from_compiler(
            Library::Nvrtc,
            ErrorKind::Nvrtc(self),
            self.name(),
            self.0,
            call,
        ))
    }
}

impl Status for nvJitLinkResult {
    fn check(self, call: &'static str) -> Result<()> {
        if self.0 == 0 {
            return Ok(());
        }
        let kind = ErrorKind::NvJitLink(self);
        Err(status::from_compiler(Library::NvJitLink, kind, self.name(), self.0, call))
    }
}

/// Evaluates a raw call once, and returns its status as a [`Result`].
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
