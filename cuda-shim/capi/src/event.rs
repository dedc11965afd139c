//! Events.

use std::ffi::c_int;
use std::time::Duration;

use cuda_shim::{Event, EventOptions};

use crate::boundary::{New, Out, answer, make, need, run};
use crate::handle_calls::handle_calls;
use crate::objects::{cushim_context, cushim_event, cushim_stream};
use crate::sized::{self, Growing, switch};

/// How to create an event.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_event_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Nonzero keeps the time of each record, which makes recording several times dearer.
    pub timing: u32,
    /// Nonzero makes `cushim_event_synchronize` sleep instead of spinning.
    pub blocking_sync: u32,
    /// Nonzero allows `cushim_event_export_ipc`. Such an event can't keep time.
    pub interprocess: u32,
}

// SAFETY: four `u32`s.
unsafe impl Growing for cushim_event_options {}

/// Creates the cheapest event: it orders work, and keeps no time.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_create(
    context: Option<&cushim_context>,
    out: New<cushim_event>,
) -> c_int {
    make(out, || Event::new(need!(context)))
}

/// Creates an event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_event_with_options(
    context: Option<&cushim_context>,
    options: *const cushim_event_options,
    out: New<cushim_event>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes a struct that has its size, or null.
        let given = unsafe { sized::read("options", options) }?;
        let options = switch(EventOptions::new(), given.timing, EventOptions::timing);
        let options = switch(options, given.blocking_sync, EventOptions::blocking_sync);
        let options = switch(options, given.interprocess, EventOptions::interprocess);
        Event::with_options(need!(context), options)
    })
}

handle_calls! {
    object: event,
    c_type: cushim_event,
    tag: CUevent_st,
    handle: "CUevent",
    borrow: cushim_event_borrow,
    adopt: cushim_event_adopt,
    into_raw: cushim_event_into_raw,
    /// Destroys the event. Waits that are already queued still hold.
    destroy: cushim_event_destroy,
    /// The `CUevent`, which is also a `cudaEvent_t`.
    raw: cushim_event_raw,
    context: cushim_event_context,
}

/// Moves the event to the end of the work now queued on `stream`, of the same context. Hot.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_record(
    event: Option<&cushim_event>,
    stream: Option<&cushim_stream>,
) -> c_int {
    run(|| need!(event).record(need!(stream)))
}

/// `cushim_event_record` for waiters outside the stream's capture. Each launch of the graph then records
/// the event, which outlives the graph; a plain record only orders work within the capture. With no
/// capture it is a plain record.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_record_external(
    event: Option<&cushim_event>,
    stream: Option<&cushim_stream>,
) -> c_int {
    run(|| need!(event).record_external(need!(stream)))
}

/// Whether the work before the latest record has finished. It has if there is no record. Hot.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_query(event: Option<&cushim_event>, out: Out<bool>) -> c_int {
    answer(out, || need!(event).query())
}

/// Waits for the work before the latest record.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_synchronize(event: Option<&cushim_event>) -> c_int {
    run(|| need!(event).synchronize())
}

/// Waits at most `nanoseconds` for the work before the latest record, and tells whether it finished.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_synchronize_timeout(
    event: Option<&cushim_event>,
    nanoseconds: u64,
    out: Out<bool>,
) -> c_int {
    answer(out, || need!(event).synchronize_timeout(Duration::from_nanos(nanoseconds)))
}

/// The milliseconds from `start` to `event`, negative if `event` came first. Both must keep time,
/// and have been reached.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_elapsed_ms_since(
    event: Option<&cushim_event>,
    start: Option<&cushim_event>,
    out: Out<f32>,
) -> c_int {
    answer(out, || need!(event).elapsed_ms_since(need!(start)))
}
