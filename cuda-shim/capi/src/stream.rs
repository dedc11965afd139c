//! Streams.

use std::ffi::c_int;
use std::time::Duration;

use cuda_shim::sys::driver::CUstream_st;
use cuda_shim::{Result, Stream, StreamOptions};

use crate::boundary::{New, Out, answer, make, need, run};
use crate::handle_calls::handle_calls;
use crate::objects::{cushim_context, cushim_event, cushim_stream};
use crate::sized::{self, Growing, switch};

/// How to create a stream.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_stream_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Within `cushim_context_priority_range`. Lower numbers are more urgent.
    pub priority: i32,
    /// Nonzero orders the stream's work with the legacy default stream's, as `cudaStreamCreate` does.
    pub blocking: u32,
}

// SAFETY: three 32-bit integers.
unsafe impl Growing for cushim_stream_options {}

/// # Safety
/// As [`sized::read`].
pub(crate) unsafe fn stream_options(
    options: *const cushim_stream_options,
) -> Result<StreamOptions> {
    // SAFETY: the caller's promise.
    let given = unsafe { sized::read("options", options) }?;
    let options = StreamOptions::new().priority(given.priority);
    Ok(switch(options, given.blocking, StreamOptions::blocking))
}

/// Creates a stream that has no implicit order with the legacy default stream.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_create(
    context: Option<&cushim_context>,
    out: New<cushim_stream>,
) -> c_int {
    make(out, || Stream::new(need!(context)))
}

/// Creates a stream. A priority out of range is refused, where the driver would change it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_with_options(
    context: Option<&cushim_context>,
    options: *const cushim_stream_options,
    out: New<cushim_stream>,
) -> c_int {
    // SAFETY: C passes a struct that has its size, or null.
    make(out, || Stream::with_options(need!(context), unsafe { stream_options(options) }?))
}

/// Another reference to the same stream, which lasts until the last is destroyed. Destroy the others
/// before `cushim_stream_into_raw`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_clone(
    stream: Option<&cushim_stream>,
    out: New<cushim_stream>,
) -> c_int {
    make(out, || Ok(need!(stream).clone()))
}

/// The context's legacy default stream, which waits for and holds up all blocking streams.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_legacy(
    context: Option<&cushim_context>,
    out: New<cushim_stream>,
) -> c_int {
    make(out, || Ok(Stream::legacy(need!(context))))
}

/// The context's default stream for whichever thread makes each call.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_per_thread(
    context: Option<&cushim_context>,
    out: New<cushim_stream>,
) -> c_int {
    make(out, || Ok(Stream::per_thread(need!(context))))
}

/// Borrows a stream that outlives the result and the pool buffers allocated on it. Null and the
/// two default handles mean the default streams of the context that is current now.
///
/// A stream of a green context is in that one's primary context. The green context also outlives the
/// graphs captured on the stream, and the batches submitted to it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_borrow(
    raw: *mut CUstream_st,
    out: New<cushim_stream>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe { Stream::borrow_raw(raw) })
}

/// Adopts a stream, which nobody else then destroys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_adopt(
    raw: *mut CUstream_st,
    out: New<cushim_stream>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe { Stream::from_raw(raw) })
}

handle_calls! {
    object: stream,
    c_type: cushim_stream,
    tag: CUstream_st,
    handle: "CUstream",
    into_raw: cushim_stream_into_raw,
    /// Destroys the stream without waiting: work that is already queued still runs.
    destroy: cushim_stream_destroy,
    /// The `CUstream`, which is also a `cudaStream_t`.
    raw: cushim_stream_raw,
    context: cushim_stream_context,
}

/// The `CUstream_flags` that the stream was created with.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_flags(stream: Option<&cushim_stream>, out: Out<u32>) -> c_int {
    answer(out, || Ok(need!(stream).flags()?.0 as _))
}

/// The stream's priority. Lower numbers are more urgent.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_priority(stream: Option<&cushim_stream>, out: Out<c_int>) -> c_int {
    answer(out, || need!(stream).priority())
}

/// Whether all work queued so far has finished. Hot.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_query(stream: Option<&cushim_stream>, out: Out<bool>) -> c_int {
    answer(out, || need!(stream).query())
}

/// Waits for all work queued so far.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_synchronize(stream: Option<&cushim_stream>) -> c_int {
    run(|| need!(stream).synchronize())
}

/// Waits at most `nanoseconds` for the stream to have no work left, and tells whether it has none.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_synchronize_timeout(
    stream: Option<&cushim_stream>,
    nanoseconds: u64,
    out: Out<bool>,
) -> c_int {
    answer(out, || need!(stream).synchronize_timeout(Duration::from_nanos(nanoseconds)))
}

/// Makes later work on the stream wait for `event`'s latest record, without blocking the host. Hot.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_wait(
    stream: Option<&cushim_stream>,
    event: Option<&cushim_event>,
) -> c_int {
    run(|| need!(stream).wait(need!(event)))
}

/// `cushim_stream_wait` for an event that is recorded outside the stream's capture, and outlives its
/// graph. Each launch then waits for the event's latest record at that time. With no capture it is a
/// plain wait.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_wait_external(
    stream: Option<&cushim_stream>,
    event: Option<&cushim_event>,
) -> c_int {
    run(|| need!(stream).wait_external(need!(event)))
}

/// Creates a stream that starts after the work now queued on `stream`. It has the same priority and
/// green context, and joins that stream's capture, if there is one.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_fork(
    stream: Option<&cushim_stream>,
    out: New<cushim_stream>,
) -> c_int {
    make(out, || need!(stream).fork())
}

/// Makes later work on `stream` wait for the work now queued on `other`, which may be of any context,
/// without blocking the host. It creates an event each time; a barrier keeps its own.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_join(
    stream: Option<&cushim_stream>,
    other: Option<&cushim_stream>,
) -> c_int {
    run(|| need!(stream).join(need!(other)))
}
