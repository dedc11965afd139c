//! Doing queued work.

use std::ops::Range;
use std::ptr;
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Error, Result, invalid};
use crate::findings::say;
use crate::state::block::Access;
use crate::state::graph::index_of;
use crate::state::kernel::{Invocation, Patch};
use crate::state::work::{End, Fill, Node, Operation, Replay, Transfer, Work, is_chain};

fn patch(graph: &mut [Node], patch: &Patch) -> Result {
    match &mut graph[index_of(graph, patch.node)?] {
        Node { operation: Operation::Kernel(kernel), device_updatable: true, .. } => {
            Arc::make_mut(kernel).apply(patch)
        }
        _ => Err(invalid!("it patched a node that is not device-updatable")),
    }
}

impl Driver {
    pub fn execute(&mut self, work: &Work) {
        match work {
            Work::Operation(operation) => self.operate(operation, None),
            Work::Graph(replay, part) => {
                let mut replay = replay.lock().unwrap_or_else(PoisonError::into_inner);
                self.replay(&mut replay, part.clone());
            }
            Work::Timestamp(time) => drop(time.set(Instant::now())),
            // It may have been freed some other way since, and its address reused.
            Work::Allocate(address, id) | Work::Free(address, id)
                if self.memory.find(*address).is_none_or(|block| block.id != *id) => {}
            Work::Allocate(address, _) => self.memory.mark_allocated(*address),
            Work::Free(address, _) => self.memory.free(*address),
            Work::Callback(_) => unreachable!("only the worker runs callbacks"),
        }
    }

    fn replay(&mut self, replay: &mut Replay, part: Range<usize>) {
        self.as_part(&replay.nodes.clone(), part.clone(), |driver| driver.run_nodes(replay, part));
    }

    /// Runs some of a graph's nodes in a seeded order that respects its edges. Those before them
    /// have run.
    fn run_nodes(&mut self, replay: &mut Replay, part: Range<usize>) {
        let nodes = replay.nodes.clone();
        let mut run = |driver: &mut Self, index: usize| {
            let operation = replay.nodes[index].operation.clone();
            driver.as_node(&nodes, index, |driver| driver.operate(&operation, Some(replay)));
        };
        if is_chain(&nodes) {
            return part.for_each(|index| run(self, index));
        }
        let mut waiting = vec![0; nodes.len()];
        let mut dependents = vec![Vec::new(); nodes.len()];
        for index in part.clone() {
            for &earlier in nodes[index].after.iter().filter(|earlier| part.contains(earlier)) {
                waiting[index] += 1;
                dependents[earlier].push(index);
            }
        }
        let mut ready: Vec<_> = part.filter(|index| waiting[*index] == 0).collect();
        while !ready.is_empty() {
            let index = ready.swap_remove(self.queues.random.below(ready.len()));
            run(self, index);
            for &later in &dependents[index] {
                waiting[later] -= 1;
                ready.extend((waiting[later] == 0).then_some(later));
            }
        }
    }

    fn operate(&mut self, operation: &Operation, graph: Option<&mut Replay>) {
        if self.fault.is_some() {
            return;
        }
        let illegal = |error: Error| error.with_code(CUDA_ERROR_ILLEGAL_ADDRESS);
        let priority = graph.as_ref().and_then(|graph| graph.priority);
        self.note_operation(operation);
        let outcome = match operation {
            Operation::Nothing | Operation::Record(_) | Operation::Wait(_) => Ok(()),
            Operation::Host(_) => unreachable!("it is queued as a callback"),
            Operation::Value(value) => self.run_value(value).map_err(illegal),
            Operation::Child(nodes, _) => {
                let mut child = Replay { nodes: nodes.clone(), priority, _kept: Vec::new() };
                return self.replay(&mut child, 0..nodes.len());
            }
            Operation::Allocate(address) => return self.memory.mark_allocated(**address),
            Operation::Free(address) => return self.memory.free(**address),
            Operation::Kernel(kernel) => self.run_kernel(kernel, priority).and_then(|patches| {
                let nodes = match graph {
                    Some(graph) if !patches.is_empty() => &mut Arc::make_mut(&mut graph.nodes)[..],
                    _ => &mut [],
                };
                let applied = patches.iter().try_for_each(|it| patch(nodes, it));
                applied.map_err(|error| error.with_code(CUDA_ERROR_LAUNCH_FAILED))
            }),
            Operation::Copy(copy) => self.copy(copy).map_err(illegal),
            Operation::Fill(fill) => self.fill(fill).map_err(illegal),
        };
        self.note_operation_ended(operation);
        if let Err(error) = outcome {
            let place = match operation {
                Operation::Kernel(kernel) => format!("kernel {:?}", kernel.entry.name),
                Operation::Fill(_) => "a queued fill".into(),
                Operation::Value(_) => "a queued write or wait of a value".into(),
                _ => "a queued copy".into(),
            };
            if error.misuse.is_none() {
                say!("{:?} in {place}: {}", error.code, error.text);
            }
            self.fault = Some(self.record(&place, error));
        }
    }

    fn run_kernel(&mut self, kernel: &Invocation, priority: Option<i32>) -> Result<Vec<Patch>> {
        self.modules.get(kernel.module).map_err(|e| e.with_code(CUDA_ERROR_LAUNCH_FAILED))?;
        if kernel.kernel.is_none() {
            *self.findings.missing_kernels.entry(kernel.entry.name.clone()).or_default() += 1;
        }
        kernel.run(self, priority)
    }

    fn copy(&self, copy: &Transfer) -> Result {
        let bytes = |end: &End, access| match end.pageable {
            true => Ok(end.rows.address as *mut u8),
            false => self.touch(end.rows.address, end.span(copy.size()), access),
        };
        let (to, from) = (bytes(&copy.to, Access::Write)?, bytes(&copy.from, Access::Read)?);
        for (to_row, from_row) in copy.offsets(copy.to).zip(copy.offsets(copy.from)) {
            // SAFETY: driver memory was just checked for all rows, and the program answers for
            // pageable memory.
            unsafe { ptr::copy(from.add(from_row), to.add(to_row), copy.width) };
        }
        Ok(())
    }

    fn fill(&self, fill: &Fill) -> Result {
        let span = fill.to.span(fill.width, fill.height);
        let to = self.touch(fill.to.address, span, Access::Write)?;
        for row in 0..fill.height {
            // SAFETY: all rows were just checked, and each is a whole number of elements, not 0.
            unsafe {
                let row = to.add(row * fill.to.pitch);
                ptr::copy_nonoverlapping(fill.value.to_le_bytes().as_ptr(), row, fill.element);
                let mut done = fill.element;
                while done < fill.width {
                    let more = done.min(fill.width - done);
                    ptr::copy_nonoverlapping(row, row.add(done), more);
                    done += more;
                }
            }
        }
        Ok(())
    }
}
