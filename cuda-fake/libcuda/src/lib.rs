//! cuda-fake, built as a library that stands in for libcuda.

mod control;
mod exports;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
