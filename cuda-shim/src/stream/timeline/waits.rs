//! Waiting for a timeline's work, on the host or on another stream.

use cuda_sys::driver::*;

use super::Timeline;
use super::marker::{Capture, Reach, Unreachable, capture_of};
use crate::error::{Failure, attempt};
use crate::process;

impl Timeline {
    /// Blocks until the work of `period` has finished.
    pub(crate) fn wait(&self, period: u64) -> Result<(), Unreachable> {
        let Some(_scope) = self.enter()? else { return Ok(()) };
        let no_capture = self.context.hold_back_capture();
        let mut marker = self.lock();
        // SAFETY: the scope holds the context, and captures are held back.
        let is_covered = unsafe { self.cover(&mut marker, period) }?;
        let (event, ends) = (marker.event(), marker.ends());
        drop((marker, no_capture));
        if !is_covered {
            // SAFETY: the context is alive and current.
            let status = self.note_wait(|| unsafe { cuCtxSynchronize() });
            return Ok(Failure::check("cuCtxSynchronize", status)?);
        }
        if let Some(event) = event {
            // SAFETY: the event is alive. If it is recorded again meanwhile, this only waits for more.
            unsafe { attempt!(cuEventSynchronize(event)) }?;
        }
        self.finish(ends);
        Ok(())
    }

    /// Notes the work that the marker shows to have finished, without waiting.
    pub(crate) fn poll(&self) {
        let Ok(Some(_scope)) = self.enter() else { return };
        let marker = self.lock();
        // One that covers nothing may have been recorded in a capture, which a query would spoil.
        let event = marker.event().filter(|_| marker.covers != 0);
        // SAFETY: the event is alive, and the scope keeps the query clear of captures.
        if event.is_none_or(|event| unsafe { cuEventQuery(event) } == CUDA_SUCCESS) {
            self.finish(marker.ends());
        }
    }

    /// Makes later work on `waiter` wait for the work of `period`, and returns whether it does. It does
    /// not if `waiter` is capturing, since captured work does not run now.
    ///
    /// # Safety
    /// `waiter` is alive and of the same context, which is current.
    pub(crate) unsafe fn order(&self, period: u64, waiter: CUstream) -> Result<bool, Unreachable> {
        // SAFETY: the caller's promise.
        unsafe {
            match capture_of(waiter)? {
                Capture::None => self.order_running(period, waiter).map(|()| true),
                Capture::Active(id) => self.order_captured(period, waiter, id).map(|()| false),
                Capture::Spoiled | Capture::Implicit => Ok(false),
            }
        }
    }

    /// # Safety
    /// As [`Self::order`].
    unsafe fn order_running(&self, period: u64, waiter: CUstream) -> Result<(), Unreachable> {
        let no_capture = self.context.hold_back_capture();
        let mut marker = self.lock();
        // SAFETY: the caller's promise, and captures are held back.
        if !unsafe { self.cover(&mut marker, period) }? {
            drop((marker, no_capture));
            return self.wait(period);
        }
        match marker.event() {
            // SAFETY: the caller's promise, and the event is alive.
            Some(event) => Ok(unsafe { attempt!(cuStreamWaitEvent(waiter, event, 0)) }?),
            None => Ok(()),
        }
    }

    /// Within one capture, this adds an edge. A graph can't wait for work outside it, so the host does.
    ///
    /// # Safety
    /// As [`Self::order`], and `waiter` is in the capture `id`.
    unsafe fn order_captured(
        &self,
        period: u64,
        waiter: CUstream,
        id: u64,
    ) -> Result<(), Unreachable> {
        let marker = self.lock();
        let stream = self.handle(&marker);
        // SAFETY: the caller's promise, and this stream's handle and its events are valid.
        unsafe {
            let add_edge =
                |event: u64| Ok(attempt!(cuStreamWaitEvent(waiter, event as CUevent, 0))?);
            match (&marker.last_captured, stream) {
                (Some(last), _) if last.capture == id => return add_edge(last.event.raw()),
                (_, Some(stream)) if capture_of(stream)? == Capture::Active(id) => {
                    return add_edge(self.captured_event(stream)?.raw());
                }
                // Waiting for the whole context would spoil the capture.
                (_, None) if period > marker.covers => return Ok(()),
                _ => {}
            }
        }
        // Another thread's per-thread stream may be in this very capture, unseen.
        let may_be_inside =
            matches!(marker.stream, Reach::Thread(of) if of != process::thread_id());
        drop(marker);
        match self.wait(period) {
            Err(Unreachable::Capturing) if !may_be_inside => Ok(()),
            result => result,
        }
    }
}
