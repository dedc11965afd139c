//! The end of a thread that has used its per-thread stream.
//!
//! Once pool memory has been allocated, the real driver for Linux hangs there if that stream still has work.

use std::ffi::c_void;
use std::sync::LazyLock;

use crate::driver;
use crate::findings::MisuseKind;
use crate::state::work::{Operation, Work};

/// Has the thread checked where the real driver waits: after its thread-local destructors.
pub fn watch(thread: u64) {
    static KEY: LazyLock<Option<libc::pthread_key_t>> = LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: the pointer is to a local, and the destructor is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(check)) } == 0).then_some(key)
    });
    if let Some(key) = *KEY {
        // SAFETY: the key is live, and its value is a number that is never followed.
        unsafe { libc::pthread_setspecific(key, thread as *const c_void) };
    }
}

extern "C" fn check(thread: *mut c_void) {
    let mut driver = driver::lock();
    let is_on_device = |work: &Work| match work {
        Work::Operation(operation) => {
            matches!(operation, Operation::Kernel(_) | Operation::Copy(_) | Operation::Fill(_))
        }
        other => matches!(other, Work::Graph(..)),
    };
    let streams =
        driver.contexts.iter().filter_map(|(_, it)| it.default_streams.get(&(thread as u64)));
    let is_busy = streams.flat_map(|stream| driver.queues.waiting(*stream)).any(is_on_device);
    if is_busy && driver.has_used_pools && driver.fault.is_none() && !driver.shut_down {
        let why = "its per-thread stream still has work, and pool memory is in use; synchronise that stream first";
        driver.findings.misuse(MisuseKind::Hang, "the end of a thread", why.into());
    }
}
