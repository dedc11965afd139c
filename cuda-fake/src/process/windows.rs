//! Exit on Windows, which has no fork.
//!
//! The driver ends with its module's last exit handler. For a DLL that is when Windows detaches it:
//! after the program's own handlers, and after every other thread has been killed. In a program,
//! `std::process::exit` runs no handler, so the end of the main thread stands in for them.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{ptr, thread};

use windows_sys::Win32::System::LibraryLoader::GetModuleHandleW;
use windows_sys::Win32::System::Threading::{FlsAlloc, FlsSetValue};

use crate::driver;
use crate::findings::say;
use crate::thread::{RUNNING, Running};

static IN_USE: AtomicBool = AtomicBool::new(false);
static BEFORE_REPORT: Mutex<Option<extern "C" fn()>> = Mutex::new(None);

unsafe extern "C" {
    /// The linker puts this at the start of the module.
    static __ImageBase: u8;
}

pub fn forked() -> bool {
    false
}

/// Has leaks and misuses reported at exit.
pub fn watch() {
    IN_USE.store(true, Ordering::Relaxed);
}

/// The driver outlives the exit handlers.
pub fn shut_down_at_exit() {}

/// Runs `handler` at exit, after the handlers that the program adds.
pub fn before_report(handler: extern "C" fn()) {
    *BEFORE_REPORT.lock().unwrap_or_else(PoisonError::into_inner) = Some(handler);
}

/// Constructors run in the order of their sections, and C++'s are in a later one.
#[used]
#[unsafe(link_section = ".CRT$XCT")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "system" fn main_thread_ends(_: *const c_void) {
        end();
    }
    extern "C" fn construct() {
        // SAFETY: the functions are never unloaded, and the value is never followed.
        unsafe {
            libc::atexit(end);
            let module = (&raw const __ImageBase).cast();
            if GetModuleHandleW(ptr::null()).cast_const() == module {
                FlsSetValue(FlsAlloc(Some(main_thread_ends)), module);
            }
        }
    }
    construct
};

/// It does nothing the second time.
extern "C" fn end() {
    let handler = BEFORE_REPORT.lock().unwrap_or_else(PoisonError::into_inner).take();
    let is_in_use = IN_USE.swap(false, Ordering::Relaxed);
    if RUNNING.get() == Running::Kernel {
        return;
    }
    if is_in_use && lock_is_lost() {
        return say!("the process ended while a thread was in the driver, so nothing was checked");
    }
    handler.inspect(|handler| handler());
    if is_in_use {
        let mut driver = driver::lock();
        driver.shut_down = true;
        driver.report_at_exit();
    }
}

/// A thread that was killed with the lock never gives it back.
fn lock_is_lost() -> bool {
    for _ in 0..200 {
        if !driver::is_locked() {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}
