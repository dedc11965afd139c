//! Turns lanes and joins into a graph's nodes and edges.

use std::collections::BTreeMap;
use std::{mem, ptr, slice};

use cuda_sys::driver::*;

use super::patcher::Patcher;
use crate::error::call;
use crate::owner::Handle;
use crate::{Context, Graph, GraphExec, Result, driver_version};

/// Beyond this many ends, a join is one empty node, not an edge from each to every next step.
/// The empty node is the slower to launch, but the edges grow with the square.
const WIDEST_JOIN: usize = 32;

pub(super) enum Parameters {
    Kernel(CUDA_KERNEL_NODE_PARAMS),
    Fill(CUDA_MEMSET_NODE_PARAMS),
    Copy(CUDA_MEMCPY3D),
}

/// What a graph has beyond its work and the order that the work needs. It can't have both extras:
/// one that the device patches must be uploaded, and `cuGraphUpload` can crash on ties.
#[derive(Clone, Copy)]
pub(super) enum Style {
    Plain,
    /// Edges that tie the starts of lanes together, where [`small_grid`] allows.
    Tied,
    /// Nodes whose arguments this kernel patches.
    Patched(Patcher),
}

/// A graph that is being built, in the order that its work was issued.
pub(super) struct Topology {
    graph: Graph,
    lane: u32,
    /// The last node of each lane since the latest join.
    ends: BTreeMap<u32, CUgraphNode>,
    /// The nodes that the latest join waits for.
    joined: Vec<CUgraphNode>,
    /// The latest small kernel to open a lane since that join.
    opener: Option<CUgraphNode>,
    /// The most blocks that a small kernel has.
    small: u128,
    /// Pairs of openers, of which the second is to start after the first has. They are known to gain
    /// only in a graph of kernels, so any other node makes this `None`.
    ties: Option<Vec<[CUgraphNode; 2]>>,
}

/// How many blocks a kernel may have for the next lane's first kernel to be tied to its start.
///
/// The driver puts kernels that are so tied in one hardware queue, where they still overlap, and
/// saves the signals between queues. With more blocks than multiprocessors, some may have to wait,
/// and would hold the next lane up. An older device may wait for the kernel's end, so it gets none.
fn small_grid(context: &Context) -> Result<u128> {
    let device = context.device();
    if driver_version()? < 12040 || device.compute_capability()? < (9, 0) {
        return Ok(0);
    }
    Ok(device.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.unsigned_abs().into())
}

impl Topology {
    pub(super) fn new(context: &Context, style: Style) -> Result<Self> {
        let (small, kind): (_, fn(_) -> _) = match style {
            Style::Plain => (0, Handle::Graph),
            Style::Tied => (small_grid(context)?, Handle::Graph),
            Style::Patched(_) => (0, Handle::DeviceGraph),
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new graph is ours alone.
        let graph = unsafe {
            call!(cuGraphCreate(&mut raw, 0))?;
            Graph::adopt(context, raw, kind)
        };
        let (ends, joined, ties) = (BTreeMap::new(), Vec::new(), Some(Vec::new()));
        Ok(Self { graph, lane: 0, ends, joined, opener: None, small, ties })
    }

    pub(super) fn lane(&mut self, lane: u32) {
        self.lane = lane;
    }

    pub(super) fn join(&mut self) -> Result<()> {
        (self.lane, self.opener) = (0, None);
        if !self.ends.is_empty() {
            self.joined = mem::take(&mut self.ends).into_values().collect();
        }
        if self.joined.len() > WIDEST_JOIN {
            let (mut node, graph, after) = (ptr::null_mut(), self.graph.raw(), &self.joined);
            // SAFETY: the nodes are this graph's.
            unsafe { call!(cuGraphAddEmptyNode(&mut node, graph, after.as_ptr(), after.len())) }?;
            (self.joined, self.ties) = (vec![node], None);
        }
        Ok(())
    }

    /// Adds work to the current lane.
    ///
    /// # Safety
    /// The graph's context is current, and all that the parameters name is alive.
    pub(super) unsafe fn add(&mut self, work: &Parameters) -> Result<CUgraphNode> {
        let (mut node, graph, context) =
            (ptr::null_mut(), self.graph.raw(), self.graph.context().raw());
        let after = self.ends.get(&self.lane).map_or(&self.joined[..], slice::from_ref);
        let (count, after) = (after.len(), after.first().map_or(ptr::null(), |_| after.as_ptr()));
        // SAFETY: the caller's promise, and the nodes are this graph's.
        unsafe {
            match work {
                Parameters::Kernel(it) => {
                    call!(cuGraphAddKernelNode(&mut node, graph, after, count, it))
                }
                Parameters::Fill(it) => {
                    call!(cuGraphAddMemsetNode(&mut node, graph, after, count, it, context))
                }
                Parameters::Copy(it) => {
                    call!(cuGraphAddMemcpyNode(&mut node, graph, after, count, it, context))
                }
            }
        }?;
        let opens_lane = self.ends.insert(self.lane, node).is_none();
        match (work, &mut self.ties) {
            (Parameters::Kernel(kernel), Some(ties)) if opens_lane => {
                ties.extend(self.opener.map(|opener| [opener, node]));
                let grid = [kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ];
                if grid.into_iter().map(u128::from).product::<u128>() <= self.small {
                    self.opener = Some(node);
                }
            }
            (Parameters::Kernel(_), _) => {}
            _ => self.ties = None,
        }
        Ok(node)
    }

    pub(super) fn instantiate(mut self) -> Result<GraphExec> {
        // No result depends on these edges: every join keeps all of its own.
        let from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER as u8;
        let edge = CUgraphEdgeData { from_port, ..Default::default() };
        for [from, to] in self.ties.iter().flatten() {
            // SAFETY: both are kernel nodes of this graph.
            // Gated: 12.4
            unsafe { call!(cuGraphAddDependencies_v2(self.graph.raw(), from, to, &edge, 1)) }?;
        }
        self.graph.instantiate()
    }
}
