//! Objects that were dropped where they could not be released: inside a callback, or on a
//! capturing stream. A later call drops them again.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

/// Releases that never wait. Every call that is not hot makes them.
pub(crate) static PROMPT: Queue = Queue::new();
/// Releases that may wait for the GPU, as `cuMemFree` does. Only calls that block anyway make them.
pub(crate) static WAITING: Queue = Queue::new();

pub(crate) struct Queue {
    objects: Mutex<Vec<Box<dyn Send>>>,
    any: AtomicBool,
}

impl Queue {
    const fn new() -> Self {
        Self { objects: Mutex::new(Vec::new()), any: AtomicBool::new(false) }
    }

    pub(crate) fn push(&self, object: Box<dyn Send>) {
        let mut objects = self.objects.lock().unwrap_or_else(PoisonError::into_inner);
        objects.push(object);
        self.any.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn run(&self) {
        if self.any.load(Ordering::Relaxed) {
            drop(self.take());
        }
    }

    /// The lock is free again before anything is dropped, since a drop may push.
    #[cold]
    fn take(&self) -> Vec<Box<dyn Send>> {
        let mut objects = self.objects.lock().unwrap_or_else(PoisonError::into_inner);
        self.any.store(false, Ordering::Relaxed);
        mem::take(&mut objects)
    }
}

/// Makes every release that has been put off.
#[inline]
pub(crate) fn run() {
    PROMPT.run();
    WAITING.run();
}
