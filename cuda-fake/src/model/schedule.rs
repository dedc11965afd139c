//! Queueing work, and waiting for it.

use std::time::Duration;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::driver::Driver;
use crate::error::Result;
use crate::model::value;
use crate::state::queue::Point;
use crate::state::work::Work;

/// How much work may be queued before a submission runs some, as a full hardware queue makes the
/// real driver wait.
const CAPACITY: usize = 16_384;

/// Likewise for streams with work, since choosing the next item looks at them all.
const BUSY_STREAMS: usize = 64;

impl Driver {
    /// Picks a stream that can go on with `allowed` work: one that `goals` need, or any.
    pub fn pick(&mut self, goals: Option<&[Point]>, allowed: fn(&Work) -> bool) -> Option<usize> {
        let (memory, is_faulted) = (&self.memory, self.fault.is_some());
        let can_start = |work: &Work| {
            allowed(work)
                && work.awaited_value().is_none_or(|it| is_faulted || value::can_run(memory, it))
        };
        let needed = self.queues.pick(goals, can_start);
        // Any other work may be what writes an awaited value.
        let waits = goals.is_some_and(|goals| !goals.is_empty()) && self.queues.value_waits > 0;
        if needed.is_none() && waits { self.queues.pick(None, can_start) } else { needed }
    }

    /// How soon a thread that waits must look again, since the host writes a value with no call.
    pub fn patience(&self) -> Option<Duration> {
        (self.queues.value_waits > 0).then_some(Duration::from_micros(200))
    }

    /// Runs one item other than a callback, and returns whether there was one.
    pub fn step(&mut self, goals: Option<&[Point]>) -> bool {
        let Some(stream) = self.pick(goals, |work| !work.is_callback()) else {
            return false;
        };
        let work = self.start_work(stream);
        self.execute(&work);
        self.finish_work(stream);
        true
    }

    /// Answers a query. It runs some work first, so that polling gets to the end.
    pub fn poll(&mut self, goals: &[Point]) -> Result {
        if !self.all_reached(goals) {
            for _ in 0..self.queues.random.below(4) {
                self.step(Some(goals));
            }
            if self.queues.random.below(4) == 0 {
                self.step(None);
            }
        }
        self.unfaulted()?;
        if !self.all_reached(goals) {
            return Err(CUDA_ERROR_NOT_READY.into());
        }
        let marks = self.marks(goals);
        self.note_seen(&marks);
        Ok(())
    }

    fn all_reached(&self, goals: &[Point]) -> bool {
        goals.iter().all(|point| self.queues.reached(*point))
    }
}

impl Call {
    /// Queues `work` on a stream that is not capturing.
    pub fn enqueue(&mut self, stream: usize, work: Work, after: Option<Point>) -> Result<Point> {
        let is_callback = work.is_callback();
        let point = self.push_work(stream, work, after)?;
        if is_callback {
            self.worker.expect(point);
        }
        if !self.is_launching {
            self.make_room();
        }
        Ok(point)
    }

    /// Runs work while too much is queued.
    pub fn make_room(&mut self) {
        while self.queues.busy_streams() > BUSY_STREAMS && !self.shut_down && self.step(None) {}
        while self.queues.weight > CAPACITY && self.queues.pauses == 0 && !self.shut_down {
            if !self.step(None) {
                self.wait_at_most(self.patience());
            }
        }
    }

    /// Waits for `goals`, which orders what they depend on before whatever the host does next.
    pub fn run_until(&mut self, goals: &[Point]) {
        let marks = self.marks(goals);
        self.run_for(goals);
        self.note_seen(&marks);
    }

    /// Runs what `goals` depend on, mixed with a seeded amount of other work.
    fn run_for(&mut self, goals: &[Point]) {
        if self.all_reached(goals) {
            return;
        }
        // Half of all waits run nothing else, or a long one would always hide a missing dependency.
        let others_in_four = [0, 0, 1, 3][self.queues.random.below(4)];
        while !self.all_reached(goals) {
            let other = self.queues.random.below(4) < others_in_four && self.step(None);
            if !other && !self.step(Some(goals)) {
                if self.shut_down {
                    return;
                }
                self.wait_at_most(self.patience());
            }
        }
    }

    /// Like `run_until`, and reports a fault.
    pub fn synchronize(&mut self, goals: &[Point]) -> Result {
        self.run_until(goals);
        self.release_pool_memory();
        self.retire_graph_memory();
        self.unfaulted()
    }
}
