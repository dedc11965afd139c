//! Fills and 2D copies on bare pointers, which are checked against what they really point to.

use std::ffi::c_void;

use super::copy::require_apart;
use super::directional::require_non_null;
use super::fill::enqueue_all;
use super::fill_plan::{self, FillPlan, require_whole_patterns};
use super::host_memory::stray;
use super::rectangle::{self, RectangleCopy, span};
use super::{DevicePtr, Location, PointerInfo, Rectangle};
use crate::error::refuse;
use crate::{Result, Stream};

impl Stream {
    /// Fills `size` bytes of CUDA memory with `pattern`, whose length divides `size`. Null, plain
    /// host memory, a freed pointer and a range past an allocation's end are refused.
    ///
    /// It runs after the work queued so far, and waits. After a refusal nothing is written.
    ///
    /// # Safety
    /// `size` bytes may be written at `to`. The checks can't see that a freed address has been
    /// allocated again.
    #[inline]
    #[track_caller]
    pub unsafe fn fill_raw(&self, to: *mut c_void, size: usize, pattern: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.fill_2d_raw(to, size, size, 1, pattern) }
    }

    /// [`Self::fill_raw`] without the wait. It makes the calls that [`Self::fill_async`] would.
    ///
    /// # Safety
    /// The same, until the fill has finished. The pattern is not needed after the call.
    #[inline]
    #[track_caller]
    pub unsafe fn fill_raw_async(
        &self,
        to: *mut c_void,
        size: usize,
        pattern: &[u8],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.fill_2d_raw_async(to, size, size, 1, pattern) }
    }

    /// [`Self::fill_raw`] for `height` rows of `width` bytes, which start `pitch` bytes apart. The
    /// pattern's length divides `width`, and the bytes between the rows are left alone.
    ///
    /// # Safety
    /// As [`Self::fill_raw`], for each row.
    #[doc(alias = "cuMemsetD2D8", alias = "cuMemsetD2D32")]
    #[track_caller]
    pub unsafe fn fill_2d_raw(
        &self,
        to: *mut c_void,
        pitch: usize,
        width: usize,
        height: usize,
        pattern: &[u8],
    ) -> Result<()> {
        let blocking = self.begin_blocking_on(fill_plan::CALL, [])?;
        // SAFETY: the caller's promise, which lasts until the stream has been waited for, even after
        // a failure.
        let queued = unsafe { self.fill_2d_raw_async(to, pitch, width, height, pattern) };
        queued.and(blocking.finish())
    }

    /// [`Self::fill_2d_raw`] without the wait.
    ///
    /// It is one driver call if the pattern repeats 1, 2 or 4 bytes to which the address and the pitch
    /// are aligned. Any other fills the first row, and takes a copy for each doubling of the rows. In
    /// pinned memory the driver may block for those copies.
    ///
    /// # Safety
    /// As [`Self::fill_raw_async`], for each row.
    #[doc(alias = "cuMemsetD2D8Async", alias = "cuMemsetD2D32Async")]
    #[track_caller]
    pub unsafe fn fill_2d_raw_async(
        &self,
        to: *mut c_void,
        pitch: usize,
        width: usize,
        height: usize,
        pattern: &[u8],
    ) -> Result<()> {
        self.context().state().check(fill_plan::CALL, "stream")?;
        let Some((plan, mut side)) = plan_fill(to, pitch, width, height, pattern)? else {
            return Ok(());
        };
        if side.info.is_unknown() {
            self.find_in_capture(&mut side.info, "fill", side.name, side.size)?;
            side.require_known("fill")?;
        }
        // SAFETY: the caller's promise, and `dispatch_bound` checks that the stream is alive.
        Ok(self.dispatch_bound(fill_plan::CALL, [], |raw| unsafe {
            enqueue_all(plan.steps(), raw)?;
            plan.row_copies().try_for_each(|copy| copy.enqueue(raw))
        })??)
    }

    /// Copies a rectangle, given in bytes, between any two kinds of memory. It has the checks of
    /// [`Self::copy_raw`], and refuses a pitch that is less than the width.
    ///
    /// It runs after the work queued so far, and waits. After a refusal nothing is written.
    ///
    /// # Safety
    /// As [`Self::copy_raw`], for each row.
    #[track_caller]
    pub unsafe fn copy_2d_raw(
        &self,
        to: *mut c_void,
        from: *const c_void,
        shape: Rectangle,
    ) -> Result<()> {
        let blocking = self.begin_blocking_on(rectangle::CALL, [])?;
        // SAFETY: the caller's promise, which lasts until the copy has finished.
        unsafe { self.copy_2d_raw_async(to, from, shape) }?;
        blocking.finish()
    }

    /// [`Self::copy_2d_raw`] without the wait.
    ///
    /// # Safety
    /// The same, until the copy has finished.
    #[track_caller]
    pub unsafe fn copy_2d_raw_async(
        &self,
        to: *mut c_void,
        from: *const c_void,
        shape: Rectangle,
    ) -> Result<()> {
        self.context().state().check(rectangle::CALL, "stream")?;
        let Some((copy, _)) = plan_copy(to, from, shape)? else {
            return Ok(());
        };
        // SAFETY: the caller's promise, and `dispatch_bound` checks that the stream is alive.
        Ok(self.dispatch_bound(rectangle::CALL, [], |raw| unsafe { copy.enqueue(raw) })??)
    }
}

/// The destination or the source: rows that are not at null, and within their allocation if CUDA
/// knows one.
pub(crate) struct Side {
    name: &'static str,
    pointer: *const c_void,
    /// From the start of the first row to the end of the last.
    size: usize,
    info: PointerInfo,
}

impl Side {
    #[track_caller]
    fn check(
        call: &'static str,
        name: &'static str,
        pointer: *const c_void,
        pitch: usize,
        width: usize,
        height: usize,
    ) -> Result<Self> {
        require_non_null(call, name, pointer)?;
        let Ok(size) = isize::try_from(span(call, name, pitch, width, height)?) else {
            refuse!(
                InvalidArgument,
                call,
                "the size of {name} overflows: {height} rows of {width} bytes at a pitch of {pitch}"
            );
        };
        let info = PointerInfo::with_mapping(pointer)?;
        info.require_room(call, name, size as usize)?;
        Ok(Self { name, pointer, size: size as usize, info })
    }

    /// What tells the side's memory from later memory at the same address. It must be CUDA memory, or
    /// a graph's.
    #[cfg(feature = "batch")]
    #[inline]
    #[track_caller]
    pub(crate) fn identity(&mut self, context: &crate::Context, call: &'static str) -> Result<u64> {
        if self.info.is_unknown() {
            self.info.find_in_graphs(context, call, self.name, self.size)?;
            self.require_known(call)?;
        }
        // The driver's numbers only rise, so the sum does too when a mapping is replaced.
        let mut sum = 0u64;
        self.info.each_piece(call, self.size, |piece| {
            sum = sum.wrapping_add(piece.buffer_id()?);
            Ok(())
        })?;
        Ok(sum)
    }

    /// Refuses plain host memory, and a freed pointer, which looks the same.
    #[track_caller]
    fn require_known(&self, call: &'static str) -> Result<()> {
        let Self { name, pointer, .. } = *self;
        if self.info.location() == Location::Cpu {
            refuse!(
                InvalidArgument,
                call,
                "{name} {pointer:p} must be device, pinned or managed memory, but it is {}",
                stray(pointer as u64)
            );
        }
        Ok(())
    }
}

/// The checked fill, unless it is empty. The destination may still be plain host memory.
#[track_caller]
pub(crate) fn plan_fill(
    to: *mut c_void,
    pitch: usize,
    width: usize,
    height: usize,
    pattern: &[u8],
) -> Result<Option<(FillPlan<'_>, Side)>> {
    if width == 0 || height == 0 {
        return Ok(None);
    }
    let side = Side::check("fill", "the destination", to, pitch, width, height)?;
    require_whole_patterns(width, pattern.len())?;
    let address = side.info.device_ptr().map_or(to as u64, DevicePtr::raw);
    let plan = FillPlan::of_rows(address, side.info.location(), pitch, width, height, pattern);
    Ok(Some((plan, side)))
}

/// The checked copy, unless it is empty. Either side may be plain host memory.
#[track_caller]
pub(crate) fn plan_copy(
    to: *mut c_void,
    from: *const c_void,
    shape: Rectangle,
) -> Result<Option<(RectangleCopy, [Side; 2])>> {
    let Rectangle { width, height, to_pitch, from_pitch } = shape;
    if width == 0 || height == 0 {
        return Ok(None);
    }
    let sides = [
        Side::check("copy", "the destination", to, to_pitch, width, height)?,
        Side::check("copy", "the source", from, from_pitch, width, height)?,
    ];
    let copy = RectangleCopy { to: to as u64, from: from as u64, shape };
    match copy.contiguous_size() {
        Some(size) => require_apart(copy.to, copy.from, size)?,
        None => copy.require_apart()?,
    }
    Ok(Some((copy, sides)))
}
