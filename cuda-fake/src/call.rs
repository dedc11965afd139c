//! A call in progress.

use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::time::Duration;

use crate::driver::{self, Driver, Guard};
use crate::names;
use crate::thread::PROGRESS;

/// A call in progress, which holds the lock except while it waits.
pub struct Call {
    pub name: &'static str,
    /// It will return an error whatever its model does, so it must hand nothing over.
    pub is_refused: bool,
    /// It counts the process's calls from 1.
    pub number: u64,
    /// It is queueing the parts of a graph, between which no other thread's work may come.
    pub is_launching: bool,
    guard: Option<Guard>,
}

impl Deref for Call {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        self.guard.as_ref().expect("the lock is held")
    }
}

impl DerefMut for Call {
    fn deref_mut(&mut self) -> &mut Driver {
        self.guard.as_mut().expect("the lock is held")
    }
}

impl Call {
    pub fn begin(name: &'static str) -> Self {
        Self {
            name,
            is_refused: false,
            number: 0,
            is_launching: false,
            guard: Some(driver::lock()),
        }
    }

    /// Sleeps until a callback returns or a pause ends. Other threads may change anything.
    pub fn wait(&mut self) {
        self.wait_at_most(None);
    }

    pub fn wait_at_most(&mut self, limit: Option<Duration>) {
        let guard = self.guard.take().expect("the lock is held");
        self.guard = Some(match limit {
            Some(limit) => {
                PROGRESS.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner).0
            }
            None => PROGRESS.wait(guard).unwrap_or_else(PoisonError::into_inner),
        });
    }

    /// Runs the application's own code without the lock.
    pub fn unlocked<T>(&mut self, run: impl FnOnce() -> T) -> T {
        self.guard = None;
        let result = run();
        self.guard = Some(driver::lock());
        result
    }

    /// Whether the null stream is the per-thread one in this call.
    pub fn per_thread(&self) -> bool {
        names::is_per_thread(self.name)
    }
}
