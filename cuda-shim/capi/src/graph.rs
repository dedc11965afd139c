//! Capture and graphs.

use std::ffi::{c_char, c_int};

use cuda_shim::sys::driver::CUgraphNode_st;
use cuda_shim::{CaptureMode, CaptureStatus, InstantiateOptions};

use crate::boundary::{New, Out, answer, invalid, make, need, not_null, path_of, run, unknown};
use crate::handle_calls::handle_calls;
use crate::objects::{cushim_graph, cushim_graph_exec, cushim_stream};
use crate::sized::{self, Growing, switch};

/// The capturing thread's raw calls spoil the capture if they would fall outside it.
pub const CUSHIM_CAPTURE_MODE_THREAD_LOCAL: c_int = 0;
/// Any thread's raw calls spoil the capture if they would fall outside it.
pub const CUSHIM_CAPTURE_MODE_GLOBAL: c_int = 1;
/// Such raw calls don't spoil the capture, and another thread may end it.
pub const CUSHIM_CAPTURE_MODE_RELAXED: c_int = 2;

/// The stream is not capturing.
pub const CUSHIM_CAPTURE_STATUS_NONE: c_int = 0;
/// The stream is capturing.
pub const CUSHIM_CAPTURE_STATUS_ACTIVE: c_int = 1;
/// A call has spoiled the capture, which must still be ended.
pub const CUSHIM_CAPTURE_STATUS_INVALIDATED: c_int = 2;

/// How to instantiate a graph.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_instantiate_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Nonzero makes each launch first free what the one before allocated and left. A graph needs this to
    /// be launched twice if a buffer that was allocated in its capture outlived the capture.
    pub auto_free_on_launch: u32,
    /// Nonzero runs each kernel with the priority that it was captured with, and not with that of the
    /// stream which launches the graph.
    pub use_node_priority: u32,
    /// Nonzero lets kernels launch the graph, after `cushim_graph_exec_upload`. It may hold only kernels,
    /// copies, fills and child graphs.
    pub device_launch: u32,
}

// SAFETY: four `u32`s.
unsafe impl Growing for cushim_instantiate_options {}

/// The stream's `CUSHIM_CAPTURE_STATUS_*`. Hot.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_capture_status(
    stream: Option<&cushim_stream>,
    out: Out<c_int>,
) -> c_int {
    answer(out, || match need!(stream).capture_status()? {
        CaptureStatus::None => Ok(CUSHIM_CAPTURE_STATUS_NONE),
        CaptureStatus::Active => Ok(CUSHIM_CAPTURE_STATUS_ACTIVE),
        CaptureStatus::Invalidated => Ok(CUSHIM_CAPTURE_STATUS_INVALIDATED),
    })
}

/// Starts to record the stream's work, in a `CUSHIM_CAPTURE_MODE_*`. Another stream joins by
/// waiting for an event of this one, and this one must wait for it in turn before the end.
///
/// A graph keeps nothing alive: keep every buffer, kernel and external event that it uses, and the green
/// context of a stream that joins, for as long as it is instantiated, used in an update or launched. Only
/// a buffer that is allocated in the capture may be destroyed in it. One thread at a time uses a capturing
/// stream, and destroying such a buffer is a use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_begin_capture(
    stream: Option<&cushim_stream>,
    mode: c_int,
) -> c_int {
    run(|| {
        let mode = match mode {
            CUSHIM_CAPTURE_MODE_THREAD_LOCAL => CaptureMode::ThreadLocal,
            CUSHIM_CAPTURE_MODE_GLOBAL => CaptureMode::Global,
            CUSHIM_CAPTURE_MODE_RELAXED => CaptureMode::Relaxed,
            _ => return Err(unknown("mode", mode, "CUSHIM_CAPTURE_MODE")),
        };
        // SAFETY: the contract above.
        unsafe { need!(stream).begin_capture(mode) }
    })
}

/// Ends the capture, and gives its graph. After a spoiled one, it fails and the stream is usable.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_end_capture(
    stream: Option<&cushim_stream>,
    out: New<cushim_graph>,
) -> c_int {
    make(out, || need!(stream).end_capture())
}

/// The node that the stream's latest captured call made, to update later.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_captured_node(
    stream: Option<&cushim_stream>,
    out: Out<*mut CUgraphNode_st>,
) -> c_int {
    answer(out, || Ok(need!(stream).captured_node()?.raw()))
}

handle_calls! {
    object: graph,
    c_type: cushim_graph,
    tag: CUgraph_st,
    handle: "CUgraph",
    /// It must outlive its executables too, and lose no node.
    borrow: cushim_graph_borrow,
    adopt: cushim_graph_adopt,
    into_raw: cushim_graph_into_raw,
    /// Frees the object. The graph is destroyed once its executables are too.
    destroy: cushim_graph_destroy,
    /// The `CUgraph`, which is also a `cudaGraph_t`.
    raw: cushim_graph_raw,
    context: cushim_graph_context,
}

/// Gives the graph's `*count` nodes, in no promised order. With a `capacity` of 0 it only counts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_nodes(
    graph: Option<&mut cushim_graph>,
    capacity: usize,
    nodes: *mut *mut CUgraphNode_st,
    count: Out<usize>,
) -> c_int {
    run(|| {
        let (count, found) = (need!(count), need!(graph).nodes()?);
        if capacity != 0 {
            let nodes = not_null("nodes", nodes)?;
            if capacity < found.len() {
                invalid!("the graph has {} nodes, and `capacity` is {capacity}", found.len());
            }
            for (index, node) in found.iter().enumerate() {
                // SAFETY: C passes room for `capacity` nodes.
                unsafe { nodes.add(index).write(node.raw()) };
            }
        }
        count.write(found.len());
        Ok(())
    })
}

/// Writes the graph to a file, replacing it, in Graphviz's DOT language.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_write_dot(
    graph: Option<&mut cushim_graph>,
    path: *const c_char,
) -> c_int {
    // SAFETY: C passes a string or null.
    run(|| need!(graph).write_dot(unsafe { path_of(path) }?))
}

/// Makes the graph ready to launch.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_instantiate(
    graph: Option<&mut cushim_graph>,
    out: New<cushim_graph_exec>,
) -> c_int {
    make(out, || need!(graph).instantiate())
}

/// `cushim_graph_instantiate` with options. A graph that allocates can have only one executable at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_instantiate_with(
    graph: Option<&mut cushim_graph>,
    options: *const cushim_instantiate_options,
    out: New<cushim_graph_exec>,
) -> c_int {
    make(out, || {
        type Options = InstantiateOptions;
        // SAFETY: C passes a struct that has its size, or null.
        let given = unsafe { sized::read("options", options) }?;
        let options =
            switch(Options::new(), given.auto_free_on_launch, Options::auto_free_on_launch);
        let options = switch(options, given.use_node_priority, Options::use_node_priority);
        let options = switch(options, given.device_launch, Options::device_launch);
        need!(graph).instantiate_with(options)
    })
}
