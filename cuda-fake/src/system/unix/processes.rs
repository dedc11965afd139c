//! This process's threads and output, and its parent and children.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::process::{Child, ExitStatus};
use std::time::Duration;
use std::{ptr, thread};

/// This thread's number in the driver's log.
pub fn thread_number() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

/// Unlike `stderr()`, it takes no lock that a forked child could inherit.
pub fn write_error(text: &str) {
    // SAFETY: the pointer and length are those of `text`.
    unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
}

pub fn flush_c_streams() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Runs no exit handler.
pub fn exit_now(code: u8) {
    // SAFETY: it has no preconditions.
    unsafe { libc::_exit(code.into()) }
}

/// Sends standard output where standard error goes, while it lives.
pub struct OutputToErrors(OwnedFd);

impl OutputToErrors {
    pub fn new() -> io::Result<Self> {
        let saved = io::stdout().as_fd().try_clone_to_owned()?;
        // SAFETY: standard output stays open throughout.
        unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
        Ok(Self(saved))
    }
}

impl Drop for OutputToErrors {
    fn drop(&mut self) {
        // SAFETY: as in `new`.
        unsafe { libc::dup2(self.0.as_raw_fd(), libc::STDOUT_FILENO) };
    }
}

/// The child's part in seeing that it does not outlive a parent that is killed.
pub fn end_with_parent() {
    // SAFETY: it takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
}

/// The parent's part in that.
pub fn take_along(_: &Child) {}

/// Waits until the child exits, or for about `time`.
pub fn await_exit(child: &Child, time: Duration) {
    // SAFETY: the descriptor is new, and is closed once. `poll` is given one live entry.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, child.id(), 0) as libc::c_int;
        // Kernels before 5.3, and some sandboxes, refuse the call.
        if fd < 0 {
            return thread::sleep(time / 10);
        }
        let mut entry = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        libc::poll(&mut entry, 1, time.as_millis() as _);
        libc::close(fd);
    }
}

/// The status that a process chose, unless it crashed.
pub fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code()
}
