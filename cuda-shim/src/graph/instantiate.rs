//! Making a graph ready to launch.

use std::ptr;

use cuda_sys::driver::*;

use super::{Graph, GraphExec};
use crate::Result;
use crate::error::{call, refuse};
use crate::handle::Ready;

/// How to instantiate a graph. See [`Graph::instantiate_with`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct InstantiateOptions(u32);

impl InstantiateOptions {
    /// What [`Graph::instantiate`] does.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each launch first frees what the one before allocated and left. A graph needs this to be launched
    /// twice if a buffer that was allocated in its capture outlived the capture.
    pub fn auto_free_on_launch(self) -> Self {
        Self(self.0 | CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH.0)
    }

    /// Each kernel runs with the priority that it was captured with, and not with that of the stream
    /// which launches the graph.
    pub fn use_node_priority(self) -> Self {
        Self(self.0 | CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY.0)
    }

    /// Kernels may launch the graph, once it has been [uploaded](GraphExec::upload). It may hold only
    /// kernels, copies, fills and child graphs.
    pub fn device_launch(self) -> Self {
        Self(self.0 | CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH.0)
    }
}

impl Graph {
    /// Makes the graph ready to launch.
    #[doc(alias = "cuGraphInstantiate")]
    #[track_caller]
    pub fn instantiate(&mut self) -> Result<GraphExec> {
        self.instantiate_with(InstantiateOptions::new())
    }

    /// [`Self::instantiate`] with options. A graph that allocates can have only one executable at a time.
    #[doc(alias = "cuGraphInstantiateWithFlags")]
    #[track_caller]
    pub fn instantiate_with(&mut self, options: InstantiateOptions) -> Result<GraphExec> {
        const CALL: &str = "cuGraphInstantiate";
        if options == options.device_launch().auto_free_on_launch() {
            refuse!(
                InvalidArgument,
                CALL,
                "a graph that kernels launch can't allocate, so it can't free on launch; choose one option"
            );
        }
        let _scope = self.context().enter(CALL, "graph")?;
        let _turn = self.lock();
        let mut raw = ptr::null_mut();
        // SAFETY: the graph is alive and locked, and the new executable is ours alone.
        let (mut exec, mut nodes) = unsafe {
            let nodes = super::nodes_of(self.raw())?;
            call!(cuGraphInstantiate(&mut raw, self.raw(), options.0.into())).map_err(|error| {
                let is_refusal =
                    error.is(CUDA_ERROR_INVALID_VALUE) || error.is(CUDA_ERROR_NOT_SUPPORTED);
                match is_refusal {
                    true if options == options.device_launch() => error.because(
                        "a graph that kernels launch must hold kernels, copies, fills and child graphs \
                         of one device, and nothing else",
                    ),
                    true if super::allocates(&nodes) => error.because(
                        "a graph that allocates can have only one executable at a time; drop the other",
                    ),
                    _ => error,
                }
            })?;
            (GraphExec::from_raw(self.context(), raw), nodes)
        };
        if let Some(memory) = self.0.memory.clone() {
            let raw = exec.owner.raw();
            exec.owner.prepare_with(move |_| {
                // SAFETY: this runs just before the executable is destroyed, with its context current.
                let _ = unsafe { memory.free_unowned(raw as CUgraphExec) };
                Ok(Ready::Yes)
            });
        }
        nodes.sort_unstable();
        exec.source = Some((self.share(), nodes));
        Ok(exec)
    }
}
