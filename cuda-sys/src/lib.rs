//! Raw bindings to the CUDA [`driver`] and [`runtime`], [`nvrtc`] and [`nvjitlink`], loaded at run time.
//!
//! Building needs no CUDA toolkit, and one binary runs with every CUDA 12 and 13 library. A
//! function finds its library and symbol on its first call. When it can't, it returns a status and
//! [`Library::last_error`] says why, so that a program can go on without a GPU.
//!
//! ```
//! use cuda_sys::Library;
//! use cuda_sys::driver::{CUDA_SUCCESS, cuInit};
//!
//! // SAFETY: `cuInit` takes no pointers.
//! let status = unsafe { cuInit(0) };
//! if status != CUDA_SUCCESS {
//!     match Library::Driver.last_error() {
//!         Some(cause) => eprintln!("using the CPU: {cause}"),
//!         None => eprintln!("using the CPU: cuInit returned {status}"),
//!     }
//! }
//! ```
//!
//! `CUDA_SYS_TRACE=errors` prints each call that fails, and `CUDA_SYS_TRACE=all` every call.

#[macro_use]
mod call;
#[macro_use]
mod data;
mod driver_log;
mod lasting;
mod loader;
mod trace;

pub use loader::{Attempt, Library, LoadError, LoadErrorKind, Loaded, Origin};

/// For this project's other crates. It is not API, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::call::{Needs, Outcome, Slot, SlowCall, needs};
    pub use crate::lasting::Lasting;
    pub use crate::loader::{is_privileged, toolkit_folders, trusted_variable, wheel_folders};

    /// The driver's log.
    pub mod driver_log {
        pub use crate::driver_log::about;
    }
}

// The names are NVIDIA's, and so are their documentation and their safety rules.
#[allow(missing_docs, nonstandard_style, clippy::missing_safety_doc, clippy::too_many_arguments)]
#[allow(unused_imports)] // Every file starts with the same import.
#[rustfmt::skip]
mod generated {
    pub mod driver;
    pub mod nvjitlink;
    pub mod nvrtc;
    pub mod runtime;
}

/// The driver API: `cuda.h` and `cudaProfiler.h`.
///
/// A plain name such as `cuMemAlloc` means what the CUDA 13 header means by it. Each symbol also
/// goes by its own name (`cuMemAlloc_v2`, `cuLaunchKernel_ptsz`). Where CUDA 13 gives a plain name
/// to a newer symbol, the one that CUDA 12 called by that name is `NAME_v1`.
///
/// # Safety
///
/// Each function has the contract that NVIDIA's reference gives it.
pub mod driver {
    use std::ffi::CStr;

    pub use crate::generated::driver::*;

    /// The exported symbol that a function of this module is tied to.
    ///
    /// ```
    /// use cuda_sys::driver::exported_name;
    ///
    /// assert_eq!(exported_name("cuMemAlloc"), Some(c"cuMemAlloc_v2"));
    /// assert_eq!(exported_name("cuMemAlloc_v2"), Some(c"cuMemAlloc_v2"));
    /// assert_eq!(exported_name("cuMemAdvise_v1"), Some(c"cuMemAdvise"));
    /// assert_eq!(exported_name("cudaMalloc"), None);
    /// ```
    pub fn exported_name(plain: &str) -> Option<&'static CStr> {
        let at = |start: u16| CStr::from_bytes_until_nul(&symbols::NAMES[start.into()..]).ok();
        let name = |&(name, _): &(u16, u16)| at(name).map(CStr::to_bytes);
        let index = symbols::SYMBOLS.binary_search_by_key(&Some(plain.as_bytes()), name).ok()?;
        at(symbols::SYMBOLS[index].1)
    }
}

/// The runtime API: `cuda_runtime_api.h` and `cuda_profiler_api.h`.
///
/// A name here means what the CUDA 13 header means by it. Most functions work with libcudart 12
/// too. Those that are also listed in [`v13`](runtime::v13) don't, and return
/// `cudaErrorSharedObjectSymbolNotFound` without making the call; CUDA 12's forms are in
/// [`v12`](runtime::v12).
///
/// # Safety
///
/// Each function has the contract that NVIDIA's reference gives it.
pub mod runtime {
    pub use crate::generated::runtime::*;
    use crate::{LoadError, Loaded};

    /// Loads libcudart 12 or 13, as `major` says, even if the driver is too old for it.
    ///
    /// It searches as [`Library::load`](crate::Library::load) does, and passes over the other major
    /// version. It fails with [`WrongMajor`](crate::LoadErrorKind::WrongMajor) if the other is
    /// already in use, or is what `CUDA_SYS_RUNTIME` names.
    pub fn load_major(major: u32) -> Result<&'static Loaded, LoadError> {
        crate::loader::load_runtime(major)
    }
}

/// NVRTC, which compiles CUDA C++ at run time: `nvrtc.h`, of CUDA 12 and 13.
///
/// A call that can't be made returns the [`code`](LoadError::code) of [`Library::last_error`],
/// which is none of NVRTC's own statuses.
///
/// # Safety
///
/// Each function has the contract that NVIDIA's reference gives it.
pub mod nvrtc {
    pub use crate::generated::nvrtc::*;
}

/// nvJitLink, which links device code at run time: `nvJitLink.h`, of CUDA 12 and 13.
///
/// The header's names with a version in them, such as `__nvJitLinkCreate_13_0`, are not here: the
/// plain ones reach every release. A call that can't be made returns a status as [`nvrtc`]'s do.
///
/// # Safety
///
/// Each function has the contract that NVIDIA's reference gives it.
pub mod nvjitlink {
    pub use crate::generated::nvjitlink::*;
}
