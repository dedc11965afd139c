//! Copies between any two kinds of memory.

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::{View, ViewMut};
use crate::error::refuse;
use crate::stream::Way;
use crate::{Error, ErrorKind, Result, Status, Stream};

pub(super) const CALL: &str = "cuMemcpyAsync";

impl Stream {
    /// Copies between any two kinds of memory, on any devices, after the work queued so far, and
    /// waits. The lengths must be equal.
    #[doc(alias = "cuMemcpy", alias = "cuMemcpyPeer")]
    #[inline]
    #[track_caller]
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        from: impl Into<View<'b, T>>,
    ) -> Result<()> {
        let (mut to, from) = (to.into(), from.into());
        let blocking = self.begin_blocking(CALL, &[to.view.bytes(), from.bytes()])?;
        // SAFETY: both stay borrowed until the copy has finished.
        unsafe {
            match self.copy_async(to.view_mut(), from) {
                // Some other context has been reset, and is still current.
                Err(error) if error.is(CUDA_ERROR_CONTEXT_IS_DESTROYED) => {
                    let _scope = self.enter(CALL)?;
                    self.copy_async(to, from)?;
                }
                result => result?,
            }
        }
        blocking.finish()
    }

    /// Queues a copy between any two kinds of memory. The lengths must be equal. With plain host
    /// memory on either side the driver may block; pinned memory avoids that.
    ///
    /// # Safety
    /// Until the copy has finished, both sides stay allocated, the host writes neither, and it does
    /// not read `to`.
    #[doc(alias = "cuMemcpyAsync", alias = "cuMemcpyPeerAsync")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn copy_async<'a, 'b, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        from: impl Into<View<'b, T>>,
    ) -> Result<()> {
        let (to, from) = (to.into(), from.into());
        let size = bytes_to_copy(&to, &from)?;
        let (to, from, uses) = (to.view.address(), from.address(), [to.view.used(), from.used()]);
        // SAFETY: both ranges have `size` bytes now, and the caller keeps them so.
        let copy = |to, from, size, raw| unsafe { cuMemcpyAsync(to, from, size, raw) };
        match self.way_to_copy(uses) {
            Way::Straight => copy(to, from, size, self.raw()),
            Way::Default => Self::on_default(to, from, size, self, copy),
            Way::Careful => {
                return self.enqueue_bound((CALL, uses, move |raw| copy(to, from, size, raw)));
            }
        }
        .check(CALL)
    }

    /// [`Self::copy_async`] where it is safe: between [`Buffer::device`](super::Buffer::device)
    /// buffers of this stream's context, whose drop waits for the copy. Others are refused.
    #[doc(alias = "cuMemcpyDtoDAsync")]
    #[inline(always)]
    #[track_caller]
    pub fn copy_on_device<'a, 'b, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        from: impl Into<View<'b, T>>,
    ) -> Result<()> {
        let (to, from) = (to.into(), from.into());
        if !self.guards([&to.view, &from]) {
            return self.copy_on_device_with_care((to, from));
        }
        let size = bytes_to_copy(&to, &from)?;
        // SAFETY: all three are alive. The host can't reach either side, and freeing either waits.
        unsafe { cuMemcpyAsync(to.view.address(), from.address(), size, self.raw()) }.check(CALL)
    }

    /// Whether `views` pass [`Self::require_guarded`], and a call on them can go straight to the driver.
    #[inline(always)]
    pub(super) fn guards<T, const N: usize>(&self, views: [&View<'_, T>; N]) -> bool {
        views.iter().all(|view| self.is_gated_by(view.origin.guard()))
            && self.way([]) == Way::Straight
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn copy_on_device_with_care<T: Pod>(
        &self,
        (to, from): (ViewMut<'_, T>, View<'_, T>),
    ) -> Result<()> {
        self.require_guarded(CALL, &to.view)?;
        self.require_guarded(CALL, &from)?;
        // SAFETY: the host can't reach either side, and freeing either waits for the copy.
        unsafe { self.copy_async(to, from) }
    }

    #[inline]
    #[track_caller]
    pub(super) fn require_guarded<T: Pod>(
        &self,
        call: &'static str,
        view: &View<'_, T>,
    ) -> Result<()> {
        #[cold]
        #[track_caller]
        fn unguarded(stream: &Stream, call: &'static str, view: View<'_, u8>) -> Result<()> {
            stream.context().state().check(call, "stream")?;
            view.origin.state.check(call, "buffer")?;
            refuse!(
                InvalidArgument,
                call,
                "only plain device buffers of the stream's context can be used without waiting or `unsafe`, \
                 and this {} is not one; use the blocking or the `_async` call",
                view.location()
            )
        }
        if std::ptr::eq(view.origin.guard(), self.context().state()) {
            return Ok(());
        }
        unguarded(self, call, view.bytes())
    }
}

/// The size of a copy that makes sense.
#[inline(always)]
#[track_caller]
pub(crate) fn bytes_to_copy<T: Pod>(to: &ViewMut<'_, T>, from: &View<'_, T>) -> Result<usize> {
    #[cold]
    #[track_caller]
    fn unequal(to: usize, from: usize) -> Error {
        let message = format!(
            "the destination has {to} elements and the source has {from}; slice the longer one"
        );
        Error::new(ErrorKind::InvalidArgument, CALL, message)
    }
    if to.view.len != from.len {
        return Err(unequal(to.view.len, from.len));
    }
    to.require_writable(CALL)?;
    require_apart(to.view.address(), from.address(), from.size())?;
    Ok(from.size())
}

/// The driver accepts ranges that overlap, and leaves the result to chance.
#[inline]
#[track_caller]
pub(super) fn require_apart(to: u64, from: u64, size: usize) -> Result<()> {
    #[cold]
    #[track_caller]
    fn overlap(to: u64, from: u64, size: usize) -> Error {
        let message = format!(
            "the {size} bytes at {to:#x} and at {from:#x} overlap; copy through a third buffer"
        );
        Error::new(ErrorKind::InvalidArgument, CALL, message)
    }
    if to.abs_diff(from) < size as u64 { Err(overlap(to, from, size)) } else { Ok(()) }
}
