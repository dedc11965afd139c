//! A graph, and what can be read from its nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::error::{Result, invalid};
use crate::state::kernel::Invocation;
use crate::state::user_object::{Kept, References};
use crate::state::work::{Edge, Node, Operation};

#[derive(Default)]
pub struct Graph {
    /// In the order that they were added, which is that of their handles.
    pub nodes: Vec<Node>,
    pub instantiated: bool,
    /// By node, until its parameters change.
    pub lent: BTreeMap<usize, LentArguments>,
    pub user_objects: BTreeMap<usize, References>,
}

impl Graph {
    /// References to its user objects, for something that is made from it.
    pub fn kept(&self) -> Kept {
        self.user_objects.values().filter_map(|held| held.object.clone()).collect()
    }

    /// The nodes that nothing depends on.
    pub fn leaves(&self) -> impl Iterator<Item = usize> {
        let mut is_leaf = vec![true; self.nodes.len()];
        self.nodes.iter().flat_map(|node| &*node.after).for_each(|index| is_leaf[*index] = false);
        self.nodes.iter().zip(is_leaf).filter(|(_, is_leaf)| *is_leaf).map(|(node, _)| node.id)
    }

    /// If the last node is a captured dependent launch, makes its edges from kernels programmatic.
    pub fn link_dependent_launch(&mut self, has_edge_data: bool) {
        let Some((node, earlier)) = self.nodes.split_last_mut() else { return };
        if let Operation::Kernel(kernel) = &mut node.operation
            && kernel.attributes.programmatic
        {
            let linked = |from: &&usize| has_edge_data && earlier[**from].operation.is_kernel();
            node.edges
                .extend(node.after.iter().filter(linked).map(|from| (*from, Edge::Programmatic)));
            Arc::make_mut(kernel).attributes.programmatic = !node.edges.is_empty();
        }
    }
}

/// The nodes of a graph and of its children, at any depth.
pub fn descendants(nodes: &[Node]) -> Vec<&Node> {
    let (mut all, mut next) = (Vec::from_iter(nodes), 0);
    while let Some(&node) = all.get(next) {
        if let Operation::Child(child, _) = &node.operation {
            all.extend(child.iter());
        }
        next += 1;
    }
    all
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

/// The list of a node's arguments that the program was given, and what it points into.
pub struct LentArguments {
    pub addresses: Vec<usize>,
    pub _owner: Arc<Invocation>,
}

pub struct GraphMemory {
    /// Shared with the nodes that allocate and free it.
    pub address: Arc<u64>,
    pub capture: u64,
    pub is_freed_by_its_graph: bool,
}

pub fn has_memory_nodes(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| matches!(node.operation, Operation::Allocate(_) | Operation::Free(_)))
}
