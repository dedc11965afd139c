//! An executable graph.

use std::collections::BTreeSet;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::state::queue::Point;
use crate::state::user_object::Kept;
use crate::state::work::Node;

pub struct Exec {
    pub context: Option<usize>,
    /// Shared with the launches that are queued, and copied when it changes.
    pub nodes: Arc<Vec<Node>>,
    /// The graph that it was made from.
    pub graph: usize,
    pub kept: Kept,
    /// The green contexts of its kernels. The real driver crashes once one has gone.
    pub greens: BTreeSet<usize>,
    /// Those that it was instantiated with.
    pub flags: u64,
    /// Each launch runs after the one before, whatever their streams.
    pub last_launch: Option<Point>,
    /// Whether it has device-updatable nodes, and has not been uploaded.
    pub needs_upload: bool,
    pub has_launch_order: bool,
    /// The context's stack size when it was instantiated.
    pub stack_size: usize,
}

impl Exec {
    pub fn has(&self, flag: CUgraphInstantiate_flags) -> bool {
        self.flags & u64::from(flag.0) != 0
    }

    pub fn uses_node_priority(&self) -> bool {
        self.has(CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY)
    }
}
