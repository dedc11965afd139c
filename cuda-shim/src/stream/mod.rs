//! Streams.

mod barrier;
mod blocking;
mod borrow;
mod callback;
#[cfg(feature = "future")]
mod completion;
mod dispatch;
mod green;
mod thread_end;
mod timeline;
mod values;
mod waits;

use std::borrow::Cow;
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use cuda_sys::driver::*;

pub use self::barrier::Barrier;
pub(crate) use self::blocking::Blocking;
#[cfg(feature = "future")]
pub use self::completion::Completion;
pub(crate) use self::dispatch::{Used, slow_path};
pub(crate) use self::green::Green;
pub use self::green::GreenContext;
#[cfg(feature = "batch")]
pub(crate) use self::green::Turn;
pub(crate) use self::timeline::{Capture, Timeline, Unreachable, capture_of};
pub use self::values::Condition;
use crate::context::Waits;
use crate::context::scope::Scope;
use crate::context::state::State;
use crate::error::{call, refuse};
use crate::handle::{Close, Kind, Owner, handle_calls, is_default_stream};
use crate::{Context, Result, poll};

/// How to create a [`Stream`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct StreamOptions {
    priority: i32,
    blocking: bool,
}

impl StreamOptions {
    /// Priority 0, and no implicit order with the legacy default stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// A priority within [`Context::priority_range`]. Lower numbers are more urgent.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Orders the stream's work with the legacy default stream's, as `cudaStreamCreate` does.
    pub fn blocking(self) -> Self {
        Self { blocking: true, ..self }
    }

    /// The driver would change a priority that is out of range.
    #[track_caller]
    fn require_priority_in_range(self, call: &'static str, context: &Context) -> Result<()> {
        let priority = self.priority;
        if priority != 0 {
            let range = context.priority_range()?;
            if !range.contains(&priority) {
                let (device, (most, least)) = (context.device(), range.into_inner());
                refuse!(
                    InvalidArgument,
                    call,
                    "the priority is {priority}, and {device} has {most} (most urgent) to {least}"
                );
            }
        }
        Ok(())
    }
}

/// A queue of GPU work that runs in order.
///
/// Clones are the same stream, which lasts until the last is dropped. That does not wait: work that is
/// already queued still runs.
#[derive(Clone)]
pub struct Stream {
    /// Hot calls read these three, so they are kept here and not behind `owner`.
    raw: CUstream,
    state: &'static State,
    is_default: bool,
    /// Known for created streams. Asking the driver would invalidate a capture.
    flags: Option<CUstream_flags>,
    /// The per-thread stream has none here, since it is another stream on each thread.
    timeline: Option<Arc<Timeline>>,
    /// A default stream has none, since it lasts as long as its context.
    attached: Option<Arc<Attached>>,
    green: Option<Arc<Green>>,
    /// It is dropped after `attached`, and shared with the pool buffers that are freed on this stream.
    owner: Arc<Owner>,
}

/// A timeline that can still reach its stream.
struct Attached {
    timeline: Arc<Timeline>,
    stream: Arc<Owner>,
}

impl Drop for Attached {
    fn drop(&mut self) {
        if !self.timeline.detach(&self.stream) {
            let later = Self { timeline: self.timeline.clone(), stream: self.stream.clone() };
            self.stream.context().put_off(Waits::Never, later);
        }
    }
}

/// What a graph that was built for one stream depends on: the stream's handle, and its green context's id.
#[cfg(feature = "batch")]
pub(crate) type StreamKey = (usize, u64);

handle_calls! {
    Stream(CUstream), "stream":
    /// It is also a `cudaStream_t`.
    raw;
    /// Its clones, and the pool buffers that are freed on it, must be dropped first. Its green context, if
    /// any, must be held too.
    into_raw;
    #[doc(alias = "cuStreamDestroy")]
    destroy = Self::close;
}

// SAFETY: the driver lets any number of threads use a stream at once.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

impl Stream {
    /// Creates a stream that has no implicit order with the legacy default stream.
    #[doc(alias = "cuStreamCreate")]
    #[track_caller]
    pub fn new(context: &Context) -> Result<Self> {
        Self::with_options(context, StreamOptions::new())
    }

    /// Creates a stream. A priority out of range is refused, where the driver would change it.
    #[doc(alias = "cuStreamCreateWithPriority")]
    #[track_caller]
    pub fn with_options(context: &Context, options: StreamOptions) -> Result<Self> {
        const CALL: &str = "cuStreamCreateWithPriority";
        let StreamOptions { priority, blocking } = options;
        options.require_priority_in_range(CALL, context)?;
        let _scope = context.enter(CALL, "context")?;
        let flags = if blocking { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new stream is ours alone.
        let owner = unsafe {
            call!(cuStreamCreateWithPriority(&mut raw, flags.0, priority))?;
            Owner::new(context, Kind::Stream, raw as u64)
        };
        Ok(Self::assemble(owner, Some(flags), None))
    }

    /// The context's legacy default stream, which waits for and holds up all blocking streams.
    #[doc(alias = "CU_STREAM_LEGACY")]
    pub fn legacy(context: &Context) -> Self {
        Self::assemble(Owner::borrowed(context, CU_STREAM_LEGACY as u64), None, None)
    }

    /// The context's default stream for whichever thread makes each call.
    #[doc(alias = "CU_STREAM_PER_THREAD")]
    pub fn per_thread(context: &Context) -> Self {
        Self::assemble(Owner::borrowed(context, CU_STREAM_PER_THREAD as u64), None, None)
    }

    fn assemble(
        mut owner: Owner,
        flags: Option<CUstream_flags>,
        green: Option<Arc<Green>>,
    ) -> Self {
        if let Some(green) = &green {
            owner = owner.outlived_by(green.clone());
        }
        let (raw, owner) = (owner.raw() as CUstream, Arc::new(owner));
        let (state, is_default) = (owner.context().state(), is_default_stream(raw));
        let (timeline, attached) = match is_default {
            true if raw == CU_STREAM_PER_THREAD => (None, None),
            true => (Some(Timeline::of_legacy(owner.context())), None),
            false => {
                let timeline = Timeline::new(owner.context(), raw);
                let attached = Attached { timeline: timeline.clone(), stream: owner.clone() };
                (Some(timeline), Some(Arc::new(attached)))
            }
        };
        Self { raw, state, is_default, flags, timeline, attached, green, owner }
    }

    #[track_caller]
    fn close(self) -> Result<()> {
        drop(self.attached);
        self.owner.close()
    }

    #[cfg(feature = "batch")]
    #[inline(always)]
    pub(crate) fn key(&self) -> StreamKey {
        (self.raw.addr(), self.green.as_ref().map_or(0, |green| green.id))
    }

    #[inline(always)]
    pub(crate) fn is_default(&self) -> bool {
        self.is_default
    }

    #[inline(always)]
    pub(crate) fn state(&self) -> &'static State {
        self.state
    }

    pub(crate) fn owner(&self) -> &Arc<Owner> {
        &self.owner
    }

    #[inline(always)]
    pub(crate) fn own_timeline(&self) -> Option<&Arc<Timeline>> {
        self.timeline.as_ref()
    }

    /// The timeline of the stream that this one is for the calling thread.
    #[inline(always)]
    pub(crate) fn timeline(&self) -> Cow<'_, Arc<Timeline>> {
        match self.own_timeline() {
            Some(timeline) => Cow::Borrowed(timeline),
            None => Cow::Owned(Timeline::of_this_thread(self.context())),
        }
    }

    /// The flags that the stream was created with.
    #[doc(alias = "cuStreamGetFlags")]
    #[track_caller]
    pub fn flags(&self) -> Result<CUstream_flags> {
        let _scope = self.enter("cuStreamGetFlags")?;
        if let Some(flags) = self.flags {
            return Ok(flags);
        }
        self.refuse_capture("cuStreamGetFlags", "asking for a borrowed stream's flags")?;
        let mut flags = 0;
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe { call!(cuStreamGetFlags(self.raw, &mut flags)) }?;
        Ok(CUstream_flags(flags))
    }

    /// The stream's priority. Lower numbers are more urgent.
    #[doc(alias = "cuStreamGetPriority")]
    #[track_caller]
    pub fn priority(&self) -> Result<i32> {
        let _scope = self.enter("cuStreamGetPriority")?;
        let mut priority = 0;
        // SAFETY: the stream is alive, and the pointer is to a local.
        unsafe { call!(cuStreamGetPriority(self.raw, &mut priority)) }?;
        Ok(priority)
    }

    /// Whether all work queued so far has finished.
    #[doc(alias = "cuStreamQuery")]
    #[inline]
    #[track_caller]
    pub fn query(&self) -> Result<bool> {
        const CALL: &str = "cuStreamQuery";
        // SAFETY: `dispatch` gives the handle only while the stream is alive.
        poll::is_ready(self.dispatch(CALL, [], |raw| unsafe { cuStreamQuery(raw) })?, CALL)
    }

    /// Waits at most `limit` for the stream to have no work left, and returns whether it has none.
    #[track_caller]
    pub fn synchronize_timeout(&self, limit: Duration) -> Result<bool> {
        let _scope = self.enter("cuStreamQuery")?;
        let timeline = self.timeline();
        // SAFETY: the stream is alive.
        let query = || timeline.note_wait(|| unsafe { cuStreamQuery(self.raw) });
        poll::until_ready(limit, "cuStreamQuery", query)
    }

    #[track_caller]
    pub(crate) fn enter(&self, call: &'static str) -> Result<Scope> {
        self.context().enter(call, "stream")
    }

    /// Whether the stream takes objects of the context with this state. A green context that was borrowed
    /// as a [`Context`] has a state of its own.
    #[inline]
    pub(crate) fn is_in(&self, context: &State) -> bool {
        ptr::eq(context, self.state)
            || self.green.as_ref().is_some_and(|green| green.as_context() == context.raw())
    }

    /// Refuses a `noun` that is not in this stream's context.
    #[inline]
    #[track_caller]
    pub(crate) fn require_context(
        &self,
        call: &'static str,
        noun: &str,
        other: &Context,
    ) -> Result<()> {
        if self.context() == other {
            Ok(())
        } else if self.is_in(other.state()) {
            other.state().verify(call, noun)
        } else {
            self.context().refuse_other(call, "stream", noun, other)
        }
    }
}
