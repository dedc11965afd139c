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

// No thread-local here has a destructor, so calls work from other thread-locals' destructors. With
// MinGW they start afresh once the module has heard of the thread's end, so the thread is then another.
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
/// Signalled when the fake's own thread has something new to do. While it has nothing, it leaves the
/// lock alone, since Windows kills it wherever it is when the process ends.
pub static WORK: Condvar = Condvar::new();

pub fn wake_worker() {
    WORK.notify_all();
    PROGRESS.notify_all();
}
