//! `CUDA_SYS_TRACE`, which prints raw calls on standard error.

use std::ffi::{CStr, c_uint};
use std::io::Write;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use crate::driver::*;
use crate::loader::{Description, trusted_variable};
use crate::{Library, driver_log};

const UNREAD: u8 = 0;
const OFF: u8 = 1;
const ERRORS: u8 = 2;
const ALL: u8 = 3;

/// What a forked child, a callback and a process that is ending are told. The log's lock may be held
/// in any of them, so it is not read.
const FORBIDDING: [CUresult; 3] =
    [CUDA_ERROR_NOT_INITIALIZED, CUDA_ERROR_NOT_PERMITTED, CUDA_ERROR_DEINITIALIZED];

/// It has no lock, so a child that is forked while another thread reads the variable can't hang.
static LEVEL: AtomicU8 = AtomicU8::new(UNREAD);

/// A call that has returned.
pub(crate) struct Call {
    pub library: &'static Description,
    pub symbol: &'static CStr,
    pub code: c_uint,
    /// False if the loader refused it.
    pub was_made: bool,
    pub took: Duration,
}

pub(crate) fn is_on() -> bool {
    level() != OFF
}

fn level() -> u8 {
    let known = LEVEL.load(Ordering::Relaxed);
    if known != UNREAD {
        return known;
    }
    let value = trusted_variable("CUDA_SYS_TRACE").unwrap_or_default();
    let level = match value.to_str() {
        Some("" | "0") => Some(OFF),
        Some("errors") => Some(ERRORS),
        Some("all") => Some(ALL),
        _ => None,
    };
    if LEVEL.swap(level.unwrap_or(OFF), Ordering::Relaxed) == UNREAD && level.is_none() {
        let value = value.display();
        print(&format!("CUDA_SYS_TRACE is \"{value}\", so nothing is traced; use errors or all"));
    }
    level.unwrap_or(OFF)
}

pub(crate) fn report(&Call { library, symbol, code, was_made, took }: &Call) {
    // "Not ready" is a query's answer, and has the same number in the driver and the runtime.
    // The compilers have no status of that number.
    let failed = !was_made || ![0, CUDA_ERROR_NOT_READY.0].contains(&code);
    if !failed && level() != ALL {
        return;
    }
    let symbol = symbol.to_string_lossy();
    let status = if !was_made && code == 0 { "not made".into() } else { (library.status)(code) };
    let mut line = format!("{symbol} -> {status}");
    if level() == ALL {
        let (thread, nanoseconds) = (driver_log::thread_id(), took.as_nanos());
        line = format!("[thread {thread}] {line} in {nanoseconds} ns");
    }
    let reason = match library.library {
        _ if !was_made => library.last_error().map(|error| error.summary()),
        Library::Driver if failed && !FORBIDDING.contains(&CUresult(code)) => {
            driver_log::about(CUresult(code), &symbol)
        }
        _ => None,
    };
    print(&reason.map_or_else(|| line.clone(), |reason| format!("{line}: {reason}")));
}

/// Writes the line at once, so that those of several threads don't mix.
fn print(line: &str) {
    // Rust's own handle has a lock, which a forked child could find held for ever.
    #[cfg(unix)]
    // SAFETY: the file is only written to, and never closed. If it is not open, the write fails.
    let mut errors = std::mem::ManuallyDrop::new(unsafe {
        <std::fs::File as std::os::fd::FromRawFd>::from_raw_fd(2)
    });
    #[cfg(not(unix))]
    let mut errors = std::io::stderr();
    // There is nowhere to report a trace that can't be written.
    let _ = errors.write_all(format!("cuda-sys: {line}\n").as_bytes());
}
