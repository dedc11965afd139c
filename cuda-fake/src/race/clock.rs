//! Vector clocks that stay cheap however many streams there have been.
//!
//! A lane is a chain of operations, each ordered after the last. It belongs to no stream: any
//! operation that follows a lane's end may extend it. So there are about as many lanes as there is
//! unordered work. A clock is a tree that shares its nodes, so a copy is free and a join visits only
//! what differs.

use std::array;
use std::sync::Arc;

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;

/// An operation's place. Ticks rise in the order in which operations run, from 1.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub lane: usize,
    pub tick: u64,
}

enum Node {
    Leaf([u64; WIDTH]),
    Branch([Link; WIDTH]),
}

type Link = Option<Arc<Node>>;

fn is_same(a: &Link, b: &Link) -> bool {
    a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr)
}

/// The greater tick of each lane. It is one of its arguments where it can be, to keep them shared.
fn join(a: &Link, b: &Link) -> Link {
    let (Some(left), Some(right)) = (a, b) else { return a.as_ref().or(b.as_ref()).cloned() };
    if Arc::ptr_eq(left, right) {
        return a.clone();
    }
    let (node, is_left, is_right) = match (&**left, &**right) {
        (Node::Leaf(left), Node::Leaf(right)) => {
            let ticks = array::from_fn(|slot| left[slot].max(right[slot]));
            (Node::Leaf(ticks), ticks == *left, ticks == *right)
        }
        (Node::Branch(left), Node::Branch(right)) => {
            let links = array::from_fn(|slot| join(&left[slot], &right[slot]));
            let is = |side: &[Link]| links.iter().zip(side).all(|(a, b)| is_same(a, b));
            let (is_left, is_right) = (is(left), is(right));
            (Node::Branch(links), is_left, is_right)
        }
        _ => unreachable!("the trees are of one height"),
    };
    match (is_left, is_right) {
        (_, true) => b.clone(),
        (true, _) => a.clone(),
        _ => Some(Arc::new(node)),
    }
}

fn slot(lane: usize, height: u32) -> usize {
    (lane >> (BITS * height)) % WIDTH
}

fn with_stamp(node: Option<&Node>, height: u32, stamp: Stamp) -> Link {
    let slot = slot(stamp.lane, height);
    Some(Arc::new(if height == 0 {
        let mut ticks = if let Some(Node::Leaf(ticks)) = node { *ticks } else { [0; WIDTH] };
        ticks[slot] = stamp.tick;
        Node::Leaf(ticks)
    } else {
        let mut links: [Link; WIDTH] =
            if let Some(Node::Branch(links)) = node { links.clone() } else { Default::default() };
        links[slot] = with_stamp(links[slot].as_deref(), height - 1, stamp);
        Node::Branch(links)
    }))
}

/// The last known tick of each lane.
#[derive(Clone, Default)]
struct Tree {
    root: Link,
    height: u32,
}

impl Tree {
    fn has_room(&self, lane: usize) -> bool {
        lane >> (BITS * self.height) < WIDTH
    }

    fn get(&self, lane: usize) -> u64 {
        let (mut node, mut height) = (self.root.as_deref(), self.height);
        while let Some(Node::Branch(links)) = node {
            (node, height) = (links[slot(lane, height)].as_deref(), height - 1);
        }
        match node {
            Some(Node::Leaf(ticks)) if self.has_room(lane) => ticks[lane % WIDTH],
            _ => 0,
        }
    }

    fn grow(&mut self) {
        let mut links: [Link; WIDTH] = Default::default();
        links[0] = self.root.take();
        self.root = links[0].is_some().then(|| Arc::new(Node::Branch(links)));
        self.height += 1;
    }

    fn add(&mut self, stamp: Stamp) {
        if self.get(stamp.lane) < stamp.tick {
            while !self.has_room(stamp.lane) {
                self.grow();
            }
            self.root = with_stamp(self.root.as_deref(), self.height, stamp);
        }
    }

    fn join(&mut self, mut other: Self) {
        while self.height != other.height {
            if self.height < other.height { self.grow() } else { other.grow() }
        }
        self.root = join(&self.root, &other.root);
    }

    /// The stamps of one leaf, which the bits of `choice` pick.
    fn sample(&self, mut choice: usize) -> impl Iterator<Item = Stamp> {
        let (mut node, mut first) = (self.root.as_deref(), 0);
        while let Some(Node::Branch(links)) = node {
            let mut slots = (0..WIDTH).filter(|slot| links[*slot].is_some());
            let count = slots.clone().count();
            let slot = slots.nth(choice % count).expect("no branch is empty");
            (node, first, choice) =
                (links[slot].as_deref(), (first + slot) * WIDTH, choice / count);
        }
        let ticks = if let Some(Node::Leaf(ticks)) = node { &ticks[..] } else { &[] };
        (first..).zip(ticks).map(|(lane, tick)| Stamp { lane, tick: *tick })
    }
}

/// All that is ordered before some point.
#[derive(Clone, Default)]
pub struct Clock {
    tree: Tree,
    /// It is outside the tree, so that work that stays on one lane changes no tree.
    latest: Stamp,
    /// An operation that follows all of the tree, and is `latest` or precedes it.
    summary: Option<Stamp>,
    /// When the last callback or wait for a value ended. Until then the host could hold work back.
    pub gate: u64,
}

impl Clock {
    /// The place of the operation that has this clock.
    pub fn stamp(&self) -> Stamp {
        self.latest
    }

    pub fn knows(&self, Stamp { lane, tick }: Stamp) -> bool {
        (lane == self.latest.lane && tick <= self.latest.tick) || tick <= self.tree.get(lane)
    }

    pub fn join(&mut self, other: &Self) {
        self.gate = self.gate.max(other.gate);
        if self.latest.tick == 0 {
            *self = Self { gate: self.gate, ..other.clone() };
            return;
        }
        if other.tree.root.is_some() && !other.summary.is_some_and(|stamp| self.knows(stamp)) {
            self.tree.join(other.tree.clone());
            self.summary = None;
        }
        if !self.knows(other.latest) {
            match other.latest.lane == self.latest.lane {
                true => self.latest = other.latest,
                false => self.tree.add(other.latest),
            }
            self.summary = None;
        }
    }

    /// The clock of an operation that has yet to run, and so precedes nothing that runs now.
    pub fn future() -> Self {
        Self { latest: Stamp { lane: 0, tick: u64::MAX }, ..Self::default() }
    }
}

#[derive(Default)]
pub struct Lanes {
    /// The last tick of each.
    ends: Vec<u64>,
    pub now: u64,
}

impl Lanes {
    /// Gives a stamp to a clock that many will start from, so that joining them again skips it.
    pub fn summarise(&mut self, clock: &mut Clock) {
        if clock.tree.root.is_some() {
            self.advance(clock);
            clock.tree.add(clock.latest);
            clock.summary = Some(clock.latest);
        }
    }

    /// Makes `clock` that of a new operation, which follows all that is in it.
    pub fn advance(&mut self, clock: &mut Clock) {
        self.now += 1;
        let is_end = |stamp: &Stamp| self.ends.get(stamp.lane) == Some(&stamp.tick);
        let mut lane = clock.latest.lane;
        if !is_end(&clock.latest) {
            clock.tree.add(clock.latest);
            clock.summary = clock.summary.map(|_| clock.latest);
            // A lane that this misses costs only memory.
            let choices =
                [32, 44].map(|shift| self.now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift);
            let mut known = choices.iter().flat_map(|choice| clock.tree.sample(*choice as usize));
            lane = known.find(is_end).map_or(self.ends.len(), |stamp| stamp.lane);
            self.ends.resize(self.ends.len().max(lane + 1), 0);
        }
        self.ends[lane] = self.now;
        clock.latest = Stamp { lane, tick: self.now };
        clock.summary.get_or_insert(clock.latest);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::race::clock::{Clock, Lanes, WIDTH};
    use crate::state::queue::Random;

    #[test]
    fn clocks_know_exactly_what_sets_of_operations_do() {
        let (mut lanes, mut random, mut stamps) = (Lanes::default(), Random::default(), Vec::new());
        let mut streams = vec![(Clock::default(), BTreeSet::new()); 200];
        for _ in 0..3000 {
            let (to, from) = (random.below(200), random.below(200));
            let (other, theirs) = streams[from].clone();
            let (clock, past) = &mut streams[to];
            match random.below(8) {
                0 => (*clock, *past) = (other, theirs),
                1 => lanes.summarise(clock),
                2..5 => {
                    clock.join(&other);
                    past.extend(theirs);
                }
                _ => {
                    lanes.advance(clock);
                    past.insert(stamps.len());
                    stamps.push(clock.stamp());
                }
            }
            let known = (0..stamps.len()).filter(|index| clock.knows(stamps[*index]));
            assert!(known.eq(past.iter().copied()));
        }
        assert!(lanes.ends.len() > WIDTH * WIDTH, "the trees never had three levels");
    }

    #[test]
    fn short_lived_streams_reuse_lanes() {
        let (mut lanes, mut parents) = (Lanes::default(), [Clock::default(), Clock::default()]);
        for round in 0..20_000 {
            let parent = &mut parents[round % 2];
            let mut children = [parent.clone(), parent.clone(), parent.clone()];
            children.iter_mut().for_each(|child| lanes.advance(child));
            lanes.advance(parent);
            children.iter().for_each(|child| parent.join(child));
        }
        assert!(lanes.ends.len() < 100, "{} lanes", lanes.ends.len());
    }
}
