//! Chooses between plain launches, a new graph and a patched one.

use std::collections::HashSet;

use cuda_sys::driver::cuMemcpyAsync;

use super::replay::Replay;
use super::sequence::{Sequence, Step, Work, unpack};
use super::{Batch, Seen};
use crate::{CaptureStatus, Result, Stream};

impl Batch {
    /// Queues the work added since the last submission on `stream`, and empties the batch, on
    /// failure too. Into a capturing stream it goes as plain launches.
    ///
    /// A step that the driver refuses gives the error that it would give alone. The steps before it
    /// have been queued, and those after it have not.
    ///
    /// # Safety
    /// Each launch, fill and copy meets the contract of the same call on a stream, from when it was
    /// added until it has finished. Work in different lanes between two joins does not conflict.
    #[track_caller]
    pub unsafe fn submit(&mut self, stream: &Stream) -> Result<()> {
        // SAFETY: the caller's promise.
        let result = unsafe { self.send(stream) };
        self.open.clear();
        if self.kernels.len() >= self.prune_at {
            self.prune();
        }
        result
    }

    /// # Safety
    /// As [`Self::submit`].
    #[track_caller]
    unsafe fn send(&mut self, stream: &Stream) -> Result<()> {
        stream.require_context("batch", "batch", &self.context)?;
        let _scope = stream.enter("batch")?;
        if self.open.values.is_empty() {
            return Ok(());
        }
        if stream.capture_status()? == CaptureStatus::None && self.recall(stream.raw().addr()) {
            // SAFETY: the caller's promise, and the scope holds the context.
            if let Some(replay) = unsafe { self.refresh() } {
                // SAFETY: the caller's promise, and the graph now holds exactly this work.
                return unsafe { replay.exec.launch(stream) };
            }
        }
        self.stats.plain += 1;
        for step in self.open.steps(&self.kernels) {
            let Step::Work(work, _) = step else { continue };
            // SAFETY: the caller's promise. The arguments were recorded with the kernel's sizes.
            unsafe {
                match work {
                    Work::Launch { kernel, values } => {
                        let config = unpack(kernel, values, &mut self.args);
                        kernel.launch(stream, &config, self.args.as_ptr())
                    }
                    Work::Fill(fill) => {
                        stream.enqueue("cuMemsetAsync", [], |raw| fill.enqueue(raw))
                    }
                    Work::Copy { to, from, size } => stream
                        .enqueue("cuMemcpyAsync", [], |raw| cuMemcpyAsync(to, from, size, raw)),
                }
            }?;
        }
        Ok(())
    }

    /// Brings the open sequence to the front of those seen, and returns whether it was among them.
    fn recall(&mut self, stream: usize) -> bool {
        let found = self
            .seen
            .iter()
            .position(|seen| seen.stream == stream && seen.shape == self.open.shape);
        if found.is_none() && self.seen.len() < self.capacity {
            self.seen.push(Seen::default());
        }
        let Some(index) = found.or(self.seen.len().checked_sub(1)) else { return false };
        self.seen[..=index].rotate_right(1);
        if found.is_none() {
            let front = &mut self.seen[0];
            (front.stream, front.replay, front.refusals) = (stream, None, 0);
            front.shape.clone_from(&self.open.shape);
        }
        found.is_some()
    }

    /// The front sequence's graph, up to date. If the driver won't make one, plain launches either
    /// work or say why not, so its error is not kept.
    ///
    /// # Safety
    /// As [`Replay::build`], after [`Self::recall`] has found the open sequence.
    unsafe fn refresh(&mut self) -> Option<&mut Replay> {
        let Self { context, open, seen, kernels, args, stats, .. } = self;
        let Seen { replay: slot, refusals, .. } = &mut seen[0];
        // SAFETY: the caller's promise.
        let count = match slot.as_mut().map(|replay| unsafe { replay.patch(open, kernels, args) }) {
            Some(Ok(patched)) => {
                stats.hits += 1;
                stats.patched_nodes += patched;
                return slot.as_mut();
            }
            Some(Err(_)) => &mut stats.rebuilds,
            // A failed build costs more than the plain launches, so the tries grow rarer.
            None if *refusals != 0 && !refusals.is_power_of_two() => {
                *refusals = refusals.wrapping_add(1);
                return None;
            }
            None => &mut stats.builds,
        };
        // SAFETY: the caller's promise.
        *slot = unsafe { Replay::build(context, open, kernels, args) }.ok();
        *count += u64::from(slot.is_some());
        *refusals = if slot.is_some() { 0 } else { *refusals + 1 };
        slot.as_mut()
    }

    /// Lets go of the kernels that no remembered sequence names.
    #[cold]
    fn prune(&mut self) {
        let named: HashSet<_> =
            self.seen.iter().flat_map(|seen| Sequence::kernel_ids(&seen.shape)).collect();
        self.kernels.retain(|id, _| named.contains(id));
        self.prune_at = 2 * self.kernels.len() + 16;
        self.known.fill(0);
    }
}
