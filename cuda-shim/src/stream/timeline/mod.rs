//! What is known about a stream's safe work, so that others can wait for it later.
//!
//! Safe work pays for no event when it is queued. Instead the stream's time is cut into *periods*, and
//! a buffer remembers the period in which it was last used there. A period ends just before the stream
//! is waited for or has its *marker* event recorded, so that either covers all the period's work.
//!
//! A call reads its period *after* its driver call. If a wait or a record got into the stream ahead of
//! that work, then the driver's own lock has made the end of the period visible too.

mod marker;
#[cfg(windows)]
mod thread_detach;
mod waits;

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use cuda_sys::driver::*;

pub(crate) use self::marker::{Capture, Unreachable, capture_of};
use self::marker::{Marker, Reach};
use crate::context::Context;
use crate::process;

/// Timelines by their context's key. Many `Stream`s may stand for one default stream, and share these.
type ByContext = Vec<(usize, Weak<Timeline>)>;

static LEGACY: Mutex<ByContext> = Mutex::new(Vec::new());
thread_local!(static PER_THREAD: RefCell<ByContext> = const { RefCell::new(Vec::new()) });

/// It outlives its stream for as long as a buffer remembers it.
pub(crate) struct Timeline {
    /// Names it to those who don't keep it.
    pub(crate) id: u64,
    /// The period that is open. Periods are unique in the process, so one also names its stream.
    period: AtomicU64,
    /// The latest period that a buffer remembers.
    remembered: AtomicU64,
    /// The work of every period up to this one has finished.
    finished: AtomicU64,
    /// Its `Stream` has been dropped, so the handle may be dead. A callback sets this with no lock.
    is_gone: AtomicBool,
    context: Context,
    marker: Mutex<Marker>,
}

impl Timeline {
    /// For a stream that is not a default one. Call [`Self::detach`] before its handle goes.
    pub(super) fn new(context: &Context, raw: CUstream) -> Arc<Self> {
        Self::reached_by(context, Reach::Handle(raw as u64))
    }

    fn reached_by(context: &Context, stream: Reach) -> Arc<Self> {
        let timeline = Arc::new(Self {
            id: process::unique_id(),
            period: AtomicU64::new(process::unique_id()),
            remembered: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            is_gone: AtomicBool::new(false),
            context: context.clone(),
            marker: Mutex::new(Marker::new(stream)),
        });
        context.list(&timeline);
        timeline
    }

    /// The timeline of the context's legacy stream.
    pub(super) fn of_legacy(context: &Context) -> Arc<Self> {
        let new = || Self::new(context, CU_STREAM_LEGACY);
        // In a forked child, a thread that no longer exists may hold the lock.
        if process::is_forked() {
            return new();
        }
        find_or_add(&mut LEGACY.lock().unwrap_or_else(PoisonError::into_inner), context, new)
    }

    /// The timeline of this thread's per-thread stream. While the thread ends, each call gets a new
    /// one, which only makes for needless waits.
    #[inline]
    pub(super) fn of_this_thread(context: &Context) -> Arc<Self> {
        #[cfg(windows)]
        if !thread_detach::watch() {
            return Self::reached_by(context, Reach::Thread(process::unique_id()));
        }
        let new = || Self::reached_by(context, Reach::Thread(process::thread_id()));
        let known = PER_THREAD.try_with(|all| find_or_add(&mut all.borrow_mut(), context, new));
        known.unwrap_or_else(|_| new())
    }

    /// The context's timelines that have safe work which is not known to have finished.
    pub(super) fn unfinished_in(context: &Context) -> Vec<Arc<Self>> {
        context.listed(Self::has_unfinished_work)
    }

    #[inline(always)]
    pub(crate) fn period(&self) -> u64 {
        self.period.load(Relaxed)
    }

    /// The period for a buffer to remember, for work that has just been queued.
    pub(crate) fn remember(&self) -> u64 {
        let period = self.period();
        if self.remembered.load(Relaxed) < period {
            self.remembered.fetch_max(period, Relaxed);
        }
        period
    }

    #[inline]
    pub(crate) fn has_finished(&self, period: u64) -> bool {
        period <= self.finished.load(Acquire)
    }

    #[inline]
    fn has_unfinished_work(&self) -> bool {
        !self.has_finished(self.remembered.load(Relaxed))
    }

    /// Opens a new period, and returns a number that is at or above all earlier ones.
    pub(super) fn end_period(&self) -> u64 {
        let next = process::unique_id();
        self.period.fetch_max(next, Relaxed);
        next - 1
    }

    /// Notes that the work of every period up to `ended` has finished.
    pub(super) fn finish(&self, ended: u64) {
        self.finished.fetch_max(ended, Release);
    }

    /// Runs `wait`, whose success shows that all the stream's work has finished, and notes that.
    #[inline]
    pub(super) fn note_wait(&self, wait: impl FnOnce() -> CUresult) -> CUresult {
        let ended = self.has_unfinished_work().then(|| self.end_period());
        let status = wait();
        if let (Some(ended), CUDA_SUCCESS) = (ended, status) {
            self.finish(ended);
        }
        status
    }
}

#[inline]
fn find_or_add(
    all: &mut ByContext,
    context: &Context,
    new: impl FnOnce() -> Arc<Timeline>,
) -> Arc<Timeline> {
    let known = all.iter().find(|(key, _)| *key == context.key());
    known.and_then(|(_, timeline)| timeline.upgrade()).unwrap_or_else(|| {
        let timeline = new();
        all.retain(|(_, timeline)| timeline.strong_count() > 0);
        all.push((context.key(), Arc::downgrade(&timeline)));
        timeline
    })
}
