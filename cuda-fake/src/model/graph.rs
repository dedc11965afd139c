//! Building graphs.

use std::sync::Arc;

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure, invalid};
use crate::pointers::In;
use crate::state::graph::{Graph, device_updated, has_memory_nodes, index_of};
use crate::state::user_object::HostCall;
use crate::state::work::{Node, Operation};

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
        nodes.push(Node { id, after, edges: Vec::new(), operation, device_updatable: false });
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

    /// Copies a graph, to be a node of another.
    pub fn plan_child_node(&self, child: CUgraph) -> Result<Operation> {
        let child @ Graph { nodes, .. } = self.graphs.get(child as usize)?;
        ensure!(!has_memory_nodes(nodes), "a graph that allocates or frees can't be a child");
        let updatable = device_updated(nodes).is_some();
        ensure!(!updatable, "a graph with device-updatable nodes can't be a child");
        Ok(Operation::Child(Arc::new(nodes.clone()), child.kept()))
    }

    pub fn live_event(&self, event: CUevent) -> Result<usize> {
        self.events.get(event as usize).map(|_| event as usize)
    }

    pub fn plan_copy_node(&self, copy: In<CUDA_MEMCPY3D>, context: CUcontext) -> Result<Operation> {
        self.active(context)?;
        let request = self.read_copy(&copy.get()?)?;
        ensure!(!request.size.contains(&0), "the copy is empty");
        Ok(Operation::Copy(Arc::new(self.plan_copy(request)?)))
    }

    pub fn plan_fill_node(
        &self,
        fill: In<CUDA_MEMSET_NODE_PARAMS>,
        context: CUcontext,
    ) -> Result<Operation> {
        self.active(context)?;
        let fill = fill.get()?;
        let memory =
            self.memory.find(fill.dst).and_then(|block| self.graph_memory.get(&block.address));
        let is_gone = memory.is_some_and(|memory| memory.is_freed_by_its_graph);
        ensure!(!is_gone, "the graph that allocates {:#x} also frees it", fill.dst);
        self.plan_fill(&fill)
    }
}

pub fn plan_host_node(host: In<CUDA_HOST_NODE_PARAMS>) -> Result<Operation> {
    let host = host.get()?;
    let function = host.fn_.ok_or_else(|| invalid!("the function is null"))?;
    Ok(Operation::Host(HostCall { function, data: host.userData as usize }))
}
