//! Copies between any two kinds of memory.

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::order::Touch;
use super::view::{HOST_SIDE, NO_OWN_CONTEXT, Origin};
use super::{View, ViewMut};
use crate::error::refuse;
use crate::stream::slow_path;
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
        let blocking = self.begin_blocking_on(CALL, touches(&to, &from))?;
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
        let needs_context = needs_context(to.view.origin, from.origin);
        let (to, from, uses) = (to.view.address(), from.address(), [to.view.used(), from.used()]);
        // SAFETY: both ranges have `size` bytes now, and the caller keeps them so.
        let copy = move |raw| unsafe { cuMemcpyAsync(to, from, size, raw) };
        if self.is_fast(uses) && !needs_context {
            return copy(self.raw()).check(CALL);
        }
        slow_path(move || self.dispatch_bound(CALL, uses, copy)?.check(CALL))
    }

    /// [`Self::copy_async`] where it is safe: between device buffers of this stream's context that own their
    /// memory, be they plain, stream-ordered or growing. Others are refused.
    ///
    /// It runs after earlier safe calls on the buffers, and before later ones and their drops, on any
    /// stream. Two reads of one buffer don't wait for each other.
    #[doc(alias = "cuMemcpyDtoDAsync")]
    #[inline(always)]
    #[track_caller]
    pub fn copy_on_device<'a, 'b, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        from: impl Into<View<'b, T>>,
    ) -> Result<()> {
        let (to, from) = (to.into(), from.into());
        let (touches, size) = (touches(&to, &from), common_size(CALL, &to, &from)?);
        // Each such buffer owns its memory, so two of them can't overlap.
        if std::ptr::eq(to.view.origin, from.origin) {
            require_apart(to.view.address(), from.address(), size)?;
        }
        let (to, from) = (to.view.address(), from.address());
        // SAFETY: the host can't reach either side, and the drop of either comes after this.
        self.on_device(CALL, touches, move |raw| unsafe { cuMemcpyAsync(to, from, size, raw) })
    }
}

#[inline(always)]
pub(super) fn touches<'a, 'b: 'a, 'c: 'a, T>(
    to: &ViewMut<'b, T>,
    from: &View<'c, T>,
) -> [(&'a Origin, Touch); 2] {
    [(to.view.origin, Touch::Write), (from.origin, Touch::Read)]
}

/// Whether a copy is between the host and memory with no context of its own. If one is captured with no
/// context current, the driver crashes once the graph has been updated and is launched. Anyone may have
/// begun a capture, and asking costs as much as binding the context, so these always bind it.
#[inline(always)]
fn needs_context(to: &Origin, from: &Origin) -> bool {
    to.copy_traits | from.copy_traits == HOST_SIDE | NO_OWN_CONTEXT
}

/// The size of a copy that makes sense.
#[inline(always)]
#[track_caller]
pub(crate) fn bytes_to_copy<T: Pod>(to: &ViewMut<'_, T>, from: &View<'_, T>) -> Result<usize> {
    let size = common_size(CALL, to, from)?;
    require_apart(to.view.address(), from.address(), size)?;
    Ok(size)
}

/// The size of both sides, if they have the same and `to` may be written.
#[inline(always)]
#[track_caller]
pub(super) fn common_size<T: Pod>(
    call: &'static str,
    to: &ViewMut<'_, T>,
    from: &View<'_, T>,
) -> Result<usize> {
    #[cold]
    #[track_caller]
    fn unequal(call: &'static str, to: usize, from: usize) -> Error {
        let message = format!(
            "the destination has {to} elements and the source has {from}; slice the longer one"
        );
        Error::new(ErrorKind::InvalidArgument, call, message)
    }
    if to.view.len != from.len {
        return Err(unequal(call, to.view.len, from.len));
    }
    to.require_writable(call)?;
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

impl<T: Pod> View<'_, T> {
    /// Copies the elements into a new vector in `stream`'s order, and waits.
    #[track_caller]
    pub fn to_vec(self, stream: &Stream) -> Result<Vec<T>> {
        let mut host = Vec::new();
        if host.try_reserve_exact(self.len()).is_err() {
            refuse!(InvalidArgument, "to_vec", "the host has no room for {} bytes", self.size());
        }
        // SAFETY: the vector has room for `len` elements, and a copy that succeeds writes them all.
        unsafe {
            stream.copy(ViewMut::from_host_ptr(host.as_mut_ptr(), self.len()), self)?;
            host.set_len(self.len());
        }
        Ok(host)
    }
}
