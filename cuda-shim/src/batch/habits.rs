//! What each node of a sequence has been seen to change, and when that is worth a new graph.

/// The patches by the host that cost as much as running the patcher.
const PATCHER_COST: usize = 24;
/// The patches by the host that cost as much as building one node again.
const NODE_COST: usize = 16;

/// A node's habit only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Habit {
    Steady,
    /// It changes only what the device can patch.
    Arguments,
    /// Only the host can patch it.
    Other,
}

#[derive(Default)]
pub(super) struct Habits {
    nodes: Vec<Habit>,
    /// What the host has spent beyond what the device would have, in patches.
    excess: usize,
}

impl Habits {
    /// Starts the count for a new graph. The sequence's first graph gives it the habits `first`.
    pub(super) fn start(&mut self, first: impl Iterator<Item = Habit>) {
        if self.nodes.is_empty() {
            self.nodes.extend(first);
        }
        self.excess = 0;
    }

    pub(super) fn any(&self, habit: Habit) -> bool {
        self.nodes.contains(&habit)
    }

    pub(super) fn of(&self, node: usize) -> Habit {
        self.nodes[node]
    }

    /// Notes a change, and returns the node's habit.
    #[inline]
    pub(super) fn note(&mut self, node: usize, change: Habit) -> Habit {
        self.nodes[node] = self.nodes[node].max(change);
        self.nodes[node]
    }

    /// Notes a submission in which the host made `patches` that the device could have.
    pub(super) fn spend(&mut self, patches: usize) {
        self.excess = (self.excess + patches).saturating_sub(PATCHER_COST);
    }

    /// Whether the host has spent what a new graph would cost. Waiting for that at most doubles
    /// the cost of the best choice, however long the sequence goes on.
    pub(super) fn is_due(&self) -> bool {
        self.excess > NODE_COST * self.nodes.len()
    }
}
