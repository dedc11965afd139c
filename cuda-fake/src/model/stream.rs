//! Which stream a call means, and giving it work.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::Result;
use crate::state::queue::{Point, Role};
use crate::state::stream::Stream;
use crate::state::work::{Operation, Work};
use crate::thread::thread_id;

impl Call {
    /// The stream that a handle means here, which for a default stream depends on the context.
    pub fn stream(&mut self, handle: CUstream) -> Result<usize> {
        let (key, role) = match handle {
            CU_STREAM_PER_THREAD => (thread_id(), Role::Blocking),
            _ if handle.is_null() && self.per_thread() => (thread_id(), Role::Blocking),
            _ if handle.is_null() || handle == CU_STREAM_LEGACY => (0, Role::Legacy),
            _ => return self.streams.get(handle as usize).map(|_| handle as usize),
        };
        let (context, driver) = (self.current()?, &mut **self);
        let new = Stream { context, role, is_default: true, priority: 0, capture: None };
        let stream = driver.contexts.get_mut(context)?.default_streams.entry(key);
        Ok(*stream.or_insert_with(|| driver.streams.insert(new)))
    }

    /// Like `stream`, for a call that orders something on it.
    pub fn stream_for_work(&mut self, handle: CUstream) -> Result<usize> {
        let stream = self.stream(handle)?;
        if !self.captures.is_empty() && self.would_join_legacy(stream)? {
            let context = self.streams.get(stream)?.context;
            let broken = self.break_captures(|capture| capture.context == context);
            broken.map_err(|error| error.with_code(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT))?;
        }
        Ok(stream)
    }

    /// Like `stream_for_work`, for a call that cannot be captured.
    pub fn stream_outside_capture(&mut self, handle: CUstream) -> Result<usize> {
        let stream = self.stream_for_work(handle)?;
        self.refuse_if_capturing(stream)?;
        Ok(stream)
    }

    /// Queues an operation, or adds it to the stream's capture. An error invalidates the capture.
    pub fn submit(&mut self, stream: usize, operation: Result<Operation>) -> Result {
        if self.streams.get(stream)?.capture.is_some() {
            self.capture(stream, operation)
        } else {
            self.enqueue(stream, Work::Operation(operation?), None).map(drop)
        }
    }

    /// What has to finish for a stream to count as idle.
    pub fn stream_goals(&self, stream: usize) -> Result<Vec<Point>> {
        let &Stream { context, role, .. } = self.streams.get(stream)?;
        let mut goals = vec![self.queues.end(stream)];
        if role == Role::Legacy {
            goals.extend(self.queues.implicit_waits(context, role));
        }
        Ok(goals)
    }

    pub fn describe(&mut self, handle: CUstream) -> Result<&Stream> {
        let stream = self.stream(handle)?;
        self.streams.get(stream)
    }
}
