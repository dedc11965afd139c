//! The graph of one sequence: building it, and patching the nodes whose values changed.

use std::ffi::c_void;
use std::mem;

use cuda_sys::driver::*;

use super::habits::{Habit, Habits};
use super::sequence::{Kernels, Sequence, Step, Work, same_config, unpack};
use super::sheets::{Sheets, Slot};
use super::topology::{Parameters, Style, Topology};
use crate::error::call;
use crate::graph::kernel_node;
use crate::{GraphExec, Node, Result, Stream};

pub(super) struct Replay {
    pub(super) exec: GraphExec,
    /// One for each piece of work, in order, with its slot if the device patches it.
    nodes: Vec<(Node, Option<Slot>)>,
    sheets: Option<Sheets>,
    /// What the executable graph holds now.
    values: Vec<u64>,
}

/// The work that a graph is built or patched for.
pub(super) struct Submission<'a> {
    pub(super) stream: &'a Stream,
    pub(super) sequence: &'a mut Sequence,
    pub(super) kernels: &'a Kernels,
    /// Room for one launch's argument pointers.
    pub(super) args: &'a mut Vec<*mut c_void>,
}

/// How many nodes were patched, and by which side.
#[derive(Default)]
pub(super) struct Patched {
    pub(super) by_host: u64,
    pub(super) by_device: u64,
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
    /// If the style has a patcher, it patches the launches whose habit is [`Habit::Arguments`].
    ///
    /// # Safety
    /// The stream's context is alive and current, and so is everything that the sequence uses.
    pub(super) unsafe fn build(
        Submission { stream, sequence, kernels, args }: &mut Submission<'_>,
        habits: &Habits,
        style: Style,
    ) -> Result<Self> {
        let mut sheets = None;
        let slot = |(index, (work, _))| match (work, style) {
            (Work::Launch { kernel, .. }, Style::Patched(patcher))
                if habits.of(index) == Habit::Arguments =>
            {
                Some(sheets.get_or_insert_with(|| Sheets::new(patcher)).reserve(kernel))
            }
            _ => None,
        };
        let slots: Vec<_> = sequence.work(kernels).enumerate().map(slot).collect();

        let (mut topology, mut nodes) = (Topology::new(stream.context(), style)?, Vec::new());
        if let Some(sheets) = &mut sheets {
            // SAFETY: the caller's promise.
            unsafe { sheets.open(&mut topology) }?;
        }
        for step in sequence.steps(kernels) {
            match step {
                Step::Lane(lane) => topology.lane(lane),
                Step::Join => topology.join()?,
                Step::Work(work, _) => {
                    // SAFETY: the caller's promise.
                    let node = unsafe { topology.add(&parameters(work, args)) }?;
                    nodes.push((Node::from_raw(node), slots[nodes.len()]));
                }
            }
        }
        // Only now, so that the graph of a sequence with a bad step is dropped without a wait.
        for ((work, _), &(node, slot)) in sequence.work(kernels).zip(&nodes) {
            if let (Work::Launch { kernel, values }, Some(slot), Some(sheets)) =
                (work, slot, &mut sheets)
            {
                // SAFETY: the node and the slot were made for this launch.
                unsafe { sheets.attach(slot, kernel, node.raw()) }?;
                sheets.write(slot, kernel, values);
            }
        }
        let exec = topology.instantiate()?;
        if let Some(sheets) = &mut sheets {
            // SAFETY: the caller's promise, and the executable is ours alone. Without the upload,
            // the first launch could send a node after the patcher had written to it.
            unsafe {
                sheets.flush(exec.raw())?;
                call!(cuGraphUpload(exec.raw(), stream.raw()))?;
            }
        }
        Ok(Self { exec, nodes, sheets, values: sequence.values.clone() })
    }

    /// Whether the device patches it. Dropping such a graph waits for all the context's work.
    pub(super) fn is_patched_by_device(&self) -> bool {
        self.sheets.is_some()
    }

    /// Brings the graph up to date with the submission, whose values it may take. `None` means
    /// that it can't be, and may be partly patched, so it must not be launched again.
    ///
    /// # Safety
    /// As [`Self::build`], and the sequence has the shape that this was built from.
    pub(super) unsafe fn patch(
        &mut self,
        Submission { sequence, kernels, args, .. }: &mut Submission<'_>,
        habits: &mut Habits,
    ) -> Option<Patched> {
        let mut patched = Patched::default();
        if self.values == sequence.values {
            habits.spend(0);
            return Some(patched);
        }
        let (exec, context) = (self.exec.raw(), self.exec.context().raw());
        let (mut movable, mut refused) = (0, false);
        for (index, ((work, range), &(node, slot))) in
            sequence.work(kernels).zip(&self.nodes).enumerate()
        {
            let (old, new) = (&self.values[range.clone()], &sequence.values[range]);
            // From the end, since arguments change more often than the configuration before them.
            if old.iter().rev().eq(new.iter().rev()) {
                continue;
            }
            let change = match (work, slot, &mut self.sheets) {
                (Work::Launch { kernel, .. }, Some(slot), Some(sheets))
                    if same_config(old, new) =>
                {
                    sheets.write(slot, kernel, new);
                    patched.by_device += 1;
                    continue;
                }
                (Work::Launch { .. }, ..) if same_config(old, new) => Habit::Arguments,
                _ => Habit::Other,
            };
            movable += usize::from(habits.note(index, change) == Habit::Arguments);
            // After a refusal the loop goes on, so that the next graph knows every habit.
            // SAFETY: the caller's promise. The executable keeps the node's graph, and nobody else has it.
            refused = refused
                || slot.is_some()
                || CUDA_SUCCESS
                    != unsafe {
                        match parameters(work, args) {
                            Parameters::Kernel(it) => {
                                cuGraphExecKernelNodeSetParams(exec, node.raw(), &it)
                            }
                            Parameters::Fill(it) => {
                                cuGraphExecMemsetNodeSetParams(exec, node.raw(), &it, context)
                            }
                            Parameters::Copy(it) => {
                                cuGraphExecMemcpyNodeSetParams(exec, node.raw(), &it, context)
                            }
                        }
                    };
            patched.by_host += 1;
        }
        // SAFETY: as above.
        if refused || self.sheets.as_mut().is_some_and(|all| unsafe { all.flush(exec) }.is_err()) {
            return None;
        }
        habits.spend(movable);
        mem::swap(&mut self.values, &mut sequence.values);
        Some(patched)
    }
}
