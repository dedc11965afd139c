//! What is remembered of an operation, and of its use of memory.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::image::Entry;
use crate::race::clock::Clock;

/// Where an operation runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Host,
    Legacy(usize),
    PerThread(usize),
    Stream(usize),
}

/// The call that asked for an operation.
#[derive(Clone, Copy)]
pub struct Origin {
    pub symbol: &'static str,
    /// It counts the process's driver calls from 1.
    pub number: u64,
    pub place: Place,
    /// The id of the last allocation that had been made.
    pub newest_block: u64,
}

pub enum Action {
    Kernel(Arc<Entry>),
    Other(&'static str),
}

pub struct Op {
    pub origin: Origin,
    pub action: Action,
    /// For a graph's node: its index, after those of the child nodes that it is in.
    pub node: Option<(Arc<[usize]>, usize)>,
    pub clock: Clock,
}

impl Op {
    /// An operation follows itself.
    pub fn follows(&self, earlier: &Self) -> bool {
        self.clock.knows(earlier.clock.stamp())
    }

    pub fn tick(&self) -> u64 {
        self.clock.stamp().tick
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    Atomic,
    /// A kernel asked for the range, and may do anything with any part of it.
    Unknown,
    /// A wait for a value, which is meant to be written meanwhile.
    Wait,
    Allocate,
    Free,
}

impl Use {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Atomic)
    }
}

#[derive(Clone)]
pub struct Record {
    pub op: Arc<Op>,
    pub kind: Use,
    pub range: Range<u64>,
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.op, &other.op) && self.kind == other.kind && self.range == other.range
    }
}

/// The last of some records. One that another follows can go, since whatever races with it races
/// with the other too.
#[derive(Clone, Default, PartialEq)]
pub struct Latest {
    records: Vec<Record>,
    /// How many were left by the last pass over all of them.
    pruned_to: usize,
}

impl Latest {
    /// So many can be looked through at each access.
    const FEW: usize = 8;

    pub fn add(&mut self, new: &Record) {
        let records = &mut self.records;
        while records.pop_if(|old| new.op.follows(&old.op)).is_some() {}
        if records.len() <= Self::FEW {
            records.retain(|old| !new.op.follows(&old.op));
            self.pruned_to = 0;
        } else if records.len() >= 2 * self.pruned_to {
            let mut lanes = BTreeSet::new();
            records.reverse();
            records
                .retain(|old| !new.op.follows(&old.op) && lanes.insert(old.op.clock.stamp().lane));
            records.reverse();
            self.pruned_to = records.len();
        }
        records.push(new.clone());
    }

    /// Returns true only if `op` follows them all.
    pub fn are_surely_before(&self, op: &Op) -> bool {
        self.records.len() <= Self::FEW && self.records.iter().all(|old| op.follows(&old.op))
    }

    pub fn all(&self) -> &[Record] {
        &self.records
    }
}
