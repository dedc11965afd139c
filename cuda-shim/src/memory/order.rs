//! Gives safe calls the results of program order, on any streams and threads.
//!
//! A buffer remembers the streams on which safe work for it is queued. More work on the same stream
//! costs a comparison. Work on another stream first makes that stream wait, and a blocking call or a
//! drop makes the host wait. Reads don't wait for reads.
//!
//! Rust's borrows keep conflicting calls apart in time. Only reads, or writes to the two halves of a
//! split view, can meet here.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

use cuda_sys::driver::{CUresult, CUstream, cuCtxSynchronize};

use super::view::Origin;
use super::{Allocator, Location};
use crate::error::refuse;
use crate::handle::{Later, Owner};
use crate::stream::{Blocking, Timeline, Unreachable, slow_path};
use crate::{Error, ErrorKind, Result, Status, Stream};

/// In place of a period: the buffer has no queued work.
const IDLE: u64 = 0;
/// In place of a period: it has, and no stream may add to that without looking first.
const CONTESTED: u64 = u64::MAX;

/// With more streams than this, the driver is asked which have finished. A buffer that is only
/// ever read would otherwise remember every stream that has been dropped since.
const MANY_USERS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Touch {
    Read,
    Write,
    /// A read that opens no fast path, since its memory is not plain device memory.
    Prefetch,
}

/// The safe work that is queued for one buffer.
pub(super) struct QueuedWork {
    /// A stream in this period is remembered already, and may read with no wait.
    readable_in: AtomicU64,
    /// The same, to write.
    writable_in: AtomicU64,
    users: Mutex<Vec<User>>,
}

/// A stream with such work.
struct User {
    timeline: Arc<Timeline>,
    /// The period of its latest work, and of its latest write or zero.
    used: u64,
    written: u64,
    /// Whether it has been made to wait for every other user's writes.
    follows_writes: bool,
}

impl User {
    /// The period that work on `stream`, or with none on the host, must wait for before `touch`.
    fn conflict(&self, stream: Option<&Timeline>, touch: Touch) -> Option<u64> {
        let period = if touch == Touch::Write { self.used } else { self.written };
        let is_same = stream.is_some_and(|stream| self.is(stream));
        (!is_same && !self.timeline.has_finished(period)).then_some(period)
    }

    fn is(&self, timeline: &Timeline) -> bool {
        ptr::eq(&*self.timeline, timeline)
    }
}

impl QueuedWork {
    pub(super) const fn new() -> Self {
        Self {
            readable_in: AtomicU64::new(IDLE),
            writable_in: AtomicU64::new(IDLE),
            users: Mutex::new(Vec::new()),
        }
    }

    /// With room for one stream, so that the first safe call allocates nothing.
    pub(super) fn with_room() -> Self {
        Self { users: Mutex::new(Vec::with_capacity(1)), ..Self::new() }
    }

    /// Whether the stream that is in `period` can queue a `touch` with no more said.
    #[inline(always)]
    fn is_ready(&self, period: u64, touch: Touch) -> bool {
        let word = if touch == Touch::Write { &self.writable_in } else { &self.readable_in };
        word.load(Relaxed) == period
    }

    /// The users, less those that are known to have finished.
    fn users(&self) -> MutexGuard<'_, Vec<User>> {
        let mut users = self.users.lock().unwrap_or_else(PoisonError::into_inner);
        users.retain(|user| !user.timeline.has_finished(user.used));
        users
    }

    /// Makes `stream` wait for the other streams' work that conflicts with `touch`.
    ///
    /// # Safety
    /// `raw` is the live handle of `stream`, whose context is the buffer's and is current.
    unsafe fn order(
        &self,
        stream: &Arc<Timeline>,
        raw: CUstream,
        touch: Touch,
    ) -> Result<(), Unreachable> {
        let mut users = self.users();
        let mut follows = true;
        for (other, period) in conflicts(&users, stream, touch) {
            // SAFETY: the caller's promise.
            follows &= unsafe { other.order(period, raw) }?;
        }
        if follows && touch == Touch::Write {
            // The stream now stands for all the others.
            users.retain(|user| user.is(stream));
        }
        self.note(&mut users, stream, touch, follows);
        Ok(())
    }

    /// Whether `stream` must wait for another before `touch`.
    fn has_conflict(&self, stream: &Timeline, touch: Touch) -> bool {
        conflicts(&self.users(), stream, touch).next().is_some()
    }

    /// Notes a `touch` that has just been queued on `stream`.
    fn remember(&self, stream: &Arc<Timeline>, touch: Touch) {
        let mut users = self.users();
        if users.len() > MANY_USERS && !users.iter().any(|user| user.is(stream)) {
            users.iter().for_each(|user| user.timeline.poll());
        }
        self.note(&mut users, stream, touch, false);
    }

    fn note(&self, users: &mut Vec<User>, stream: &Arc<Timeline>, touch: Touch, follows: bool) {
        let period = stream.remember();
        let index = users.iter().position(|user| user.is(stream)).unwrap_or_else(|| {
            let timeline = Arc::clone(stream);
            users.push(User { timeline, used: 0, written: 0, follows_writes: false });
            users.len() - 1
        });
        if touch == Touch::Write {
            users[index].written = period;
            let others = users.iter_mut().filter(|user| !user.is(stream));
            others.for_each(|other| other.follows_writes = false);
        }
        users[index].used = period;
        users[index].follows_writes |= follows;
        let ready = |wanted| match conflicts(users, stream, wanted).next() {
            _ if touch == Touch::Prefetch => CONTESTED,
            None if wanted == Touch::Read || users[index].written == period => period,
            _ => CONTESTED,
        };
        self.readable_in.store(ready(Touch::Read), Relaxed);
        self.writable_in.store(ready(Touch::Write), Relaxed);
    }

    /// Blocks until the work that conflicts with `touch` has finished, but for that on `stream`.
    #[inline]
    fn wait(&self, stream: &Timeline, touch: Touch) -> Result<(), Unreachable> {
        if self.readable_in.load(Relaxed) == IDLE {
            return Ok(());
        }
        let users = self.users();
        if users.is_empty() {
            self.readable_in.store(IDLE, Relaxed);
        }
        let conflict =
            |user: &User| Some((user.conflict(Some(stream), touch)?, user.timeline.clone()));
        let awaited: Vec<_> = users.iter().filter_map(conflict).collect();
        // Other readers must not be held up by this wait.
        drop(users);
        awaited.iter().try_for_each(|(period, timeline)| timeline.wait(*period))
    }

    /// Has `owner` wait for the work, if any is left, before it releases the memory.
    pub(super) fn hand_to(&mut self, owner: &mut Owner) {
        let users = mem::take(self.users.get_mut().unwrap_or_else(PoisonError::into_inner));
        if users.iter().any(|user| user.conflict(None, Touch::Write).is_some()) {
            owner.wait_first(move || users.iter().try_for_each(wait_to_release));
        }
    }
}

/// Each other stream that `stream` must wait for before `touch`, and the period to wait for.
fn conflicts<'a>(
    users: &'a [User],
    stream: &'a Timeline,
    touch: Touch,
) -> impl Iterator<Item = (&'a Timeline, u64)> {
    let has_waited =
        touch == Touch::Read && users.iter().any(|user| user.is(stream) && user.follows_writes);
    let others = if has_waited { &[] } else { users };
    others
        .iter()
        .filter_map(move |user| Some((&*user.timeline, user.conflict(Some(stream), touch)?)))
}

/// It runs with the buffer's context current.
fn wait_to_release(user: &User) -> Result<(), Later> {
    match user.conflict(None, Touch::Write).map(|period| user.timeline.wait(period)) {
        None | Some(Ok(())) => {}
        Some(Err(Unreachable::Capturing)) => return Err(Later),
        // SAFETY: it takes no pointer. If it fails too, the GPU has faulted or the process is ending.
        Some(Err(Unreachable::Failed(_))) => drop(unsafe { cuCtxSynchronize() }),
    }
    Ok(())
}

#[cold]
#[track_caller]
fn cannot_order(call: &'static str, why: Unreachable) -> Error {
    match why {
        Unreachable::Failed(failure) => failure.into(),
        Unreachable::Capturing => Error::new(
            ErrorKind::Capturing,
            call,
            "the buffer may still have work queued on another stream, which can't be waited for during \
             the capture that is going on; synchronise that stream before the capture, or make this call after it",
        ),
    }
}

impl Stream {
    /// Makes the driver call `work`, which `touches` these plain device buffers, in program order.
    /// Other memory is refused, and so is anything that is dead.
    #[inline(always)]
    #[track_caller]
    pub(super) fn on_device<const N: usize>(
        &self,
        call: &'static str,
        touches: [(&Origin, Touch); N],
        work: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<()> {
        // Only a plain device buffer of the stream's context is ever ready.
        if let Some(timeline) = self.own_timeline()
            && let period = timeline.period()
            && are_ready(&touches, period)
            && self.is_fast([])
        {
            let status = work(self.raw());
            if timeline.period() == period {
                return status.check(call);
            }
            return slow_path(move || {
                remember(timeline, &touches);
                status.check(call)
            });
        }
        slow_path(move || {
            self.in_order(
                call,
                touches,
                #[inline(always)]
                || match self.is_fast([]) {
                    true => work(self.raw()).check(call),
                    false => self.dispatch_bound(call, [], work)?.check(call),
                },
            )
        })
    }

    /// Refuses memory on which queued work would not be safe.
    #[track_caller]
    fn require_plain_device(&self, call: &'static str, origin: &Origin) -> Result<()> {
        let is_plain = matches!(origin.allocator, Allocator::Device | Allocator::Virtual);
        if is_plain && ptr::eq(origin.state, self.state()) {
            return Ok(());
        }
        origin.state.check(call, "buffer")?;
        let because = match (origin.location, origin.allocator) {
            (Location::Device(_), _) if is_plain => " is of another context",
            (Location::Device(_), Allocator::Pool) => " is from a pool",
            (Location::Device(_), _) => " is borrowed",
            _ => " is not one",
        };
        refuse!(
            InvalidArgument,
            call,
            "only plain device buffers of the stream's context can be used without waiting or `unsafe`, \
             and this {}{because}; use the blocking or the `_async` call",
            origin.location
        )
    }

    /// Runs `queue`, which queues safe work that `touches` these buffers, in program order. They are of
    /// the stream's context, and only plain device buffers may be read or written.
    #[inline(always)]
    #[track_caller]
    pub(super) fn in_order<const N: usize>(
        &self,
        call: &'static str,
        touches: [(&Origin, Touch); N],
        queue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // In a forked child, a thread that no longer exists may hold any of the locks below.
        self.state().check(call, "stream")?;
        let timeline = self.timeline();
        let period = timeline.period();
        let is_ready = are_ready(&touches, period);
        if !is_ready {
            self.order(call, &timeline, &touches)?;
        }
        // After a failure too, some of the work may have been queued.
        let result = queue();
        if !is_ready || timeline.period() != period {
            remember(&timeline, &touches);
        }
        result
    }

    #[cold]
    #[track_caller]
    fn order(
        &self,
        call: &'static str,
        timeline: &Arc<Timeline>,
        touches: &[(&Origin, Touch)],
    ) -> Result<()> {
        for &(origin, _) in touches.iter().filter(|(_, touch)| *touch != Touch::Prefetch) {
            self.require_plain_device(call, origin)?;
        }
        for &(origin, touch) in touches {
            if origin.queued.has_conflict(timeline, touch) {
                let _scope = self.enter(call)?;
                // SAFETY: the scope shows that the stream is alive, and holds its context.
                if let Err(why) = unsafe { origin.queued.order(timeline, self.raw(), touch) } {
                    return Err(cannot_order(call, why));
                }
            }
        }
        Ok(())
    }

    /// Starts a call that queues work which `touches` these buffers, or with none bare pointers, and
    /// then waits.
    #[inline]
    #[track_caller]
    pub(super) fn begin_blocking_on<const N: usize>(
        &self,
        call: &'static str,
        touches: [(&Origin, Touch); N],
    ) -> Result<Blocking<'_>> {
        let mut blocking = self.begin_blocking(call)?;
        self.refuse_capture(call, "a call that waits")?;
        for (origin, touch) in touches {
            if origin.location != Location::Cpu && !ptr::eq(origin.state, self.state()) {
                origin.state.verify(call, "buffer")?;
            }
            if let Err(why) = origin.queued.wait(blocking.timeline(), touch) {
                return Err(cannot_order(call, why));
            }
        }
        // The driver may wait as soon as it is given pageable memory.
        if N == 0 || touches.iter().any(|(origin, _)| origin.location == Location::Cpu) {
            blocking.relax()?;
        }
        Ok(blocking)
    }
}

#[inline(always)]
fn are_ready(touches: &[(&Origin, Touch)], period: u64) -> bool {
    touches.iter().all(|(origin, touch)| origin.queued.is_ready(period, *touch))
}

/// Notes work that has just been queued on `stream`.
#[cold]
fn remember(stream: &Arc<Timeline>, touches: &[(&Origin, Touch)]) {
    for (origin, touch) in touches {
        origin.queued.remember(stream, *touch);
    }
}
