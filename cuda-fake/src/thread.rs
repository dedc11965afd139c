//! What each thread is doing, and how one wakes another.

use std::cell::Cell;
use std::sync::Condvar;
use std::sync::atomic::{AtomicU64, Ordering};

/// What a thread is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Running {
    Application,
    Driver,
    /// A registered kernel, which runs with the lock held.
    Kernel,
    Callback,
}

// No thread-local here has a destructor, so calls work from other thread-locals' destructors.
thread_local! {
    pub static RUNNING: Cell<Running> = const { Cell::new(Running::Application) };
    static THREAD: Cell<u64> = const { Cell::new(0) };
}

pub fn thread_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if THREAD.get() == 0 {
        THREAD.set(NEXT.fetch_add(1, Ordering::Relaxed));
    }
    THREAD.get()
}

/// Signalled when work that could not run may be able to.
pub static PROGRESS: Condvar = Condvar::new();
