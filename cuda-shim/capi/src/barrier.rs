//! Fan-in and fan-out between streams.

use std::ffi::c_int;

use cuda_shim::{Barrier, Result};

use crate::boundary::{New, array, invalid, make, need, run};
use crate::objects::{cushim_barrier, cushim_context, cushim_event, cushim_stream};

/// # Safety
/// Unless it is null, `start` points to `len` pointers, each null or to an object that lasts for `'a`.
unsafe fn objects<'a, T>(name: &str, start: *const *mut T, len: usize) -> Result<&'a [&'a T]> {
    // SAFETY: the caller's promise.
    let pointers = unsafe { array(name, start, len) }?;
    if let Some(index) = pointers.iter().position(|pointer| pointer.is_null()) {
        invalid!("`{name}[{index}]` is null");
    }
    // SAFETY: as above, and a pointer that is not null has the layout of a reference.
    unsafe { array(name, start.cast(), len) }
}

/// A barrier for streams of any context. Its own stream is in `context`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_barrier_create(
    context: Option<&cushim_context>,
    out: New<cushim_barrier>,
) -> c_int {
    make(out, || Barrier::new(need!(context)))
}

/// Destroys the barrier. The waits that it has queued still hold.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_barrier_destroy(barrier: Option<Box<cushim_barrier>>) -> c_int {
    run(|| {
        drop(barrier);
        Ok(())
    })
}

/// Makes later work on each of `consumers` wait for the work now queued on all of `streams`, and
/// for the latest record of all of `events`, without blocking the host.
///
/// N producers and M consumers cost at most 2N + M + 1 driver calls, and the consumers don't wait
/// for one another. A use with several of each also waits for the producers of earlier such uses,
/// so give unrelated pipelines, and captures, a barrier each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_barrier_wait(
    barrier: Option<&mut cushim_barrier>,
    consumers: *const *mut cushim_stream,
    consumer_count: usize,
    streams: *const *mut cushim_stream,
    stream_count: usize,
    events: *const *mut cushim_event,
    event_count: usize,
) -> c_int {
    // SAFETY: C passes arrays of these lengths.
    run(|| unsafe {
        need!(barrier).wait(
            objects("consumers", consumers, consumer_count)?.iter().copied(),
            objects("streams", streams, stream_count)?.iter().copied(),
            objects("events", events, event_count)?.iter().copied(),
        )
    })
}
