//! Draining a per-thread stream before its thread ends.
//!
//! Once pool memory is in use, driver 580 never lets a thread end whose per-thread stream still has work.
//!
//! That is the driver for Linux. On Windows a thread-local's destructor runs with the loader's lock
//! held, where waiting can deadlock; `timeline/thread_detach.rs` keeps safe calls in order there.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::LocalKey;

use cuda_sys::driver::CU_STREAM_PER_THREAD;

use super::Stream;
use crate::{Context, Device, process};

static USES_POOLS: AtomicBool = AtomicBool::new(false);

/// The contexts in which this thread has used its stream, by device and id. Holding the contexts
/// themselves would keep them alive.
struct Contexts(Vec<(Device, u64)>);

thread_local! {
    /// The id of the context that was listed last.
    static LATEST: Cell<Option<u64>> = const { Cell::new(None) };
    static FIRST: RefCell<Contexts> = const { RefCell::new(Contexts(Vec::new())) };
    static SECOND: RefCell<Contexts> = const { RefCell::new(Contexts(Vec::new())) };
    static THIRD: RefCell<Contexts> = const { RefCell::new(Contexts(Vec::new())) };
}

/// A destructor runs once, and a user's later one may use the stream again. That sets up the next of these.
static LISTS: [&LocalKey<RefCell<Contexts>>; 3] = [&FIRST, &SECOND, &THIRD];

impl Drop for Contexts {
    fn drop(&mut self) {
        for &(device, id) in &self.0 {
            if USES_POOLS.load(Ordering::Relaxed)
                && let Ok(Some(context)) = Context::with_id(device, id)
            {
                // Waiting is no new use. After a failure the GPU has faulted, or the process is ending.
                LATEST.set(Some(id));
                let _ = Stream::per_thread(&context).synchronize();
            }
        }
        LATEST.set(None);
        // What later destructors drop is then freed as another thread would free it.
        process::renew_thread_id();
    }
}

impl Stream {
    /// Notes that the stream is about to be given work.
    #[inline(always)]
    pub(crate) fn note_use(&self) {
        if cfg!(not(windows))
            && self.raw == CU_STREAM_PER_THREAD
            && LATEST.get() != Some(self.state.id())
        {
            self.drain_at_threads_end();
        }
    }

    /// [`Self::note_use`], to allocate from a pool or to free to one.
    #[inline]
    pub(crate) fn note_use_of_pool(&self) {
        if !USES_POOLS.load(Ordering::Relaxed) {
            USES_POOLS.store(true, Ordering::Relaxed);
        }
        self.note_use();
    }

    #[cold]
    #[inline(never)]
    fn drain_at_threads_end(&self) {
        let context = (self.context().device(), self.state.id());
        let add = |list: &RefCell<Contexts>| {
            let Contexts(all) = &mut *list.borrow_mut();
            if !all.contains(&context) {
                all.push(context);
            }
        };
        if LISTS.iter().any(|list| list.try_with(add).is_ok()) {
            LATEST.set(Some(context.1));
        }
    }
}
