//! Flags of the process and the thread: whether it was forked, and whether it is in a callback.

use std::cell::Cell;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

static FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    // They have no destructors, so they can be read while the thread is torn down.
    static CALLBACK_OF: Cell<usize> = const { Cell::new(0) };
    static ID: Cell<u64> = const { Cell::new(0) };
}

/// Whether this process is a fork of one that had initialised CUDA.
#[inline]
pub(crate) fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

pub(crate) extern "C" fn mark_forked() {
    FORKED.store(true, Ordering::Relaxed);
}

#[cfg(unix)]
pub(crate) fn on_fork(in_child: extern "C" fn()) -> io::Result<()> {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        safe fn pthread_atfork(
            prepare: Handler,
            parent: Handler,
            child: Handler,
        ) -> std::ffi::c_int;
    }
    match pthread_atfork(None, None, Some(in_child)) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

#[cfg(not(unix))]
pub(crate) fn on_fork(_: extern "C" fn()) -> io::Result<()> {
    Ok(())
}

/// Whether this thread is running a stream callback that the shim added.
#[inline]
pub(crate) fn in_callback() -> bool {
    callback_of() != 0
}

/// The key of the context whose callback this thread is running, or zero.
#[inline]
pub(crate) fn callback_of() -> usize {
    CALLBACK_OF.get()
}

/// Runs `body` as a callback of the context whose key is `context`.
pub(crate) fn as_callback(context: usize, body: impl FnOnce()) {
    let before = CALLBACK_OF.replace(context);
    contain_panic(body);
    CALLBACK_OF.set(before);
}

/// Runs a user's code where no caller of theirs could catch a panic. It goes to the panic hook, and
/// no further.
pub(crate) fn contain_panic(body: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(body)) {
        // Dropping the payload may panic too.
        std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    }
}

/// A number above zero, and above all that were given out before. Addresses and handles are reused,
/// so they can't tell one object from a later one.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// A [`unique_id`] for this thread. Unlike std's, it can be read while the thread is torn down.
#[inline]
pub(crate) fn thread_id() -> u64 {
    if ID.get() == 0 {
        ID.set(unique_id());
    }
    ID.get()
}

/// Makes this thread count as another from now on.
pub(crate) fn renew_thread_id() {
    ID.set(0);
}
