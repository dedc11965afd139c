//! Follows queued work as it runs, and reports its races.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::findings::Findings;
use crate::race::allocation::Allocation;
use crate::race::area::Area;
use crate::race::clock::Clock;
use crate::race::order::Order;
use crate::race::record::{Action, Op, Origin, Record, Use};
use crate::race::report::{Race, Reporter, Subject};
use crate::race::touches::Touches;
use crate::race::unawaited::{Unawaited, Watched};
use crate::race::watch::{Spent, Watch, Watches};
use crate::state::block::{Block, Kind};
use crate::state::memory::Memory;
use crate::state::value::Value;
use crate::state::work::{Node, Operation, Transfer, Work};

#[derive(Default)]
pub struct Tracker {
    pub order: Order,
    pub touches: RefCell<Touches>,
    /// Whether the program spins on memory, so that any write to the host's may be a signal.
    host_spins: bool,
    /// The launches of graphs that have ended, which a user object's destructor may tell of.
    pub launches: Clock,
    /// The size of `order` at which to look for what can be forgotten.
    pub forget_at: usize,
    /// By address. One stays after its free, for the work that was queued by then.
    allocations: BTreeMap<u64, Allocation>,
    /// The ends of the running copy.
    copying: Vec<Watched>,
    unawaited: Unawaited,
    spent: Spent,
    races: Vec<Race>,
    changes: Vec<(Subject, Record)>,
    reporter: Reporter,
}

fn of<'a>(allocations: &'a mut BTreeMap<u64, Allocation>, block: &Block) -> &'a mut Allocation {
    allocations.entry(block.address).or_insert_with(|| Allocation::new(block)).update(block)
}

impl Tracker {
    pub fn new(host_spins: bool) -> Self {
        Self { host_spins, ..Self::default() }
    }

    pub fn report(&mut self, findings: &mut Findings) {
        if !self.races.is_empty() || !self.changes.is_empty() {
            self.races.drain(..).for_each(|race| self.reporter.race(&race, findings));
            for (subject, copy) in self.changes.drain(..) {
                self.reporter.change(&subject, &copy, findings);
            }
        }
    }

    /// Lets races that have been reported be reported again.
    pub fn forget_reports(&mut self) {
        self.reporter = Reporter::default();
    }

    /// Notes what begins when work is queued, and returns the watches of its copies.
    pub fn queue(&mut self, memory: &Memory, work: &Work, origin: Origin) -> Watches {
        let mut watches = Watches::default();
        match work {
            Work::Operation(Operation::Copy(copy)) if origin.symbol.contains("Async") => {
                self.watch(memory, copy, &mut watches);
            }
            Work::Graph(replay, part) => {
                let replay = replay.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
                self.watch_nodes(memory, &replay.nodes[part.clone()], &mut watches);
            }
            Work::Allocate(address, _) => {
                let (action, clock) = (Action::Other("allocation"), Clock::future());
                let block = memory.find(*address).expect("it was just allocated");
                let op = Arc::new(Op { origin, action, node: None, clock });
                of(&mut self.allocations, block).allocate(op);
            }
            _ => {}
        }
        watches
    }

    fn watch_nodes(&mut self, memory: &Memory, nodes: &[Node], to: &mut Watches) {
        for node in nodes {
            match &node.operation {
                Operation::Copy(copy) => self.watch(memory, copy, to),
                Operation::Child(nodes, _) => self.watch_nodes(memory, nodes, to),
                _ => {}
            }
        }
    }

    fn watch(&mut self, memory: &Memory, copy: &Transfer, to: &mut Watches) {
        for end in [&copy.from, &copy.to].into_iter().filter(|end| !end.pageable) {
            let (area, now) = (Area::of_copy(copy, end), self.order.lanes.now);
            if let Some(watch) = Watch::new(memory, area, now, &mut self.spent) {
                to.add(end, watch);
            }
        }
    }

    /// Reports a change that no queued work can have made, and returns whether there is any change.
    fn check(&mut self, memory: &Memory, copy: &Record, watch: &Watch) -> bool {
        let Some(range) = watch.change(memory) else { return false };
        let allocation = of(&mut self.allocations, memory.find(range.start).expect("it was read"));
        if !allocation.was_written(&copy.range, watch.since) {
            self.changes.push((allocation.subject.clone(), Record { range, ..copy.clone() }));
        }
        true
    }

    /// Notes that the host knows that all in `clock` has run.
    pub fn tell_host(&mut self, memory: &Memory, clock: &Clock) {
        self.order.tell_host(clock);
        let (mut unawaited, host) = (std::mem::take(&mut self.unawaited), self.order.host.clone());
        unawaited.take_known(&host, |(copy, watch)| _ = self.check(memory, &copy, &watch));
        self.unawaited = unawaited;
    }

    fn access(&mut self, memory: &Memory, op: &Arc<Op>, kind: Use, area: Area) {
        let Range { start: mut next, end } = area.hull();
        while next < end {
            let allocation = match memory.find(next) {
                Some(block) => {
                    if self.host_spins && block.kind.host_can_touch() && kind != Use::Read {
                        self.order.tell_host(&op.clock);
                    }
                    of(&mut self.allocations, block)
                }
                None => match self.allocations.range_mut(..=next).next_back() {
                    Some((_, before)) => before,
                    None => return,
                },
            };
            if allocation.is_late(op, kind, area, &mut self.races)
                || !allocation.subject.range.contains(&next)
            {
                return;
            }
            allocation.access(op, kind, area, &mut self.races);
            next = allocation.subject.range.end;
        }
    }

    pub fn before(&mut self, memory: &Memory, operation: &Operation) {
        match operation {
            Operation::Copy(copy) => self.copy(memory, copy),
            Operation::Fill(fill) => {
                let op = self.order.op(Action::Other("fill"));
                self.access(memory, &op, Use::Write, Area::of_fill(fill));
            }
            Operation::Value(value) => self.value(memory, value),
            _ => {}
        }
    }

    pub fn after(&mut self, memory: &Memory, operation: &Operation) {
        if let Operation::Kernel(kernel) = operation {
            let mut touches = self.touches.take();
            let mut op = None;
            for (kind, range) in touches.finish() {
                let op =
                    op.get_or_insert_with(|| self.order.op(Action::Kernel(kernel.entry.clone())));
                self.access(
                    memory,
                    op,
                    kind,
                    Area::line(range.start, (range.end - range.start) as _),
                );
            }
            self.touches.replace(touches);
        }
        while let Some((copy, mut watch)) = self.copying.pop() {
            if copy.kind == Use::Write {
                watch.renew(memory, self.order.lanes.now);
            }
            if let Some((copy, watch)) = self.unawaited.add((copy, watch)) {
                self.check(memory, &copy, &watch);
            }
        }
    }

    fn copy(&mut self, memory: &Memory, copy: &Transfer) {
        let op = self.order.op(Action::Other("copy"));
        for (end, kind) in [(&copy.from, Use::Read), (&copy.to, Use::Write)] {
            let area = Area::of_copy(copy, end);
            if let Some(mut watch) = self.order.task().watches.take(end) {
                let record = Record { op: op.clone(), kind, range: area.hull() };
                let was_held_back = op.clock.gate > watch.since;
                if (was_held_back || self.check(memory, &record, &watch)) && kind == Use::Read {
                    watch.renew(memory, op.tick() - 1);
                }
                if !self.host_spins {
                    self.copying.push((record, watch));
                }
            }
            if !end.pageable {
                self.access(memory, &op, kind, area);
            }
        }
    }

    fn value(&mut self, memory: &Memory, value: &Value) {
        let (area, block) = (Area::line(value.address, value.size), memory.find(value.address));
        let word = block.zip(value.load(memory));
        let is_visible = block.is_some_and(|block| block.kind.host_can_touch());
        if value.wait.is_some() {
            if let Some((block, now)) = word {
                let allocation = of(&mut self.allocations, block);
                if !allocation.end_wait(value, now, self.order.clock()) && is_visible {
                    let host = self.order.host.clone();
                    self.order.clock().join(&host);
                }
            }
            self.order.pass_gate();
            let op = self.order.op(Action::Other("wait for a value"));
            return self.access(memory, &op, Use::Wait, area);
        }
        let op = self.order.op(Action::Other("write of a value"));
        if let Some((block, now)) = word {
            of(&mut self.allocations, block).signal(op.clone(), value, now);
        }
        self.access(memory, &op, Use::Write, area);
        if is_visible {
            self.tell_host(memory, &op.clock);
        }
    }

    /// Comes before a stream's allocation runs.
    pub fn allocate(&mut self, block: &Block) {
        of(&mut self.allocations, block).allocate(self.order.op(Action::Other("allocation")));
    }

    /// Comes before a stream or a graph frees a block, or a graph allocates one.
    pub fn renew(&mut self, block: &Block, kind: Use) {
        let op =
            self.order.op(Action::Other(if kind == Use::Free { "free" } else { "allocation" }));
        of(&mut self.allocations, block).renew(&op, kind, &mut self.races);
    }

    /// Comes before a call frees a block by itself.
    pub fn free_now(&mut self, block: &Block, origin: Origin) {
        let op = self.order.host_op(origin, Action::Other("free"));
        of(&mut self.allocations, block).renew(&op, Use::Free, &mut self.races);
        // These addresses are the program's, and might never come again.
        if block.kind == Kind::Registered {
            self.allocations.remove(&block.address);
        }
    }
}
