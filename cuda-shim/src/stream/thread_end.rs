//! Draining a per-thread stream before its thread ends.
//!
//! Driver 580 never lets a thread end whose per-thread stream has allocated or freed pool memory and still
//! has work queued.

use std::cell::RefCell;

use cuda_sys::driver::CU_STREAM_PER_THREAD;

use super::Stream;
use crate::{Context, Device, process};

/// The contexts in which this thread's stream has used a pool, by device and id. Holding the contexts
/// themselves would keep them alive.
struct Contexts(Vec<(Device, u64)>);

thread_local!(static TO_DRAIN: RefCell<Contexts> = const { RefCell::new(Contexts(Vec::new())) });

impl Drop for Contexts {
    fn drop(&mut self) {
        for &(device, id) in &self.0 {
            if let Ok(Some(context)) = Context::with_id(device, id) {
                // After a failure the GPU has faulted, or the process is ending.
                let _ = Stream::per_thread(&context).synchronize();
            }
        }
        // What later destructors drop must be freed as another thread would free it.
        process::renew_thread_id();
    }
}

impl Stream {
    /// The stream, ready to allocate from a pool and free to it. If it is the per-thread stream of a thread
    /// that has drained it to end, this gives the legacy stream to use instead, which it waits for.
    #[inline]
    pub(crate) fn stand_in_for_pools(&self) -> Option<Self> {
        if self.raw != CU_STREAM_PER_THREAD {
            return None;
        }
        let context = (self.context().device(), self.state.id());
        let listed = TO_DRAIN.try_with(|all| {
            let Contexts(all) = &mut *all.borrow_mut();
            if !all.contains(&context) {
                all.push(context);
            }
        });
        listed.is_err().then(|| Self::legacy(self.context()))
    }
}
