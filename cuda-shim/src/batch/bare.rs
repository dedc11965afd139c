//! A batch's 2D copies, and its fills and copies on bare pointers.

use std::ffi::c_void;

use bytemuck::Pod;

use super::{Batch, CALL};
use crate::error::{host_room, refuse};
use crate::memory::{RectangleCopy, Side, plan_copy, plan_fill};
use crate::{Location, Rectangle, Result, View, ViewMut};

/// Keeps the driver's numbers for allocations apart from those of the shim's buffers.
const DRIVER_ID: u64 = 1 << 63;

impl Batch {
    /// Adds a copy of a rectangle between device, pinned or managed memory.
    #[track_caller]
    pub fn copy_2d<'a, 'b, T: Pod>(
        &mut self,
        to: impl Into<ViewMut<'a, T>>,
        from: impl Into<View<'b, T>>,
        shape: Rectangle,
    ) -> Result<()> {
        let (to, from) = (to.into(), from.into());
        let copy = RectangleCopy::between(&to, &from, shape)?;
        let allocations = self.admit_copy([to.view, from])?;
        host_room(CALL, copy.map_or(Ok(()), |copy| self.open.push_rectangle(copy, allocations)))
    }

    /// Adds a copy of `size` bytes, with the checks of [`Stream::copy_raw`](crate::Stream::copy_raw).
    /// Plain host memory is refused too.
    ///
    /// # Safety
    /// From the submission until the copy has finished, `size` bytes may be written at `to` and read
    /// at `from`.
    #[inline]
    #[track_caller]
    pub unsafe fn copy_raw(
        &mut self,
        to: *mut c_void,
        from: *const c_void,
        size: usize,
    ) -> Result<()> {
        let shape = Rectangle { width: size, height: 1, to_pitch: size, from_pitch: size };
        // SAFETY: the caller's promise.
        unsafe { self.copy_2d_raw(to, from, shape) }
    }

    /// Adds a copy of a rectangle, given in bytes, with the checks of
    /// [`Stream::copy_2d_raw`](crate::Stream::copy_2d_raw). Plain host memory is refused too.
    ///
    /// # Safety
    /// As [`Self::copy_raw`], for each row.
    #[track_caller]
    pub unsafe fn copy_2d_raw(
        &mut self,
        to: *mut c_void,
        from: *const c_void,
        shape: Rectangle,
    ) -> Result<()> {
        self.context.state().check(CALL, "batch")?;
        let Some((copy, [to, from])) = plan_copy(to, from, shape)? else {
            return Ok(());
        };
        let allocations = [self.allocation(to)?, self.allocation(from)?];
        host_room(CALL, self.open.push_rectangle(copy, allocations))
    }

    /// Adds a fill of `size` bytes, with the checks of [`Stream::fill_raw`](crate::Stream::fill_raw).
    ///
    /// # Safety
    /// From the submission until the fill has finished, `size` bytes may be written at `to`.
    #[inline]
    #[track_caller]
    pub unsafe fn fill_raw(&mut self, to: *mut c_void, size: usize, pattern: &[u8]) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.fill_2d_raw(to, size, size, 1, pattern) }
    }

    /// Adds a fill of `height` rows of `width` bytes, which start `pitch` bytes apart. It is a step for
    /// each call that [`Stream::fill_2d_raw_async`](crate::Stream::fill_2d_raw_async) would make.
    ///
    /// # Safety
    /// As [`Self::fill_raw`], for each row.
    #[track_caller]
    pub unsafe fn fill_2d_raw(
        &mut self,
        to: *mut c_void,
        pitch: usize,
        width: usize,
        height: usize,
        pattern: &[u8],
    ) -> Result<()> {
        self.context.state().check(CALL, "batch")?;
        let Some((plan, side)) = plan_fill(to, pitch, width, height, pattern)? else {
            return Ok(());
        };
        let (id, before) = (self.allocation(side)?, self.open.mark());
        let pushed = self.open.push_fill(plan.steps(), id).and_then(|()| {
            plan.row_copies().try_for_each(|copy| self.open.push_rectangle(copy, [id; 2]))
        });
        host_room(CALL, pushed).inspect_err(|_| self.open.rewind(before))
    }

    /// Refuses views that the batch can't copy between, and gives their allocations.
    #[track_caller]
    pub(super) fn admit_copy<T: Pod>(&self, sides: [View<'_, T>; 2]) -> Result<[u64; 2]> {
        self.context.state().check(CALL, "batch")?;
        for side in sides {
            if side.location() == Location::Cpu {
                refuse!(
                    InvalidArgument,
                    CALL,
                    "a batch can't copy plain host memory, which graphs and streams read at different times; use pinned memory"
                );
            }
            side.origin.state.check(CALL, "buffer")?;
        }
        Ok(sides.map(|side| side.origin.id))
    }

    /// What tells the side's allocation from a later one at the same address.
    #[inline]
    #[track_caller]
    fn allocation(&self, mut side: Side) -> Result<u64> {
        Ok(side.identity(&self.context, CALL)? | DRIVER_ID)
    }
}
