//! A timeline's marker: the event that follows its work, and when that can be recorded.

use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, MutexGuard, PoisonError};

use cuda_sys::driver::*;

use super::Timeline;
use crate::context::scope::Scope;
use crate::context::state::Life;
use crate::error::{Failure, attempt, twice};
use crate::handle::{Kind, Owner};
use crate::process;

pub(super) struct Marker {
    pub(super) stream: Reach,
    event: Option<Owner>,
    /// The event follows the work of every period up to this one.
    pub(super) covers: u64,
    /// A capture that the stream entered with all its work covered. What it is given during that
    /// capture does not run, so it needs no cover.
    capture: Option<u64>,
    /// Whether the shim began that capture on this stream, and so hears of its end. A spoiled capture has
    /// no id, so only then is it known not to be a later one.
    is_origin: bool,
    pub(super) last_captured: Option<LastCaptured>,
}

/// What is kept of a stream whose `Stream` was dropped in a capture.
pub(super) struct LastCaptured {
    pub(super) capture: u64,
    /// It is at the stream's end in that capture.
    pub(super) event: Owner,
    /// What the marker covered until the drop. Later periods hold captured work.
    covered: u64,
}

/// How to get at the stream.
pub(super) enum Reach {
    /// By this handle, which a `Stream` or the context keeps valid until the timeline is detached.
    Handle(u64),
    /// It is this thread's per-thread stream. For other threads, the legacy stream waits for it.
    Thread(u64),
    /// Its `Stream` was dropped where no marker could be recorded, so it is destroyed later.
    Kept(Arc<Owner>),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Capture {
    None,
    Active(u64),
    Spoiled,
    /// This is the legacy stream, and a stream that it would wait for is capturing.
    Implicit,
}

/// Why a period's work can't be waited for.
pub(crate) enum Unreachable {
    /// The stream is capturing, and its earlier work has no marker.
    Capturing,
    Failed(Failure),
}

impl From<Failure> for Unreachable {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl Marker {
    pub(super) fn new(stream: Reach) -> Self {
        Self {
            stream,
            event: None,
            covers: 0,
            capture: None,
            is_origin: false,
            last_captured: None,
        }
    }

    /// The last period that is over once the event has completed. Captured work is not, while its capture
    /// may be going on: later calls in that must still find it, and follow it.
    pub(super) fn ends(&self) -> u64 {
        self.last_captured.as_ref().map_or(self.covers, |last| last.covered.min(self.covers))
    }

    /// It lives as long as the timeline.
    pub(super) fn event(&self) -> Option<CUevent> {
        self.event.as_ref().map(|event| event.raw() as CUevent)
    }
}

impl Timeline {
    /// A scope in the stream's context, or nothing after a reset, which has finished all work.
    pub(super) fn enter(&self) -> Result<Option<Scope>, Failure> {
        match self.context.state().life()? {
            // SAFETY: the context is alive.
            Life::Alive => unsafe { Scope::new(self.context.raw()) }.map(Some),
            Life::Reset => Ok(None),
        }
    }

    /// Whoever holds it may be blocked by a full stream, so a callback must never take it. To hold
    /// back captures too, do that first.
    pub(super) fn lock(&self) -> MutexGuard<'_, Marker> {
        self.marker.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A stream on which a record from this thread follows all the timeline's work, if one is left.
    pub(super) fn handle(&self, marker: &Marker) -> Option<CUstream> {
        match &marker.stream {
            Reach::Handle(raw) => (!self.is_gone.load(Relaxed)).then_some(*raw as CUstream),
            Reach::Thread(id) if *id == process::thread_id() => Some(CU_STREAM_PER_THREAD),
            Reach::Thread(_) => Some(CU_STREAM_LEGACY),
            Reach::Kept(owner) => Some(owner.raw() as CUstream),
        }
    }

    /// Makes the marker follow all the work of `period` that runs. It returns false if the stream is
    /// gone, so that only a wait for the whole context can.
    ///
    /// # Safety
    /// The context is alive and current, and its captures are held back.
    pub(super) unsafe fn cover(
        &self,
        marker: &mut Marker,
        period: u64,
    ) -> Result<bool, Unreachable> {
        if period <= marker.covers {
            return Ok(true);
        }
        let Some(stream) = self.handle(marker) else { return Ok(false) };
        // SAFETY: the handle is valid, and the caller holds its context.
        unsafe {
            match capture_of(stream)? {
                Capture::None => self.record(marker, stream)?,
                Capture::Active(id) if marker.capture == Some(id) => {}
                Capture::Spoiled if marker.is_origin => {}
                Capture::Active(_) | Capture::Spoiled | Capture::Implicit => {
                    return Err(Unreachable::Capturing);
                }
            }
        }
        Ok(true)
    }

    /// # Safety
    /// As [`Self::cover`], and `stream` is the marker's.
    unsafe fn record(&self, marker: &mut Marker, stream: CUstream) -> Result<(), Unreachable> {
        let event = match &mut marker.event {
            Some(event) => event,
            // SAFETY: the caller's promise.
            none => none.insert(unsafe { self.new_event() }?),
        };
        let ended = self.end_period();
        // SAFETY: the caller's promise, and the event is alive.
        let capture = unsafe {
            attempt!(cuEventRecord(event.raw() as CUevent, stream))?;
            capture_of(stream)
        };
        // Joining a capture takes no lock, so the record may have landed in one after all.
        marker.covers = 0;
        if matches!(capture?, Capture::Active(_) | Capture::Spoiled) {
            return Err(Unreachable::Capturing);
        }
        marker.covers = ended;
        Ok(())
    }

    /// # Safety
    /// The context is alive and current.
    unsafe fn new_event(&self) -> Result<Owner, Failure> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new event is ours alone.
        unsafe {
            attempt!(cuEventCreate(&mut raw, CU_EVENT_DISABLE_TIMING.0))?;
            Ok(Owner::new(&self.context, Kind::Event, raw as u64))
        }
    }

    /// A new event at the end of what `stream` has captured. The marker must never be in a capture.
    ///
    /// # Safety
    /// The context is alive and current, and `stream` is the marker's.
    pub(super) unsafe fn captured_event(&self, stream: CUstream) -> Result<Owner, Failure> {
        // SAFETY: the caller's promise.
        unsafe {
            let event = self.new_event()?;
            attempt!(cuEventRecord(event.raw() as CUevent, stream))?;
            Ok(event)
        }
    }

    /// Runs `begin`, which makes the stream capture. Other streams may join the capture or be blocked
    /// by it, so every stream of the context first gets a marker for its safe work. After a failure
    /// the stream is not capturing.
    ///
    /// # Safety
    /// The context is alive and current, the stream is alive and not capturing, and the caller keeps
    /// other captures from beginning.
    pub(crate) unsafe fn begin_capture(
        &self,
        begin: impl FnOnce() -> CUresult,
    ) -> Result<CUresult, Failure> {
        for timeline in Self::unfinished_in(&self.context) {
            let period = timeline.remembered.load(Relaxed);
            // SAFETY: the caller's promise.
            let covered = unsafe { timeline.cover(&mut timeline.lock(), period) };
            if let Err(Unreachable::Failed(failure)) = covered {
                return Err(failure);
            }
        }
        let status = begin();
        // SAFETY: the caller's promise. A capture that is given up has made a graph that is ours alone.
        unsafe {
            let noted = self.note_capture();
            if let (CUDA_SUCCESS, Err(_), Some(stream)) =
                (status, &noted, self.handle(&self.lock()))
            {
                let mut graph = ptr::null_mut();
                attempt!(cuStreamEndCapture(stream, &mut graph))?;
                attempt!(cuGraphDestroy(graph))?;
            }
            self.lock().is_origin = status == CUDA_SUCCESS && noted.is_ok();
            noted.map(|()| status)
        }
    }

    /// Notes the capture that the stream is in now, if any.
    ///
    /// # Safety
    /// The stream is alive, and a default stream's context is current. All its safe work that runs has
    /// a marker, unless it is not capturing.
    pub(crate) unsafe fn note_capture(&self) -> Result<(), Failure> {
        let mut marker = self.lock();
        marker.capture = None;
        // SAFETY: the caller's promise.
        let capture = self.handle(&marker).map(|stream| unsafe { capture_of(stream) });
        if let Some(Capture::Active(id)) = capture.transpose()? {
            marker.capture = Some(id);
        }
        Ok(())
    }

    /// Notes that the stream's capture has ended.
    pub(crate) fn end_capture(&self) {
        let mut marker = self.lock();
        marker.is_origin = false;
        let Some(ended) = marker.capture.take() else { return };
        drop(marker);
        for timeline in Self::unfinished_in(&self.context) {
            timeline.lock().last_captured.take_if(|last| last.capture == ended);
        }
    }

    /// Covers the stream's work, since its `Stream` is being dropped. If that can't be done now, a
    /// stream of ours is kept alive, and for any other the whole context is waited for when needed.
    ///
    /// In a callback it returns false for a stream of ours, and must be called again later.
    pub(crate) fn detach(self: &Arc<Self>, stream: &Arc<Owner>) -> bool {
        // Work matters only while a buffer remembers it.
        let is_remembered = Arc::strong_count(self) > 1;
        let has_work = is_remembered && !process::is_forked() && self.has_unfinished_work();
        if !has_work || process::in_callback() {
            let is_done = !(has_work && stream.owns());
            self.is_gone.store(is_done, Relaxed);
            return is_done;
        }
        let no_reset = self.context.hold_back_reset();
        let scope = no_reset.as_ref().and_then(|_| self.enter().ok()?);
        let _no_capture = self.context.hold_back_capture();
        let mut marker = self.lock();
        // SAFETY: the scope holds the context, and captures are held back.
        let is_covered = scope.is_some() && unsafe { self.cover_for_good(&mut marker) };
        if !is_covered && stream.owns() {
            marker.stream = Reach::Kept(Arc::clone(stream));
        }
        self.is_gone.store(true, Relaxed);
        true
    }

    /// Records all that will ever be needed of the stream, and returns whether it could.
    ///
    /// # Safety
    /// As [`Self::cover`].
    unsafe fn cover_for_good(&self, marker: &mut Marker) -> bool {
        let Some(stream) = self.handle(marker) else { return false };
        // SAFETY: the caller's promise, and the handle is valid.
        unsafe {
            let covered = marker.covers;
            let mark_end = || match capture_of(stream)? {
                Capture::Active(capture) => self
                    .captured_event(stream)
                    .map(|event| Some(LastCaptured { capture, event, covered })),
                Capture::None | Capture::Spoiled | Capture::Implicit => Ok(None),
            };
            // A borrowed stream gives no later chance, so a failure is tried again.
            let Ok(last) = twice(mark_end) else { return false };
            marker.last_captured = last;
            let is_covered = matches!(self.cover(marker, self.remembered.load(Relaxed)), Ok(true));
            if is_covered {
                marker.covers = self.end_period();
            }
            is_covered
        }
    }
}

/// # Safety
/// `stream` is alive, and a default stream's context is current.
pub(crate) unsafe fn capture_of(stream: CUstream) -> Result<Capture, Failure> {
    let (mut status, mut id) = (CU_STREAM_CAPTURE_STATUS_NONE, 0);
    let (graph, nodes, count) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: the caller's promise, and the pointers are to locals or are optional.
    match unsafe {
        attempt!(cuStreamGetCaptureInfo_v2(stream, &mut status, &mut id, graph, nodes, count))
    } {
        Err(Failure { status: CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, .. }) => Ok(Capture::Implicit),
        Err(failure) => Err(failure),
        Ok(()) if status == CU_STREAM_CAPTURE_STATUS_NONE => Ok(Capture::None),
        Ok(()) if status == CU_STREAM_CAPTURE_STATUS_ACTIVE => Ok(Capture::Active(id)),
        Ok(()) => Ok(Capture::Spoiled),
    }
}
