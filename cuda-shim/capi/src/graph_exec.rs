//! Graphs that are ready to launch.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use cuda_shim::sys::driver::{CUgraphExec_st, CUgraphNode_st};
use cuda_shim::{GraphExec, Node, Refusal, Update};

use crate::boundary::{New, Out, answer, array, give_up, make, need, not_null, run, value};
use crate::launch::cushim_launch_config;
use crate::objects::{
    cushim_context, cushim_graph, cushim_graph_exec, cushim_kernel, cushim_stream,
};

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

fn outcome(update: Update) -> c_int {
    match update {
        Update::Applied => CUSHIM_UPDATE_APPLIED,
        Update::Refused(Refusal::Topology) => CUSHIM_UPDATE_REFUSED_TOPOLOGY,
        Update::Refused(Refusal::NodeType) => CUSHIM_UPDATE_REFUSED_NODE_TYPE,
        Update::Refused(Refusal::Kernel) => CUSHIM_UPDATE_REFUSED_KERNEL,
        Update::Refused(Refusal::Parameters) => CUSHIM_UPDATE_REFUSED_PARAMETERS,
        Update::Refused(_) => CUSHIM_UPDATE_REFUSED_OTHER,
    }
}

/// Borrows a `CUgraphExec` of `context` that other code made, and that outlives the result.
/// Its nodes can't be updated one by one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_exec_borrow(
    context: Option<&cushim_context>,
    raw: *mut CUgraphExec_st,
    out: New<cushim_graph_exec>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { GraphExec::borrow_raw(need!(context), not_null("raw", raw)?) }))
}

/// Adopts a `CUgraphExec` of `context`, which nobody else then destroys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_exec_adopt(
    context: Option<&cushim_context>,
    raw: *mut CUgraphExec_st,
    out: New<cushim_graph_exec>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { GraphExec::from_raw(need!(context), not_null("raw", raw)?) }))
}

/// Frees the object and gives up the `CUgraphExec`, which the caller then destroys. It is valid
/// while the context in `out` is held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_graph_exec_into_raw(
    exec: Option<NonNull<cushim_graph_exec>>,
    raw: Out<*mut CUgraphExec_st>,
    out: New<cushim_context>,
) -> c_int {
    // SAFETY: C passes a live object, and gives it up.
    make(out, || unsafe { give_up(need!(exec), GraphExec::into_raw, raw) })
}

/// Destroys the executable graph. Launches that are already queued still run.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_exec_destroy(exec: Option<Box<cushim_graph_exec>>) -> c_int {
    run(|| exec.map_or(Ok(()), |exec| exec.destroy()))
}

/// The `CUgraphExec`, which is also a `cudaGraphExec_t`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_exec_raw(exec: Option<&cushim_graph_exec>) -> *mut CUgraphExec_st {
    value(|| Ok(need!(exec).raw()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_graph_exec_context(
    exec: Option<&cushim_graph_exec>,
) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(exec).context())))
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
