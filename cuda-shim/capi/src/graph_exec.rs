//! Graphs that are ready to launch.

use std::ffi::{c_int, c_void};

use cuda_shim::sys::driver::CUgraphNode_st;
use cuda_shim::{Node, Refusal, Update};

use crate::boundary::{Out, answer, array, need, not_null, run};
use crate::handle_calls::handle_calls;
use crate::launch::cushim_launch_config;
use crate::objects::{cushim_graph, cushim_graph_exec, cushim_kernel, cushim_stream};

/// Later launches do the new work. After any other outcome, nothing has changed.
pub const CUSHIM_UPDATE_APPLIED: c_int = 0;
/// The nodes or the edges differ.
pub const CUSHIM_UPDATE_REFUSED_TOPOLOGY: c_int = 1;
/// A node is of another type.
pub const CUSHIM_UPDATE_REFUSED_NODE_TYPE: c_int = 2;
/// A kernel changed in a way that can't be patched.
pub const CUSHIM_UPDATE_REFUSED_KERNEL: c_int = 3;
/// A node's parameters or attributes changed in a way that can't be patched, or are invalid.
pub const CUSHIM_UPDATE_REFUSED_PARAMETERS: c_int = 4;
/// The driver refused for another reason.
pub const CUSHIM_UPDATE_REFUSED_OTHER: c_int = 5;

pub(crate) fn outcome(update: Update) -> c_int {
    match update {
        Update::Applied => CUSHIM_UPDATE_APPLIED,
        Update::Refused(Refusal::Topology) => CUSHIM_UPDATE_REFUSED_TOPOLOGY,
        Update::Refused(Refusal::NodeType) => CUSHIM_UPDATE_REFUSED_NODE_TYPE,
        Update::Refused(Refusal::Kernel) => CUSHIM_UPDATE_REFUSED_KERNEL,
        Update::Refused(Refusal::Parameters) => CUSHIM_UPDATE_REFUSED_PARAMETERS,
        Update::Refused(_) => CUSHIM_UPDATE_REFUSED_OTHER,
    }
}

handle_calls! {
    object: exec,
    c_type: cushim_graph_exec,
    tag: CUgraphExec_st,
    handle: "CUgraphExec",
    /// Its nodes can't be updated one by one.
    borrow: cushim_graph_exec_borrow,
    adopt: cushim_graph_exec_adopt,
    into_raw: cushim_graph_exec_into_raw,
    /// Destroys the executable graph. Launches that are already queued still run.
    destroy: cushim_graph_exec_destroy,
    /// The `CUgraphExec`, which is also a `cudaGraphExec_t`.
    raw: cushim_graph_exec_raw,
    context: cushim_graph_exec_context,
}

/// Sends the graph to the device now, so that its first launch is as quick as later ones.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_exec_upload(
    exec: Option<&mut cushim_graph_exec>,
    stream: Option<&cushim_stream>,
) -> c_int {
    run(|| need!(exec).upload(need!(stream)))
}

/// Queues the whole graph on `stream`, after its own earlier launches. What it uses must stay
/// allocated until it has finished. A capturing stream's capture is spoiled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_exec_launch(
    exec: Option<&mut cushim_graph_exec>,
    stream: Option<&cushim_stream>,
) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { need!(exec).launch(need!(stream)) })
}

/// Makes later launches do the work of `graph`, which has the same shape as the original. A refusal
/// is no error: `*out` is a `CUSHIM_UPDATE_*`, and you can instantiate `graph` instead.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_exec_update(
    exec: Option<&mut cushim_graph_exec>,
    graph: Option<&mut cushim_graph>,
    out: Out<c_int>,
) -> c_int {
    answer(out, || need!(exec).update(need!(graph)).map(outcome))
}

/// Makes later launches run this launch at `node`, a kernel node of the graph that `exec` was
/// instantiated from. `*out` is a `CUSHIM_UPDATE_*`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_exec_update_kernel(
    exec: Option<&mut cushim_graph_exec>,
    node: *mut CUgraphNode_st,
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    args: *const *mut c_void,
    arg_count: usize,
    out: Out<c_int>,
) -> c_int {
    // SAFETY: the contract of `cushim_kernel_launch`, and that of a capture.
    answer(out, || unsafe {
        let (node, args) =
            (Node::from_raw(not_null("node", node)?), array("args", args, arg_count)?);
        let (kernel, config) = (&need!(kernel).inner, need!(config).as_rust());
        need!(exec).update_kernel_raw(node, kernel, config, args).map(outcome)
    })
}
