//! Turns lanes and joins into a graph's nodes and edges.

use std::mem::MaybeUninit;
use std::{ptr, slice};

use cuda_sys::driver::*;

use super::CALL;
use super::parameters::Parameters;
use super::patcher::Patcher;
use crate::error::{call, host_room};
use crate::handle::{Kind, Owner};
use crate::kernel::write_attributes;
use crate::{
    Context, Dim3, Graph, GraphExec, InstantiateOptions, LaunchOptions, Node, Result,
    driver_version,
};

/// Beyond this many ends, a join is one empty node, not an edge from each to every next step.
/// The empty node is the slower to launch, but the edges grow with the square.
const WIDEST_JOIN: usize = 32;

/// No result depends on a tie: every join keeps all of its own edges.
const TIE: CUgraphEdgeData =
    edge(CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, CU_GRAPH_DEPENDENCY_TYPE_DEFAULT);
/// What the driver makes of a dependent launch when it captures one.
const PROGRAMMATIC: CUgraphEdgeData =
    edge(CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);

const fn edge(from_port: u32, kind: CUgraphDependencyType) -> CUgraphEdgeData {
    CUgraphEdgeData {
        from_port: from_port as u8,
        to_port: 0,
        type_: kind.0 as u8,
        reserved: [0; 5],
    }
}

/// What a graph has beyond its work and the order that the work needs.
#[derive(Clone, Copy)]
pub(super) enum Style {
    Plain,
    /// *Ties*: edges that let each lane's first kernel start once the previous lane's has started,
    /// where [`small_grid`] allows.
    Tied,
    /// Nodes whose arguments this kernel patches. The graph must be one chain: with branches, the driver
    /// can fault or hang on it.
    Patched(Patcher),
}

/// A graph that is being built, in the order that its work was issued.
pub(super) struct Topology {
    graph: Graph,
    lane: u32,
    /// The last node of each lane since the latest join, sorted by lane.
    ends: Vec<(u32, CUgraphNode)>,
    /// The nodes that the latest join waits for.
    joined: Vec<CUgraphNode>,
    /// The latest small kernel to open a lane since that join.
    opener: Option<CUgraphNode>,
    /// The most blocks that a small kernel has.
    small: u128,
    /// Pairs of openers, of which the second is to start after the first has. They are known to gain
    /// only in a graph of kernels, so any other node makes this `None`.
    ties: Option<Vec<[CUgraphNode; 2]>>,
    /// The nodes that record events, in order.
    records: Vec<CUgraphNode>,
    /// The priority of kernels that are given none, if any is given one.
    usual_priority: Option<i32>,
}

/// Whether an edge can let a kernel start before the end of the one that it follows.
fn has_early_edges(context: &Context) -> Result<bool> {
    Ok(driver_version()? >= 12040 && context.device().compute_capability()? >= (9, 0))
}

/// How many blocks a kernel may have for the next lane's first kernel to be tied to its start.
///
/// The driver puts kernels that are so tied in one hardware queue, where they have been seen to overlap,
/// and saves the signals between queues. With more blocks than multiprocessors, some may have to wait,
/// and would hold the next lane up. An older device may wait for the kernel's end, so it gets none.
fn small_grid(context: &Context) -> Result<u128> {
    if !has_early_edges(context)? {
        return Ok(0);
    }
    Ok(context.device().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.unsigned_abs().into())
}

impl Topology {
    pub(super) fn new(context: &Context, style: Style) -> Result<Self> {
        let (small, kind) = match style {
            Style::Plain => (0, Kind::Graph),
            Style::Tied => (small_grid(context)?, Kind::Graph),
            Style::Patched(_) => (0, Kind::UpdatableGraph),
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new graph is ours alone.
        let graph = unsafe {
            call!(cuGraphCreate(&mut raw, 0))?;
            Graph::assemble(Owner::new(context, kind, raw as u64))
        };
        let (ends, joined, ties) = (Vec::new(), Vec::new(), Some(Vec::new()));
        Ok(Self {
            graph,
            lane: 0,
            ends,
            joined,
            opener: None,
            small,
            ties,
            records: Vec::new(),
            usual_priority: None,
        })
    }

    pub(super) fn lane(&mut self, lane: u32) {
        self.lane = lane;
    }

    pub(super) fn join(&mut self) -> Result<()> {
        (self.lane, self.opener) = (0, None);
        if !self.ends.is_empty() {
            self.joined.clear();
            host_room(CALL, self.joined.try_reserve(self.ends.len()))?;
            self.joined.extend(self.ends.drain(..).map(|(_, node)| node));
        }
        if self.joined.len() > WIDEST_JOIN {
            let (mut node, graph, after) = (ptr::null_mut(), self.graph.raw(), &self.joined);
            // SAFETY: the nodes are this graph's.
            unsafe { call!(cuGraphAddEmptyNode(&mut node, graph, after.as_ptr(), after.len())) }?;
            (self.joined, self.ties) = (vec![node], None);
        }
        Ok(())
    }

    /// Makes the graph heed its kernels' priorities. Those with none get `usual`, the stream's.
    pub(super) fn heed_priorities(&mut self, usual: i32) {
        self.usual_priority = Some(usual);
    }

    /// Adds work to the current lane. Only a kernel has `options`.
    ///
    /// # Safety
    /// The graph's context is current, and all that the parameters name is alive.
    pub(super) unsafe fn add(
        &mut self,
        work: &Parameters,
        options: &LaunchOptions,
    ) -> Result<CUgraphNode> {
        let end = self.ends.binary_search_by_key(&self.lane, |(lane, _)| *lane);
        let after = end.map_or(&self.joined[..], |index| slice::from_ref(&self.ends[index].1));
        let mut both = Vec::new();
        // SAFETY: the caller's promise, and the nodes are this graph's.
        let node = unsafe {
            match (work, after) {
                (Parameters::Kernel(_), &[before])
                    if options.dependent != 0 && end.is_ok() && self.can_overlap(before)? =>
                {
                    let node = work.add(&self.graph, &[])?;
                    self.add_edge([before, node], PROGRAMMATIC)?;
                    node
                }
                (&Parameters::AfterRecord(index), _) if !after.contains(&self.records[index]) => {
                    host_room(CALL, both.try_reserve_exact(after.len() + 1))?;
                    both.extend(after.iter().chain([&self.records[index]]));
                    work.add(&self.graph, &both)?
                }
                _ => work.add(&self.graph, after)?,
            }
        };
        match work {
            // SAFETY: the node is a kernel's.
            Parameters::Kernel(_) => unsafe { self.set_options(node, options) }?,
            Parameters::Record(_) => {
                host_room(CALL, self.records.try_reserve(1))?;
                self.records.push(node);
            }
            _ => {}
        }
        match end {
            Ok(index) => self.ends[index].1 = node,
            Err(index) => {
                host_room(CALL, self.ends.try_reserve(1))?;
                self.ends.insert(index, (self.lane, node));
            }
        }
        let opens_lane = end.is_err();
        match (work, &mut self.ties) {
            (Parameters::Kernel(kernel), Some(ties)) if opens_lane => {
                host_room(CALL, ties.try_reserve(1))?;
                ties.extend(self.opener.map(|opener| [opener, node]));
                let grid = Dim3::from((kernel.gridDimX, kernel.gridDimY, kernel.gridDimZ));
                if grid.volume() <= self.small {
                    self.opener = Some(node);
                }
            }
            (Parameters::Kernel(_), _) => {}
            _ => self.ties = None,
        }
        Ok(node)
    }

    /// Whether a dependent launch may start before `node` has finished. Where it may not, it waits.
    ///
    /// # Safety
    /// `node` is this graph's.
    unsafe fn can_overlap(&self, node: CUgraphNode) -> Result<bool> {
        // SAFETY: the caller's promise.
        let kind = unsafe { Node::from_raw(node).kind() }?;
        Ok(kind == CU_GRAPH_NODE_TYPE_KERNEL && has_early_edges(self.graph.context())?)
    }

    /// # Safety
    /// Both are kernel nodes of this graph, whose context [has such edges](has_early_edges).
    unsafe fn add_edge(&self, [from, to]: [CUgraphNode; 2], edge: CUgraphEdgeData) -> Result<()> {
        // SAFETY: the caller's promise.
        // Gated: 12.4
        unsafe { call!(cuGraphAddDependencies_v2(self.graph.raw(), &from, &to, &edge, 1)) }
    }

    /// # Safety
    /// `node` is a kernel node of this graph.
    unsafe fn set_options(&self, node: CUgraphNode, options: &LaunchOptions) -> Result<()> {
        // A dependent launch is an edge, and not an attribute.
        let mut options = *options;
        options.dependent = 0;
        if let Some(priority) = options.given_priority().or(self.usual_priority) {
            // NVIDIA promises to clamp a stream's priority, and says nothing of a node's.
            let range = self.graph.context().priority_range()?;
            options = options.priority(priority.max(*range.start()).min(*range.end()));
        }
        let mut attributes = [MaybeUninit::uninit(); 4];
        let count = write_attributes(&options, &mut attributes) as usize;
        // SAFETY: the caller's promise, and the first `count` attributes have been written.
        attributes[..count].iter().try_for_each(|attribute| unsafe {
            let CUlaunchAttribute { id, value, .. } = attribute.assume_init_ref();
            call!(cuGraphKernelNodeSetAttribute(node, *id, value))
        })
    }

    pub(super) fn instantiate(mut self) -> Result<GraphExec> {
        for &tie in self.ties.iter().flatten() {
            // SAFETY: a tie is two kernel nodes of this graph, and `small_grid` has allowed it.
            unsafe { self.add_edge(tie, TIE) }?;
        }
        let options = InstantiateOptions::new();
        self.graph
            .instantiate_with(self.usual_priority.map_or(options, |_| options.use_node_priority()))
    }
}
