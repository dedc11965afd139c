//! The two paths of every hot call.
//!
//! The fast path tests the state words of the objects that the call uses, and makes one driver call.
//! Everything else takes the slow one: a default stream, a reset, a fork and `CUSHIM_STRICT`.

use std::panic::Location;

use cuda_sys::driver::{CUresult, CUstream};

use super::Stream;
use crate::context::scope::Bound;
use crate::context::state::State;
use crate::{CaptureStatus, Result, Status};

/// An object that a call uses beside the stream: what an error calls it, and its context's state.
pub(crate) type Used = (&'static str, &'static State);

/// Runs the slow path of a hot call, and locates its error at the caller.
///
/// The path is given as a `move` closure, so that the values it needs are stored only on the way there.
#[cold]
#[inline(never)]
#[track_caller]
pub(crate) fn slow_path<T>(path: impl FnOnce() -> Result<T>) -> Result<T> {
    let caller = Location::caller();
    path().map_err(|error| error.at(caller))
}

impl Stream {
    /// Whether a call that `uses` these can take the fast path.
    #[inline(always)]
    pub(crate) fn is_fast<const N: usize>(&self, uses: [Used; N]) -> bool {
        // This is no loop, since the C library is built for size and would keep it as one.
        const { assert!(N <= 2) };
        let used = |index: usize| uses.get(index).map_or(0, |(_, state)| state.word());
        self.state.word() | u32::from(self.is_default) | used(0) | used(1) == 0
    }

    /// Gives the handle to `work`, unless the stream or something that it `uses` is known to be dead.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn dispatch<T, const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
        work: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        if self.is_fast(uses) {
            return Ok(work(self.raw));
        }
        slow_path(move || self.dispatch_bound(call, uses, work))
    }

    /// [`Self::dispatch`] with the stream's context current, whatever the stream.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn dispatch_bound<T, const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
        work: impl FnOnce(CUstream) -> T,
    ) -> Result<T> {
        self.state.check(call, "stream")?;
        for (noun, state) in uses {
            state.check(call, noun)?;
        }
        self.with_context_current(work)
    }

    /// [`Self::dispatch_bound`], for a caller that has checked every state.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn with_context_current<T>(&self, work: impl FnOnce(CUstream) -> T) -> Result<T> {
        self.note_use();
        // SAFETY: the stream keeps its context's handle valid.
        let _bound = unsafe { Bound::new(self.state.raw()) }?;
        Ok(work(self.raw))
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

    /// [`Self::enqueue`] with the stream's context current, whatever the stream.
    #[track_caller]
    pub(crate) fn enqueue_bound<const N: usize>(
        &self,
        call: &'static str,
        uses: [Used; N],
        work: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<()> {
        self.dispatch_bound(call, uses, work)?.check(call)
    }

    /// Under `CUSHIM_STRICT=1`, waits for what was just launched, so that its fault is reported now.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn wait_if_strict(&self) -> Result<()> {
        if !self.state.is_strict() {
            return Ok(());
        }
        slow_path(move || match self.capture_status()? {
            CaptureStatus::None => self.synchronize(),
            CaptureStatus::Active | CaptureStatus::Invalidated => Ok(()),
        })
    }
}
