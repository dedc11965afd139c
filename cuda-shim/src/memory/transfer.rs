//! Copies that own their buffers until they are done.

use std::fmt;
use std::ops::RangeBounds;
use std::time::Duration;

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::copy::{CALL, bytes_to_copy, touches};
use super::{Buffer, View, ViewMut};
use crate::handle::{Owner, Ready};
use crate::{Error, Event, Result, Stream};

/// A queued copy that holds its buffers, `B`, so that nothing else can touch them, and hands them back
/// when it is done. With the `future` feature it can be awaited, on any executor.
///
/// Dropping it waits for the copy, and then drops the buffers. Forgetting it leaks them.
///
/// ```no_run
/// # use cuda_shim::{Buffer, Device, Stream};
/// # let context = Device::get(0)?.primary_context()?;
/// # let stream = Stream::new(&context)?;
/// let data = Buffer::<f32>::zeros(&stream, 1000)?;
/// let transfer = stream.start_download(Buffer::pinned(&context, 1000)?, .., &data)?;
/// drop(data);
/// assert_eq!(transfer.wait()?.as_slice()?, [0.0; 1000]);
/// # Ok::<(), cuda_shim::Error>(())
/// ```
#[must_use = "dropping a transfer waits for it, and drops its buffers"]
pub struct Transfer<B: Send + Sync + 'static> {
    /// The buffers and the event that follows the copy, until they are handed back.
    held: Option<(B, Event)>,
    #[cfg(feature = "future")]
    completion: Option<crate::Completion>,
}

/// Why a [`Transfer`] did not start. `?` turns it into an [`Error`].
#[non_exhaustive]
pub struct TransferError<B> {
    /// The cause.
    pub error: Error,
    /// The buffers that the transfer was given. They are missing only if the copy was queued, and the
    /// driver then failed both to mark its end and to wait for it.
    pub buffers: Option<Box<B>>,
}

/// Which sides of a copy its transfer holds. Any other is ordered as in a safe call.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Source,
    Destination,
    Both,
}

type Started<B> = Result<Transfer<B>, TransferError<B>>;

impl Stream {
    /// Queues a copy of a `part` of `from`, or with `..` all of it, and holds `from` until that is done. It
    /// should be pinned memory, but may be of any kind.
    ///
    /// `to` is ordered as in [`Self::copy_on_device`], so later calls may use it at once. A capturing stream
    /// is refused.
    #[track_caller]
    pub fn start_upload<'a, T: Pod + Send + Sync>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        from: Buffer<T>,
        part: impl RangeBounds<usize>,
    ) -> Started<Buffer<T>> {
        let (to, part) = (to.into(), from.slice(part));
        // SAFETY: the transfer holds `from`.
        unsafe {
            let queued = part.and_then(|part| self.queue_transfer(to, part, Held::Source));
            self.transfer(from, queued)
        }
    }

    /// [`Self::start_upload`] the other way: it holds `to`, and `from` is free at once.
    #[track_caller]
    pub fn start_download<'a, T: Pod + Send + Sync>(
        &self,
        mut to: Buffer<T>,
        part: impl RangeBounds<usize>,
        from: impl Into<View<'a, T>>,
    ) -> Started<Buffer<T>> {
        let (from, part) = (from.into(), to.slice_mut(part));
        // SAFETY: the transfer holds `to`.
        unsafe {
            let queued = part.and_then(|part| self.queue_transfer(part, from, Held::Destination));
            self.transfer(to, queued)
        }
    }

    /// Queues a copy between buffers of any kinds and devices, and holds both until it is done. They come
    /// back as `(to, from)`. If another context has safe work queued for either, this first waits for that.
    #[track_caller]
    pub fn start_copy<T: Pod + Send + Sync>(
        &self,
        mut to: Buffer<T>,
        from: Buffer<T>,
    ) -> Started<(Buffer<T>, Buffer<T>)> {
        // SAFETY: the transfer holds both.
        unsafe {
            let queued = self.queue_transfer(to.view_mut(), from.view(), Held::Both);
            self.transfer((to, from), queued)
        }
    }

    /// Queues the copy, and gives an event to record behind it. After an error nothing is queued.
    ///
    /// # Safety
    /// Nothing touches or frees the `held` sides until the copy has finished.
    #[track_caller]
    unsafe fn queue_transfer<T: Pod>(
        &self,
        to: ViewMut<'_, T>,
        from: View<'_, T>,
        held: Held,
    ) -> Result<Event> {
        bytes_to_copy(&to, &from)?;
        let _scope = self.enter(CALL)?;
        self.refuse_capture(CALL, "a transfer, which tells the host of its end,")?;
        let (event, [written, read]) = (Event::new(self.context())?, touches(&to, &from));
        // The host waits for what the stream can't: a prefetch, or another context's work.
        let is_tracked = |(origin, touch), is_held: bool| match is_held && !self.can_track(origin) {
            true => self.wait_for_others(CALL, &self.timeline(), (origin, touch)).map(|()| false),
            false => Ok(true),
        };
        let tracked = (
            is_tracked(written, held != Held::Source)?,
            is_tracked(read, held != Held::Destination)?,
        );
        // SAFETY: the caller's promise, and any other side is device memory whose drop comes after this.
        let copy = || unsafe { self.copy_async(to, from) };
        match tracked {
            (true, true) => self.in_order(CALL, [written, read], copy),
            (true, false) => self.in_order(CALL, [written], copy),
            (false, true) => self.in_order(CALL, [read], copy),
            (false, false) => copy(),
        }?;
        Ok(event)
    }

    #[track_caller]
    fn transfer<B: Send + Sync>(&self, buffers: B, queued: Result<Event>) -> Started<B> {
        // The closures on the way here hide the caller.
        let caller = std::panic::Location::caller();
        let error = match queued.map(|event| (event.record(self), event)) {
            Ok((Ok(()), event)) => {
                return Ok(Transfer {
                    held: Some((buffers, event)),
                    #[cfg(feature = "future")]
                    completion: None,
                });
            }
            Ok((Err(error), _)) if self.synchronize().is_err_and(|failed| !failed.is_fatal()) => {
                std::mem::forget(buffers);
                return Err(TransferError { error: error.at(caller), buffers: None });
            }
            Ok((Err(error), _)) | Err(error) => error,
        };
        Err(TransferError { error: error.at(caller), buffers: Some(Box::new(buffers)) })
    }
}

impl<B: Send + Sync> Transfer<B> {
    fn event(&self) -> &Event {
        &self.held.as_ref().expect("a transfer is not polled after it has finished").1
    }

    /// Hands the buffers back, once the copy is known to have finished.
    fn finish(&mut self) -> B {
        self.held.take().expect("a transfer is not polled after it has finished").0
    }

    /// Whether the copy has finished, so that [`Self::wait`] would not block.
    #[track_caller]
    pub fn is_done(&self) -> Result<bool> {
        self.event().synchronize_timeout(Duration::ZERO)
    }

    /// Waits for the copy, and hands the buffers back. After an error they are dropped.
    #[track_caller]
    pub fn wait(mut self) -> Result<B> {
        self.event().synchronize()?;
        Ok(self.finish())
    }
}

#[cfg(feature = "future")]
impl<B: Send + Sync + Unpin> Future for Transfer<B> {
    type Output = Result<B>;

    fn poll(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Result<B>> {
        let completion = match self.completion.take() {
            Some(completion) => completion,
            None => self.event().completion()?,
        };
        std::task::ready!(std::pin::Pin::new(self.completion.insert(completion)).poll(context))?;
        std::task::Poll::Ready(Ok(self.finish()))
    }
}

impl<B: Send + Sync> Drop for Transfer<B> {
    fn drop(&mut self) {
        let Some(held) = self.held.take() else { return };
        // An owner knows when a wait is allowed, and when a reset has made it needless.
        let (mut owner, event) = (Owner::borrowed(held.1.context(), 0), held.1.raw() as u64);
        owner.keep(Box::new(held));
        owner.prepare_with(move |_| {
            // SAFETY: the owner holds the event, and its context is current. If both waits fail, the GPU
            // has faulted or the process is ending.
            unsafe {
                if cuEventSynchronize(event as CUevent) != CUDA_SUCCESS {
                    let _ = cuCtxSynchronize();
                }
            }
            Ok(Ready::Yes)
        });
    }
}

impl<B: Send + Sync> fmt::Debug for Transfer<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transfer").field(&self.held.as_ref().map(|(_, event)| event)).finish()
    }
}

impl<B> From<TransferError<B>> for Error {
    fn from(failed: TransferError<B>) -> Self {
        failed.error
    }
}

impl<B> fmt::Display for TransferError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.error, f)
    }
}

impl<B> fmt::Debug for TransferError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.error, f)
    }
}

impl<B> std::error::Error for TransferError<B> {}
