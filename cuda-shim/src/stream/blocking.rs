//! The frame of a call that waits for its stream.
//!
//! It is lighter than `Context::enter`, because a small copy takes only microseconds: a created
//! stream needs no current context, and the capture mode can change while the GPU works.

use super::Stream;
use crate::context::scope::{Bound, Relaxed, explained};
use crate::error::call;
use crate::{Location, Result, View, deferred};

/// Shows that the stream is alive, and that a default stream's context is current.
#[must_use]
pub(crate) struct Blocking<'a> {
    stream: &'a Stream,
    _bound: Option<Bound>,
    relaxed: Option<Relaxed>,
}

impl Stream {
    #[inline(always)]
    #[track_caller]
    pub(super) fn begin_waiting(&self, call: &'static str) -> Result<Blocking<'_>> {
        self.context().state().verify_inline(call, "stream")?;
        deferred::PROMPT.run();
        Ok(Blocking { stream: self, _bound: self.bind_if_default()?, relaxed: None })
    }

    /// Starts a call that queues work on `views`, or with none on bare pointers, and then waits.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn begin_blocking(
        &self,
        call: &'static str,
        views: &[View<'_, u8>],
    ) -> Result<Blocking<'_>> {
        let mut blocking = self.begin_waiting(call)?;
        let mut pageable = views.is_empty();
        for view in views {
            if view.location() == Location::Cpu {
                pageable = true;
            } else if !std::ptr::eq(view.origin.state, self.context().state()) {
                view.origin.state.verify(call, "buffer")?;
            }
        }
        self.refuse_capture(call, "a call that waits")?;
        // The driver may wait as soon as it is given pageable memory.
        blocking.relaxed = explained(pageable.then(Relaxed::new).transpose())?;
        Ok(blocking)
    }
}

impl Blocking<'_> {
    /// Waits for the stream. Nothing may come between the work and this wait, not even an error.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn finish(mut self) -> Result<()> {
        if self.relaxed.is_none() {
            self.relaxed = Relaxed::new().ok();
        }
        // SAFETY: the stream is alive.
        unsafe { call!(cuStreamSynchronize(self.stream.raw)) }?;
        deferred::run();
        Ok(())
    }
}
