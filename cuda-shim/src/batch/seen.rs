//! The sequences that a batch remembers, and their graphs.

use std::mem;

use super::Batch;
use super::budget::Budget;
use super::changes::ChangeHistory;
use super::patcher::Patcher;
use super::replay::{Replay, Submission};
use super::sequence::copy_words;
use super::topology::Style;
use crate::stream::StreamKey;

/// The most graphs that the device patches for one sequence, so that a restless one leaves room for others.
pub(super) const DEVICE_GRAPHS: u8 = 3;

#[derive(Default)]
pub(super) struct Seen {
    pub(super) shape: Vec<u64>,
    /// One graph's launches run in order, so sharing it would tie two streams together.
    stream: StreamKey,
    /// Until it has, the fields below are untouched.
    has_repeated: bool,
    pub(super) replay: Option<Replay>,
    pub(super) history: ChangeHistory,
    /// While the device patches its graph, a copy of `shape` for [`Retired`].
    pub(super) spare_shape: Vec<u64>,
    /// How many graphs that the device patches it has had. A refusal of one uses them all up.
    pub(super) device_graphs: u8,
    /// How many times in a row the driver has refused to build the graph.
    pub(super) refusals: u32,
    /// What building the graph cost, less what its replays have saved, as the [`Budget`] counts.
    pub(super) unpaid: u64,
    /// How many steps it has sent plain for want of a budget, since it last had a graph.
    pub(super) waited: u64,
}

pub(super) struct Retired {
    _replay: Replay,
    /// It names the kernels to keep loaded.
    pub(super) shape: Vec<u64>,
}

impl Batch {
    /// Brings the open sequence to the front of those seen, and returns whether it was among them.
    #[inline(always)]
    pub(super) fn recall(&mut self, stream: StreamKey) -> bool {
        let shape = &self.open.shape;
        let glance = shape.first().map_or(0, |first| first.rotate_left(32) ^ shape.len() as u64);
        // One pass both searches and moves each entry back, up to the one that is found or else the last.
        let Some((front, rest)) = self.seen.split_first_mut() else {
            return self.remember(glance, stream);
        };
        let is_it = |(its, seen): &(u64, Box<Seen>)| {
            *its == glance && seen.stream == stream && seen.shape == *shape
        };
        let mut rest = rest.iter_mut();
        while !is_it(front) {
            match rest.next() {
                Some(next) => mem::swap(front, next),
                None => return self.remember(glance, stream),
            }
        }
        front.1.has_repeated = true;
        true
    }

    /// Makes the open sequence the front one, which is now the least recently used. Returns false.
    #[inline(always)]
    fn remember(&mut self, glance: u64, stream: StreamKey) -> bool {
        if self.seen.len() < self.options.sequences {
            self.add_place();
        }
        if let Some((its, front)) = self.seen.first_mut() {
            if front.has_repeated {
                front.forget(&mut self.retired, &mut self.budget);
            }
            // With no room it stays empty, which no sequence with work matches.
            let _ = copy_words(&mut front.shape, &self.open.shape);
            (*its, front.stream) = (glance, stream);
        }
        false
    }

    /// Sends the front sequence to the back, and puts an empty one in its place.
    #[cold]
    fn add_place(&mut self) {
        if self.seen.try_reserve(1).is_ok() {
            let last = self.seen.len();
            self.seen.push(Default::default());
            self.seen.swap(0, last);
        }
    }
}

impl Seen {
    /// Whether it has no graph and may not have one yet, in which case its `steps` go out plain.
    pub(super) fn must_wait(&mut self, budget: &Budget, steps: usize) -> bool {
        let must_wait = self.replay.is_none() && !budget.allows_a_graph_after(steps, self.waited);
        self.waited += if must_wait { steps as u64 } else { 0 };
        must_wait
    }

    /// Makes the place ready for another sequence.
    fn forget(&mut self, retired: &mut Vec<Retired>, budget: &mut Budget) {
        self.retire(retired, budget);
        *self = Self { shape: mem::take(&mut self.shape), ..Self::default() };
    }

    /// Lets go of the graph, without waiting for the GPU.
    pub(super) fn retire(&mut self, retired: &mut Vec<Retired>, budget: &mut Budget) {
        budget.write_off(mem::take(&mut self.unpaid));
        if let Some(replay) = self.replay.take().filter(Replay::is_patched_by_device) {
            retired.push(Retired { _replay: replay, shape: mem::take(&mut self.spare_shape) });
        }
    }

    /// Builds the quickest graph that the driver takes, if it takes any.
    ///
    /// # Safety
    /// As [`Replay::build`].
    pub(super) unsafe fn build(&mut self, work: &mut Submission<'_>, patcher: Option<Patcher>) {
        let style = match patcher {
            Some(patcher) => Style::Patched(patcher),
            None if work.sequence.branches() => Style::Tied,
            None => Style::Plain,
        };
        // SAFETY: the caller's promise.
        let mut build = |style| unsafe { Replay::build(work, &self.history, style) }.ok();
        self.replay = build(style);
        self.device_graphs += u8::from(patcher.is_some() && self.replay.is_some());
        if self.replay.is_none() && !matches!(style, Style::Plain) {
            self.replay = build(Style::Plain);
            if patcher.is_some() && self.replay.is_some() {
                self.device_graphs = DEVICE_GRAPHS;
            }
        }
        self.refusals = if self.replay.is_some() { 0 } else { self.refusals + 1 };
    }
}
