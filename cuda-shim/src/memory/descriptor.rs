//! File descriptors, as the driver gives and takes them for memory and pools.

use std::ffi::{c_int, c_void};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use cuda_sys::driver::*;

use crate::error::refuse;
use crate::{Result, Status};

/// Makes the driver's `export` call for a `noun`. As with std's, the descriptor is closed on `exec`.
///
/// # Safety
/// If `export` succeeds, it has written a new descriptor to its first argument.
#[track_caller]
pub(crate) unsafe fn export(
    call: &'static str,
    noun: &str,
    export: impl FnOnce(*mut c_void, CUmemAllocationHandleType) -> CUresult,
) -> Result<OwnedFd> {
    let mut raw: c_int = -1;
    match export((&raw mut raw).cast(), CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR).check(call) {
        Err(error) if error.is(CUDA_ERROR_INVALID_VALUE) => {
            return Err(error.because(format_args!(
                "the {noun} must have been created in this process, with the shareable option"
            )));
        }
        result => result?,
    }
    // SAFETY: the caller's promise.
    let given = unsafe { OwnedFd::from_raw_fd(raw) };
    // NVIDIA doesn't promise to set close-on-exec, and a copy has it.
    match given.try_clone() {
        Ok(fd) => Ok(fd),
        Err(error) => refuse!(Io, call, "can't open a file descriptor: {error}"),
    }
}

/// Makes the driver's `import` call for a `noun`.
#[track_caller]
pub(crate) fn import(
    call: &'static str,
    noun: &str,
    fd: BorrowedFd<'_>,
    import: impl FnOnce(*mut c_void, CUmemAllocationHandleType) -> CUresult,
) -> Result<()> {
    // The driver takes the number as a pointer, and standard input's would be null. A copy has a higher one.
    let copy = match (fd.as_raw_fd() == 0).then(|| fd.try_clone_to_owned()).transpose() {
        Ok(copy) => copy,
        Err(error) => refuse!(Io, call, "can't open a file descriptor: {error}"),
    };
    let fd = fd.as_raw_fd();
    let as_pointer =
        ptr::without_provenance_mut(copy.as_ref().map_or(fd, AsRawFd::as_raw_fd) as usize);
    match import(as_pointer, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR).check(call) {
        Err(error) if !error.is_fatal() && !error.is(CUDA_ERROR_OUT_OF_MEMORY) => {
            Err(error.because(format_args!(
                "file descriptor {fd} must be that of exported {noun}, on a device that this process sees; \
                 send the descriptor itself, as with SCM_RIGHTS, and not its number"
            )))
        }
        result => result,
    }
}
