//! What has been done with one allocation.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use crate::race::area::{Area, overlap};
use crate::race::clock::Clock;
use crate::race::history::History;
use crate::race::record::{Latest, Op, Place, Record, Use};
use crate::race::report::{Race, Subject};
use crate::state::block::Block;
use crate::state::value::Value;

/// How many accesses can wait to be entered in the history.
const DEFERRED: usize = 16;
/// How many of a stream's writes to one word are remembered.
const SIGNALS: usize = 256;
/// How many of an address's earlier frees are remembered.
const FREES: usize = 16;

pub struct Allocation {
    pub subject: Subject,
    /// Its allocation or its free, whichever ran last.
    change: Option<Record>,
    /// The frees of what was at this address before, in order.
    earlier_frees: VecDeque<(Subject, Record)>,
    /// The last accesses, in order. Most are repeated, and so replaced, before anything needs to
    /// know more than their bounds.
    deferred: VecDeque<(Area, Record)>,
    /// The accesses before those: the last of them all, the last that wrote, and each byte's.
    users: Latest,
    writers: Latest,
    history: History,
    /// The values that streams have written to each word, since anything else wrote to it.
    signals: BTreeMap<u64, VecDeque<(u64, Arc<Op>)>>,
}

impl Allocation {
    pub fn new(block: &Block) -> Self {
        let range = block.address..block.end();
        Self {
            subject: Subject { id: block.id, noun: block.kind.noun(), range },
            change: None,
            earlier_frees: VecDeque::new(),
            users: Latest::default(),
            writers: Latest::default(),
            deferred: VecDeque::new(),
            history: History::default(),
            signals: BTreeMap::new(),
        }
    }

    /// Starts again if the address has been given to another block.
    pub fn update(&mut self, block: &Block) -> &mut Self {
        if self.subject.id != block.id {
            let old = std::mem::replace(self, Self::new(block));
            let free = old.change.filter(|change| change.kind == Use::Free);
            self.earlier_frees = old.earlier_frees;
            self.earlier_frees.extend(free.map(|free| (old.subject, free)));
            if self.earlier_frees.len() > FREES {
                self.earlier_frees.pop_front();
            }
        }
        self
    }

    /// Adds the race of an access that was meant for an earlier block here, and comes after its free.
    /// Returns whether it is such an access.
    pub fn is_late(&self, op: &Arc<Op>, kind: Use, area: Area, found: &mut Vec<Race>) -> bool {
        let (newest, frees) = (op.origin.newest_block, &self.earlier_frees);
        if newest >= self.subject.id {
            return false;
        }
        let meant = frees.iter().rfind(|(subject, _)| subject.id <= newest).or(frees.front());
        let Some((subject, free)) = meant else { return false };
        let new = Record { op: op.clone(), kind, range: overlap(&area.hull(), &subject.range) };
        let is_late = !new.range.is_empty() && !op.follows(&free.op);
        found.extend(is_late.then(|| Race::new(subject, free, &new)));
        is_late
    }

    /// Notes an access, and adds its races to `found`.
    pub fn access(&mut self, op: &Arc<Op>, kind: Use, area: Area, found: &mut Vec<Race>) {
        let new =
            Record { op: op.clone(), kind, range: overlap(&area.hull(), &self.subject.range) };
        if let Some(change) = self.change.as_ref().filter(|change| !op.follows(&change.op)) {
            found.push(Race::new(&self.subject, change, &new));
        }
        if self.may_defer(area, &new) {
            self.deferred.push_back((area, new));
            return self.catch_up(DEFERRED);
        }
        self.catch_up(0);
        for range in area.rows_in(self.subject.range.clone()) {
            let row = Record { range, ..new.clone() };
            self.history.find_races(&row, |old| {
                // One pair of operations may meet in each of a million rows.
                if found.last().is_none_or(|last| !last.is_between(&self.subject, old, &row)) {
                    found.push(Race::new(&self.subject, old, &row));
                }
            });
        }
        self.deferred.push_back((area, new));
    }

    /// Returns true only if `new` races with nothing, and then drops an access that it repeats.
    fn may_defer(&mut self, area: Area, new: &Record) -> bool {
        let rivals = if new.kind.writes() { &self.users } else { &self.writers };
        if new.kind != Use::Wait && !rivals.are_surely_before(&new.op) {
            return false;
        }
        let mut repeated = None;
        for (index, (its, old)) in self.deferred.iter().enumerate() {
            let may_race = new.kind != Use::Wait && (old.kind.writes() || new.kind.writes());
            if old.range.end <= new.range.start || new.range.end <= old.range.start {
                continue;
            } else if may_race && !new.op.follows(&old.op) {
                return false;
            } else if old.kind == new.kind && *its == area && new.op.follows(&old.op) {
                repeated = Some(index);
            }
        }
        repeated.map(|index| self.deferred.remove(index));
        true
    }

    /// Enters all but the last `keep` deferred accesses in the history.
    fn catch_up(&mut self, keep: usize) {
        while self.deferred.len() > keep {
            let (area, mut record) = self.deferred.pop_front().expect("there are some");
            self.users.add(&record);
            if record.kind == Use::Wait {
                continue;
            } else if record.kind.writes() {
                self.writers.add(&record);
            }
            for range in area.rows_in(self.subject.range.clone()) {
                record.range = range;
                self.history.add(&record);
            }
        }
    }

    /// Notes a free, or a graph's allocation. Either must follow every use so far.
    pub fn renew(&mut self, op: &Arc<Op>, kind: Use, found: &mut Vec<Race>) {
        let new = Record { op: op.clone(), kind, range: self.subject.range.clone() };
        // The host may free what a stream has yet to allocate, if nothing uses it.
        let change = self.change.iter().filter(|_| op.origin.place != Place::Host);
        let users = self.users.all().iter().chain(self.deferred.iter().map(|(_, record)| record));
        let races = change.chain(users).filter(|old| !op.follows(&old.op));
        found.extend(races.map(|old| Race::new(&self.subject, old, &new)));
        (self.users, self.writers, self.history) = Default::default();
        (self.deferred, self.signals) = Default::default();
        self.change = Some(new);
    }

    /// Notes a stream's allocation: when it is queued, and again when it runs.
    pub fn allocate(&mut self, op: Arc<Op>) {
        self.change = Some(Record { op, kind: Use::Allocate, range: self.subject.range.clone() });
    }

    /// Whether queued work may have written to any of `range` after the tick `since`.
    pub fn was_written(&mut self, range: &Range<u64>, since: u64) -> bool {
        self.catch_up(0);
        self.history.runs(range).flat_map(|run| run.writers()).any(|it| it.op.tick() > since)
    }

    /// The writes by streams that led to a word's holding `now`, if a stream's write did.
    fn signals(&mut self, word: &Value, now: u64) -> Option<&VecDeque<(u64, Arc<Op>)>> {
        let (value, op) = self.signals.get(&word.address)?.back()?;
        let (range, tick) = (word.address..word.address + word.size as u64, op.tick());
        (*value == now && !self.was_written(&range, tick)).then(|| &self.signals[&word.address])
    }

    /// Notes that a stream is about to write to a word that holds `now`.
    pub fn signal(&mut self, op: Arc<Op>, write: &Value, now: u64) {
        let continues = self.signals(write, now).is_some();
        let signals = self.signals.entry(write.address).or_default();
        if !continues {
            signals.clear();
        } else if signals.len() == SIGNALS {
            signals.pop_front();
        }
        signals.push_back((write.value, op));
    }

    /// Orders a wait, which has found `now`, after what ended it. Returns whether a stream's write
    /// of a value did.
    pub fn end_wait(&mut self, wait: &Value, now: u64, clock: &mut Clock) -> bool {
        if let Some(signals) = self.signals(wait, now) {
            // It is promised only the first that is enough, however many more have run.
            let enough = signals.iter().rev().take_while(|(value, _)| wait.is_met_by(*value));
            enough.last().inspect(|(_, op)| clock.join(&op.clock));
            return true;
        }
        self.catch_up(0);
        let range = wait.address..wait.address + wait.size as u64;
        let writers = self.history.runs(&range).flat_map(|run| run.writers());
        writers.for_each(|writer| clock.join(&writer.op.clock));
        false
    }
}
