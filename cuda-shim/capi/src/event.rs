//! Events.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::time::Duration;

use cuda_shim::sys::driver::CUevent_st;
use cuda_shim::{Event, EventOptions};

use crate::boundary::{New, Out, answer, give_up, make, need, not_null, run, value};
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

/// Borrows a `CUevent` of `context` that other code made, and that outlives the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_event_borrow(
    context: Option<&cushim_context>,
    raw: *mut CUevent_st,
    out: New<cushim_event>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Event::borrow_raw(need!(context), not_null("raw", raw)?) }))
}

/// Adopts a `CUevent` of `context`, which nobody else then destroys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_event_adopt(
    context: Option<&cushim_context>,
    raw: *mut CUevent_st,
    out: New<cushim_event>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Event::from_raw(need!(context), not_null("raw", raw)?) }))
}

/// Frees the object and gives up the `CUevent`, which the caller then destroys. It is valid
/// while the context in `out` is held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_event_into_raw(
    event: Option<NonNull<cushim_event>>,
    raw: Out<*mut CUevent_st>,
    out: New<cushim_context>,
) -> c_int {
    // SAFETY: C passes a live object, and gives it up.
    make(out, || unsafe { give_up(need!(event), Event::into_raw, raw) })
}

/// Destroys the event. Waits that are already queued still hold.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_destroy(event: Option<Box<cushim_event>>) -> c_int {
    run(|| event.map_or(Ok(()), |event| event.destroy()))
}

/// The `CUevent`, which is also a `cudaEvent_t`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_raw(event: Option<&cushim_event>) -> *mut CUevent_st {
    value(|| Ok(need!(event).raw()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_context(event: Option<&cushim_event>) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(event).context())))
}

/// Moves the event to the end of the work now queued on `stream`, of the same context. Hot.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_record(
    event: Option<&cushim_event>,
    stream: Option<&cushim_stream>,
) -> c_int {
    run(|| need!(event).record(need!(stream)))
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
