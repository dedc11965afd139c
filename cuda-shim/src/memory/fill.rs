//! Fills.

use bytemuck::Pod;
use cuda_sys::driver::CUstream;

use super::ViewMut;
use super::fill_plan::{CALL, FillPlan, FillStep, Row, require_fillable};
use super::order::Touch;
use crate::error::Failure;
use crate::stream::slow_path;
use crate::{MemoryKind, Result, Stream};

/// With more columns than this, a blocking fill uploads its pattern instead.
const MOST_COLUMNS: usize = 16;
/// The host writes about this many bytes at a time, from a source that stays in its cache.
const HOST_PIECE: usize = 16 << 10;

impl Stream {
    /// Sets every element of any kind of memory to `value`, after the work queued so far, and waits.
    #[doc(alias = "cuMemsetD8", alias = "cuMemsetD32")]
    #[track_caller]
    pub fn fill<'a, T: Pod>(&self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        self.fill_pattern(to, bytemuck::bytes_of(&value))
    }

    /// [`Self::fill`] with bytes to repeat, whose number divides the size of `to`.
    #[track_caller]
    pub fn fill_pattern<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        pattern: &[u8],
    ) -> Result<()> {
        let to = to.into();
        let mut blocking = self.begin_blocking_on(CALL, [(to.view.origin, Touch::Write)])?;
        require_fillable(&to, pattern)?;
        let is_for_host = match to.location().kind() {
            MemoryKind::Host => true,
            MemoryKind::Pinned => FillPlan::new(&to, pattern)?.columns() > 1,
            MemoryKind::Device | MemoryKind::Managed => false,
        };
        if is_for_host {
            blocking.finish()?;
            return fill_on_host(to, pattern);
        }
        let plan = FillPlan::new(&to, pattern)?;
        // SAFETY: the view and the pattern stay borrowed until the stream has been waited for, even
        // after a failure.
        let queued = unsafe {
            match plan.columns() {
                ..=1 => self.fill_pattern_async(to, pattern),
                2..=MOST_COLUMNS => self.enqueue_steps(&to, plan.steps()),
                _ => {
                    blocking.relax().and_then(|()| self.enqueue_steps(&to, plan.steps_by_upload()))
                }
            }
        };
        queued.and(blocking.finish())
    }

    /// Queues a fill of CUDA memory.
    ///
    /// It is one driver call if the value repeats 1, 2 or 4 bytes to which the address is aligned, as
    /// zero does. Any other takes a call for each such unit of it, and one for each doubling of the
    /// range beyond 24 KiB.
    ///
    /// # Safety
    /// Until the fill has finished, `to` stays allocated and the host does not touch it.
    #[doc(alias = "cuMemsetD8Async", alias = "cuMemsetD32Async")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fill_async<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        value: T,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.fill_pattern_async(to, bytemuck::bytes_of(&value)) }
    }

    /// [`Self::fill_async`] with bytes to repeat, whose number divides the size of `to`.
    ///
    /// # Safety
    /// As [`Self::fill_async`].
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fill_pattern_async<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        pattern: &[u8],
    ) -> Result<()> {
        let to = to.into();
        // SAFETY: the caller keeps the memory, and `enqueue` checks that it and the stream are alive.
        unsafe {
            match Row::usual(&to, pattern) {
                Some(fill) => self.enqueue(CALL, [to.view.used()], move |raw| fill.enqueue(raw)),
                None => slow_path(move || self.fill_by_plan(to, pattern)),
            }
        }
    }

    /// # Safety
    /// As [`Self::fill_async`].
    unsafe fn fill_by_plan<T: Pod>(&self, to: ViewMut<'_, T>, pattern: &[u8]) -> Result<()> {
        let plan = FillPlan::new(&to, pattern)?;
        // SAFETY: the caller's promise, and `enqueue` checks that the stream and the memory are alive.
        unsafe {
            match plan.steps().next() {
                Some(FillStep::Fill(fill)) if plan.columns() == 1 => {
                    self.enqueue(CALL, [to.view.used()], move |raw| fill.enqueue(raw))
                }
                _ => self.enqueue_steps(&to, plan.steps()),
            }
        }
    }

    /// # Safety
    /// As [`Self::fill_async`], and the steps are from a plan for `to`.
    #[track_caller]
    unsafe fn enqueue_steps<T: Pod>(
        &self,
        to: &ViewMut<'_, T>,
        steps: impl Iterator<Item = FillStep>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and `dispatch_bound` checks that the stream and the memory are alive.
        Ok(self.dispatch_bound(CALL, [to.view.used()], |raw| unsafe { enqueue_all(steps, raw) })??)
    }

    /// [`Self::fill_async`] where it is safe: on the buffers that [`Self::copy_on_device`] takes.
    ///
    /// It runs after earlier safe calls on the buffer, and before later ones and its drop, on any stream.
    #[inline(always)]
    #[track_caller]
    pub fn fill_on_device<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        value: T,
    ) -> Result<()> {
        let to = to.into();
        let touches = [(to.view.origin, Touch::Write)];
        let Some(fill) = Row::usual(&to, bytemuck::bytes_of(&value)) else {
            return slow_path(move || {
                // SAFETY: as below.
                let fill = || unsafe { self.fill_by_plan(to, bytemuck::bytes_of(&value)) };
                self.in_order(CALL, touches, fill)
            });
        };
        // SAFETY: the host can't reach the memory, and its drop comes after this.
        self.on_device(CALL, touches, move |raw| unsafe { fill.enqueue(raw) })
    }
}

/// # Safety
/// As [`FillStep::enqueue`].
pub(super) unsafe fn enqueue_all(
    mut steps: impl Iterator<Item = FillStep>,
    stream: CUstream,
) -> Result<(), Failure> {
    // SAFETY: the caller's promise.
    steps.try_for_each(|step| unsafe { step.enqueue(stream) })
}

/// Fills plain or pinned host memory that holds a whole number of patterns, and never reads it.
#[track_caller]
fn fill_on_host<T: Pod>(to: ViewMut<'_, T>, pattern: &[u8]) -> Result<()> {
    // The wait may have run a user's `Drop`, which may have reset the context.
    to.view.origin.state.check(CALL, "buffer")?;
    let (start, size) = (to.view.start.cast::<u8>(), to.view.size());
    if size == 0 {
        return Ok(());
    }
    let repeated = pattern.repeat(size.min(HOST_PIECE) / pattern.len());
    let piece = if repeated.is_empty() { pattern } else { &repeated };
    for offset in (0..size).step_by(piece.len()) {
        // SAFETY: the view is ours to write, is mapped for the host, and has `size` bytes.
        unsafe { start.add(offset).copy_from(piece.as_ptr(), piece.len().min(size - offset)) };
    }
    Ok(())
}
