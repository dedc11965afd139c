//! Graphs: work that is described once and launched as a whole.

mod capture;
mod exec;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, ptr};

use cuda_sys::driver::*;

pub(crate) use self::capture::any_open as any_capture_open;
pub use self::capture::{CaptureMode, CaptureStatus};
#[cfg(feature = "batch")]
pub(crate) use self::exec::kernel_node;
pub use self::exec::{GraphExec, Refusal, Update};
use crate::error::call;
use crate::owner::{Handle, Owner};
use crate::{Context, Result, process};

/// A description of work, from [`Stream::capture`](crate::Stream::capture).
pub struct Graph(Arc<Source>);

/// A graph, shared with its executables: updating one of their nodes needs the original.
struct Source {
    raw: CUgraph,
    owner: Owner,
    /// The driver's graphs are for one thread at a time.
    turn: Mutex<()>,
}

// SAFETY: a graph may move between threads.
unsafe impl Send for Source {}
// SAFETY: calls on the graph hold `turn`.
unsafe impl Sync for Source {}

impl Source {
    fn lock(&self) -> MutexGuard<'_, ()> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// # Safety
    /// The graph is alive and locked.
    #[track_caller]
    unsafe fn nodes(&self) -> Result<Vec<Node>> {
        let mut count = 0;
        // SAFETY: the caller's promise. With no array, the driver only counts.
        unsafe { call!(cuGraphGetNodes(self.raw, ptr::null_mut(), &mut count)) }?;
        let mut nodes = vec![ptr::null_mut(); count];
        if count != 0 {
            // SAFETY: there is room for `count` nodes.
            unsafe { call!(cuGraphGetNodes(self.raw, nodes.as_mut_ptr(), &mut count)) }?;
        }
        Ok(nodes.into_iter().map(Node::from_raw).collect())
    }
}

/// Names one piece of work in a [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
}

impl Graph {
    /// Borrows a graph that other code made.
    ///
    /// # Safety
    /// `raw` is a live graph that outlives the result and its executables, loses no node, and is
    /// used by no other thread during their calls. What its work uses is kept as
    /// [`Stream::begin_capture`](crate::Stream::begin_capture) says.
    pub unsafe fn borrow_raw(context: &Context, raw: CUgraph) -> Self {
        Self(Arc::new(Source { raw, owner: Owner::borrowed(context), turn: Mutex::new(()) }))
    }

    /// Adopts a graph, which is destroyed once it and its executables are dropped.
    ///
    /// # Safety
    /// As [`Self::borrow_raw`], and nobody else destroys it. One with device-updatable nodes is
    /// dropped before any reset.
    pub unsafe fn from_raw(context: &Context, raw: CUgraph) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::adopt(context, raw, Handle::Graph) }
    }

    /// # Safety
    /// As [`Self::borrow_raw`], and nobody else destroys it. `kind` is the right one for it.
    pub(crate) unsafe fn adopt(
        context: &Context,
        raw: CUgraph,
        kind: fn(CUgraph) -> Handle,
    ) -> Self {
        // SAFETY: the caller's promise.
        let owner = unsafe { Owner::new(context, kind(raw)) };
        Self(Arc::new(Source { raw, owner, turn: Mutex::new(()) }))
    }

    /// Gives up the graph, which the caller destroys once its executables need no node update.
    #[must_use = "the graph leaks"]
    pub fn into_raw(self) -> (CUgraph, Context) {
        (self.0.raw, self.0.owner.give_up())
    }

    /// Drops the graph, and reports a failure that a drop can't.
    #[doc(alias = "cuGraphDestroy")]
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        match Arc::into_inner(self.0) {
            Some(source) => source.owner.close(),
            None => Ok(()),
        }
    }

    /// The driver's handle, which is also a `cudaGraph_t`.
    pub fn raw(&self) -> CUgraph {
        self.0.raw
    }

    /// The context that the graph keeps alive.
    pub fn context(&self) -> &Context {
        &self.0.owner.context
    }

    /// The graph's nodes, in no promised order.
    #[doc(alias = "cuGraphGetNodes")]
    #[track_caller]
    pub fn nodes(&mut self) -> Result<Vec<Node>> {
        let _scope = self.context().enter("cuGraphGetNodes", "graph")?;
        let _turn = self.0.lock();
        // SAFETY: the graph is alive and locked.
        unsafe { self.0.nodes() }
    }

    /// Writes the graph to a file, replacing it, in Graphviz's DOT language.
    #[doc(alias = "cuGraphDebugDotPrint")]
    #[track_caller]
    pub fn write_dot(&mut self, path: impl AsRef<Path>) -> Result<()> {
        const CALL: &str = "cuGraphDebugDotPrint";
        let path = path.as_ref();
        let name = process::c_string(CALL, "the path", path.as_os_str().as_encoded_bytes())?;
        let _scope = self.context().enter(CALL, "graph")?;
        let _turn = self.0.lock();
        // SAFETY: the graph is alive and locked, and the name ends with a NUL.
        unsafe {
            call!(cuGraphDebugDotPrint(
                self.0.raw,
                name.as_ptr(),
                CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE.0
            ))
        }
        .map_err(|error| error.because(format_args!("can't write {}", path.display())))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({:p} on {})", self.raw(), self.context().device())
    }
}
