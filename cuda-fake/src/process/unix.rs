//! Fork and exit on Linux.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::driver::{self, Guard};
use crate::thread::{RUNNING, Running};

static FORKED: AtomicBool = AtomicBool::new(false);
static IN_USE: AtomicBool = AtomicBool::new(false);

thread_local! {
    static HELD_ACROSS_FORK: Cell<Option<ManuallyDrop<Guard>>> = const { Cell::new(None) };
}

/// Whether this process was forked from one that had called `cuInit`.
pub fn forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

/// Has leaks and misuses reported at exit. It also holds the lock across `fork`, so that a child
/// never inherits it from a thread that it lacks.
pub fn watch() {
    extern "C" fn before() {
        if RUNNING.get() != Running::Kernel {
            HELD_ACROSS_FORK.set(Some(ManuallyDrop::new(driver::lock())));
        }
    }
    extern "C" fn in_parent() {
        drop(HELD_ACROSS_FORK.take().map(ManuallyDrop::into_inner));
    }
    extern "C" fn in_child() {
        let held = HELD_ACROSS_FORK.take().map(ManuallyDrop::into_inner);
        FORKED.store(held.is_none_or(|driver| driver.initialised), Ordering::Relaxed);
    }
    IN_USE.store(true, Ordering::Relaxed);
    // SAFETY: the handlers are functions that are never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Shuts the driver down among the exit handlers, so that those registered earlier find it gone.
pub fn shut_down_at_exit() {
    extern "C" fn shut_down() {
        if !forked() && RUNNING.get() != Running::Kernel {
            let mut driver = driver::lock();
            driver.shut_down = true;
            let worker = driver.worker.stop();
            drop(driver);
            worker.map(|thread| thread.join());
        }
    }
    // SAFETY: the handler is a function that is never unloaded.
    unsafe { libc::atexit(shut_down) };
}

/// Runs `handler` at exit, after the thread-locals' destructors and every handler that is added later.
pub fn before_report(handler: extern "C" fn()) {
    // SAFETY: the handler is a function that is never unloaded.
    unsafe { libc::atexit(handler) };
}

/// Finalisers run after the exit handlers, and a handler that one registers runs after them all.
/// That puts the report behind the static destructors of the program and of its libraries.
#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISER: extern "C" fn() = {
    unsafe extern "C" {
        fn __cxa_atexit(run: extern "C" fn(*mut c_void), _: *mut c_void, _: *mut c_void) -> c_int;
    }
    extern "C" fn finalise() {
        let null = ptr::null_mut();
        // SAFETY: the handler is never unloaded, and a null owner ties it to the process.
        if IN_USE.load(Ordering::Relaxed) && unsafe { __cxa_atexit(report, null, null) } != 0 {
            report(null);
        }
    }
    finalise
};

extern "C" fn report(_: *mut c_void) {
    if !forked() && RUNNING.get() != Running::Kernel {
        driver::lock().report_at_exit();
    }
}
