//! The life of the process: fork and exit.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod hooks;

pub use self::hooks::{before_report, forked, shut_down_at_exit, watch};
