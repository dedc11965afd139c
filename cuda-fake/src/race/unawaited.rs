//! The copies that have run, and that the host has yet to wait for.
//!
//! One might as well have run later, so its memory must stay as it is until the wait.

use std::collections::VecDeque;

use crate::race::clock::Clock;
use crate::race::record::Record;
use crate::race::watch::Watch;

/// How many are kept.
const MOST: usize = 1024;

/// One end of a copy, and its bytes.
pub type Watched = (Record, Watch);

#[derive(Default)]
pub struct Unawaited {
    /// Each lane's are in order, so a wait need not look past the first that it does not cover.
    lanes: VecDeque<(usize, VecDeque<Watched>)>,
    count: usize,
}

impl Unawaited {
    /// Adds a copy, and returns an old one if there are then too many.
    pub fn add(&mut self, copy: Watched) -> Option<Watched> {
        let lane = copy.0.op.clock.stamp().lane;
        match self.lanes.iter_mut().rfind(|(its, _)| *its == lane) {
            Some((_, copies)) => copies.push_back(copy),
            None => self.lanes.push_back((lane, [copy].into())),
        }
        if self.count < MOST {
            self.count += 1;
            return None;
        }
        let oldest = self.lanes[0].1.pop_front();
        if self.lanes[0].1.is_empty() {
            self.lanes.pop_front();
        }
        oldest
    }

    /// Gives up those that are in `clock`.
    pub fn take_known(&mut self, clock: &Clock, mut take: impl FnMut(Watched)) {
        self.lanes.retain_mut(|(_, copies)| {
            let known = copies.iter().take_while(|it| clock.knows(it.0.op.clock.stamp())).count();
            copies.drain(..known).for_each(&mut take);
            self.count -= known;
            !copies.is_empty()
        });
    }
}
