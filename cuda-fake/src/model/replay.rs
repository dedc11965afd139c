//! Queueing a launch of a graph.

use std::sync::{Arc, Mutex};

use crate::call::Call;
use crate::error::Result;
use crate::state::graph::descendants;
use crate::state::queue::Point;
use crate::state::work::{Operation, Replay, Work};

/// Whether other streams or the host meet the graph at this node.
fn is_meeting(operation: &Operation) -> bool {
    match operation {
        Operation::Record(_) | Operation::Wait(_) | Operation::Host(_) | Operation::Value(_) => {
            true
        }
        Operation::Child(nodes, _) => nodes.iter().any(|node| is_meeting(&node.operation)),
        _ => false,
    }
}

impl Call {
    /// Refuses a launch of which only a part could be queued.
    pub fn check_replay(&mut self, replay: &Replay) -> Result {
        if !replay.nodes.iter().any(|node| is_meeting(&node.operation)) {
            return Ok(());
        }
        descendants(&replay.nodes).into_iter().try_for_each(|node| match node.operation {
            Operation::Record(event) => self.events.get(event).map(drop),
            Operation::Wait(event) => self.event_goal(event as _).map(drop),
            Operation::Host(_) => self.start_worker(),
            _ => Ok(()),
        })
    }

    /// Queues the nodes in parts, split where others meet them, and returns the end.
    pub fn queue_replay(
        &mut self,
        stream: usize,
        replay: Replay,
        mut after: Option<Point>,
    ) -> Result<Point> {
        let (nodes, priority, mut start) = (replay.nodes.clone(), replay.priority, 0);
        let replay = Arc::new(Mutex::new(replay));
        for (index, node) in nodes.iter().enumerate().filter(|(_, it)| is_meeting(&it.operation)) {
            self.enqueue(stream, Work::Graph(replay.clone(), start..index), after.take())?;
            match &node.operation {
                Operation::Record(event) => self.queue_record(*event, stream)?,
                Operation::Wait(event) => self.queue_wait(*event, stream)?,
                Operation::Child(nodes, _) => {
                    let child = Replay { nodes: nodes.clone(), priority, _kept: Vec::new() };
                    self.queue_replay(stream, child, None)?;
                }
                other => self.queue_operation(stream, other.clone())?,
            }
            start = index + 1;
        }
        self.enqueue(stream, Work::Graph(replay, start..nodes.len()), after)
    }
}
