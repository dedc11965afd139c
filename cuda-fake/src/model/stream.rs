//! Which stream a call means, and giving it work.

use std::ffi::{c_int, c_uint};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::state::green::Partition;
use crate::state::limits::HIGHEST_PRIORITY;
use crate::state::queue::{Point, Role};
use crate::state::stream::Stream;
use crate::state::value::Value;
use crate::state::work::{Callback, Operation, Work};
use crate::thread::thread_id;

impl Call {
    /// The stream that a handle means here, which for a default stream depends on the context.
    pub fn stream(&mut self, handle: CUstream) -> Result<usize> {
        let (key, role) = match handle {
            CU_STREAM_PER_THREAD => (thread_id(), Role::Blocking),
            _ if handle.is_null() && self.per_thread() => (thread_id(), Role::Blocking),
            _ if handle.is_null() || handle == CU_STREAM_LEGACY => (0, Role::Legacy),
            _ => return self.created_stream(handle as usize),
        };
        let (context, partition, driver) = (self.current()?, self.current_partition(), &mut **self);
        let key = match &partition {
            Some(partition) => {
                let is_legacy = role == Role::Legacy;
                ensure!(
                    is_legacy,
                    CUDA_ERROR_INVALID_HANDLE,
                    "a green context has no per-thread stream"
                );
                partition.green as u64
            }
            None => key,
        };
        let new = Stream { context, partition, role, is_default: true, priority: 0, capture: None };
        let stream = driver.contexts.get_mut(context)?.default_streams.entry(key);
        Ok(*stream.or_insert_with(|| {
            if role == Role::Blocking {
                #[cfg(unix)]
                super::thread_end::watch(key);
            }
            driver.streams.insert(new)
        }))
    }

    fn created_stream(&self, handle: usize) -> Result<usize> {
        if let Some(partition) = &self.streams.get(handle)?.partition {
            let green = self.greens.get(partition.green);
            green.map_err(|error| error.with_code(CUDA_ERROR_CONTEXT_IS_DESTROYED))?;
        }
        Ok(handle)
    }

    pub fn create_stream(
        &mut self,
        context: usize,
        partition: Option<Partition>,
        flags: c_uint,
        priority: c_int,
    ) -> Result<usize> {
        ensure!(flags <= CU_STREAM_NON_BLOCKING.0, "the stream flags {flags:#x} are not valid");
        let role = if flags == 0 { Role::Blocking } else { Role::NonBlocking };
        let priority = priority.clamp(HIGHEST_PRIORITY, 0);
        let new = Stream { context, partition, role, is_default: false, priority, capture: None };
        Ok(self.streams.insert(new))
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
            self.queue_operation(stream, operation?)
        }
    }

    /// Queues an operation on a stream that is not capturing.
    pub fn queue_operation(&mut self, stream: usize, operation: Operation) -> Result {
        // The host may wait for these with no further call.
        let is_watched = match &operation {
            Operation::Host(_) => true,
            Operation::Value(Value { address, wait: None, .. }) => {
                self.memory.find(*address).is_some_and(|block| block.kind.host_can_touch())
            }
            _ => false,
        };
        if is_watched {
            self.start_worker()?;
        }
        let work = match operation {
            Operation::Host(call) => Work::Callback(Callback::Host(call)),
            other => Work::Operation(other),
        };
        let point = self.enqueue(stream, work, None)?;
        if is_watched {
            self.worker.expect(point);
        }
        Ok(())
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

    pub fn synchronize_stream(&mut self, stream: usize) -> Result {
        let outcome = self.synchronize(&self.stream_goals(stream)?);
        self.note_stream_idle(stream);
        outcome
    }

    pub fn describe(&mut self, handle: CUstream) -> Result<&Stream> {
        let stream = self.stream(handle)?;
        self.streams.get(stream)
    }
}
