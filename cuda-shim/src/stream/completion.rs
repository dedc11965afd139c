//! A stream's or an event's completion as a `Future`.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::Stream;
use crate::{Event, Result, error, process};

/// Resolves when the work before [`Stream::completion`] or [`Event::completion`] has finished, or to
/// an error if it faulted. It works on any executor. Dropping it cancels nothing.
#[derive(Debug)]
#[must_use = "a future does nothing unless it is awaited"]
pub struct Completion(Arc<Mutex<Progress>>);

#[derive(Debug, Default)]
struct Progress {
    result: Option<Result<()>>,
    waker: Option<Waker>,
}

impl Stream {
    /// A future for the work queued so far. A capturing stream is refused.
    #[track_caller]
    pub fn completion(&self) -> Result<Completion> {
        let progress = Arc::<Mutex<Progress>>::default();
        let completion = Completion(Arc::clone(&progress));
        self.add_callback(move |result| {
            let mut progress = progress.lock().unwrap_or_else(PoisonError::into_inner);
            progress.result = Some(result);
            let waker = progress.waker.take();
            drop(progress);
            if let Some(waker) = waker {
                waker.wake();
            }
        })?;
        Ok(completion)
    }
}

impl Event {
    /// A future for the work before the latest record. It holds up no stream, and the event may be
    /// recorded again or dropped meanwhile.
    #[track_caller]
    pub fn completion(&self) -> Result<Completion> {
        let result = match self.synchronize_timeout(Duration::ZERO) {
            Ok(false) => {
                // Only a stream can call back, and this one goes once it has.
                let follower = Stream::new(self.context())?;
                follower.wait(self)?;
                return follower.completion();
            }
            Err(error) if !error.is_fatal() => return Err(error),
            finished => Some(finished.map(drop)),
        };
        Ok(Completion(Arc::new(Mutex::new(Progress { result, waker: None }))))
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if process::is_forked() {
            return Poll::Ready(Err(error::forked("cuStreamAddCallback")));
        }
        let mut progress = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match &progress.result {
            Some(result) => Poll::Ready(result.clone()),
            None => {
                progress.waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}
