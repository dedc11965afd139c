//! The order that CUDA promises, by brute force: each operation has the set of all before it.
#![cfg(unix)]

use std::collections::{BTreeMap, BTreeSet};

use crate::race_fixture::How;

pub type Past = BTreeSet<usize>;

/// An operation as a report names it: its call's number, and its place in a graph.
pub type Name = (usize, Vec<usize>);

/// A buffer, and two operations that race on it.
pub type Race = (usize, BTreeSet<Name>);

#[derive(Clone, Copy, Debug)]
pub struct Use {
    pub buffer: usize,
    /// One bit each.
    pub bytes: u64,
    pub how: How,
}

#[derive(Clone, Debug)]
pub enum Step {
    Uses(Vec<Use>),
    Record(usize),
    Wait(usize),
    Child(Vec<Node>),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub after: Vec<usize>,
    pub step: Step,
}

/// Stream 0 is the legacy one, and those before this one are blocking.
pub const NON_BLOCKING: usize = 3;

#[derive(Clone, Default)]
pub struct Model {
    ops: Vec<(Name, Vec<Use>)>,
    pub races: BTreeSet<Race>,
    pub host: Past,
    pub streams: BTreeMap<usize, Past>,
    pub events: BTreeMap<usize, Past>,
    /// All the work that blocking streams, and all streams, have been given.
    blocking: Past,
    pub everything: Past,
}

impl Model {
    /// Adds an operation that follows `past`, and adds it to `past`.
    pub fn operate(&mut self, name: Name, uses: &[Use], past: &mut Past) {
        for (_, (other, theirs)) in self.ops.iter().enumerate().filter(|it| !past.contains(&it.0)) {
            for (a, b) in uses.iter().flat_map(|a| theirs.iter().map(move |b| (a, b))) {
                let agree = a.how == b.how && a.how != How::Write;
                if a.buffer == b.buffer && a.bytes & b.bytes != 0 && !agree {
                    self.races.insert((a.buffer, [name.clone(), other.clone()].into()));
                }
            }
        }
        past.insert(self.ops.len());
        self.ops.push((name, uses.to_vec()));
    }

    /// Gives a stream `step`, which also follows `after`.
    pub fn submit(&mut self, call: usize, stream: usize, step: &Step, after: &Past) {
        let mut past = &self.end_of(stream) | &(after | &self.host);
        if stream < NON_BLOCKING {
            past.extend(self.streams.get(&0).into_iter().flatten());
        }
        self.run((call, Vec::new()), step, &mut past);
        if (1..NON_BLOCKING).contains(&stream) {
            self.blocking.extend(&past);
        }
        self.everything.extend(&past);
        self.streams.insert(stream, past);
    }

    fn run(&mut self, name: Name, step: &Step, past: &mut Past) {
        match step {
            Step::Uses(uses) => self.operate(name, uses, past),
            Step::Record(event) => drop(self.events.insert(*event, past.clone())),
            Step::Wait(event) => past.extend(&self.events[event]),
            Step::Child(nodes) => {
                let mut ends: Vec<Past> = Vec::new();
                for (index, node) in nodes.iter().enumerate() {
                    let mut own = past.clone();
                    own.extend(node.after.iter().flat_map(|earlier| &ends[*earlier]));
                    self.run((name.0, [&name.1[..], &[index]].concat()), &node.step, &mut own);
                    ends.push(own);
                }
                past.extend(ends.into_iter().flatten());
            }
        }
    }

    /// What a wait for a stream covers.
    pub fn end_of(&self, stream: usize) -> Past {
        let own = self.streams.get(&stream).cloned().unwrap_or_default();
        if stream == 0 { &own | &self.blocking } else { own }
    }
}
