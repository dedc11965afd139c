//! Deferred work, and the seeded order in which it runs.

use std::collections::{BTreeMap, VecDeque};

use crate::state::work::Work;

/// A place in a stream. It is reached once the work up to it has run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub stream: usize,
    serial: u64,
}

struct Item {
    serial: u64,
    after: Vec<Point>,
    /// `None` while it runs.
    work: Option<Work>,
}

/// How a stream is ordered against the legacy stream of its context.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Legacy,
    Blocking,
    NonBlocking,
}

struct Queue {
    context: usize,
    role: Role,
    items: VecDeque<Item>,
}

/// SplitMix64, so that a seed means the same order on every machine and in every release.
#[derive(Default)]
pub struct Random(u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }
}

#[derive(Default)]
pub struct Queues {
    /// Only the streams that have work, destroyed ones included.
    busy: BTreeMap<usize, Queue>,
    serial: u64,
    pub weight: usize,
    pub pauses: usize,
    /// How many items wait for a value in memory.
    pub value_waits: usize,
    pub random: Random,
}

impl Queues {
    pub fn seed(&mut self, seed: u64) {
        self.random = Random(seed);
    }

    pub fn busy_streams(&self) -> usize {
        self.busy.len()
    }

    pub fn reached(&self, point: Point) -> bool {
        self.busy.get(&point.stream).is_none_or(|queue| queue.items[0].serial > point.serial)
    }

    /// The end of what has been submitted to `stream`.
    pub fn end(&self, stream: usize) -> Point {
        Point { stream, serial: self.serial }
    }

    /// The work on a stream that has not started.
    #[cfg(unix)]
    pub fn waiting(&self, stream: usize) -> impl Iterator<Item = &Work> {
        self.busy
            .get(&stream)
            .into_iter()
            .flat_map(|queue| &queue.items)
            .flat_map(|item| &item.work)
    }

    /// The ends of the context's streams.
    pub fn ends(&self, context: usize) -> Vec<Point> {
        let streams = self.busy.iter().filter(|(_, queue)| queue.context == context);
        streams.map(|(stream, _)| self.end(*stream)).collect()
    }

    /// What new work on a stream waits for because of the legacy stream.
    pub fn implicit_waits(&self, context: usize, role: Role) -> impl Iterator<Item = Point> {
        let other = match role {
            Role::Legacy => Some(Role::Blocking),
            Role::Blocking => Some(Role::Legacy),
            Role::NonBlocking => None,
        };
        other.into_iter().flat_map(move |other| {
            let streams = self.busy.iter();
            let streams = streams.filter(move |(_, q)| q.context == context && q.role == other);
            streams.map(|(stream, _)| self.end(*stream))
        })
    }

    /// Adds work to the end of a stream, and returns its place.
    pub fn push(
        &mut self,
        stream: usize,
        context: usize,
        role: Role,
        work: Work,
        after: Option<Point>,
    ) -> Point {
        let after = after.into_iter().chain(self.implicit_waits(context, role)).collect();
        self.serial += 1;
        self.weight += work.weight();
        self.value_waits += usize::from(work.awaited_value().is_some());
        let queue = self.busy.entry(stream);
        let queue = queue.or_insert_with(|| Queue { context, role, items: VecDeque::new() });
        queue.items.push_back(Item { serial: self.serial, after, work: Some(work) });
        self.end(stream)
    }

    /// Whether the first item of a busy stream can start.
    fn is_ready(&self, queue: &Queue) -> bool {
        let item = &queue.items[0];
        item.work.is_some() && item.after.iter().all(|point| self.reached(*point))
    }

    /// The busy streams that `goals` are waiting for now.
    fn needed(&self, goals: &[Point]) -> Vec<usize> {
        let mut streams = Vec::new();
        let (mut points, mut next) = (goals, 0);
        loop {
            for point in points {
                if !self.reached(*point) && !streams.contains(&point.stream) {
                    streams.push(point.stream);
                }
            }
            let Some(stream) = streams.get(next) else { return streams };
            points = &self.busy[stream].items[0].after;
            next += 1;
        }
    }

    /// Picks a stream whose first item can start and is `allowed`: one that `goals` need, or any.
    pub fn pick(
        &mut self,
        goals: Option<&[Point]>,
        allowed: impl Fn(&Work) -> bool,
    ) -> Option<usize> {
        if self.pauses > 0 {
            return None;
        }
        let mut streams = match goals {
            Some(goals) => self.needed(goals),
            None => self.busy.keys().copied().collect(),
        };
        while !streams.is_empty() {
            let index = if streams.len() > 1 { self.random.below(streams.len()) } else { 0 };
            let stream = streams.swap_remove(index);
            let queue = &self.busy[&stream];
            if self.is_ready(queue) && queue.items[0].work.as_ref().is_some_and(&allowed) {
                return Some(stream);
            }
        }
        None
    }

    /// Takes the first item of a stream that `pick` gave. The stream is held up until `finish`.
    pub fn start(&mut self, stream: usize) -> Work {
        let queue = self.busy.get_mut(&stream).expect("the stream is busy");
        let work = queue.items[0].work.take().expect("the item has not started");
        self.weight -= work.weight();
        self.value_waits -= usize::from(work.awaited_value().is_some());
        work
    }

    pub fn finish(&mut self, stream: usize) {
        let queue = self.busy.get_mut(&stream).expect("the stream is busy");
        queue.items.pop_front();
        if queue.items.is_empty() {
            self.busy.remove(&stream);
        }
    }
}
