//! A user object: a destructor that runs when the program and its graphs have let go.

use std::ffi::c_void;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Weak};

use crate::thread::wake_worker;

/// A function of the program's, with its argument.
#[derive(Clone, Copy)]
pub struct HostCall {
    pub function: unsafe extern "C" fn(*mut c_void),
    pub data: usize,
}

/// Queues the destructor when it is dropped, for the call that did that or the fake's own thread.
pub struct Destructor {
    pub call: HostCall,
    pub worker: Sender<HostCall>,
}

impl Drop for Destructor {
    fn drop(&mut self) {
        // The receiver is part of the driver, which is never dropped.
        let _ = self.worker.send(self.call);
        wake_worker();
    }
}

/// What an executable graph, a child node or a launch keeps alive.
pub type Kept = Vec<Arc<Destructor>>;

/// The references of one holder: the program, or a graph.
#[derive(Default)]
pub struct References {
    pub count: u64,
    /// It is set while `count` is not 0.
    pub object: Option<Arc<Destructor>>,
}

impl References {
    pub fn add(&mut self, object: Arc<Destructor>, count: u32) {
        (self.count, self.object) = (self.count + u64::from(count), Some(object));
    }

    /// Returns whether there were that many.
    pub fn remove(&mut self, count: u32) -> bool {
        let Some(left) = self.count.checked_sub(count.into()) else { return false };
        self.count = left;
        self.object.take_if(|_| left == 0);
        true
    }
}

pub struct UserObject {
    pub object: Weak<Destructor>,
    pub program: References,
}
