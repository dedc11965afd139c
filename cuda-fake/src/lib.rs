//! A test double for the CUDA driver, for testing host code without a GPU.
//!
//! It runs no PTX: a kernel is a host function, [registered](register_kernel) under the kernel's
//! name. Asynchronous work is deferred and runs in a seeded order that respects only the real
//! dependencies, so a missing wait gives a wrong result that reproduces, or with
//! [`Config::report_races`] a report under every seed. Where the real driver would crash, the fake
//! returns an error and records a [`Misuse`].
//!
//! [`test()`] and [`Test`] give each `#[test]` a fake of its own. A program calls [`install`], once:
//!
//! ```
//! use cuda_sys::driver::*;
//!
//! cuda_fake::install(cuda_fake::Config::default())?;
//! let (mut context, mut memory) = (std::ptr::null_mut(), 0);
//! // SAFETY: each pointer is to a live local.
//! unsafe {
//!     assert_eq!(cuInit(0), CUDA_SUCCESS);
//!     assert_eq!(cuDevicePrimaryCtxRetain(&mut context, 0), CUDA_SUCCESS);
//!     assert_eq!(cuCtxSetCurrent(context), CUDA_SUCCESS);
//!     assert_eq!(cuMemAlloc(&mut memory, 256), CUDA_SUCCESS);
//!     assert_eq!(cuMemFree(memory), CUDA_SUCCESS);
//!     assert_eq!(cuMemFree(memory), CUDA_ERROR_INVALID_VALUE);
//!     assert_eq!(cuDevicePrimaryCtxRelease(0), CUDA_SUCCESS);
//! }
//! assert!(cuda_fake::misuses()[0].to_string().contains("double free"));
//! assert!(cuda_fake::leaks().is_empty());
//! # Ok::<(), cuda_fake::SetupError>(())
//! ```

#[macro_use]
mod symbols;

#[macro_use]
mod abi;

mod api;
mod c_kernel;
mod call;
mod config;
mod control;
mod driver;
mod entry;
mod error;
mod findings;
mod handle;
mod harness;
mod hold;
mod image;
mod model;
mod names;
mod patcher;
mod pointers;
mod process;
mod race;
mod resolve;
mod setup;
mod state;
mod system;
mod thread;
mod trace;

pub use c_kernel::{CKernel, CLaunch, register_c_kernels};
pub use config::{Config, DeviceConfig, SetupError};
pub use control::{
    PauseGuard, fail_nth, inside_driver, install, leaks, misuses, pause, primary_retain_count,
    raise_fault, register_kernel, register_kernel_with_sizes, take_misuses,
};
pub use findings::{Leak, Misuse, MisuseKind};
pub use harness::{Test, TestOutcome, test};
pub use hold::{HoldGuard, hold_next};
pub use state::array::Texels;
pub use state::kernel::Launch;
pub use trace::{Call, trace};

/// What the crate that builds `libcuda.so.1` and `nvcuda.dll` needs. Not a stable interface.
#[doc(hidden)]
pub mod library {
    pub use crate::c_kernel::try_register_c_kernels;
    pub use crate::control::{set, try_fail_nth, try_primary_retain_count};
    pub use crate::resolve::entry_point;
}
