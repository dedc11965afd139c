//! Events.

use std::ptr;
use std::time::Duration;

use cuda_sys::driver::*;

use crate::error::{call, refuse};
use crate::handle::{Owner, adoption_calls, handle_calls};
use crate::stream::Used;
use crate::{CaptureStatus, Context, Error, Result, Stream, poll, process};

/// How to create an [`Event`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct EventOptions {
    timing: bool,
    blocking_sync: bool,
    interprocess: bool,
}

impl EventOptions {
    /// The cheapest event: it orders work, and keeps no time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps the time of each record, which makes recording several times dearer.
    pub fn timing(self) -> Self {
        Self { timing: true, ..self }
    }

    /// Makes [`Event::synchronize`] sleep instead of spinning.
    pub fn blocking_sync(self) -> Self {
        Self { blocking_sync: true, ..self }
    }

    /// Allows [`Event::export_ipc`]. Such an event can't keep time.
    pub fn interprocess(self) -> Self {
        Self { interprocess: true, ..self }
    }
}

/// A point in a stream's work, which the host and other streams can wait for.
pub struct Event {
    owner: Owner,
    /// Tells it from a later event with the same handle.
    #[cfg_attr(not(feature = "batch"), allow(dead_code))]
    pub(crate) id: u64,
}

handle_calls! {
    Event(CUevent), "event":
    /// It is also a `cudaEvent_t`.
    raw;
    into_raw;
    #[doc(alias = "cuEventDestroy")]
    destroy;
}

adoption_calls! {
    Event(CUevent), "event":
    borrow_raw;
    from_raw;
}

impl Event {
    /// Creates an event that keeps no time.
    #[doc(alias = "cuEventCreate")]
    #[track_caller]
    pub fn new(context: &Context) -> Result<Self> {
        Self::with_options(context, EventOptions::new())
    }

    /// Creates an event.
    #[doc(alias = "cuEventCreate")]
    #[track_caller]
    pub fn with_options(context: &Context, options: EventOptions) -> Result<Self> {
        if options.timing && options.interprocess {
            refuse!(
                InvalidArgument,
                "cuEventCreate",
                "an interprocess event can't keep time; use two events"
            );
        }
        let flag = |wanted, flag: CUevent_flags| if wanted { flag.0 } else { 0 };
        let flags = flag(!options.timing, CU_EVENT_DISABLE_TIMING)
            | flag(options.blocking_sync, CU_EVENT_BLOCKING_SYNC)
            | flag(options.interprocess, CU_EVENT_INTERPROCESS);
        let _scope = context.enter("cuEventCreate", "context")?;
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new event is ours alone.
        unsafe {
            call!(cuEventCreate(&mut raw, flags))?;
            Ok(Self::from_raw(context, raw))
        }
    }

    fn assemble(owner: Owner) -> Self {
        Self { owner, id: process::unique_id() }
    }

    /// Moves the event to the end of the work now queued on `stream`, which is of the same context.
    #[doc(alias = "cuEventRecord")]
    #[inline]
    #[track_caller]
    pub fn record(&self, stream: &Stream) -> Result<()> {
        // SAFETY: `enqueue` calls this only while the stream and the event are alive.
        let record = move |raw| unsafe { cuEventRecord(self.raw(), raw) };
        stream
            .enqueue("cuEventRecord", [self.used()], record)
            .map_err(|error| self.explain(error, stream))
    }

    /// [`Self::record`] for waiters outside the stream's capture. Each launch of the graph then records the
    /// event, where a plain record only orders work within the capture. With no capture it is a plain record.
    #[doc(alias = "cuEventRecordWithFlags", alias = "CU_EVENT_RECORD_EXTERNAL")]
    #[track_caller]
    pub fn record_external(&self, stream: &Stream) -> Result<()> {
        if stream.capture_status()? == CaptureStatus::None {
            return self.record(stream);
        }
        // SAFETY: as above. Whoever began the capture keeps the event for its graph.
        let record =
            |raw| unsafe { cuEventRecordWithFlags(self.raw(), raw, CU_EVENT_RECORD_EXTERNAL.0) };
        stream
            .enqueue_bound("cuEventRecordWithFlags", [self.used()], record)
            .map_err(|error| self.explain(error, stream))
    }

    #[cold]
    fn explain(&self, error: Error, stream: &Stream) -> Error {
        if error.is(CUDA_ERROR_INVALID_HANDLE) && self.context() != stream.context() {
            let (event, stream) = (self.context().device(), stream.context().device());
            return error.because(format_args!(
                "the event ({event}) and the stream ({stream}) are in different contexts; create the event in the stream's"
            ));
        }
        error
    }

    /// Whether the work before the latest record has finished. It has if there is no record.
    #[doc(alias = "cuEventQuery")]
    #[inline]
    #[track_caller]
    pub fn query(&self) -> Result<bool> {
        self.context().state().check("cuEventQuery", "event")?;
        // SAFETY: the event is alive.
        poll::is_ready(unsafe { cuEventQuery(self.raw()) }, "cuEventQuery")
    }

    /// Waits for the work before the latest record.
    #[doc(alias = "cuEventSynchronize")]
    #[track_caller]
    pub fn synchronize(&self) -> Result<()> {
        let scope = self.context().enter("cuEventSynchronize", "event")?;
        // SAFETY: the event is alive.
        let result = unsafe { call!(cuEventSynchronize(self.raw())) };
        drop(scope);
        self.context().release_after_waiting();
        result
    }

    /// Waits at most `limit` for the work before the latest record, and returns whether it finished.
    #[track_caller]
    pub fn synchronize_timeout(&self, limit: Duration) -> Result<bool> {
        let _scope = self.context().enter("cuEventQuery", "event")?;
        // SAFETY: the event is alive.
        poll::until_ready(limit, "cuEventQuery", || unsafe { cuEventQuery(self.raw()) })
    }

    /// The milliseconds from `start` to this event, negative if this one came first. Both must keep
    /// time, and have been reached.
    #[doc(alias = "cuEventElapsedTime")]
    #[track_caller]
    pub fn elapsed_ms_since(&self, start: &Event) -> Result<f32> {
        const CALL: &str = "cuEventElapsedTime";
        start.context().state().verify(CALL, "event")?;
        let _scope = self.context().enter(CALL, "event")?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive, and the pointer is to a local.
        let status = unsafe { cuEventElapsedTime_v1(&mut milliseconds, start.raw(), self.raw()) };
        crate::Status::check(status, CALL).map(|()| milliseconds).map_err(|error| match status {
            CUDA_ERROR_INVALID_HANDLE => error.because(
                "both events must be created with timing, in one context, and have been recorded",
            ),
            CUDA_ERROR_NOT_READY => {
                error.because("an event has not been reached; synchronise it first")
            }
            _ => error,
        })
    }

    #[inline]
    pub(crate) fn used(&self) -> Used {
        ("event", self.context().state())
    }
}
