//! The graph of one sequence: building it, and patching the nodes whose values changed.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::{mem, ptr};

use cuda_sys::driver::*;

use super::sequence::{Kernels, Sequence, Step, Work, unpack};
use crate::error::call;
use crate::graph::kernel_node;
use crate::{Context, Graph, GraphExec, Node, Result, Status};

/// Beyond this many ends, a join is one empty node, not an edge from each to every next step.
const WIDEST_JOIN: usize = 8;

pub(super) struct Replay {
    pub(super) exec: GraphExec,
    /// One for each piece of work, in order.
    nodes: Vec<Node>,
    /// What the executable graph holds now.
    values: Vec<u64>,
}

enum Parameters {
    Kernel(CUDA_KERNEL_NODE_PARAMS),
    Fill(CUDA_MEMSET_NODE_PARAMS),
    Copy(CUDA_MEMCPY3D),
}

#[inline(always)]
fn parameters(work: Work<'_>, args: &mut Vec<*mut c_void>) -> Parameters {
    match work {
        Work::Launch { kernel, values } => {
            let config = unpack(kernel, values, args);
            Parameters::Kernel(kernel_node(kernel.raw, &config, args))
        }
        Work::Fill(fill) => Parameters::Fill(CUDA_MEMSET_NODE_PARAMS {
            dst: fill.address,
            pitch: 0,
            value: fill.value,
            elementSize: fill.unit as u32,
            width: fill.count,
            height: 1,
        }),
        Work::Copy { to, from, size } => Parameters::Copy(CUDA_MEMCPY3D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: from,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: to,
            WidthInBytes: size,
            Height: 1,
            Depth: 1,
            ..Default::default()
        }),
    }
}

impl Replay {
    /// # Safety
    /// `context` is alive and current, and so is everything that the sequence uses.
    pub(super) unsafe fn build(
        context: &Context,
        sequence: &Sequence,
        kernels: &Kernels,
        args: &mut Vec<*mut c_void>,
    ) -> Result<Self> {
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the new graph is ours alone.
        let mut graph = unsafe {
            call!(cuGraphCreate(&mut raw, 0))?;
            Graph::from_raw(context, raw)
        };
        // The last node of each lane since the latest join, and the nodes that the join waits for.
        let (mut ends, mut joined) = (BTreeMap::<u32, CUgraphNode>::new(), Vec::new());
        let (mut lane, mut nodes) = (0, Vec::new());
        for step in sequence.steps(kernels) {
            let mut node = ptr::null_mut();
            match step {
                Step::Lane(next) => lane = next,
                Step::Join => {
                    lane = 0;
                    if !ends.is_empty() {
                        joined = mem::take(&mut ends).into_values().collect();
                    }
                    if joined.len() > WIDEST_JOIN {
                        // SAFETY: the nodes are this graph's.
                        unsafe {
                            call!(cuGraphAddEmptyNode(
                                &mut node,
                                raw,
                                joined.as_ptr(),
                                joined.len()
                            ))
                        }?;
                        joined = vec![node];
                    }
                }
                Step::Work(work, _) => {
                    let after = ends.get(&lane).map_or(&joined[..], std::slice::from_ref);
                    let (count, after) =
                        (after.len(), after.first().map_or(ptr::null(), |_| after.as_ptr()));
                    // SAFETY: the caller's promise, and the nodes are this graph's.
                    unsafe {
                        match parameters(work, args) {
                            Parameters::Kernel(it) => {
                                call!(cuGraphAddKernelNode(&mut node, raw, after, count, &it))
                            }
                            Parameters::Fill(it) => call!(cuGraphAddMemsetNode(
                                &mut node,
                                raw,
                                after,
                                count,
                                &it,
                                context.raw()
                            )),
                            Parameters::Copy(it) => call!(cuGraphAddMemcpyNode(
                                &mut node,
                                raw,
                                after,
                                count,
                                &it,
                                context.raw()
                            )),
                        }
                    }?;
                    ends.insert(lane, node);
                    nodes.push(Node::from_raw(node));
                }
            }
        }
        Ok(Self { exec: graph.instantiate()?, nodes, values: sequence.values.clone() })
    }

    /// Brings the graph up to date with `sequence`, whose values it may take, and returns how many
    /// nodes that took. After an error it is partly patched, and must be dropped.
    ///
    /// # Safety
    /// As [`Self::build`], and the sequence has the shape that this was built from.
    pub(super) unsafe fn patch(
        &mut self,
        sequence: &mut Sequence,
        kernels: &Kernels,
        args: &mut Vec<*mut c_void>,
    ) -> Result<u64> {
        if self.values == sequence.values {
            return Ok(0);
        }
        let (exec, context) = (self.exec.raw(), self.exec.context().raw());
        let (mut nodes, mut patched) = (self.nodes.iter(), 0);
        for step in sequence.steps(kernels) {
            let Step::Work(work, range) = step else { continue };
            let Some(node) = nodes.next().map(|node| node.raw()) else { break };
            // From the end, since arguments change more often than the configuration before them.
            if self.values[range.clone()].iter().rev().eq(sequence.values[range].iter().rev()) {
                continue;
            }
            // SAFETY: the caller's promise. The executable keeps the node's graph, and nobody else has it.
            let status = unsafe {
                match parameters(work, args) {
                    Parameters::Kernel(it) => cuGraphExecKernelNodeSetParams(exec, node, &it),
                    Parameters::Fill(it) => {
                        cuGraphExecMemsetNodeSetParams(exec, node, &it, context)
                    }
                    Parameters::Copy(it) => {
                        cuGraphExecMemcpyNodeSetParams(exec, node, &it, context)
                    }
                }
            };
            status.check("cuGraphExecNodeSetParams")?;
            patched += 1;
        }
        mem::swap(&mut self.values, &mut sequence.values);
        Ok(patched)
    }
}
