//! Reading a graph back.

use std::ffi::{c_char, c_uint, c_void};
use std::ptr;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, error, invalid};
use crate::pointers::{In, Out};
use crate::state::block::Kind;
use crate::state::graph::LentArguments;
use crate::state::green::CONTEXT_OFFSET;
use crate::state::kernel::{Invocation, Shape};
use crate::state::work::{Claim, Edge, End, Fill, Operation};
use crate::system::files;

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

pub fn edges(
    call: &mut Call,
    graph: CUgraph,
    from: Out<CUgraphNode>,
    to: Out<CUgraphNode>,
    count: Out<usize>,
) -> Result {
    edges_with_data(call, graph, from, to, Out::NULL, count)
}

pub fn edges_with_data(
    call: &mut Call,
    graph: CUgraph,
    from: Out<CUgraphNode>,
    to: Out<CUgraphNode>,
    data: Out<CUgraphEdgeData>,
    count: Out<usize>,
) -> Result {
    let (nodes, mut edges) = (&call.graphs.get(graph as usize)?.nodes, Vec::new());
    for node in nodes {
        let ordinary = node.after.iter().filter(|from| node.edges.iter().all(|it| it.0 != **from));
        edges.extend(ordinary.map(|from| (nodes[*from].id, node.id, None)));
        edges.extend(node.edges.iter().map(|(from, edge)| (nodes[*from].id, node.id, Some(*edge))));
    }
    if from.is_null() && to.is_null() && data.is_null() {
        return count.set(edges.len());
    }
    ensure!(!from.is_null() && !to.is_null(), "an array for the edges' ends is null");
    let lossy = data.is_null() && edges.iter().any(|(.., edge)| edge.is_some());
    ensure!(!lossy, CUDA_ERROR_LOSSY_QUERY, "an edge has data, and the call has no place for it");
    let room = count.input().get()?;
    for at in 0..room {
        let (earlier, later, edge) = edges.get(at).copied().unwrap_or_default();
        from.at(at).set_handle(earlier)?;
        to.at(at).set_handle(later)?;
        data.at(at).set_optional(edge.map(Edge::data).unwrap_or_default());
    }
    count.set(room.min(edges.len()))
}

fn kernel_of(call: &mut Call, node: CUgraphNode) -> Result<Arc<Invocation>> {
    match &call.node(node)?.operation {
        Operation::Kernel(kernel) => Ok(kernel.clone()),
        _ => Err(invalid!("the node is not a kernel")),
    }
}

pub fn kernel(call: &mut Call, node: CUgraphNode, out: Out<CUDA_KERNEL_NODE_PARAMS>) -> Result {
    let (kernel, graph) = (kernel_of(call, node)?, *call.nodes.get(node as usize)?);
    let lent = call.graphs.get_mut(graph)?.lent.entry(node as usize).or_insert_with(|| {
        let parameters = kernel.entry.parameters.as_deref().unwrap_or_default();
        let addresses = parameters.iter().map(|it| kernel.argument(it).as_ptr() as usize).collect();
        LentArguments { addresses, _owner: kernel.clone() }
    });
    let Shape { grid, block, shared_bytes } = kernel.shape;
    out.set(CUDA_KERNEL_NODE_PARAMS {
        func: kernel.function as CUfunction,
        gridDimX: grid[0],
        gridDimY: grid[1],
        gridDimZ: grid[2],
        blockDimX: block[0],
        blockDimY: block[1],
        blockDimZ: block[2],
        sharedMemBytes: shared_bytes,
        kernelParams: match lent.addresses.is_empty() {
            true => ptr::null_mut(),
            false => lent.addresses.as_mut_ptr().cast(),
        },
        ctx: kernel.partition.as_ref().map_or(kernel.context, |it| it.green + CONTEXT_OFFSET)
            as CUcontext,
        ..Default::default()
    })
}

pub fn kernel_attribute(
    call: &mut Call,
    node: CUgraphNode,
    id: CUkernelNodeAttrID,
    value: Out<CUkernelNodeAttrValue>,
) -> Result {
    let attributes = kernel_of(call, node)?.attributes;
    match id {
        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => value.cast().set(attributes.cluster),
        CU_LAUNCH_ATTRIBUTE_COOPERATIVE => value.cast().set(i32::from(attributes.cooperative)),
        CU_LAUNCH_ATTRIBUTE_PRIORITY => value.cast().set(attributes.priority),
        _ => Err(Error::unmodelled(format_args!("reading {id:?} from a node"))),
    }
}

pub fn fill(call: &mut Call, node: CUgraphNode, out: Out<CUDA_MEMSET_NODE_PARAMS>) -> Result {
    let Operation::Fill(Fill { to, value, element, width, height }) = call.node(node)?.operation
    else {
        return Err(invalid!("the node is not a fill"));
    };
    out.set(CUDA_MEMSET_NODE_PARAMS {
        dst: to.address,
        pitch: to.pitch,
        value,
        elementSize: element as c_uint,
        width: width / element,
        height,
    })
}

/// It gives the address and the size alone.
pub fn allocation(
    call: &mut Call,
    node: CUgraphNode,
    out: Out<CUDA_MEM_ALLOC_NODE_PARAMS>,
) -> Result {
    let Operation::Allocate(address) = &call.node(node)?.operation else {
        return Err(invalid!("the node is not an allocation"));
    };
    let dptr = **address;
    let bytesize = call.memory.find(dptr).map_or(0, |block| (block.end() - dptr) as usize);
    out.set(CUDA_MEM_ALLOC_NODE_PARAMS { dptr, bytesize, ..Default::default() })
}

pub fn freed(call: &mut Call, node: CUgraphNode, out: Out<CUdeviceptr>) -> Result {
    match &call.node(node)?.operation {
        Operation::Free(address) => out.set(**address),
        _ => Err(invalid!("the node is not a free")),
    }
}

pub fn host(call: &mut Call, node: CUgraphNode, out: Out<CUDA_HOST_NODE_PARAMS>) -> Result {
    let Operation::Host(host) = call.node(node)?.operation else {
        return Err(invalid!("the node is not a host function"));
    };
    out.set(CUDA_HOST_NODE_PARAMS { fn_: Some(host.function), userData: host.data as *mut c_void })
}

pub fn recorded(call: &mut Call, node: CUgraphNode, out: Out<CUevent>) -> Result {
    match call.node(node)?.operation {
        Operation::Record(event) => out.set_handle(event),
        _ => Err(invalid!("the node records no event")),
    }
}

pub fn awaited(call: &mut Call, node: CUgraphNode, out: Out<CUevent>) -> Result {
    match call.node(node)?.operation {
        Operation::Wait(event) => out.set_handle(event),
        _ => Err(invalid!("the node waits for no event")),
    }
}

/// Each end has the memory type that it was given, with its offsets added to its address.
pub fn copy(call: &mut Call, node: CUgraphNode, out: Out<CUDA_MEMCPY3D>) -> Result {
    let Operation::Copy(copy) = call.node(node)?.operation.clone() else {
        return Err(invalid!("the node is not a copy"));
    };
    let is_array =
        |end: End| call.memory.find(end.rows.address).is_some_and(|it| it.kind == Kind::Array);
    if is_array(copy.to) || is_array(copy.from) {
        return Err(Error::unmodelled("reading back a copy with an array"));
    }
    let rows_in_slice = |end: End| end.slice_pitch.checked_div(end.rows.pitch).unwrap_or(0);
    let place = |end: End| match end.claim {
        Claim::Host => (CU_MEMORYTYPE_HOST, end.rows.address as *mut c_void, 0),
        Claim::Device => (CU_MEMORYTYPE_DEVICE, ptr::null_mut(), end.rows.address),
        Claim::Any => (CU_MEMORYTYPE_UNIFIED, ptr::null_mut(), end.rows.address),
    };
    let (from, to) = (place(copy.from), place(copy.to));
    out.set(CUDA_MEMCPY3D {
        srcMemoryType: from.0,
        srcHost: from.1,
        srcDevice: from.2,
        srcPitch: copy.from.rows.pitch,
        dstMemoryType: to.0,
        dstHost: to.1,
        dstDevice: to.2,
        dstPitch: copy.to.rows.pitch,
        WidthInBytes: copy.width,
        Height: copy.height,
        srcHeight: rows_in_slice(copy.from),
        dstHeight: rows_in_slice(copy.to),
        Depth: copy.depth,
        ..Default::default()
    })
}

pub fn write_dot(call: &mut Call, graph: CUgraph, path: In<c_char>, _flags: c_uint) -> Result {
    let mut dot = String::from("digraph dot {\n");
    for (index, node) in call.graphs.get(graph as usize)?.nodes.iter().enumerate() {
        let label = match &node.operation {
            Operation::Nothing => "EMPTY".into(),
            Operation::Kernel(kernel) => kernel.entry.name.to_string_lossy(),
            Operation::Copy(_) => "MEMCPY".into(),
            Operation::Fill(_) => "MEMSET".into(),
            Operation::Child(..) => "GRAPH".into(),
            Operation::Host(_) => "HOST".into(),
            Operation::Value(_) => "BATCH_MEM_OP".into(),
            Operation::Record(_) => "EVENT_RECORD".into(),
            Operation::Wait(_) => "EVENT_WAIT".into(),
            Operation::Allocate(_) => "MEM_ALLOC".into(),
            Operation::Free(_) => "MEM_FREE".into(),
        };
        dot += &format!("node_{index} [label={label:?}];\n");
        dot.extend(node.after.iter().map(|earlier| format!("node_{earlier} -> node_{index};\n")));
    }
    let path = files::path(path.text()?);
    std::fs::write(&path, dot + "}\n")
        .map_err(|why| error!(CUDA_ERROR_OPERATING_SYSTEM, "{}: {why}", path.display()))
}
