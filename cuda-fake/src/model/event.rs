//! Recording events and waiting for them.

use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, error};
use crate::state::capture::Frontier;
use crate::state::event::{Event, Recorded};
use crate::state::queue::Point;
use crate::state::work::Work;

impl Call {
    /// Records an event on a stream that is not capturing.
    pub fn queue_record(&mut self, event: usize, stream: usize) -> Result {
        let &Event { flags, is_shared, .. } = self.events.get(event)?;
        let time = (flags & CU_EVENT_DISABLE_TIMING.0 == 0).then(Arc::default);
        let work = time.clone().map_or(Work::NOTHING, Work::Timestamp);
        let point = self.enqueue(stream, work, None)?;
        if is_shared {
            self.run_until(&[point]);
        }
        self.note_kept(point);
        self.events.get_mut(event)?.recorded = Recorded::At(point, time);
        Ok(())
    }

    /// Makes a stream that is not capturing wait for an event.
    pub fn queue_wait(&mut self, event: usize, stream: usize) -> Result {
        match self.event_goal(event as CUevent)? {
            Some(point) => self.enqueue(stream, Work::NOTHING, Some(point)).map(drop),
            None => Ok(()),
        }
    }

    /// What has to finish for an event to be complete.
    pub fn event_goal(&mut self, event: CUevent) -> Result<Option<Point>> {
        match self.events.get(event as usize)?.recorded.clone() {
            Recorded::Never => Ok(None),
            Recorded::At(point, _) => Ok(Some(point)),
            Recorded::InCapture(Frontier { capture, .. })
                if self.captures.contains_key(&capture) =>
            {
                self.invalidate(capture);
                Err(error!(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture"))
            }
            Recorded::InCapture(_) => {
                Err(error!(CUDA_ERROR_INVALID_VALUE, "the event's capture has ended"))
            }
        }
    }
}
