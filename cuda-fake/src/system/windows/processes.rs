//! This process's threads and output, and its parent and children.

use std::ffi::c_int;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::process::{Child, ExitStatus};
use std::ptr;
use std::sync::LazyLock;
use std::time::Duration;

use windows_sys::Win32::Storage::FileSystem::WriteFile;
use windows_sys::Win32::System::Console::{STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::*;

/// The C library's numbers for standard output and standard error.
const OUTPUT: c_int = 1;
const ERRORS: c_int = 2;

pub(super) fn succeeded(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// This thread's number in the driver's log.
pub fn thread_number() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { GetCurrentThreadId() }.into()
}

/// Unlike `stderr()`, it takes no lock that a thread could have held when the process began to end.
pub fn write_error(text: &str) {
    let (errors, len) = (io::stderr().as_raw_handle(), text.len() as u32);
    // SAFETY: the pointer and length are those of `text`, and a bad handle only makes it fail.
    unsafe { WriteFile(errors, text.as_ptr(), len, &mut 0, ptr::null_mut()) };
}

pub fn flush_c_streams() {
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
}

/// Runs no exit handler.
pub fn exit_now(code: u8) {
    // SAFETY: it has no preconditions.
    unsafe { TerminateProcess(GetCurrentProcess(), code.into()) };
}

/// Sends standard output where standard error goes, while it lives.
pub struct OutputToErrors(c_int);

impl OutputToErrors {
    pub fn new() -> io::Result<Self> {
        // SAFETY: it only copies a descriptor.
        let saved = unsafe { libc::dup(OUTPUT) };
        succeeded((saved >= 0).into())?;
        send_output_to(ERRORS);
        Ok(Self(saved))
    }
}

impl Drop for OutputToErrors {
    fn drop(&mut self) {
        send_output_to(self.0);
        // SAFETY: the descriptor is this value's own.
        unsafe { libc::close(self.0) };
    }
}

/// C writes to a descriptor, and Rust to a handle.
fn send_output_to(descriptor: c_int) {
    // SAFETY: both descriptors are open, and the handle is the one that standard output now owns.
    unsafe {
        libc::dup2(descriptor, OUTPUT);
        SetStdHandle(STD_OUTPUT_HANDLE, libc::get_osfhandle(OUTPUT) as _);
    }
}

/// The child's part in seeing that it does not outlive a parent that is killed.
pub fn end_with_parent() {}

/// The parent's part in that: the child joins a job that ends when this process's handles close.
pub fn take_along(child: &Child) {
    static JOB: LazyLock<usize> = LazyLock::new(|| {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: `limits` is of that class and size, and a null job only makes the call fail.
        unsafe {
            let job = CreateJobObjectW(ptr::null(), ptr::null());
            SetInformationJobObject(job, class, (&raw const limits).cast(), size);
            job as usize
        }
    });
    // SAFETY: the job's handle is never closed, and the child's is open.
    unsafe { AssignProcessToJobObject(*JOB as _, child.as_raw_handle()) };
}

/// Waits until the child exits, or for about `time`.
pub fn await_exit(child: &Child, time: Duration) {
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(child.as_raw_handle(), time.as_millis() as u32) };
}

/// The status that a process chose, unless it crashed, which leaves an exception's code there.
pub fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code().filter(|code| *code as u32 >> 28 != 0xc)
}
