//! Executable graphs.

use std::collections::BTreeSet;
use std::ffi::c_ulonglong;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::pointers::Out;
use crate::state::exec::Exec;
use crate::state::graph::{descendants, device_updated, has_memory_nodes};
use crate::state::work::{Edge, Node, Operation, Replay, Work, is_chain};

pub fn instantiate(
    call: &mut Call,
    exec: Out<CUgraphExec>,
    graph: CUgraph,
    flags: c_ulonglong,
) -> Result {
    let context = call.current()?;
    let stack_size = call.stack_size(context)?;
    exec.required()?;
    call.unsafe_during_capture()?;
    let has = |flag: CUgraphInstantiate_flags| flags & u64::from(flag.0) != 0;
    let valid = flags < 16 && !has(CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD);
    ensure!(valid, "the flags {flags:#x} are not valid here");
    let nodes = Arc::new(call.graphs.get(graph as usize)?.nodes.clone());
    if has(CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) {
        use Operation::{Child, Copy, Fill, Kernel};
        let suits =
            |node: &&Node| matches!(node.operation, Kernel(_) | Copy(_) | Fill(_) | Child(..));
        let suits = !nodes.is_empty() && descendants(&nodes).iter().all(suits);
        ensure!(
            suits,
            "a graph that the device launches has kernels, copies, fills and children alone"
        );
        ensure!(
            !has(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH),
            "a graph that the device launches can't free on launch"
        );
    }
    let (mut has_launch_order, mut greens) = (false, BTreeSet::new());
    for node in descendants(&nodes) {
        if let Operation::Kernel(kernel) = &node.operation {
            call.modules.get(kernel.module)?;
            greens.extend(kernel.partition.as_ref().map(|partition| partition.green));
        } else if let Some(event) = node.operation.event() {
            call.events.get(event)?;
        }
        has_launch_order |= node.edges.iter().any(|(_, edge)| *edge == Edge::LaunchOrder);
    }
    greens.iter().try_for_each(|green| call.green(*green).map(drop))?;
    let (graph, needs_upload) = (graph as usize, device_updated(&nodes).is_some());
    let second = has_memory_nodes(&nodes) && call.execs.iter().any(|(_, it)| it.graph == graph);
    ensure!(
        !second,
        CUDA_ERROR_NOT_SUPPORTED,
        "a graph that allocates or frees has one executable at a time"
    );
    let again = std::mem::replace(&mut call.graphs.get_mut(graph)?.instantiated, true);
    ensure!(!(again && needs_upload), "a graph with device-updatable nodes is instantiated once");
    let kept = call.graphs.get(graph)?.kept();
    exec.set_handle(call.execs.insert(Exec {
        kept,
        greens,
        context: Some(context),
        stack_size,
        nodes,
        graph,
        flags,
        last_launch: None,
        needs_upload,
        has_launch_order,
    }))
}

pub fn flags(call: &mut Call, exec: CUgraphExec, flags: Out<c_ulonglong>) -> Result {
    // The driver leaves this one out.
    let hidden = u64::from(CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0);
    flags.set(call.execs.get(exec as usize)?.flags & !hidden)
}

pub fn destroy(call: &mut Call, exec: CUgraphExec) -> Result {
    call.unsafe_during_capture()?;
    let exec = call.execs.remove(exec as usize)?;
    // A queued launch may hold the last reference to a user object, whose destructor needs no call.
    let children = descendants(&exec.nodes);
    let keeps =
        |node: &&Node| matches!(&node.operation, Operation::Child(_, kept) if !kept.is_empty());
    if let Some(point) = exec.last_launch
        && (!exec.kept.is_empty() || children.iter().any(keeps))
    {
        call.worker.expect(point);
    }
    if let Some(context) = device_updated(&exec.nodes) {
        call.drain(context);
    }
    Ok(())
}

pub fn upload(call: &mut Call, exec: CUgraphExec, stream: CUstream) -> Result {
    let stream = call.stream_outside_capture(stream)?;
    let exec = call.execs.get_mut(exec as usize)?;
    if exec.has_launch_order {
        return Err(Error::unmodelled("uploading launch-order edges, which can crash the driver,"));
    }
    if device_updated(&exec.nodes).is_some() && !is_chain(&exec.nodes) {
        return Err(Error::unmodelled(
            "uploading branches with device-updatable nodes, which can fault or hang a GPU,",
        ));
    }
    exec.needs_upload = false;
    let after = exec.last_launch;
    call.enqueue(stream, Work::Operation(Operation::Nothing), after).map(drop)
}

pub fn launch(call: &mut Call, exec: CUgraphExec, stream: CUstream) -> Result {
    let stream = call.stream_outside_capture(stream)?;
    let it = call.execs.get(exec as usize)?;
    let now = it.context.and_then(|context| call.stack_size(context).ok());
    if now.is_some_and(|now| now < it.stack_size) {
        return Err(Error::unmodelled(
            "launching a graph after the stack size was lowered, which can fault a GPU,",
        ));
    }
    it.greens.iter().try_for_each(|green| call.green(*green).map(drop))?;
    if it.needs_upload {
        return Err(Error::unmodelled("launching device-updatable nodes before an upload"));
    }
    let (after, frees_on_launch) =
        (it.last_launch, it.has(CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH));
    let priority = (!it.uses_node_priority()).then_some(call.streams.get(stream)?.priority);
    let replay = Replay { nodes: it.nodes.clone(), priority, _kept: it.kept.clone() };
    call.check_replay(&replay)?;
    call.launch_memory_nodes(&replay.nodes, frees_on_launch)?;
    call.is_launching = true;
    let point = call.queue_replay(stream, replay, after)?;
    call.note_kept(point);
    call.execs.get_mut(exec as usize)?.last_launch = Some(point);
    call.make_room();
    Ok(())
}
