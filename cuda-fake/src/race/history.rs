//! The last accesses to each byte of an allocation.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::race::area::overlap;
use crate::race::record::{Latest, Record, Use};

/// The last write to some bytes, and what has used them since.
#[derive(Clone, Default, PartialEq)]
pub struct Run {
    pub write: Option<Record>,
    reads: Latest,
    atomics: Latest,
    unknown: Latest,
}

impl Run {
    /// What may have given the bytes their value.
    pub fn writers(&self) -> impl Iterator<Item = &Record> {
        self.write.iter().chain(self.atomics.all()).chain(self.unknown.all())
    }

    /// What `kind` must be ordered with.
    fn rivals(&self, kind: Use) -> [&[Record]; 4] {
        let write = self.write.as_slice();
        match kind {
            Use::Write => [write, self.reads.all(), self.atomics.all(), self.unknown.all()],
            Use::Read => [write, self.atomics.all(), &[], &[]],
            Use::Atomic => [write, self.reads.all(), &[], &[]],
            _ => [write, &[], &[], &[]],
        }
    }
}

/// A kernel that does not say what it does may touch as little as one byte of what it asks for. So
/// only a write to all of that is sure to meet it.
fn surely_meet(a: &Record, b: &Record) -> bool {
    [a, b].iter().all(|it| it.kind != Use::Unknown || overlap(&a.range, &b.range) == it.range)
}

#[derive(Default)]
pub struct History {
    /// Each ends where the next starts. Bytes before the first have not been used.
    runs: BTreeMap<u64, Box<Run>>,
    /// Reads that are not in `runs` yet, in order. Only a write needs them there.
    reads: Vec<Record>,
    /// How many of them were left when they were last thinned.
    thinned_to: usize,
}

impl History {
    pub fn runs(&self, range: &Range<u64>) -> impl Iterator<Item = &Run> {
        let runs = self.runs.range(..range.end).rev();
        let mut is_inside = true;
        runs.take_while(move |(at, _)| std::mem::replace(&mut is_inside, **at > range.start))
            .map(|(_, run)| &**run)
    }

    /// Gives `found` each earlier access that `new` races with.
    pub fn find_races(&mut self, new: &Record, mut found: impl FnMut(&Record)) {
        if new.kind.writes() {
            self.enter_reads();
        }
        // Tests are built without optimisation, where loops are much faster than adapters.
        for run in self.runs(&new.range) {
            for rivals in &run.rivals(new.kind) {
                for old in *rivals {
                    if !new.op.follows(&old.op) && surely_meet(old, new) {
                        found(old);
                    }
                }
            }
        }
    }

    pub fn add(&mut self, new: &Record) {
        if new.kind != Use::Read {
            self.enter_reads();
            return self.enter(new);
        }
        self.reads.push(new.clone());
        if self.reads.len() > 4 * self.thinned_to.max(64) {
            self.thin_reads();
        }
    }

    /// Drops each read whose bytes have all been read again later on its lane.
    fn thin_reads(&mut self) {
        let mut covered = BTreeMap::new();
        self.reads.reverse();
        self.reads.retain(|read| {
            let (lane, Range { mut start, mut end }) =
                (read.op.clock.stamp().lane, read.range.clone());
            match covered.range((lane, 0)..=(lane, start)).next_back() {
                Some((_, &until)) if until >= end => return false,
                Some((&(_, from), &until)) if until >= start => start = from,
                _ => {}
            }
            while let Some((&key, &until)) = covered.range((lane, start)..=(lane, end)).next() {
                end = end.max(until);
                covered.remove(&key);
            }
            covered.insert((lane, start), end);
            true
        });
        self.reads.reverse();
        self.thinned_to = self.reads.len();
    }

    fn enter_reads(&mut self) {
        if self.reads.is_empty() {
            return;
        }
        let mut reads = std::mem::take(&mut self.reads);
        reads.drain(..).for_each(|read| self.enter(&read));
        (self.reads, self.thinned_to) = (reads, 0);
    }

    /// Replaces the runs that a write covers.
    fn overwrite(&mut self, new: &Record) {
        let Range { start, end } = new.range;
        let (mut earlier, mut inside) = (self.runs.range(..=end), Vec::new());
        let mut last = earlier.next_back();
        let rest = match last {
            Some((&at, _)) if at == end => {
                last = earlier.next_back();
                None
            }
            Some((_, run)) => Some(run.clone()),
            None => Some(Box::default()),
        };
        while let Some((&at, _)) = last
            && at > start
        {
            inside.push(at);
            last = earlier.next_back();
        }
        while let Some(at) = inside.pop() {
            self.runs.remove(&at);
        }
        self.runs.insert(start, Run { write: Some(new.clone()), ..Run::default() }.into());
        if let Some(rest) = rest {
            self.runs.insert(end, rest);
        }
    }

    fn enter(&mut self, new: &Record) {
        if new.kind == Use::Write {
            return self.overwrite(new);
        }
        let Range { start, end } = new.range;
        self.split_at(end);
        self.split_at(start);
        let (mut last, mut repeats) = (None, Vec::new());
        for (at, run) in self.runs.range_mut(start..end) {
            match new.kind {
                Use::Read => run.reads.add(new),
                Use::Atomic => run.atomics.add(new),
                _ => run.unknown.add(new),
            };
            let run = &*run;
            repeats.extend((last.replace(run) == Some(run)).then_some(*at));
        }
        for at in repeats {
            self.runs.remove(&at);
        }
    }

    fn split_at(&mut self, address: u64) {
        let before = self.runs.range(..=address).next_back();
        if before.is_none_or(|(at, _)| *at != address) {
            self.runs.insert(address, before.map(|(_, run)| run.clone()).unwrap_or_default());
        }
    }
}
