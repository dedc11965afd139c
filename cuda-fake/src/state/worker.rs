//! What the fake's own thread has to do.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use crate::state::queue::Point;
use crate::state::user_object::HostCall;
use crate::thread::wake_worker;

pub struct Worker {
    pub thread: Option<JoinHandle<()>>,
    /// How far to run each stream that has something for the host to see.
    pub goals: BTreeMap<usize, Point>,
    pub in_callback: bool,
    /// Those of the user objects that nothing holds any more.
    pub destructors: (Sender<HostCall>, Receiver<HostCall>),
}

impl Default for Worker {
    fn default() -> Self {
        Self { thread: None, goals: BTreeMap::new(), in_callback: false, destructors: channel() }
    }
}

impl Worker {
    /// Has the thread run everything up to `point`.
    pub fn expect(&mut self, point: Point) {
        let goal = self.goals.entry(point.stream).or_insert(point);
        *goal = point.max(*goal);
        wake_worker();
    }

    /// After shutdown, returns the thread if it is sure to end.
    #[cfg(unix)]
    pub fn stop(&mut self) -> Option<JoinHandle<()>> {
        wake_worker();
        self.thread.take_if(|_| !self.in_callback)
    }
}
