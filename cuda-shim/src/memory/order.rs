//! Gives safe calls the results of program order, on any streams and threads.
//!
//! A buffer remembers the streams on which safe work for it is queued. More work on the same stream
//! costs a comparison. Work on another stream first makes that stream wait, and so does a free in a
//! stream's order. A blocking call, or any other drop, makes the host wait. Reads don't wait for reads.
//!
//! Rust's borrows keep conflicting calls apart in time. Only reads, or writes to the two halves of a
//! split view, can meet here.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

use cuda_sys::driver::{CUresult, CUstream};

use super::captured::Leaving;
use super::view::Origin;
use super::{Allocator, CapturedMemory, Location, release};
use crate::error::refuse;
use crate::handle::Owner;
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
    users: Mutex<Users>,
    /// The timeline of the stream in whose order the buffer is freed, or zero.
    pub(super) home: u64,
    /// If a graph allocates the buffer: that graph's memory, and the buffer's address. Whether it is
    /// allocated may change at any time, so no stream is ever ready.
    pub(super) captured: Option<(Arc<CapturedMemory>, u64)>,
}

#[derive(Default)]
struct Users {
    /// The stream that allocated the buffer, until anyone looks. Most buffers never need the list.
    first: Option<User>,
    list: Vec<User>,
}

/// Gives the list alone.
struct Listed<'a>(MutexGuard<'a, Users>);

impl Deref for Listed<'_> {
    type Target = Vec<User>;

    fn deref(&self) -> &Vec<User> {
        &self.0.list
    }
}

impl DerefMut for Listed<'_> {
    fn deref_mut(&mut self) -> &mut Vec<User> {
        &mut self.0.list
    }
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
            users: Mutex::new(Users { first: None, list: Vec::new() }),
            home: 0,
            captured: None,
        }
    }

    /// With room for one stream, so that the first safe call allocates nothing.
    pub(super) fn with_room() -> Self {
        let users = Mutex::new(Users { first: None, list: Vec::with_capacity(1) });
        Self { users, ..Self::new() }
    }

    /// Notes the buffer's allocation, which has just been queued on `timeline`, as its first write.
    #[inline]
    pub(super) fn begin_on(&mut self, timeline: Arc<Timeline>) {
        let period = timeline.remember();
        let ready = if self.captured.is_some() { CONTESTED } else { period };
        (*self.readable_in.get_mut(), *self.writable_in.get_mut()) = (ready, ready);
        self.users.get_mut().unwrap_or_else(PoisonError::into_inner).first =
            Some(User { timeline, used: period, written: period, follows_writes: true });
    }

    /// Whether the stream that is in `period` can queue a `touch` with no more said.
    #[inline(always)]
    fn is_ready(&self, period: u64, touch: Touch) -> bool {
        let word = if touch == Touch::Write { &self.writable_in } else { &self.readable_in };
        word.load(Relaxed) == period
    }

    /// The users, less those that are known to have finished.
    fn users(&self) -> Listed<'_> {
        let mut users = self.users.lock().unwrap_or_else(PoisonError::into_inner);
        let Users { first, list } = &mut *users;
        list.extend(first.take());
        list.retain(|user| !user.timeline.has_finished(user.used));
        Listed(users)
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
            _ if touch == Touch::Prefetch || self.captured.is_some() => CONTESTED,
            None if wanted == Touch::Read || users[index].written == period => period,
            _ => CONTESTED,
        };
        self.readable_in.store(ready(Touch::Read), Relaxed);
        self.writable_in.store(ready(Touch::Write), Relaxed);
    }

    /// Blocks until the work that conflicts with `touch` has finished, but for that on `stream`.
    #[inline]
    fn wait(&self, stream: &Timeline, touch: Touch) -> Result<(), Unreachable> {
        if self.readable_in.load(Acquire) == IDLE {
            return Ok(());
        }
        let users = self.users();
        if users.is_empty() {
            self.readable_in.store(IDLE, Release);
        }
        let conflict =
            |user: &User| Some((user.conflict(Some(stream), touch)?, user.timeline.clone()));
        let awaited: Vec<_> = users.iter().filter_map(conflict).collect();
        // Other readers must not be held up by this wait.
        drop(users);
        awaited.iter().try_for_each(|(period, timeline)| timeline.wait(*period))
    }

    /// Has `owner` release the memory only after the work, if any is left.
    #[inline]
    pub(super) fn hand_to(&mut self, owner: &mut Owner) {
        let users = self.users.get_mut().unwrap_or_else(PoisonError::into_inner);
        if self.captured.is_some() || users.unfinished_but_on(self.home).next().is_some() {
            Self::prepare_release(mem::take(users), self.home, self.captured.take(), owner);
        }
    }

    #[cold]
    fn prepare_release(
        users: Users,
        home: u64,
        captured: Option<(Arc<CapturedMemory>, u64)>,
        owner: &mut Owner,
    ) {
        let captured = captured.map(Leaving::new);
        owner.prepare_with(move |when| {
            release::prepare(when, users.unfinished_but_on(home), captured.as_ref())
        });
    }
}

impl Users {
    #[inline]
    fn unfinished_but_on(&self, home: u64) -> impl Iterator<Item = release::Work<'_>> {
        let others =
            self.first.iter().chain(&self.list).filter(move |user| user.timeline.id != home);
        others.filter_map(|user| Some((&*user.timeline, user.conflict(None, Touch::Write)?)))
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
    /// Makes the driver call `work`, which `touches` these device buffers, in program order.
    /// Other memory is refused, and so is anything that is dead.
    #[inline(always)]
    #[track_caller]
    pub(super) fn on_device<const N: usize>(
        &self,
        call: &'static str,
        touches: [(&Origin, Touch); N],
        work: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<()> {
        // Only a buffer that the stream can track is ever ready.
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
                || match self.is_default() {
                    true => self.with_context_current(work)?.check(call),
                    false => work(self.raw()).check(call),
                },
            )
        })
    }

    /// Whether work can be queued safely on this memory: the host can't reach it, and only its buffer frees it.
    #[inline]
    pub(super) fn can_track(&self, origin: &Origin) -> bool {
        is_owned_device_memory(origin) && self.is_in(origin.state)
    }

    #[track_caller]
    fn require_trackable(&self, call: &'static str, origin: &Origin) -> Result<()> {
        origin.state.check(call, "buffer")?;
        if self.can_track(origin) {
            return self.require_allocated(call, origin);
        }
        let because = match origin.location {
            Location::Device(_) if is_owned_device_memory(origin) => " is of another context",
            Location::Device(_) => " is borrowed",
            _ => " is not one",
        };
        refuse!(
            InvalidArgument,
            call,
            "only device buffers of the stream's context can be used without waiting or `unsafe`, \
             and this {}{because}; use the blocking or the `_async` call, or a transfer",
            origin.location
        )
    }

    #[inline]
    #[track_caller]
    fn require_allocated(&self, call: &'static str, origin: &Origin) -> Result<()> {
        match &origin.queued.captured {
            Some((memory, address)) => memory.require_allocated(call, *address, self),
            None => Ok(()),
        }
    }

    /// Runs `queue`, which queues safe work that `touches` these buffers, in program order. They are of
    /// the stream's context, and only those that it can track may be read or written.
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
            self.require_trackable(call, origin)?;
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
            self.wait_for_others(call, blocking.timeline(), (origin, touch))?;
        }
        // The driver may wait as soon as it is given pageable memory.
        if N == 0 || touches.iter().any(|(origin, _)| origin.location == Location::Cpu) {
            blocking.relax()?;
        }
        Ok(blocking)
    }

    /// Blocks until the work that conflicts with `touch` has finished, but for that on this stream, whose
    /// timeline is given.
    #[inline]
    #[track_caller]
    pub(super) fn wait_for_others(
        &self,
        call: &'static str,
        timeline: &Timeline,
        (origin, touch): (&Origin, Touch),
    ) -> Result<()> {
        if origin.location != Location::Cpu && !ptr::eq(origin.state, self.state()) {
            origin.state.verify(call, "buffer")?;
        }
        self.require_allocated(call, origin)?;
        match origin.queued.wait(timeline, touch) {
            Ok(()) => Ok(()),
            Err(why) => Err(cannot_order(call, why)),
        }
    }
}

fn is_owned_device_memory(origin: &Origin) -> bool {
    matches!(origin.allocator, Allocator::Device | Allocator::Pool | Allocator::Virtual)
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
