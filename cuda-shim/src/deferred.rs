//! Objects that were dropped where they could not be released: inside a callback, or on a
//! capturing stream. The next call that creates or synchronises drops them again.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

static WAITING: Mutex<Vec<Box<dyn Send>>> = Mutex::new(Vec::new());
static ANY: AtomicBool = AtomicBool::new(false);

pub(crate) fn push(object: Box<dyn Send>) {
    let mut waiting = WAITING.lock().unwrap_or_else(PoisonError::into_inner);
    waiting.push(object);
    ANY.store(true, Ordering::Relaxed);
}

#[inline]
pub(crate) fn run() {
    if ANY.load(Ordering::Relaxed) {
        drop(take());
    }
}

/// The lock is free again before anything is dropped, since a drop may push.
#[cold]
fn take() -> Vec<Box<dyn Send>> {
    let mut waiting = WAITING.lock().unwrap_or_else(PoisonError::into_inner);
    ANY.store(false, Ordering::Relaxed);
    mem::take(&mut waiting)
}
