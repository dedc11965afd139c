//! File descriptors as C's integers. The calls that have them exist on every system, and fail where the
//! system has none.

#[cfg(unix)]
use std::ffi::c_int;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};

/// Evaluates `body` on Unix. Elsewhere it is an error, and the arguments before it go unused.
#[cfg(unix)]
macro_rules! with_descriptors {
    ($($argument:ident),+ => $body:expr) => {
        $body
    };
}
#[cfg(not(unix))]
macro_rules! with_descriptors {
    ($($argument:ident),+ => $body:expr) => {{
        let _ = ($($argument,)+);
        Err(descriptor::unsupported())
    }};
}
pub(crate) use with_descriptors;

#[cfg(not(unix))]
pub(crate) fn unsupported() -> cuda_shim::Error {
    let message = "this system has no file descriptors; share memory with cushim_buffer_export_ipc";
    cuda_shim::Error::new(cuda_shim::ErrorKind::Unsupported, "", message)
}

/// Leaves the descriptor for C to close.
#[cfg(unix)]
pub(crate) fn give(fd: OwnedFd) -> c_int {
    fd.into_raw_fd()
}

/// # Safety
/// Unless it is negative, `fd` stays open for `'a`.
#[cfg(unix)]
pub(crate) unsafe fn borrow<'a>(fd: c_int) -> cuda_shim::Result<BorrowedFd<'a>> {
    if fd < 0 {
        crate::boundary::invalid!("`fd` is {fd}; check that the descriptor was received");
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { BorrowedFd::borrow_raw(fd) })
}
