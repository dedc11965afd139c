//! Stream capture.

use std::ffi::c_uint;
use std::ptr;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, error};
use crate::model::capture::MODE;
use crate::pointers::{In, Out};
use crate::state::capture::{Capture, Frontier};
use crate::state::graph::{Graph, index_of};
use crate::state::queue::Role;
use crate::thread::thread_id;

fn check_mode(mode: CUstreamCaptureMode) -> Result {
    ensure!(mode.0 <= CU_STREAM_CAPTURE_MODE_RELAXED.0, "{} is not a capture mode", mode.0);
    Ok(())
}

pub fn exchange_mode(_: &mut Call, mode: Out<CUstreamCaptureMode>) -> Result {
    let new = mode.input().get()?;
    check_mode(new)?;
    mode.set(MODE.replace(new))
}

pub fn begin(call: &mut Call, stream: CUstream, mode: CUstreamCaptureMode) -> Result {
    let origin = call.stream(stream)?;
    check_mode(mode)?;
    let stream = call.streams.get(origin)?;
    let (context, is_legacy) = (stream.context, stream.role == Role::Legacy);
    ensure!(!is_legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture");
    ensure!(stream.capture.is_none(), CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    let (id, graph) = (call.new_id(), call.graphs.insert(Graph::default()));
    let (thread, detached) = (thread_id(), Vec::new());
    let capture = Capture { context, graph, origin, mode, thread, invalid: false, detached };
    call.captures.insert(id, capture);
    call.streams.get_mut(origin)?.capture = Some(Frontier { capture: id, nodes: Vec::new() });
    Ok(())
}

pub fn end(call: &mut Call, stream: CUstream, graph: Out<CUgraph>) -> Result {
    let stream = call.stream(stream)?;
    graph.set_optional(ptr::null_mut());
    let Some(Frontier { capture: id, nodes }) = call.streams.get(stream)?.capture.clone() else {
        return Err(error!(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing"));
    };
    let &Capture { origin, mode, thread, graph: handle, .. } = &call.captures[&id];
    if origin != stream {
        call.invalidate(id);
        return Err(error!(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "it began on another stream"));
    }
    let outcome = (|| {
        let right_thread = thread == thread_id() || mode == CU_STREAM_CAPTURE_MODE_RELAXED;
        ensure!(right_thread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "it began on another thread");
        let detached = &call.valid_capture(id)?.detached;
        let mut leaves = call.graphs.get(handle)?.leaves();
        let joined = leaves.all(|leaf| nodes.contains(&leaf) || detached.contains(&leaf));
        ensure!(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a stream has not joined the origin");
        Ok(())
    })();
    if outcome.is_ok() && !call.is_refused && !graph.is_null() {
        call.close_capture(id);
        return graph.set_handle(handle);
    }
    call.discard_capture(id);
    outcome
}

pub fn update_dependencies(
    call: &mut Call,
    stream: CUstream,
    nodes: Out<CUgraphNode>,
    count: usize,
    flags: c_uint,
) -> Result {
    let stream = call.stream(stream)?;
    ensure!(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES.0, "the flags {flags:#x} are not valid");
    let Some(Frontier { capture, nodes: old }) = call.streams.get(stream)?.capture.clone() else {
        return Err(error!(CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing"));
    };
    let graph = call.graphs.get(call.valid_capture(capture)?.graph)?;
    let mut nodes = nodes.input().cast::<usize>().slice(count)?.to_vec();
    nodes.iter().try_for_each(|node| index_of(&graph.nodes, *node).map(drop))?;
    if flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES.0 {
        call.captures.entry(capture).and_modify(|capture| capture.detached.extend(old));
    } else {
        nodes.extend(old);
    }
    nodes.sort_unstable();
    nodes.dedup();
    call.streams.get_mut(stream)?.capture = Some(Frontier { capture, nodes });
    Ok(())
}

pub fn update_dependencies_with_edges(
    call: &mut Call,
    stream: CUstream,
    nodes: Out<CUgraphNode>,
    edges: In<CUgraphEdgeData>,
    count: usize,
    flags: c_uint,
) -> Result {
    let edges = if edges.is_null() { &[] } else { edges.slice(count)? };
    if edges.iter().any(|edge| edge.from_port | edge.to_port | edge.type_ != 0) {
        return Err(Error::unmodelled("edge data in a capture's dependencies"));
    }
    update_dependencies(call, stream, nodes, count, flags)
}

pub fn status(call: &mut Call, stream: CUstream, status: Out<CUstreamCaptureStatus>) -> Result {
    info(call, stream, status, Out::NULL, Out::NULL, Out::NULL, Out::NULL)
}

pub fn info(
    call: &mut Call,
    stream: CUstream,
    status: Out<CUstreamCaptureStatus>,
    id: Out<u64>,
    graph: Out<CUgraph>,
    nodes: Out<*const CUgraphNode>,
    count: Out<usize>,
) -> Result {
    let stream = call.stream(stream)?;
    let implicit = !call.captures.is_empty() && call.would_join_legacy(stream)?;
    ensure!(!implicit, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "a blocking stream is capturing");
    let Some(frontier) = &call.streams.get(stream)?.capture else {
        return status.set(CU_STREAM_CAPTURE_STATUS_NONE);
    };
    let Ok(capture) = call.valid_capture(frontier.capture) else {
        return status.set(CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    };
    id.set_optional(frontier.capture);
    graph.set_optional(capture.graph as CUgraph);
    nodes.set_optional(frontier.nodes.as_ptr().cast());
    count.set_optional(frontier.nodes.len());
    status.set(CU_STREAM_CAPTURE_STATUS_ACTIVE)
}

#[expect(clippy::too_many_arguments, reason = "the driver's signature")]
pub fn info_with_edges(
    call: &mut Call,
    stream: CUstream,
    status: Out<CUstreamCaptureStatus>,
    id: Out<u64>,
    graph: Out<CUgraph>,
    nodes: Out<*const CUgraphNode>,
    edges: Out<*const CUgraphEdgeData>,
    count: Out<usize>,
) -> Result {
    // Every edge is an ordinary one, whose data is all zeros.
    static ORDINARY: [u64; 4096] = [0; 4096];
    let handle = call.stream(stream)?;
    if let (Some(frontier), false) = (&call.streams.get(handle)?.capture, edges.is_null()) {
        if frontier.nodes.len() > ORDINARY.len() {
            return Err(Error::unmodelled("edge data for over 4096 dependencies"));
        }
        edges.set(ORDINARY.as_ptr().cast())?;
    }
    info(call, stream, status, id, graph, nodes, count)
}
