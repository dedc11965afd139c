//! What the fake's own thread has to do.

use std::collections::BTreeMap;
use std::thread::JoinHandle;

use crate::state::queue::Point;
use crate::thread::PROGRESS;

#[derive(Default)]
pub struct Worker {
    pub thread: Option<JoinHandle<()>>,
    /// The last callback of each stream that has one to run.
    pub goals: BTreeMap<usize, Point>,
    pub in_callback: bool,
}

impl Worker {
    /// Has the thread run everything up to a callback at `point`.
    pub fn expect(&mut self, point: Point) {
        self.goals.insert(point.stream, point);
        PROGRESS.notify_all();
    }

    /// After shutdown, returns the thread if it is sure to end.
    pub fn stop(&mut self) -> Option<JoinHandle<()>> {
        PROGRESS.notify_all();
        self.thread.take_if(|_| !self.in_callback)
    }
}
