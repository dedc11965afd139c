//! Graphs, before they are instantiated. They belong to no context.

use std::ffi::c_uint;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, invalid};
use crate::findings::MisuseKind;
use crate::model::graph::plan_host_node;
use crate::pointers::{In, Out};
use crate::state::graph::{Graph, device_updated, index_of};
use crate::state::work::{Edge, Operation};

pub fn create(call: &mut Call, graph: Out<CUgraph>, flags: c_uint) -> Result {
    graph.required()?;
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    graph.set_handle(call.graphs.insert(Graph::default()))
}

pub fn destroy(call: &mut Call, graph: CUgraph) -> Result {
    let capturing = call.captures.values().any(|capture| capture.graph == graph as usize);
    ensure!(!capturing, CUDA_ERROR_ILLEGAL_STATE, "the graph is still being captured");
    if let Some(context) = device_updated(&call.graphs.get(graph as usize)?.nodes) {
        call.drain(context);
    }
    call.remove_graph(graph as usize)
}

fn add(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    (after, count): (In<CUgraphNode>, usize),
    operation: Operation,
) -> Result {
    node.required()?;
    node.set_handle(call.add_node(graph as usize, after.cast().slice(count)?, operation)?)
}

pub fn add_empty(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
) -> Result {
    add(call, node, graph, (after, count), Operation::Nothing)
}

pub fn add_kernel(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
    kernel: In<CUDA_KERNEL_NODE_PARAMS>,
) -> Result {
    let kernel = call.read_kernel_node(kernel)?;
    let kernel = Arc::new(call.plan_kernel_node(&kernel)?);
    add(call, node, graph, (after, count), Operation::Kernel(kernel))
}

pub fn add_child(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
    child: CUgraph,
) -> Result {
    ensure!(child != graph, "a graph can't be its own child");
    add(call, node, graph, (after, count), call.plan_child_node(child)?)
}

pub fn add_host(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
    host: In<CUDA_HOST_NODE_PARAMS>,
) -> Result {
    add(call, node, graph, (after, count), plan_host_node(host)?)
}

pub fn add_record(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
    event: CUevent,
) -> Result {
    add(call, node, graph, (after, count), Operation::Record(call.live_event(event)?))
}

pub fn add_wait(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
    event: CUevent,
) -> Result {
    add(call, node, graph, (after, count), Operation::Wait(call.live_event(event)?))
}

pub fn add_fill(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
    fill: In<CUDA_MEMSET_NODE_PARAMS>,
    context: CUcontext,
) -> Result {
    // This is the only way to ask whether a graph allocates an address, so a freed one is no misuse.
    let fill = call.plan_fill_node(fill, context).map_err(|error| match error.misuse {
        Some(MisuseKind::UseAfterFree) => Error { misuse: None, ..error },
        _ => error,
    })?;
    add(call, node, graph, (after, count), fill)
}

pub fn add_copy(
    call: &mut Call,
    node: Out<CUgraphNode>,
    graph: CUgraph,
    after: In<CUgraphNode>,
    count: usize,
    copy: In<CUDA_MEMCPY3D>,
    context: CUcontext,
) -> Result {
    add(call, node, graph, (after, count), call.plan_copy_node(copy, context)?)
}

/// Gives a node another operation of its own kind.
fn replace(call: &mut Call, node: CUgraphNode, new: Operation) -> Result {
    let old = &mut call.node(node)?.operation;
    let (kind, wanted) = (old.node_type(), new.node_type());
    ensure!(kind == wanted, "the node is of {kind:?}, not {wanted:?}");
    *old = new;
    Ok(())
}

pub fn set_host(call: &mut Call, node: CUgraphNode, host: In<CUDA_HOST_NODE_PARAMS>) -> Result {
    replace(call, node, plan_host_node(host)?)
}

pub fn set_record(call: &mut Call, node: CUgraphNode, event: CUevent) -> Result {
    replace(call, node, Operation::Record(call.live_event(event)?))
}

pub fn set_wait(call: &mut Call, node: CUgraphNode, event: CUevent) -> Result {
    replace(call, node, Operation::Wait(call.live_event(event)?))
}

pub fn set_kernel(
    call: &mut Call,
    node: CUgraphNode,
    kernel: In<CUDA_KERNEL_NODE_PARAMS>,
) -> Result {
    let (old, kernel) = (call.node(node)?.operation.clone(), call.read_kernel_node(kernel)?);
    call.node(node)?.operation = call.replan_kernel_node(&old, &kernel)?;
    let graph = *call.nodes.get(node as usize)?;
    call.graphs.get_mut(graph)?.lent.remove(&(node as usize));
    Ok(())
}

pub fn set_kernel_attribute(
    call: &mut Call,
    node: CUgraphNode,
    id: CUkernelNodeAttrID,
    value: *const CUkernelNodeAttrValue,
) -> Result {
    // SAFETY: it is the caller's. The driver writes to it, though it is declared `const`.
    let value = unsafe { Out::nested(value.cast_mut()) };
    let Operation::Kernel(kernel) = &call.node(node)?.operation else {
        return Err(invalid!("the node is not a kernel"));
    };
    match id {
        CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE => set_device_updatable(call, node, value),
        CU_LAUNCH_ATTRIBUTE_COOPERATIVE
        | CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
        | CU_LAUNCH_ATTRIBUTE_PRIORITY => {
            let mut kernel = kernel.clone();
            call.apply_attribute(Arc::make_mut(&mut kernel), id, value.input())?;
            call.node(node)?.operation = Operation::Kernel(kernel);
            Ok(())
        }
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION => {
            Err(invalid!("{id:?} is for launches; give a node a programmatic edge"))
        }
        _ => Err(Error::unmodelled(format_args!("{id:?} on a node"))),
    }
}

fn set_device_updatable(
    call: &mut Call,
    node: CUgraphNode,
    value: Out<CUkernelNodeAttrValue>,
) -> Result {
    ensure!(call.config.driver_version >= 12040, "the attribute needs a CUDA 12.4 driver");
    let node = call.node(node)?;
    match value.cast::<i32>().input().get()? {
        0 if !node.device_updatable => Ok(()),
        1 => {
            node.device_updatable = true;
            value.cast::<CUgraphDeviceNode>().at(1).set_handle(node.id)
        }
        other => Err(invalid!("deviceUpdatable can't become {other}")),
    }
}

pub fn add_edges(
    call: &mut Call,
    graph: CUgraph,
    from: In<CUgraphNode>,
    to: In<CUgraphNode>,
    edges: In<CUgraphEdgeData>,
    count: usize,
) -> Result {
    let nodes = &mut call.graphs.get_mut(graph as usize)?.nodes;
    let edges = if edges.is_null() { &[] } else { edges.slice(count)? };
    for (index, (from, to)) in from.slice(count)?.iter().zip(to.slice(count)?).enumerate() {
        let (from, to) = (index_of(nodes, *from as usize)?, index_of(nodes, *to as usize)?);
        if from >= to {
            return Err(Error::unmodelled("an edge to a node that is not a later one"));
        }
        let edge = edges.get(index).map_or(Ok(None), Edge::from_data)?;
        let (from_kernel, node) = (nodes[from].operation.is_kernel(), &mut nodes[to]);
        let repeats = node.after.contains(&from) || node.edges.iter().any(|(it, _)| *it == from);
        ensure!(!repeats, "the edge is there already");
        ensure!(edge.is_none() || from_kernel, "only a kernel has ports other than its end");
        if edge == Some(Edge::Programmatic) {
            let Operation::Kernel(kernel) = &mut node.operation else {
                return Err(invalid!("a programmatic edge must lead to a kernel"));
            };
            Arc::make_mut(kernel).attributes.programmatic = true;
        }
        if edge != Some(Edge::LaunchOrder) {
            node.after = node.after.iter().copied().chain([from]).collect();
        }
        node.edges.extend(edge.map(|edge| (from, edge)));
    }
    Ok(())
}
