//! Telling the tracker of races what happens. Each of these does nothing unless races are reported.

use std::ops::Range;

use crate::call::Call;
use crate::driver::Driver;
use crate::error::Result;
use crate::race::order::{Mark, Order};
use crate::race::record::{Origin, Place, Use};
use crate::race::tracker::Tracker;
use crate::state::block::Access;
use crate::state::event::Recorded;
use crate::state::memory::Memory;
use crate::state::queue::{Point, Role};
use crate::state::stream::Stream;
use crate::state::work::{Node, Operation, Work};

impl Driver {
    fn track<T: Default>(&mut self, run: impl FnOnce(&mut Tracker, &Memory) -> T) -> T {
        let Some(tracker) = &mut self.races else { return T::default() };
        let result = run(tracker, &self.memory);
        tracker.report(&mut self.findings);
        result
    }

    fn order(&mut self) -> Option<&mut Order> {
        self.races.as_mut().map(|tracker| &mut tracker.order)
    }

    /// An event or an executable graph stands for `point`, so work may wait for it at any time.
    pub fn note_kept(&mut self, point: Point) {
        self.track(|tracker, _| tracker.order.keep(point));
    }

    /// Takes the first item of a stream that `pick` gave.
    pub fn start_work(&mut self, stream: usize) -> Work {
        let work = self.queues.start(stream);
        self.track(|tracker, memory| {
            tracker.order.start(stream);
            let block = |address, id| memory.find(address).filter(|block| block.id == id);
            match work {
                Work::Allocate(at, id) => {
                    block(at, id).into_iter().for_each(|it| tracker.allocate(it))
                }
                Work::Free(at, id) => {
                    block(at, id).into_iter().for_each(|it| tracker.renew(it, Use::Free));
                }
                // It may tell the program's threads, in a way that can't be seen.
                Work::Callback(_) => {
                    let clock = tracker.order.clock().clone();
                    tracker.tell_host(memory, &clock);
                }
                _ => {}
            }
        });
        work
    }

    pub fn finish_work(&mut self, stream: usize) {
        self.queues.finish(stream);
        if let Some(order) = self.order() {
            order.finish(stream);
        }
    }

    pub fn note_callback_ended(&mut self, stream: usize) {
        if let Some(order) = self.order() {
            order.resume(stream);
            order.pass_gate();
        }
    }

    /// A user object's destructor may tell the program that the launches which held it have ended.
    pub fn note_destructor(&mut self) {
        self.track(|tracker, memory| tracker.tell_host(memory, &tracker.launches.clone()));
    }

    /// Runs the nodes `part` of a graph.
    pub fn as_part(&mut self, nodes: &[Node], part: Range<usize>, run: impl FnOnce(&mut Self)) {
        self.track(|tracker, _| tracker.order.begin_part(nodes, &part));
        run(self);
        // There is no user object until there is a thread for its destructor.
        let may_release = self.worker.thread.is_some() && part.end == nodes.len();
        self.track(|tracker, _| {
            tracker.order.end_part(nodes, &part);
            if may_release {
                tracker.launches.join(tracker.order.clock());
            }
        });
    }

    /// Runs one node of a graph.
    pub fn as_node(&mut self, nodes: &[Node], index: usize, run: impl FnOnce(&mut Self)) {
        self.track(|tracker, memory| {
            tracker.order.enter_node(nodes, index);
            let (address, kind) = match &nodes[index].operation {
                Operation::Allocate(address) => (**address, Use::Allocate),
                Operation::Free(address) => (**address, Use::Free),
                _ => return,
            };
            memory.find(address).into_iter().for_each(|block| tracker.renew(block, kind));
        });
        run(self);
        if let Some(order) = self.order() {
            order.leave_node();
        }
    }

    pub fn note_operation(&mut self, operation: &Operation) {
        self.track(|tracker, memory| tracker.before(memory, operation));
    }

    pub fn note_operation_ended(&mut self, operation: &Operation) {
        self.track(|tracker, memory| tracker.after(memory, operation));
    }

    /// The running kernel has asked for a range, and was given `bytes` or refused.
    pub fn note_touch(&self, address: u64, size: usize, access: Access, bytes: Option<*mut u8>) {
        let Some(tracker) = &self.races else { return };
        let kind = match access {
            Access::Read => Use::Read,
            Access::Write => Use::Write,
            Access::Atomic => Use::Atomic,
            Access::Unknown => Use::Unknown,
        };
        let mut touches = tracker.touches.borrow_mut();
        if touches.add(kind, address, size)
            && let (Use::Unknown, Some(bytes)) = (kind, bytes)
        {
            // SAFETY: the range is live, and nothing is freed before the kernel's end is noted.
            unsafe { touches.keep(address, bytes, size) };
        }
    }

    /// What the host will know once `goals` are reached.
    pub fn marks(&mut self, goals: &[Point]) -> Vec<Mark> {
        let Some(order) = self.order() else { return Vec::new() };
        goals.iter().filter_map(|point| order.mark(*point)).collect()
    }

    /// The host has seen that these are reached.
    pub fn note_seen(&mut self, marks: &[Mark]) {
        self.track(|tracker, memory| {
            marks.iter().filter_map(Mark::clock).for_each(|clock| tracker.tell_host(memory, clock));
        });
    }

    fn note_groups_idle(&mut self, context: usize, roles: &[Role]) {
        self.track(|tracker, memory| {
            for role in roles {
                if let Some(clock) = tracker.order.group(context, *role).cloned() {
                    tracker.tell_host(memory, &clock);
                }
            }
        });
    }

    /// The host has waited for the context. That covers the streams that were idle already.
    pub fn note_context_idle(&mut self, context: usize) {
        self.note_groups_idle(context, &[Role::Legacy, Role::Blocking, Role::NonBlocking]);
    }

    /// Likewise for a stream, since a wait for the legacy stream covers the blocking streams.
    pub fn note_stream_idle(&mut self, stream: usize) {
        if let Some(&Stream { context, role: Role::Legacy, .. }) = self.streams.find(stream) {
            self.note_groups_idle(context, &[Role::Blocking]);
        }
    }

    /// Drops what was kept for streams, events and graphs that have gone. Looking for them only when
    /// the count has doubled keeps the cost of each constant.
    fn forget(&mut self) {
        let Some(tracker) = &mut self.races else { return };
        if tracker.order.size() < tracker.forget_at {
            return;
        }
        let recorded = self.events.iter().map(|(_, event)| match event.recorded {
            Recorded::At(point, _) => Some(point),
            _ => None,
        });
        let points: Vec<_> =
            recorded.chain(self.execs.iter().map(|(_, it)| it.last_launch)).collect();
        let is_live = |it| self.streams.find(it).is_some() || self.contexts.find(it).is_some();
        tracker.order.forget(is_live, &points.iter().flatten().copied().collect());
        tracker.forget_at = 2 * tracker.order.size() + points.len() + 32;
    }
}

impl Call {
    fn origin(&self, place: Place) -> Origin {
        let newest_block = self.memory.newest_id();
        Origin { symbol: self.name, number: self.number, place, newest_block }
    }

    /// Adds work to the end of a stream, and returns its place.
    pub fn push_work(&mut self, stream: usize, work: Work, after: Option<Point>) -> Result<Point> {
        let &Stream { context, role, is_default, .. } = self.streams.get(stream)?;
        if self.races.is_none() {
            return Ok(self.queues.push(stream, context, role, work, after));
        }
        let origin = self.origin(match role {
            Role::Legacy => Place::Legacy(stream),
            _ if is_default => Place::PerThread(stream),
            _ => Place::Stream(stream),
        });
        let watches = self.track(|tracker, memory| tracker.queue(memory, &work, origin));
        let point = self.queues.push(stream, context, role, work, after);
        self.track(|tracker, _| {
            tracker.order.push((point, after), (context, role), origin, watches)
        });
        self.forget();
        Ok(point)
    }

    /// Frees memory in no stream's order.
    pub fn free_now(&mut self, address: u64) {
        let origin = self.origin(Place::Host);
        self.track(|tracker, memory| {
            memory.find(address).into_iter().for_each(|block| tracker.free_now(block, origin));
        });
        self.memory.free(address);
    }
}
