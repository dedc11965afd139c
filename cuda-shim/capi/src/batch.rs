//! Batches. Issue the work on every iteration as you would to a stream, then submit it. A sequence
//! goes out as plain launches the first time, becomes a graph the second, and from then on only
//! the nodes that changed are patched. A batch keeps its kernels loaded, but no buffer alive.

use std::ffi::{c_int, c_void};

use cuda_shim::{Batch, BatchOptions, Patching, ViewMut};

use crate::boundary::{New, array, bytes, make, need, run, unknown, value};
use crate::buffer::{part, part_mut};
use crate::copy::{bare_shape, cushim_rectangle, require_addresses, rest};
use crate::fill::bare_pattern;
use crate::launch::{cushim_launch_config, cushim_launch_options};
use crate::objects::{
    cushim_batch, cushim_buffer, cushim_context, cushim_event, cushim_kernel, cushim_stream,
};
use crate::sized::{self, Growing};

/// The host patches a batch's arguments, until a sequence has changed enough for the device to be
/// quicker, if it is able. That takes a CUDA 12.4 driver and compute capability 7.0. A context's
/// first batch that may use the device loads a kernel, and so waits for the context's work.
pub const CUSHIM_PATCHING_AUTOMATIC: c_int = 0;
/// The host always patches, with a driver call for each changed launch.
pub const CUSHIM_PATCHING_HOST: c_int = 1;
/// The device patches from a sequence's first graph, unless its lanes run side by side. If the
/// device is not able, creating the batch says why.
pub const CUSHIM_PATCHING_DEVICE: c_int = 2;

/// How to create a batch.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_batch_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Who patches the arguments and grids of launches: a `CUSHIM_PATCHING_*`.
    pub patching: c_int,
    /// How many of the sequences most recently submitted to remember. Zero means 16.
    pub sequences: usize,
    /// How many keys of library steps to remember. Zero means 1024.
    pub keys: usize,
}

// SAFETY: integers, in groups of eight bytes.
unsafe impl Growing for cushim_batch_options {}

/// What a batch has done. Each submission with work in it adds to one of the first four counts.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_batch_stats_info {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Zero.
    pub padding: u32,
    /// Submissions that replayed a graph, patched or not.
    pub hits: u64,
    /// Submissions that built a graph for a sequence that had repeated.
    pub builds: u64,
    /// Submissions that built a graph again: for a change that could not be patched, or to let the
    /// device patch it.
    pub rebuilds: u64,
    /// Submissions that went out as plain launches.
    pub plain: u64,
    /// Nodes that were patched.
    pub patched_nodes: u64,
    /// Those of them that the device patched.
    pub device_patched_nodes: u64,
    /// Times that a library step's function was captured.
    pub captures: u64,
    /// Launches of `plain` submissions that went out together, over a graph that is reused.
    pub chained_launches: u64,
}

// SAFETY: integers, in groups of eight bytes.
unsafe impl Growing for cushim_batch_stats_info {}

/// A batch that remembers 16 sequences, for kernels and streams of `context`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_create(
    context: Option<&cushim_context>,
    out: New<cushim_batch>,
) -> c_int {
    make(out, || Batch::with_options(need!(context), BatchOptions::new()))
}

/// A batch that remembers the `sequences` most recently submitted.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_with_capacity(
    context: Option<&cushim_context>,
    sequences: usize,
    out: New<cushim_batch>,
) -> c_int {
    make(out, || Batch::with_options(need!(context), BatchOptions::new().sequences(sequences)))
}

/// A batch with options. It fails if `CUSHIM_PATCHING_DEVICE` is asked for and can't be had.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_with_options(
    context: Option<&cushim_context>,
    options: *const cushim_batch_options,
    out: New<cushim_batch>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes a struct that has its size, or null.
        let given = unsafe { sized::read("options", options) }?;
        let mut options = BatchOptions::new().patching(match given.patching {
            CUSHIM_PATCHING_AUTOMATIC => Patching::Automatic,
            CUSHIM_PATCHING_HOST => Patching::Host,
            CUSHIM_PATCHING_DEVICE => Patching::Device,
            other => return Err(unknown("options->patching", other, "CUSHIM_PATCHING")),
        });
        if given.sequences != 0 {
            options = options.sequences(given.sequences);
        }
        if given.keys != 0 {
            options = options.keys(given.keys);
        }
        Batch::with_options(need!(context), options)
    })
}

/// Destroys the batch. Work that was submitted still runs. If the device has patched for the
/// batch, this waits for all the context's work.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_destroy(batch: Option<Box<cushim_batch>>) -> c_int {
    run(|| {
        drop(batch);
        Ok(())
    })
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_context(batch: Option<&cushim_batch>) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(batch).context())))
}

/// Adds a launch, and copies its arguments. A struct's padding may hold anything, but a change in
/// it costs a patch. The configuration is checked at submission. Hot, and makes no driver call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_launch(
    batch: Option<&mut cushim_batch>,
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    args: *const *mut c_void,
    arg_count: usize,
) -> c_int {
    // SAFETY: C passes the address of each argument.
    run(|| unsafe {
        let args = array("args", args, arg_count)?;
        need!(batch).launch_raw(&need!(kernel).inner, need!(config).as_rust(), args)
    })
}

/// `cushim_batch_launch` with options, for which the kernel must be written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_launch_with(
    batch: Option<&mut cushim_batch>,
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    options: *const cushim_launch_options,
    args: *const *mut c_void,
    arg_count: usize,
) -> c_int {
    // SAFETY: C passes the address of each argument, and a struct that has its size, or null.
    run(|| unsafe {
        sized::with("options", options, |options| {
            let (args, config) = (array("args", args, arg_count)?, need!(config).as_rust());
            need!(batch).launch_raw_with(&need!(kernel).inner, config, options.as_rust(), args)
        })
    })
}

/// Adds what `cushim_stream_fill_async` would queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_fill(
    batch: Option<&mut cushim_batch>,
    to: Option<&cushim_buffer>,
    offset: usize,
    size: usize,
    value: u8,
) -> c_int {
    // SAFETY: C orders its uses of the bytes.
    run(|| need!(batch).fill(unsafe { part_mut("to", need!(to), offset, size) }?, value))
}

/// Adds what `cushim_stream_fill_pattern_async` would queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_fill_pattern(
    batch: Option<&mut cushim_batch>,
    to: Option<&cushim_buffer>,
    offset: usize,
    size: usize,
    pattern: *const c_void,
    pattern_size: usize,
) -> c_int {
    // SAFETY: C passes a pattern of that size, and orders its uses of the bytes.
    run(|| unsafe {
        let to = part_mut("to", need!(to), offset, size)?;
        need!(batch).fill_pattern(to, bytes("pattern", pattern, pattern_size)?)
    })
}

/// Adds what `cushim_stream_copy_async` would queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_copy(
    batch: Option<&mut cushim_batch>,
    to: Option<&cushim_buffer>,
    to_offset: usize,
    from: Option<&cushim_buffer>,
    from_offset: usize,
    size: usize,
) -> c_int {
    run(|| {
        // SAFETY: C orders its uses of the bytes.
        let to = unsafe { part_mut("to", need!(to), to_offset, size) }?;
        need!(batch).copy(to, part("from", need!(from), from_offset, size)?)
    })
}

/// Adds what `cushim_stream_copy_2d_async` would queue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_copy_2d(
    batch: Option<&mut cushim_batch>,
    to: Option<&cushim_buffer>,
    to_offset: usize,
    from: Option<&cushim_buffer>,
    from_offset: usize,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    run(|| {
        // SAFETY: C orders its uses of the rectangles, which are all that the copy touches.
        let to = unsafe { ViewMut::from_shared(rest("to", need!(to), to_offset)?) };
        need!(batch).copy_2d(to, rest("from", need!(from), from_offset)?, need!(shape).into())
    })
}

/// Adds what `cushim_stream_fill_raw_async` would queue. Plain host memory is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_fill_raw(
    batch: Option<&mut cushim_batch>,
    to: *mut c_void,
    size: usize,
    pattern: *const c_void,
    pattern_size: usize,
) -> c_int {
    // SAFETY: C passes a pattern of that size, and orders its uses of the bytes.
    run(|| unsafe {
        let pattern = bare_pattern(to, size == 0, pattern, pattern_size)?;
        need!(batch).fill_raw(to, size, pattern)
    })
}

/// Adds what `cushim_stream_fill_2d_raw_async` would queue. Plain host memory is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_fill_2d_raw(
    batch: Option<&mut cushim_batch>,
    to: *mut c_void,
    pitch: usize,
    width: usize,
    height: usize,
    pattern: *const c_void,
    pattern_size: usize,
) -> c_int {
    // SAFETY: C passes a pattern of that size, and orders its uses of the bytes.
    run(|| unsafe {
        let pattern = bare_pattern(to, width == 0 || height == 0, pattern, pattern_size)?;
        need!(batch).fill_2d_raw(to, pitch, width, height, pattern)
    })
}

/// Adds what `cushim_stream_copy_raw_async` would queue. Plain host memory is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_copy_raw(
    batch: Option<&mut cushim_batch>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        require_addresses(to, from, size)?;
        // SAFETY: C passes that many bytes on each side, and orders its uses of them.
        unsafe { need!(batch).copy_raw(to, from, size) }
    })
}

/// Adds what `cushim_stream_copy_2d_raw_async` would queue. Plain host memory is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_copy_2d_raw(
    batch: Option<&mut cushim_batch>,
    to: *mut c_void,
    from: *const c_void,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    run(|| {
        let shape = bare_shape(to, from, shape)?;
        // SAFETY: C passes such a rectangle on each side, and orders its uses of them.
        unsafe { need!(batch).copy_2d_raw(to, from, shape) }
    })
}

/// Adds a record of `event`, which takes effect at submission. The event must live until then.
/// Another event makes another sequence, so reuse them.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_record(
    batch: Option<&mut cushim_batch>,
    event: Option<&cushim_event>,
) -> c_int {
    run(|| need!(batch).record(need!(event)))
}

/// Makes later work in the lane wait for the batch's own latest record of `event`, or else for its
/// latest record at submission. The event must live until then.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_wait(
    batch: Option<&mut cushim_batch>,
    event: Option<&cushim_event>,
) -> c_int {
    run(|| need!(batch).wait(need!(event)))
}

/// Puts the work that follows in `lane`. Each lane's work runs in order, and different lanes may
/// run at once, so they must not conflict between two joins. A batch starts in lane 0.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_lane(batch: Option<&mut cushim_batch>, lane: u32) -> c_int {
    run(|| {
        need!(batch).lane(lane);
        Ok(())
    })
}

/// Makes later work in every lane wait for earlier work in all lanes, and returns to lane 0. The
/// end of a batch is always a join.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_join(batch: Option<&mut cushim_batch>) -> c_int {
    run(|| {
        need!(batch).join();
        Ok(())
    })
}

/// Forgets the work added since the last submission.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_batch_discard(batch: Option<&mut cushim_batch>) -> c_int {
    run(|| {
        need!(batch).discard();
        Ok(())
    })
}

/// Queues the work added since the last submission, and empties the batch, even if a step fails:
/// the steps before that one have then been queued, and those after it have not. Into a capturing
/// stream, and under `CUSHIM_STRICT=1`, it goes as plain launches. Its buffers must stay allocated
/// until it has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_submit(
    batch: Option<&mut cushim_batch>,
    stream: Option<&cushim_stream>,
) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { need!(batch).submit(need!(stream)) })
}

/// What the batch has done so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_batch_stats(
    batch: Option<&cushim_batch>,
    out: *mut cushim_batch_stats_info,
) -> c_int {
    let stats = || {
        let stats = need!(batch).stats();
        Ok(cushim_batch_stats_info {
            hits: stats.hits,
            builds: stats.builds,
            rebuilds: stats.rebuilds,
            plain: stats.plain,
            patched_nodes: stats.patched_nodes,
            device_patched_nodes: stats.device_patched_nodes,
            captures: stats.captures,
            chained_launches: stats.chained_launches,
            ..Default::default()
        })
    };
    // SAFETY: C passes a struct that has its size, or null.
    run(|| unsafe { sized::write(out, stats) })
}
