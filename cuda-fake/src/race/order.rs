//! What the calls promise about order.
//!
//! The program's threads count as one host, since their locks and channels can't be seen.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::race::clock::{Clock, Lanes};
use crate::race::record::{Action, Op, Origin};
use crate::race::watch::Watches;
use crate::state::queue::{Point, Role};
use crate::state::work::Node;

/// The clock of a point in a stream.
#[derive(Clone)]
pub enum Mark {
    Reached(Clock),
    Awaited(Arc<OnceLock<Clock>>),
}

impl Mark {
    pub fn clock(&self) -> Option<&Clock> {
        match self {
            Self::Reached(clock) => Some(clock),
            Self::Awaited(clock) => clock.get(),
        }
    }
}

/// What goes with one item of a stream's queue.
pub struct Task {
    point: Point,
    origin: Origin,
    /// What the host knew, if that is more than at the stream's last item.
    host: Option<Clock>,
    after: Option<Mark>,
    end: Option<Arc<OnceLock<Clock>>>,
    pub watches: Watches,
}

/// A graph, or a child graph, that has begun to run.
struct Frame {
    start: Clock,
    /// The clock at the end of each node that has run, and of them all.
    ends: Vec<Clock>,
    total: Clock,
    /// The child nodes that it is in, and the node that is running.
    parents: Arc<[usize]>,
    node: usize,
}

/// A stream. In a graph its clock is that of the running node, which follows only its own edges.
struct Timeline {
    context: usize,
    role: Role,
    clock: Clock,
    tasks: VecDeque<Task>,
    frames: Vec<Frame>,
    /// The host's version at its last item.
    host_version: u64,
    /// Whether its group has yet to hear of some of its work.
    is_ahead: bool,
}

/// The work that has run on a context's streams of one role.
#[derive(Default)]
struct Group {
    clock: Clock,
    ahead: Vec<usize>,
}

#[derive(Default)]
pub struct Order {
    pub lanes: Lanes,
    /// What the host has waited for.
    pub host: Clock,
    host_version: u64,
    /// The version at which the host's clock was last summarised.
    stamped_version: u64,
    timelines: BTreeMap<usize, Timeline>,
    groups: BTreeMap<(usize, u8), Group>,
    /// The points that events and executable graphs stand for.
    kept: BTreeMap<Point, Mark>,
    /// The stream whose item is running.
    running: usize,
}

impl Order {
    pub fn push(
        &mut self,
        (point, after): (Point, Option<Point>),
        (context, role): (usize, Role),
        origin: Origin,
        watches: Watches,
    ) {
        let after = after.and_then(|point| self.mark(point));
        let timeline = self.timelines.entry(point.stream).or_insert_with(|| {
            let (clock, tasks, frames, host_version, is_ahead) = Default::default();
            Timeline { context, role, clock, tasks, frames, host_version, is_ahead }
        });
        let is_news = timeline.host_version != self.host_version;
        timeline.host_version = self.host_version;
        if is_news && self.stamped_version != self.host_version {
            self.lanes.summarise(&mut self.host);
            self.stamped_version = self.host_version;
        }
        let host = is_news.then(|| self.host.clone());
        timeline.tasks.push_back(Task { point, origin, host, after, end: None, watches });
    }

    /// `point` is one that was kept, or that its stream has not run past.
    pub fn mark(&mut self, point: Point) -> Option<Mark> {
        if let Some(mark) = self.kept.get(&point) {
            return Some(mark.clone());
        }
        let Timeline { tasks, clock, .. } = self.timelines.get_mut(&point.stream)?;
        Some(match tasks.partition_point(|task| task.point <= point) {
            0 => Mark::Reached(clock.clone()),
            count => Mark::Awaited(tasks[count - 1].end.get_or_insert_default().clone()),
        })
    }

    pub fn keep(&mut self, point: Point) {
        let mark = self.mark(point);
        self.kept.extend(mark.map(|mark| (point, mark)));
    }

    /// The work that has run on a context's streams of one role.
    pub fn group(&mut self, context: usize, role: Role) -> Option<&Clock> {
        let group = self.groups.get_mut(&(context, role as u8))?;
        for stream in group.ahead.drain(..) {
            let timeline = self.timelines.get_mut(&stream).expect("one that is ahead is kept");
            group.clock.join(&timeline.clock);
            timeline.is_ahead = false;
        }
        Some(&group.clock)
    }

    pub fn tell_host(&mut self, clock: &Clock) {
        self.host.join(clock);
        self.host_version += 1;
    }

    fn timeline(&mut self) -> &mut Timeline {
        self.timelines.get_mut(&self.running).expect("a stream with work is kept")
    }

    /// The clock of what is running.
    pub fn clock(&mut self) -> &mut Clock {
        &mut self.timeline().clock
    }

    pub fn task(&mut self) -> &mut Task {
        &mut self.timeline().tasks[0]
    }

    pub fn start(&mut self, stream: usize) {
        self.running = stream;
        // The legacy stream and blocking streams take turns, so the other side has run exactly
        // what was queued before this.
        let implicit = match *self.timeline() {
            Timeline { context, role: Role::Legacy, .. } => self.group(context, Role::Blocking),
            Timeline { context, role: Role::Blocking, .. } => self.group(context, Role::Legacy),
            _ => None,
        };
        let (implicit, Timeline { tasks, clock, .. }) = (implicit.cloned(), self.timeline());
        let after = tasks[0].after.as_ref().and_then(Mark::clock);
        [after, tasks[0].host.as_ref(), implicit.as_ref()]
            .into_iter()
            .flatten()
            .for_each(|earlier| clock.join(earlier));
    }

    /// Goes back to a stream whose callback ran without the lock.
    pub fn resume(&mut self, stream: usize) {
        self.running = stream;
    }

    /// Notes that the host could hold back what follows the running item, until now.
    pub fn pass_gate(&mut self) {
        self.lanes.now += 1;
        self.clock().gate = self.lanes.now;
    }

    pub fn finish(&mut self, stream: usize) {
        let timeline = self.timelines.get_mut(&stream).expect("a stream with work is kept");
        if let Some(Task { end: Some(end), .. }) = timeline.tasks.pop_front() {
            end.get_or_init(|| timeline.clock.clone());
        }
        if !std::mem::replace(&mut timeline.is_ahead, true) {
            let group = self.groups.entry((timeline.context, timeline.role as u8));
            group.or_default().ahead.push(stream);
        }
    }

    /// Gives what is running a place in the order.
    pub fn op(&mut self, action: Action) -> Arc<Op> {
        let timeline = self.timelines.get_mut(&self.running).expect("a stream with work is kept");
        self.lanes.advance(&mut timeline.clock);
        let node = timeline.frames.last().map(|frame| (frame.parents.clone(), frame.node));
        let (origin, clock) = (timeline.tasks[0].origin, timeline.clock.clone());
        Arc::new(Op { origin, action, node, clock })
    }

    /// Likewise for what a call does by itself.
    pub fn host_op(&mut self, origin: Origin, action: Action) -> Arc<Op> {
        self.lanes.advance(&mut self.host);
        self.host_version += 1;
        Arc::new(Op { origin, action, node: None, clock: self.host.clone() })
    }

    /// Comes before some of a graph's nodes. The node before them has run as items of its own.
    pub fn begin_part(&mut self, nodes: &[Node], part: &Range<usize>) {
        if part.start > 0 {
            return self.leave_node();
        }
        let timeline = self.timelines.get_mut(&self.running).expect("a stream with work is kept");
        self.lanes.summarise(&mut timeline.clock);
        let parents =
            timeline.frames.last().map(|it| [&it.parents[..], &[it.node]].concat().into());
        timeline.frames.push(Frame {
            start: timeline.clock.clone(),
            ends: vec![Clock::default(); nodes.len()],
            total: timeline.clock.clone(),
            parents: parents.unwrap_or_default(),
            node: 0,
        });
    }

    pub fn end_part(&mut self, nodes: &[Node], part: &Range<usize>) {
        if part.end < nodes.len() {
            return self.enter_node(nodes, part.end);
        }
        let timeline = self.timeline();
        timeline.clock = timeline.frames.pop().expect("the graph has begun").total;
    }

    pub fn enter_node(&mut self, nodes: &[Node], index: usize) {
        let timeline = self.timelines.get_mut(&self.running).expect("a stream with work is kept");
        let frame = timeline.frames.last_mut().expect("the graph has begun");
        frame.node = index;
        let mut ends = nodes[index].after.iter().map(|earlier| &frame.ends[*earlier]);
        timeline.clock = ends.next().unwrap_or(&frame.start).clone();
        if ends.len() > 0 {
            ends.for_each(|end| timeline.clock.join(end));
            self.lanes.summarise(&mut timeline.clock);
        }
    }

    pub fn leave_node(&mut self) {
        let Timeline { clock, frames, .. } = self.timeline();
        let frame = frames.last_mut().expect("the graph has begun");
        frame.total.join(clock);
        frame.ends[frame.node] = std::mem::take(clock);
    }

    /// How many streams and points it holds.
    pub fn size(&self) -> usize {
        self.timelines.len() + self.kept.len()
    }

    /// Forgets the streams and contexts that have gone, and all points but `points`.
    pub fn forget(&mut self, is_live: impl Fn(usize) -> bool, points: &BTreeSet<Point>) {
        self.kept.retain(|point, _| points.contains(point));
        let is_done = |stream: usize, it: &Timeline| it.tasks.is_empty() && !is_live(stream);
        for group in self.groups.values_mut() {
            group.ahead.retain(|stream| {
                let timeline = &self.timelines[stream];
                let is_done = is_done(*stream, timeline);
                if is_done {
                    group.clock.join(&timeline.clock);
                }
                !is_done
            });
        }
        self.timelines.retain(|stream, timeline| !is_done(*stream, timeline));
        self.groups.retain(|(context, _), group| is_live(*context) || !group.ahead.is_empty());
    }
}
