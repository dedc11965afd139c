//! Capture and graphs.

use std::ffi::{c_char, c_int};
use std::ptr::NonNull;

use cuda_shim::sys::driver::{CUgraph_st, CUgraphNode_st};
use cuda_shim::{CaptureMode, CaptureStatus, Graph};

use crate::boundary::{
    New, Out, answer, give_up, invalid, make, need, not_null, path_of, run, unknown, value,
};
use crate::objects::{cushim_context, cushim_graph, cushim_graph_exec, cushim_stream};

/// The capturing thread's raw calls spoil the capture if they would fall outside it.
pub const CUSHIM_CAPTURE_MODE_THREAD_LOCAL: c_int = 0;
/// Any thread's do.
pub const CUSHIM_CAPTURE_MODE_GLOBAL: c_int = 1;
/// Nobody's do, and another thread may end the capture.
pub const CUSHIM_CAPTURE_MODE_RELAXED: c_int = 2;

/// The stream is not capturing.
pub const CUSHIM_CAPTURE_STATUS_NONE: c_int = 0;
/// The stream is capturing.
pub const CUSHIM_CAPTURE_STATUS_ACTIVE: c_int = 1;
/// A call has spoiled the capture, which must still be ended.
pub const CUSHIM_CAPTURE_STATUS_INVALIDATED: c_int = 2;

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
/// A graph keeps nothing alive: keep every buffer and kernel that it uses for as long as it is
/// instantiated, used in an update or launched. One thread at a time uses a capturing stream.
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

/// Borrows a `CUgraph` of `context` that other code made, and that outlives the result.
/// It must outlive its executables too, and lose no node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_borrow(
    context: Option<&cushim_context>,
    raw: *mut CUgraph_st,
    out: New<cushim_graph>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Graph::borrow_raw(need!(context), not_null("raw", raw)?) }))
}

/// Adopts a `CUgraph` of `context`, which nobody else then destroys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_adopt(
    context: Option<&cushim_context>,
    raw: *mut CUgraph_st,
    out: New<cushim_graph>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Graph::from_raw(need!(context), not_null("raw", raw)?) }))
}

/// Frees the object and gives up the `CUgraph`, which the caller then destroys. It is valid
/// while the context in `out` is held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_into_raw(
    graph: Option<NonNull<cushim_graph>>,
    raw: Out<*mut CUgraph_st>,
    out: New<cushim_context>,
) -> c_int {
    // SAFETY: C passes a live object, and gives it up.
    make(out, || unsafe { give_up(need!(graph), Graph::into_raw, raw) })
}

/// Frees the object. The graph is destroyed once its executables are too.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_destroy(graph: Option<Box<cushim_graph>>) -> c_int {
    run(|| graph.map_or(Ok(()), |graph| graph.destroy()))
}

/// The `CUgraph`, which is also a `cudaGraph_t`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_raw(graph: Option<&cushim_graph>) -> *mut CUgraph_st {
    value(|| Ok(need!(graph).raw()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_context(graph: Option<&cushim_graph>) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(graph).context())))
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
