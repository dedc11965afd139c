//! The path of every hot call: test the state words, then make one driver call.
//!
//! A slow path takes its arguments as a tuple that is made on the way there. Whatever it took by
//! reference, or as an aggregate that already exists, the fast path would have to store first.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use cuda_sys::driver::{CUresult, CUstream, cuCtxGetCurrent};

use super::{Stream, is_default};
use crate::context::scope::{Bound, explained};
use crate::context::state::{DEFAULT_STREAM, State};
use crate::graph::any_capture_open;
use crate::{CaptureStatus, Result, Status};

/// An object that a call uses beside the stream: what to call it, and its context's state.
type Used = (&'static str, &'static State);

/// How a call gets to the driver.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Way {
    Straight,
    /// All is alive, and the stream is a default one, whose context must be current.
    Default,
    /// Something has been reset or forked, or is strict.
    Careful,
}

impl Way {
    #[inline(always)]
    fn of(word: u32) -> Self {
        #[cold]
        #[inline(always)]
        fn seldom() {}
        if word == 0 {
            return Self::Straight;
        }
        seldom();
        if word == DEFAULT_STREAM { Self::Default } else { Self::Careful }
    }
}

impl Stream {
    /// Whether a call can go straight to the driver. A default stream asks which context is current.
    #[inline(always)]
    pub(crate) fn is_open<const N: usize>(&self, uses: [Used; N]) -> bool {
        match self.way(uses) {
            Way::Straight => true,
            Way::Default => self.context_is_current(),
            Way::Careful => false,
        }
    }

    #[inline(always)]
    pub(crate) fn way<const N: usize>(&self, uses: [Used; N]) -> Way {
        Way::of(self.word(uses))
    }

    #[inline(always)]
    fn context_is_current(&self) -> bool {
        let mut current = ptr::null_mut();
        // SAFETY: the pointer is to a local. A failure leaves it null, and the push that follows is
        // right whatever is current.
        let _ = unsafe { cuCtxGetCurrent(&mut current) };
        current == self.raw_context
    }

    /// Makes `call` on [`Way::Default`], for copies and fills. If they kept their values across the
    /// question as [`Self::is_open`]'s callers do, they would be slower on every stream. A push
    /// that fails gives its status as the call's.
    #[cold]
    #[inline(never)]
    pub(crate) fn on_default<A, B, C>(
        a: A,
        b: B,
        c: C,
        stream: &Self,
        call: impl FnOnce(A, B, C, CUstream) -> CUresult,
    ) -> CUresult {
        #[cold]
        #[inline(never)]
        fn pushed(stream: &Stream, call: impl FnOnce() -> CUresult) -> CUresult {
            // SAFETY: the stream keeps its context's handle valid.
            match unsafe { Bound::push(stream.raw_context) } {
                Ok(_bound) => call(),
                Err((_, status)) => status,
            }
        }
        match stream.context_is_current() {
            true => call(a, b, c, stream.raw),
            false => pushed(stream, move || call(a, b, c, stream.raw)),
        }
    }

    /// Whether this is a created or borrowed stream of the context whose state is `state`.
    #[inline(always)]
    pub(crate) fn is_gated_by(&self, state: *const State) -> bool {
        ptr::eq(self.gate, State::gate_of(state))
    }

    #[inline(always)]
    fn word<const N: usize>(&self, uses: [Used; N]) -> u32 {
        uses.iter().fold(self.gate.load(Relaxed), |word, (_, state)| word | state.word())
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

    /// [`Self::dispatch`] for a stream that is not open.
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

    /// [`Self::way`] for a copy of buffers, which is careful during any capture. If one of pool
    /// memory is captured with no context current, the driver crashes when the graph is updated and
    /// launched.
    #[inline(always)]
    pub(crate) fn way_to_copy(&self, uses: [Used; 2]) -> Way {
        Way::of(self.word(uses) | any_capture_open())
    }

    /// [`Self::enqueue`] with the stream's context current, whatever the stream.
    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(crate) fn enqueue_bound<const N: usize>(
        &self,
        (call, uses, work): (&'static str, [Used; N], impl FnOnce(CUstream) -> CUresult),
    ) -> Result<()> {
        self.require_alive(call, uses)?;
        // SAFETY: the stream keeps its context's handle valid.
        let _bound = explained(unsafe { Bound::new(self.raw_context) })?;
        work(self.raw).check(call)
    }

    /// For a stream that is not open: refuses what is dead, and makes a default stream's context
    /// current without asking a second time whether it is.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn prepare<const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
    ) -> Result<Option<Bound>> {
        self.require_alive(call, uses)?;
        // SAFETY: the stream keeps its context's handle valid.
        let push = || unsafe { Bound::push(self.raw_context) };
        explained(is_default(self.raw).then(push).transpose())
    }

    #[inline(always)]
    #[track_caller]
    fn require_alive<const N: usize>(&self, call: &'static str, uses: [Used; N]) -> Result<()> {
        self.context().state().check(call, "stream")?;
        for (noun, state) in uses {
            state.check(call, noun)?;
        }
        Ok(())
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
