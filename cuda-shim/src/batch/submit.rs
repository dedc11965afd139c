//! Chooses between plain launches, a new graph and a patched one.

use std::collections::HashSet;
use std::mem;
use std::sync::Arc;

use cuda_sys::driver::{CU_LIMIT_STACK_SIZE, cuCtxGetLimit};

use super::budget::Budget;
use super::changes::Change;
use super::replay::{Replay, Submission};
use super::seen::DEVICE_GRAPHS;
use super::sequence::{Sequence, copy_words};
use super::steps::Work;
use super::{Batch, CALL, KNOWN, Miss, Patching, patch_table};
use crate::context::scope::Scope;
use crate::error::{host_room, refuse};
use crate::stream::Turn;
use crate::{CaptureStatus, Result, Status, Stream};

/// The current context's stack size. A graph faults if that has been lowered since it was built.
#[track_caller]
pub(super) fn stack_size() -> Result<usize> {
    let mut size = 0;
    // SAFETY: the pointer is to a local.
    unsafe { cuCtxGetLimit(&mut size, CU_LIMIT_STACK_SIZE) }.check("cuCtxGetLimit")?;
    Ok(size)
}

impl Batch {
    /// Queues the work added since the last submission on `stream`, and empties the batch, on
    /// failure too. Into a capturing stream, and under `CUSHIM_STRICT=1`, it goes as plain launches.
    ///
    /// A step that the driver refuses gives the error that it would give alone. The steps before it
    /// have been queued, and those after it have not.
    ///
    /// # Safety
    /// Each step meets the contract of the same call on a stream, from when it was added until it has
    /// finished, and its events are still alive. Work in different lanes does not conflict, unless a
    /// join or a [wait](Self::wait) orders it.
    #[track_caller]
    pub unsafe fn submit(&mut self, stream: &Stream) -> Result<()> {
        if self.is_in_step {
            refuse!(InvalidArgument, CALL, "a library step's function can't submit its own batch");
        }
        // SAFETY: the caller's promise.
        let result = unsafe { self.send(stream) };
        self.discard();
        if self.kernels.len() >= self.prune_at {
            self.prune();
        }
        result
    }

    /// # Safety
    /// As [`Self::submit`].
    #[track_caller]
    unsafe fn send(&mut self, stream: &Stream) -> Result<()> {
        stream.require_context(CALL, "batch", &self.context)?;
        // This is `enter` without its scope, which not every submission needs.
        stream.state().verify(CALL, "stream")?;
        self.context.release_without_waiting();
        self.follow_attributes();
        if let Some(error) = self.refusal.take() {
            return Err(error.at(std::panic::Location::caller()));
        }
        if self.open.values.is_empty() {
            return Ok(());
        }
        let miss = if stream.capture_status()? != CaptureStatus::None {
            Miss::Capturing
        } else if stream.state().is_strict() {
            // A graph's fault could not name its kernel.
            Miss::Strict
        } else if !self.recall(stream.key()) {
            Miss::NewSequence
        } else if self.seen[0].1.must_wait(&self.budget, self.open.shape.len()) {
            Miss::Unprofitable
        } else {
            // SAFETY: the context has just been seen to be alive.
            let _scope = unsafe { self.enter_for_graphs(stream) }?;
            // SAFETY: the caller's promise, and the scope holds the context.
            let miss = unsafe { self.refresh(stream, stack_size()?) };
            self.last_miss = miss;
            if let Some(replay) = &mut self.seen[0].1.replay {
                // SAFETY: the caller's promise, and the graph now holds exactly this work.
                return unsafe { replay.exec.launch(stream) };
            }
            miss.unwrap_or(Miss::GraphRefused)
        };
        self.last_miss = Some(miss);
        self.stats.plain += 1;
        self.budget.note_plain(self.open.shape.len());
        // SAFETY: the caller's promise.
        unsafe { self.send_plain(stream, miss) }
    }

    /// Makes the context current that `stream`'s graphs are built and patched in. A kernel node runs on
    /// the multiprocessors of that context, whichever stream launches it.
    ///
    /// # Safety
    /// The stream's context is alive.
    #[track_caller]
    pub(super) unsafe fn enter_for_graphs<'a>(
        &mut self,
        stream: &'a Stream,
    ) -> Result<(Scope, Turn<'a>)> {
        let Some(green) = stream.green() else {
            // SAFETY: the caller's promise.
            return Ok((unsafe { Scope::new(self.context.raw()) }?, None));
        };
        if !self.green_contexts.iter().any(|known| known.id == green.id) {
            host_room(CALL, self.green_contexts.try_reserve(1))?;
            self.green_contexts.push(Arc::clone(green));
        }
        // SAFETY: a stream's green context lives as long as the stream.
        unsafe { green.enter() }
    }

    /// Brings the front sequence's graph up to date, or leaves it with none, and says why unless that is a replay.
    /// If the driver won't make a graph, plain launches either work or say why not, so its error is not kept.
    ///
    /// # Safety
    /// As [`Replay::build`], after [`Self::recall`] has found the open sequence.
    #[inline(never)]
    unsafe fn refresh(&mut self, stream: &Stream, stack_size: usize) -> Option<Miss> {
        let Self { open, seen, retired, captures, budget, options, kernels, args, stats, .. } =
            self;
        let (sequences, seen, length) = (seen.len(), &mut seen[0].1, open.shape.len());
        let mut work = Submission { stream, sequence: open, kernels, captures, args, stack_size };
        // Each graph that the device patches stays until the batch goes, so their number is bounded.
        let patcher = self.patcher.filter(|_| retired.len() < options.sequences);
        let is_due = patcher.is_some()
            && seen.device_graphs < DEVICE_GRAPHS
            && seen.history.is_due()
            && budget.allows_a_graph();
        let miss = match &mut seen.replay {
            Some(replay) if replay.is_outdated(stack_size) => Miss::Outdated,
            Some(_) if is_due => Miss::MovedToDevice,
            // SAFETY: the caller's promise.
            Some(replay) => match unsafe { replay.patch(&mut work, &mut seen.history) } {
                Some(patched) => {
                    stats.hits += 1;
                    stats.patched_nodes += patched.by_host + patched.by_device;
                    stats.device_patched_nodes += patched.by_device;
                    budget.note_replay(length, &mut seen.unpaid);
                    return None;
                }
                None => Miss::Unpatchable,
            },
            None if work.sequence.allocates() => return Some(Miss::Allocates),
            // A failed build costs more than the plain launches, so the tries grow rarer.
            None if seen.refusals != 0 && !seen.refusals.is_power_of_two() => {
                seen.refusals = seen.refusals.wrapping_add(1);
                return Some(Miss::GraphRefused);
            }
            None => Miss::FirstRepeat,
        };
        // A launch that changes its block must not cost the others their place on the device.
        seen.device_graphs -= u8::from(mem::take(&mut seen.history.has_lost_a_node));
        let is_allowed = budget.allows_a_graph_after(length, seen.waited);
        // A sequence that the device has patched goes back to it, and need not earn that again.
        let stays = seen.replay.as_ref().is_some_and(Replay::is_patched_by_device);
        seen.retire(retired, budget);
        seen.waited = if is_allowed { 0 } else { seen.waited + length as u64 };
        if !is_allowed {
            return Some(Miss::Unprofitable);
        }
        let always = options.patching == Patching::Device;
        let is_chain = work.sequence.is_chain();
        let first = work.sequence.work(kernels).map(|work| match work {
            Work::Launch(launch) if is_chain && patch_table::fits(launch) => match always {
                true => Change::Patchable,
                false => Change::Nothing,
            },
            _ => Change::Other,
        });
        if seen.history.start(length, first).is_err() {
            return Some(Miss::GraphRefused);
        }
        // Putting a graph aside can't fail, so the room for that is made now.
        let patcher = patcher.filter(|_| {
            (always || is_due || stays)
                && seen.device_graphs < DEVICE_GRAPHS
                && seen.history.any(Change::Patchable)
                && retired.try_reserve(sequences).is_ok()
                && copy_words(&mut seen.spare_shape, &seen.shape).is_ok()
        });
        // SAFETY: the caller's promise.
        unsafe { seen.build(&mut work, patcher) };
        if seen.replay.is_none() {
            return Some(Miss::GraphRefused);
        }
        *if miss == Miss::FirstRepeat { &mut stats.builds } else { &mut stats.rebuilds } += 1;
        seen.unpaid = Budget::cost_of_a_graph(length);
        Some(miss)
    }

    /// Lets go of the kernels that no remembered sequence or chain names.
    #[cold]
    fn prune(&mut self) {
        let mut named = HashSet::new();
        if named.try_reserve(self.kernels.len()).is_err() {
            return;
        }
        let seen = self.seen.iter().map(|(_, seen)| &seen.shape);
        for shape in seen.chain(self.retired.iter().map(|retired| &retired.shape)) {
            Sequence::kernel_ids(shape).for_each(|id| _ = named.insert(id));
        }
        self.chains.kernel_ids().for_each(|id| _ = named.insert(id));
        self.kernels.retain(|id, _| named.contains(id));
        self.prune_at = 2 * self.kernels.len() + KNOWN;
        self.known.fill(0);
    }
}
