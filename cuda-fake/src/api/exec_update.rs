//! Changing an executable graph. Launches that are already queued keep what they had.

use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, error, invalid};
use crate::findings::MisuseKind;
use crate::model::graph::plan_host_node;
use crate::pointers::{In, Out};
use crate::state::graph::{Graph, device_updated, has_memory_nodes, index_of};
use crate::state::work::{Node, Operation};

pub fn whole(
    call: &mut Call,
    exec: CUgraphExec,
    graph: CUgraph,
    info: Out<CUgraphExecUpdateResultInfo>,
) -> Result {
    let driver = &mut **call;
    let exec = driver.execs.get_mut(exec as usize)?;
    let graph @ Graph { nodes: new, .. } = driver.graphs.get(graph as usize)?;
    let updatable = device_updated(&exec.nodes).or(device_updated(new));
    ensure!(updatable.is_none(), "a graph with device-updatable nodes can't be updated whole");
    if has_memory_nodes(&exec.nodes) && has_memory_nodes(new) {
        return Err(Error::unmodelled("updating a graph that allocates or frees"));
    }
    let refused = exec.first_refusal(&exec.nodes, new);
    let (result, node) = refused.unwrap_or((CU_GRAPH_EXEC_UPDATE_SUCCESS, 0));
    let node = node as CUgraphNode;
    info.set(CUgraphExecUpdateResultInfo { result, errorNode: node, ..Default::default() })?;
    if refused.is_some() {
        return Err(error!(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "it was refused: {result:?}"));
    }
    for (old, new) in Arc::make_mut(&mut exec.nodes).iter_mut().zip(new) {
        old.operation = new.operation.clone();
    }
    exec.kept = graph.kept();
    Ok(())
}

/// Replaces a node's operation with the one that `plan` makes from it.
fn set(
    call: &mut Call,
    exec: CUgraphExec,
    node: CUgraphNode,
    plan: impl FnOnce(&Call, &Operation) -> Result<Operation>,
) -> Result {
    // The node must still be in the graph that was instantiated.
    call.nodes.get(node as usize)?;
    let old = call.execs.get(exec as usize)?;
    let index = index_of(&old.nodes, node as usize)?;
    let Node { operation, device_updatable, .. } = &old.nodes[index];
    let new = plan(call, operation)?;
    if call.current().is_err() {
        let why = error!(CUDA_ERROR_INVALID_CONTEXT, "with no current context the driver crashes");
        return Err(why.misuse(MisuseKind::NoContext));
    }
    if *device_updatable {
        return Err(Error::unmodelled("the host patching a device-updatable node"));
    }
    // A GPU refuses this at some times and not at others.
    if let Operation::Record(event) | Operation::Wait(event) = operation {
        call.events.get(*event)?;
    }
    if let Some(why) = old.refusal(operation, &new) {
        let error = invalid!("the change was refused: {why:?}");
        return Err(match (operation, new) {
            (Operation::Child(..), Operation::Child(..)) => {
                error.with_code(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE)
            }
            _ => error,
        });
    }
    Arc::make_mut(&mut call.execs.get_mut(exec as usize)?.nodes)[index].operation = new;
    Ok(())
}

pub fn kernel(
    call: &mut Call,
    exec: CUgraphExec,
    node: CUgraphNode,
    kernel: In<CUDA_KERNEL_NODE_PARAMS>,
) -> Result {
    let kernel = call.read_kernel_node(kernel)?;
    set(call, exec, node, |call, old| call.replan_kernel_node(old, &kernel))
}

pub fn fill(
    call: &mut Call,
    exec: CUgraphExec,
    node: CUgraphNode,
    fill: In<CUDA_MEMSET_NODE_PARAMS>,
    context: CUcontext,
) -> Result {
    set(call, exec, node, |call, _| call.plan_fill_node(fill, context))
}

pub fn copy(
    call: &mut Call,
    exec: CUgraphExec,
    node: CUgraphNode,
    copy: In<CUDA_MEMCPY3D>,
    context: CUcontext,
) -> Result {
    set(call, exec, node, |call, _| call.plan_copy_node(copy, context))
}

pub fn host(
    call: &mut Call,
    exec: CUgraphExec,
    node: CUgraphNode,
    host: In<CUDA_HOST_NODE_PARAMS>,
) -> Result {
    set(call, exec, node, |_, _| plan_host_node(host))
}

pub fn child(call: &mut Call, exec: CUgraphExec, node: CUgraphNode, child: CUgraph) -> Result {
    set(call, exec, node, |call, _| call.plan_child_node(child))
}

pub fn record(call: &mut Call, exec: CUgraphExec, node: CUgraphNode, event: CUevent) -> Result {
    set(call, exec, node, |call, _| call.live_event(event).map(Operation::Record))
}

pub fn wait(call: &mut Call, exec: CUgraphExec, node: CUgraphNode, event: CUevent) -> Result {
    set(call, exec, node, |call, _| call.live_event(event).map(Operation::Wait))
}
