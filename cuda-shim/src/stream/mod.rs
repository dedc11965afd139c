//! Streams.

mod barrier;
mod blocking;
mod callback;
#[cfg(feature = "future")]
mod completion;
mod dispatch;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;
use std::{fmt, ptr};

use cuda_sys::driver::*;

pub use self::barrier::Barrier;
#[cfg(feature = "future")]
pub use self::completion::Completion;
pub(crate) use self::dispatch::Way;
use crate::context::scope::Scope;
use crate::error::{call, refuse};
use crate::owner::{Handle, Owner};
use crate::{Context, Event, Result, poll, process};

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
}

/// A queue of GPU work that runs in order.
///
/// Dropping it does not wait: work that is already queued still runs.
pub struct Stream {
    raw: CUstream,
    /// The context's state word, or for a default stream its twin that is never zero.
    gate: &'static AtomicU32,
    /// The context's handle, two loads nearer.
    raw_context: CUcontext,
    /// Known for created streams. Asking the driver would invalidate a capture.
    flags: Option<CUstream_flags>,
    /// Shared with the pool buffers that are freed on this stream.
    owner: Arc<Owner>,
}

// SAFETY: the driver lets any number of threads use a stream at once.
unsafe impl Send for Stream {}
// SAFETY: as above.
unsafe impl Sync for Stream {}

fn is_default(raw: CUstream) -> bool {
    raw.is_null() || raw == CU_STREAM_LEGACY || raw == CU_STREAM_PER_THREAD
}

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
        if priority != 0 {
            let range = context.priority_range()?;
            if !range.contains(&priority) {
                let (device, (most, least)) = (context.device(), range.into_inner());
                refuse!(
                    InvalidArgument,
                    CALL,
                    "the priority is {priority}, and {device} has {most} (most urgent) to {least}"
                );
            }
        }
        let _scope = context.enter(CALL, "context")?;
        let flags = if blocking { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new stream is ours alone.
        let owner = unsafe {
            call!(cuStreamCreateWithPriority(&mut raw, flags.0, priority))?;
            Owner::new(context, Handle::Stream(raw))
        };
        Ok(Self { flags: Some(flags), ..Self::assemble(raw, owner) })
    }

    /// The context's legacy default stream, which waits for and holds up all blocking streams.
    #[doc(alias = "CU_STREAM_LEGACY")]
    pub fn legacy(context: &Context) -> Self {
        Self::assemble(CU_STREAM_LEGACY, Owner::borrowed(context))
    }

    /// The context's default stream for whichever thread makes each call.
    #[doc(alias = "CU_STREAM_PER_THREAD")]
    pub fn per_thread(context: &Context) -> Self {
        Self::assemble(CU_STREAM_PER_THREAD, Owner::borrowed(context))
    }

    /// Borrows a stream that other code made. Null and the two default handles mean the default
    /// streams of the context that is current now.
    ///
    /// # Safety
    /// `raw` is a live stream, and it and its context outlive the result and the pool buffers
    /// that are freed on it. One dropped in a callback or a capture lasts until the next synchronise.
    #[track_caller]
    pub unsafe fn borrow_raw(raw: CUstream) -> Result<Self> {
        // SAFETY: the caller's promise.
        let context = unsafe { Self::context_of(raw) }?;
        Ok(Self::assemble(raw, Owner::borrowed(&context)))
    }

    /// Adopts a stream, which is destroyed on drop.
    ///
    /// # Safety
    /// `raw` is a live stream that nobody else destroys. Its context is as for [`Context::borrow_raw`].
    #[track_caller]
    pub unsafe fn from_raw(raw: CUstream) -> Result<Self> {
        let handle = if is_default(raw) { Handle::Borrowed } else { Handle::Stream(raw) };
        // SAFETY: the caller's promise.
        unsafe { Ok(Self::assemble(raw, Owner::new(&Self::context_of(raw)?, handle))) }
    }

    /// # Safety
    /// As [`Self::borrow_raw`].
    #[track_caller]
    unsafe fn context_of(raw: CUstream) -> Result<Context> {
        process::init()?;
        let mut context = ptr::null_mut();
        // SAFETY: the caller's promise.
        match unsafe { call!(cuStreamGetCtx(raw, &mut context)) } {
            Err(error) if is_default(raw) && error.is(CUDA_ERROR_INVALID_CONTEXT) => Err(error
                .because(
                    "a default stream belongs to the current context, and this thread has none; \
                 ask for the legacy or per-thread stream of a context instead",
                )),
            Err(error) => Err(error),
            // SAFETY: the caller's promise.
            Ok(()) => unsafe { Context::borrow_raw(context) },
        }
    }

    fn assemble(raw: CUstream, owner: Owner) -> Self {
        let state = owner.context.state();
        let gate = if is_default(raw) { state.default_gate() } else { state.gate() };
        Self { raw, gate, raw_context: state.raw(), flags: None, owner: Arc::new(owner) }
    }

    /// Another reference to the same stream.
    pub(crate) fn share(&self) -> Self {
        Self { owner: Arc::clone(&self.owner), ..*self }
    }

    /// Gives up the stream, which the caller destroys once no pool buffer is left to be freed on it.
    /// It is valid while the context is held.
    #[must_use = "the stream leaks, or dies with its context"]
    pub fn into_raw(self) -> (CUstream, Context) {
        (self.raw, self.owner.give_up())
    }

    /// Drops the stream, and reports a failure that a drop can't.
    #[doc(alias = "cuStreamDestroy")]
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        self.owner.close_shared()
    }

    /// The driver's handle, which is also a `cudaStream_t`.
    #[inline]
    pub fn raw(&self) -> CUstream {
        self.raw
    }

    /// The context that the stream is in.
    #[inline]
    pub fn context(&self) -> &Context {
        &self.owner.context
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

    /// Waits for all work queued so far.
    #[doc(alias = "cuStreamSynchronize")]
    #[track_caller]
    pub fn synchronize(&self) -> Result<()> {
        self.begin_waiting("cuStreamSynchronize")?.finish()
    }

    /// Waits at most `limit` for the stream to have no work left, and returns whether it has none.
    #[track_caller]
    pub fn synchronize_timeout(&self, limit: Duration) -> Result<bool> {
        let _scope = self.enter("cuStreamQuery")?;
        // SAFETY: the stream is alive.
        poll::until_ready(limit, "cuStreamQuery", || unsafe { cuStreamQuery(self.raw) })
    }

    /// Makes later work on this stream wait for `event`'s latest record, without blocking the host.
    #[doc(alias = "cuStreamWaitEvent")]
    #[inline]
    #[track_caller]
    pub fn wait(&self, event: &Event) -> Result<()> {
        // SAFETY: `enqueue` calls this only while the stream and the event are alive.
        self.enqueue("cuStreamWaitEvent", [event.used()], move |raw| unsafe {
            cuStreamWaitEvent(raw, event.raw(), 0)
        })
    }

    #[track_caller]
    pub(crate) fn enter(&self, call: &'static str) -> Result<Scope> {
        self.context().enter(call, "stream")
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
        } else {
            self.context().refuse_other(call, "stream", noun, other)
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({:p} on {})", self.raw, self.context().device())
    }
}
