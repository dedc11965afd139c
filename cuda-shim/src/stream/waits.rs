//! Making a stream wait for an event or for another stream, without blocking the host.

use cuda_sys::driver::*;

use super::{Stream, StreamOptions};
use crate::{CaptureStatus, Event, Result};

impl Stream {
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

    /// [`Self::wait`] for an event that is recorded outside the stream's capture. Each launch of the graph
    /// then waits for the event's latest record at that time. With no capture it is a plain wait.
    #[doc(alias = "CU_EVENT_WAIT_EXTERNAL")]
    #[track_caller]
    pub fn wait_external(&self, event: &Event) -> Result<()> {
        if self.capture_status()? == CaptureStatus::None {
            return self.wait(event);
        }
        // SAFETY: as above. Whoever began the capture keeps the event for its graph.
        let wait = |raw| unsafe { cuStreamWaitEvent(raw, event.raw(), CU_EVENT_WAIT_EXTERNAL.0) };
        self.enqueue_bound("cuStreamWaitEvent", [event.used()], wait)
    }

    /// Creates a stream that starts after the work now queued on this one. It has the same priority and
    /// green context, and joins this one's capture, if there is one.
    #[track_caller]
    pub fn fork(&self) -> Result<Self> {
        let options = StreamOptions::new().priority(self.priority()?);
        let branch = match self.green_context() {
            Some(green) => green.new_stream_with(options)?,
            None => Self::with_options(self.context(), options)?,
        };
        branch.join(self)?;
        // SAFETY: the stream is alive, and has no work yet.
        unsafe { branch.timeline().note_capture() }?;
        Ok(branch)
    }

    /// Makes later work on this stream wait for the work now queued on `other`, which may be of any
    /// context. It creates an event each time; a [`Barrier`](super::Barrier) keeps its own.
    #[track_caller]
    pub fn join(&self, other: &Self) -> Result<()> {
        other.state.verify("cuEventRecord", "stream")?;
        let event = Event::new(other.context())?;
        event.record(other)?;
        self.wait(&event)
    }
}
