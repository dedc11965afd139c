//! The path of every hot call: test the state words, then make one driver call.
//!
//! A slow path takes its arguments as a tuple that is made on the way there. Whatever it took by
//! reference, or as an aggregate that already exists, the fast path would have to store first.

use cuda_sys::driver::{CUresult, CUstream};

use super::{Stream, is_default};
use crate::context::scope::{Bound, explained};
use crate::context::state::State;
use crate::graph::any_capture_open;
use crate::{CaptureStatus, Result, Status};

/// An object that a call uses beside the stream: what to call it, and its context's state.
type Used = (&'static str, &'static State);

impl Stream {
    /// Whether a call can go straight to the driver.
    #[inline(always)]
    pub(crate) fn is_open<const N: usize>(&self, uses: [Used; N]) -> bool {
        self.word(uses) == 0
    }

    #[inline(always)]
    fn word<const N: usize>(&self, uses: [Used; N]) -> u32 {
        uses.iter().fold(self.gate.word(), |word, (_, state)| word | state.word())
    }

    /// The context's state, unless this is a default stream.
    #[inline(always)]
    pub(crate) fn gate(&self) -> &'static State {
        self.gate
    }

    /// Runs `work` unless the stream or something that it `uses` is known to be dead. A default
    /// stream's context is current meanwhile.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn dispatch<const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
        work: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<CUresult> {
        if self.is_open(uses) {
            Ok(work(self.raw))
        } else {
            self.dispatch_with_care((call, uses, work))
        }
    }

    /// [`Self::dispatch`], with any status but success as an error.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn enqueue<const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
        work: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<()> {
        self.dispatch(call, uses, work)?.check(call)
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn dispatch_with_care<const N: usize>(
        &self,
        (call, uses, work): (&'static str, [Used; N], impl FnOnce(CUstream) -> CUresult),
    ) -> Result<CUresult> {
        let _bound = self.prepare(call, uses)?;
        Ok(work(self.raw))
    }

    /// [`Self::enqueue`] for a copy of buffers. If one of pool memory is captured with no context
    /// current, the driver crashes when the graph is updated and launched.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn enqueue_copy<const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
        work: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<()> {
        if self.word(uses) | any_capture_open() == 0 {
            work(self.raw).check(call)
        } else {
            self.enqueue_bound((call, uses, work))
        }
    }

    /// [`Self::enqueue`] with the stream's context current, whatever the stream.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(crate) fn enqueue_bound<const N: usize>(
        &self,
        (call, uses, work): (&'static str, [Used; N], impl FnOnce(CUstream) -> CUresult),
    ) -> Result<()> {
        let _bound = match self.prepare(call, uses)? {
            Some(bound) => bound,
            // SAFETY: the stream keeps its context's handle valid.
            None => explained(unsafe { Bound::new(self.context().raw()) })?,
        };
        work(self.raw).check(call)
    }

    /// Refuses what is dead, and keeps a default stream's context current.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn prepare<const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
    ) -> Result<Option<Bound>> {
        let context = self.context();
        context.state().check(call, "stream")?;
        for (noun, state) in uses {
            state.check(call, noun)?;
        }
        self.bind_if_default()
    }

    #[inline]
    #[track_caller]
    pub(super) fn bind_if_default(&self) -> Result<Option<Bound>> {
        // SAFETY: the stream keeps its context's handle valid.
        let bind = || unsafe { Bound::new(self.context().raw()) };
        explained(is_default(self.raw).then(bind).transpose())
    }

    /// Under `CUSHIM_STRICT=1`, waits for what was just launched, so that its fault is reported now.
    #[inline]
    #[track_caller]
    pub(crate) fn synchronize_if_strict(&self) -> Result<()> {
        if self.context().state().is_strict() && self.capture_status()? == CaptureStatus::None {
            self.synchronize()?;
        }
        Ok(())
    }
}
