//! Graphs: work that is described once and launched as a whole.

mod capture;
mod exec;
mod instantiate;
mod kept;

use std::path::Path;
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cuda_sys::driver::*;

pub use self::capture::{CaptureMode, CaptureStatus};
#[cfg(feature = "batch")]
pub(crate) use self::exec::kernel_node;
pub use self::exec::{GraphExec, Refusal, Update};
pub use self::instantiate::InstantiateOptions;
use crate::Result;
use crate::error::{c_string, call, host_room};
use crate::handle::{Close, Owner, adoption_calls, handle_calls};
use crate::memory::CapturedMemory;

/// A description of work, from [`Stream::capture`](crate::Stream::capture).
pub struct Graph(Shared);

#[derive(Clone)]
struct Shared {
    /// Shared with its executables, since updating one of their nodes needs the original.
    owner: Arc<Owner>,
    /// Held for every call, since the driver's graphs are for one thread at a time.
    turn: Arc<Mutex<()>>,
    /// What buffers allocated in its capture.
    memory: Option<Arc<CapturedMemory>>,
}

handle_calls! {
    Graph(CUgraph), "graph", in 0:
    /// It is also a `cudaGraph_t`.
    raw;
    /// Its executables need it for as long as their nodes are updated.
    into_raw;
    #[doc(alias = "cuGraphDestroy")]
    destroy = Self::close;
}

adoption_calls! {
    Graph(CUgraph), "graph":
    /// It outlives the result's executables too, loses no node, and is used by no other thread during
    /// their calls. What its work uses is kept as
    /// [`Stream::begin_capture`](crate::Stream::begin_capture) says.
    borrow_raw;
    /// One with device-updatable nodes is dropped before any reset.
    from_raw;
}

/// Names one piece of work in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Node(usize);

impl Node {
    /// Wraps the driver's handle. It is checked against the graph before each use.
    pub fn from_raw(raw: CUgraphNode) -> Self {
        Self(raw.expose_provenance())
    }

    /// The driver's handle.
    pub fn raw(self) -> CUgraphNode {
        ptr::with_exposed_provenance_mut(self.0)
    }

    /// # Safety
    /// The node is alive, and nobody else is using its graph.
    #[track_caller]
    pub(crate) unsafe fn kind(self) -> Result<CUgraphNodeType> {
        let mut kind = CU_GRAPH_NODE_TYPE_EMPTY;
        // SAFETY: the caller's promise, and the pointer is to a local.
        unsafe { call!(cuGraphNodeGetType(self.raw(), &mut kind)) }?;
        Ok(kind)
    }
}

/// # Safety
/// The graph is alive, and nobody else is using it.
#[track_caller]
unsafe fn nodes_of(graph: CUgraph) -> Result<Vec<Node>> {
    let mut count = 0;
    // SAFETY: the caller's promise. With no array, the driver only counts.
    unsafe { call!(cuGraphGetNodes(graph, ptr::null_mut(), &mut count)) }?;
    let mut nodes = Vec::new();
    host_room("cuGraphGetNodes", nodes.try_reserve_exact(count))?;
    nodes.resize(count, Node(0));
    if count != 0 {
        // SAFETY: there is room for `count` nodes, and a `Node` is a handle's address.
        unsafe { call!(cuGraphGetNodes(graph, nodes.as_mut_ptr().cast(), &mut count)) }?;
    }
    Ok(nodes)
}

/// Whether any of `nodes` allocates memory.
///
/// # Safety
/// As [`Node::kind`].
unsafe fn allocates(nodes: &[Node]) -> bool {
    // SAFETY: the caller's promise.
    nodes.iter().any(|node| matches!(unsafe { node.kind() }, Ok(CU_GRAPH_NODE_TYPE_MEM_ALLOC)))
}

impl Graph {
    pub(crate) fn assemble(owner: Owner) -> Self {
        Self(Shared { owner: Arc::new(owner), turn: Arc::default(), memory: None })
    }

    /// Another reference to the same graph.
    fn share(&self) -> Self {
        Self(self.0.clone())
    }

    fn lock(&self) -> MutexGuard<'_, ()> {
        self.0.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[track_caller]
    fn close(self) -> Result<()> {
        drop(self.0.memory);
        self.0.owner.close()
    }

    /// The graph's nodes, in no promised order.
    #[doc(alias = "cuGraphGetNodes")]
    #[track_caller]
    pub fn nodes(&mut self) -> Result<Vec<Node>> {
        let _scope = self.context().enter("cuGraphGetNodes", "graph")?;
        let _turn = self.lock();
        // SAFETY: the graph is alive and locked.
        unsafe { nodes_of(self.raw()) }
    }

    /// Writes the graph to a file, replacing it, in Graphviz's DOT language.
    #[doc(alias = "cuGraphDebugDotPrint")]
    #[track_caller]
    pub fn write_dot(&mut self, path: impl AsRef<Path>) -> Result<()> {
        const CALL: &str = "cuGraphDebugDotPrint";
        let path = path.as_ref();
        let name = c_string(CALL, "the path", path.as_os_str().as_encoded_bytes())?;
        let _scope = self.context().enter(CALL, "graph")?;
        let _turn = self.lock();
        // SAFETY: the graph is alive and locked, and the name ends with a NUL.
        unsafe {
            call!(cuGraphDebugDotPrint(
                self.raw(),
                name.as_ptr(),
                CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE.0
            ))
        }
        .map_err(|error| error.because(format_args!("can't write {}", path.display())))
    }
}
