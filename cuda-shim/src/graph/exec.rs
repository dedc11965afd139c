//! Graphs that are ready to launch.

use std::ffi::c_void;
use std::ptr;

use cuda_sys::driver::*;

use super::{Graph, Node};
use crate::error::{call, refuse};
use crate::handle::{Close, Owner, adoption_calls, handle_calls};
use crate::{Error, Kernel, KernelArgs, LaunchConfig, Result, Status, Stream};

/// An instantiated [`Graph`]. It may be updated or dropped while earlier launches still run.
pub struct GraphExec {
    pub(super) owner: Owner,
    /// The graph that it was made from, and that graph's nodes, sorted.
    pub(super) source: Option<(Graph, Vec<Node>)>,
}

handle_calls! {
    GraphExec(CUgraphExec), "executable graph":
    /// It is also a `cudaGraphExec_t`.
    raw;
    into_raw;
    #[doc(alias = "cuGraphExecDestroy")]
    destroy = Self::close;
}

adoption_calls! {
    GraphExec(CUgraphExec), "executable graph":
    /// No other thread uses it during the result's calls. Its nodes can't be updated one by one.
    borrow_raw;
    from_raw;
}

/// How an update went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use = "after a refusal, launches still do the old work"]
pub enum Update {
    /// Later launches do the new work.
    Applied,
    /// Nothing changed. Instantiate the new graph instead.
    Refused(Refusal),
}

/// Why the driver refused an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Refusal {
    /// The nodes or the edges differ.
    Topology,
    /// A node is of another type.
    NodeType,
    /// A kernel changed in a way that can't be patched.
    Kernel,
    /// A node's parameters or attributes changed in a way that can't be patched, or are invalid.
    Parameters,
    /// Any other reason.
    Other,
}

impl GraphExec {
    fn assemble(owner: Owner) -> Self {
        Self { owner, source: None }
    }

    #[track_caller]
    fn close(self) -> Result<()> {
        self.owner.close()?;
        match self.source {
            Some((source, _)) => source.destroy(),
            None => Ok(()),
        }
    }

    /// Sends the graph to the device now, so that its first launch is as quick as later ones.
    #[doc(alias = "cuGraphUpload")]
    #[track_caller]
    pub fn upload(&mut self, stream: &Stream) -> Result<()> {
        const CALL: &str = "cuGraphUpload";
        self.context().state().verify(CALL, "graph")?;
        let _scope = stream.enter(CALL)?;
        stream.refuse_capture(CALL, "a graph upload")?;
        // SAFETY: the graph and the stream are alive.
        unsafe { call!(cuGraphUpload(self.raw(), stream.raw())) }
    }

    /// Queues the whole graph on `stream`, after its own earlier launches. A capturing stream's
    /// capture is spoiled.
    ///
    /// # Safety
    /// The contract of every captured call holds for this launch too. The graph keeps no buffer or
    /// kernel alive: the caller does, until the launch has finished.
    #[doc(alias = "cuGraphLaunch")]
    #[inline]
    #[track_caller]
    pub unsafe fn launch(&mut self, stream: &Stream) -> Result<()> {
        let (exec, uses) = (self.raw(), [("graph", self.context().state())]);
        // SAFETY: the caller's promise, and `enqueue` checks that both are alive.
        let launch = move |raw| unsafe { cuGraphLaunch(exec, raw) };
        stream.enqueue("cuGraphLaunch", uses, launch).map_err(|error| self.explain(error))?;
        stream.wait_if_strict()
    }

    #[cold]
    fn explain(&self, error: Error) -> Error {
        let Some((source, nodes)) = &self.source else { return error };
        let _turn = source.lock();
        // SAFETY: the nodes' graph is alive and locked.
        match error.is(CUDA_ERROR_INVALID_VALUE) && unsafe { super::allocates(nodes) } {
            true => error.because(
                "the graph allocates, and memory from its last launch may not have been freed; drop every \
                 buffer within the capture that allocates it, or instantiate with auto-free on launch",
            ),
            false => error,
        }
    }

    /// Makes later launches do the work of `graph`, which has the same shape as the original.
    #[doc(alias = "cuGraphExecUpdate")]
    #[track_caller]
    pub fn update(&mut self, graph: &mut Graph) -> Result<Update> {
        const CALL: &str = "cuGraphExecUpdate";
        graph.context().state().verify(CALL, "graph")?;
        let _scope = self.context().enter(CALL, "graph")?;
        let _turn = graph.lock();
        let mut info = CUgraphExecUpdateResultInfo::default();
        // SAFETY: both are alive and ours for now, and the pointer is to a local.
        let status = unsafe { cuGraphExecUpdate(self.raw(), graph.raw(), &mut info) };
        if status != CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE {
            return status.check(CALL).map(|()| Update::Applied);
        }
        Ok(Update::Refused(match info.result {
            CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED => Refusal::Topology,
            CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED => Refusal::NodeType,
            CU_GRAPH_EXEC_UPDATE_ERROR_FUNCTION_CHANGED
            | CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE => Refusal::Kernel,
            CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED
            | CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED => Refusal::Parameters,
            _ => Refusal::Other,
        }))
    }

    /// Makes later launches run `kernel` with these arguments at `node`, a kernel node of the graph
    /// that this was instantiated from.
    ///
    /// # Safety
    /// As for capturing the same launch.
    #[doc(alias = "cuGraphExecKernelNodeSetParams")]
    #[track_caller]
    pub unsafe fn update_kernel<A: KernelArgs>(
        &mut self,
        node: Node,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        args: A,
    ) -> Result<Update> {
        // SAFETY: the caller's promise, and `bind` has compared the sizes.
        unsafe { self.update_kernel_raw(node, kernel, config, args.pointers().as_ref()) }
    }

    /// [`Self::update_kernel`] with a pointer to each argument.
    ///
    /// # Safety
    /// As [`Self::update_kernel`], and each pointer is to a value of its argument's size.
    #[track_caller]
    pub unsafe fn update_kernel_raw<A>(
        &mut self,
        node: Node,
        kernel: &Kernel<A>,
        config: &LaunchConfig,
        args: &[*mut c_void],
    ) -> Result<Update> {
        const CALL: &str = "cuGraphExecKernelNodeSetParams";
        kernel.function.require_count(CALL, args.len())?;
        if kernel.context() != self.context() {
            self.context().refuse_other(CALL, "graph", "kernel", kernel.context())?;
        }
        // The driver crashes in this call when no context is current.
        let _scope = self.context().enter(CALL, "graph")?;
        let Some((source, _)) =
            self.source.as_ref().filter(|(_, nodes)| nodes.binary_search(&node).is_ok())
        else {
            refuse!(
                InvalidArgument,
                CALL,
                "the node is not from the graph that the shim instantiated this from"
            );
        };
        let _turn = source.lock();
        // SAFETY: the node's graph is alive and locked.
        if unsafe { node.kind() }? != CU_GRAPH_NODE_TYPE_KERNEL {
            return Ok(Update::Refused(Refusal::NodeType));
        }
        // SAFETY: the caller's promise, and all three handles are alive.
        match unsafe {
            cuGraphExecKernelNodeSetParams(
                self.raw(),
                node.raw(),
                &kernel_node(kernel.raw(), config, args),
            )
        } {
            CUDA_ERROR_INVALID_VALUE => Ok(Update::Refused(Refusal::Parameters)),
            status => status.check(CALL).map(|()| Update::Applied),
        }
    }
}

#[inline]
pub(crate) fn kernel_node(
    function: CUfunction,
    config: &LaunchConfig,
    args: &[*mut c_void],
) -> CUDA_KERNEL_NODE_PARAMS {
    CUDA_KERNEL_NODE_PARAMS {
        func: function,
        gridDimX: config.grid.x,
        gridDimY: config.grid.y,
        gridDimZ: config.grid.z,
        blockDimX: config.block.x,
        blockDimY: config.block.y,
        blockDimZ: config.block.z,
        sharedMemBytes: config.shared_bytes,
        kernelParams: if args.is_empty() { ptr::null_mut() } else { args.as_ptr().cast_mut() },
        ..Default::default()
    }
}
