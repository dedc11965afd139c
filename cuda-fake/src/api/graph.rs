//! Graphs, before they are instantiated. They belong to no context.

use std::ffi::{OsStr, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::abi::{In, Out};
use crate::api::copy::Request;
use crate::call::Call;
use crate::driver::Driver;
use crate::error::{Error, Result, ensure, error, invalid};
use crate::work::{Node, Operation};

#[derive(Default)]
pub struct Graph {
    /// In the order that they were added, which is that of their handles.
    pub nodes: Vec<Node>,
    pub instantiated: bool,
    /// Whether an edge leaves from a kernel's start.
    pub has_launch_order: bool,
}

impl Graph {
    /// The nodes that nothing depends on.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        let mut is_leaf = vec![true; self.nodes.len()];
        self.nodes.iter().flat_map(|node| &*node.after).for_each(|index| is_leaf[*index] = false);
        self.nodes.iter().zip(is_leaf).filter(|(_, is_leaf)| *is_leaf).map(|(node, _)| node.id)
    }
}

pub fn index_of(nodes: &[Node], node: usize) -> Result<usize> {
    let index = nodes.binary_search_by_key(&node, |node| node.id);
    index.map_err(|_| invalid!("node {node:#x} is not in the graph"))
}

/// The context of the graph's device-updatable nodes, if it has any.
pub fn device_updated(nodes: &[Node]) -> Option<usize> {
    nodes.iter().find_map(|node| match &node.operation {
        Operation::Kernel(kernel) if node.device_updatable => Some(kernel.context),
        _ => None,
    })
}

impl Operation {
    pub fn node_type(&self) -> CUgraphNodeType {
        match self {
            Self::Nothing => CU_GRAPH_NODE_TYPE_EMPTY,
            Self::Kernel(_) => CU_GRAPH_NODE_TYPE_KERNEL,
            Self::Copy(_) => CU_GRAPH_NODE_TYPE_MEMCPY,
            Self::Fill(_) => CU_GRAPH_NODE_TYPE_MEMSET,
        }
    }
}

impl Driver {
    pub fn add_node(
        &mut self,
        graph: usize,
        after: &[usize],
        operation: Operation,
    ) -> Result<usize> {
        let nodes = &mut self.graphs.get_mut(graph)?.nodes;
        let after =
            after.iter().map(|node| index_of(nodes, *node)).collect::<Result<Arc<[_]>>>()?;
        let repeats = (1..after.len()).any(|index| after[..index].contains(&after[index]));
        ensure!(!repeats, "a dependency is listed twice");
        let id = self.nodes.insert(graph);
        nodes.push(Node { id, after, operation, device_updatable: false });
        Ok(id)
    }

    pub fn remove_graph(&mut self, graph: usize) -> Result {
        let nodes = self.graphs.remove(graph)?.nodes;
        nodes.into_iter().try_for_each(|node| self.nodes.remove(node.id).map(drop))
    }

    pub fn node(&mut self, node: CUgraphNode) -> Result<&mut Node> {
        let nodes = &mut self.graphs.get_mut(*self.nodes.get(node as usize)?)?.nodes;
        index_of(nodes, node as usize).map(|index| &mut nodes[index])
    }

    pub fn plan_copy_node(&self, copy: In<CUDA_MEMCPY3D>, context: CUcontext) -> Result<Operation> {
        self.active(context)?;
        Ok(Operation::Copy(Arc::new(self.plan_copy(Request::volume(&copy.get()?)?)?)))
    }

    pub fn plan_fill_node(
        &self,
        fill: In<CUDA_MEMSET_NODE_PARAMS>,
        context: CUcontext,
    ) -> Result<Operation> {
        self.active(context)?;
        self.plan_fill(&fill.get()?)
    }
}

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
    add(call, node, graph, (after, count), call.plan_kernel_node(kernel)?)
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
    add(call, node, graph, (after, count), call.plan_fill_node(fill, context)?)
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

pub fn set_kernel(
    call: &mut Call,
    node: CUgraphNode,
    kernel: In<CUDA_KERNEL_NODE_PARAMS>,
) -> Result {
    let new = call.plan_kernel_node(kernel)?;
    let old = &mut call.node(node)?.operation;
    ensure!(matches!(old, Operation::Kernel(_)), "the node is not a kernel");
    *old = new;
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
    if id != CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE {
        return Err(Error::unmodelled(format_args!("{id:?} on a node")));
    }
    ensure!(call.config.driver_version >= 12040, "the attribute needs a CUDA 12.4 driver");
    let node = call.node(node)?;
    ensure!(matches!(node.operation, Operation::Kernel(_)), "the node is not a kernel");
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
    let Graph { nodes, has_launch_order, .. } = call.graphs.get_mut(graph as usize)?;
    let edges = if edges.is_null() { &[] } else { edges.slice(count)? };
    for (index, (from, to)) in from.slice(count)?.iter().zip(to.slice(count)?).enumerate() {
        let (from, to) = (index_of(nodes, *from as usize)?, index_of(nodes, *to as usize)?);
        if from >= to {
            return Err(Error::unmodelled("an edge to a node that is not a later one"));
        }
        ensure!(!nodes[to].after.contains(&from), "the edge is there already");
        let is_kernel = matches!(nodes[from].operation, Operation::Kernel(_));
        match edges
            .get(index)
            .map_or((0, 0), |edge| (edge.from_port.into(), edge.to_port | edge.type_))
        {
            (0, 0) => nodes[to].after = nodes[to].after.iter().copied().chain([from]).collect(),
            // It orders only the kernels' starts, so either may still finish first.
            (CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, 0) => {
                ensure!(is_kernel, "only a kernel has a port for its start");
                *has_launch_order = true;
            }
            _ => return Err(Error::unmodelled("a programmatic edge")),
        }
    }
    Ok(())
}

pub fn nodes(call: &mut Call, graph: CUgraph, out: Out<CUgraphNode>, count: Out<usize>) -> Result {
    let nodes = &call.graphs.get(graph as usize)?.nodes;
    if out.is_null() {
        return count.set(nodes.len());
    }
    let room = count.input().get()?;
    (0..room).try_for_each(|at| out.at(at).set_handle(nodes.get(at).map_or(0, |node| node.id)))?;
    count.set(room.min(nodes.len()))
}

pub fn node_type(call: &mut Call, node: CUgraphNode, kind: Out<CUgraphNodeType>) -> Result {
    kind.set(call.node(node)?.operation.node_type())
}

pub fn write_dot(call: &mut Call, graph: CUgraph, path: In<c_char>, _flags: c_uint) -> Result {
    let mut dot = String::from("digraph dot {\n");
    for (index, node) in call.graphs.get(graph as usize)?.nodes.iter().enumerate() {
        let label = match &node.operation {
            Operation::Nothing => "EMPTY".into(),
            Operation::Kernel(kernel) => kernel.entry.name.to_string_lossy(),
            Operation::Copy(_) => "MEMCPY".into(),
            Operation::Fill(_) => "MEMSET".into(),
        };
        dot += &format!("node_{index} [label={label:?}];\n");
        dot.extend(node.after.iter().map(|earlier| format!("node_{earlier} -> node_{index};\n")));
    }
    let path = OsStr::from_bytes(path.text()?.to_bytes());
    std::fs::write(path, dot + "}\n")
        .map_err(|why| error!(CUDA_ERROR_OPERATING_SYSTEM, "{}: {why}", path.display()))
}
