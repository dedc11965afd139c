//! Uploads that wait for nothing, because the host's data is first copied to pinned memory of the context's.
//!
//! The driver seems to do the same for pageable memory, but promises neither that it has read the source
//! when it returns nor that it won't wait for the stream.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{ptr, slice};

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::allocate::cannot_pin;
use super::copy::common_size;
use super::order::Touch;
use super::{View, ViewMut};
use crate::error::{call, host_room, refuse};
use crate::stream::Timeline;
use crate::{CaptureStatus, Context, Location, Result, Stream};

const CALL: &str = "cuMemcpyHtoDAsync";

const CHUNK: usize = 1 << 20;
/// With this many chunks, a stream waits for its own earlier uploads rather than pin more.
const MOST_CHUNKS: usize = 64;
/// With this many streams' chunks part used, another stream may take one of them.
const MOST_OPEN: usize = 8;
/// Each upload starts on a cache line of its own.
const ALIGNMENT: usize = 64;

/// Pinned memory that one stream at a time uploads from. The context frees it.
struct Chunk {
    host: *mut u8,
    /// It follows the latest copy from the chunk.
    event: CUevent,
    used: usize,
    /// The timeline of that copy's stream, and its period.
    stream: u64,
    period: u64,
}

// SAFETY: whoever holds a chunk is the only one to write it, and any thread may use the event.
unsafe impl Send for Chunk {}

/// A context's chunks, but for those that a call has in hand. The oldest come first.
#[derive(Default)]
struct Chunks {
    open: VecDeque<Chunk>,
    full: VecDeque<Chunk>,
    count: usize,
}

fn chunks(context: &Context) -> MutexGuard<'_, Chunks> {
    context.notes::<Mutex<Chunks>>().lock().unwrap_or_else(PoisonError::into_inner)
}

fn take(chunks: &mut VecDeque<Chunk>, wanted: impl Fn(&Chunk) -> bool) -> Option<Chunk> {
    chunks.remove(chunks.iter().position(wanted)?)
}

impl Chunk {
    /// A chunk with room for `size` more bytes, which `stream` may upload from.
    ///
    /// # Safety
    /// The context is alive, and a scope holds it.
    #[track_caller]
    unsafe fn for_upload(context: &Context, stream: &Timeline, size: usize) -> Result<Self> {
        let is_own = |chunk: &Self| chunk.stream == stream.id;
        let is_done = |chunk: &Self| {
            // SAFETY: the caller's promise, and the event lives as long as the context.
            (is_own(chunk) && stream.has_finished(chunk.period))
                || unsafe { cuEventQuery(chunk.event) } == CUDA_SUCCESS
        };
        let mut all = chunks(context);
        if let Some(mut own) = take(&mut all.open, is_own) {
            // The start of a chunk is the likeliest part to be in the host's cache.
            if stream.has_finished(own.period) {
                own.used = 0;
            }
            if own.used + size <= CHUNK {
                return Ok(own);
            }
            all.full.push_back(own);
        }
        // A stream's later chunks are not done if its first is not, so only first ones are asked about.
        let is_first =
            |index: usize| all.full.range(..index).all(|it| it.stream != all.full[index].stream);
        let done = (0..all.full.len()).find(|&index| is_first(index) && is_done(&all.full[index]));
        let mut reused = done.and_then(|index| all.full.remove(index));
        if reused.is_none() && all.open.len() >= MOST_OPEN {
            reused = take(&mut all.open, is_done);
        }
        if let Some(chunk) = reused {
            return Ok(Self { used: 0, ..chunk });
        }
        if all.count >= MOST_CHUNKS
            && let Some(oldest) = take(&mut all.full, is_own)
        {
            drop(all);
            // SAFETY: as above.
            unsafe { call!(cuEventSynchronize(oldest.event)) }?;
            return Ok(Self { used: 0, ..oldest });
        }
        drop(all);
        // SAFETY: the caller's promise.
        unsafe { Self::new(context) }
    }

    /// # Safety
    /// As [`Self::for_upload`].
    #[cold]
    #[track_caller]
    unsafe fn new(context: &Context) -> Result<Self> {
        let (mut event, mut host) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the pointers are to locals. Both are the context's alone, and it frees the memory only
        // after it has waited for the event.
        unsafe {
            call!(cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING.0))?;
            context.hold(event as u64, |event| {
                let _ = cuEventSynchronize(event as CUevent);
                cuEventDestroy(event as CUevent)
            });
            call!(cuMemHostAlloc(&mut host, CHUNK, 0)).map_err(|error| cannot_pin(error, CHUNK))?;
            context.hold(host as u64, |host| cuMemFreeHost(host as _));
        }
        chunks(context).count += 1;
        Ok(Self { host: host.cast(), event, used: 0, stream: 0, period: 0 })
    }
}

impl Stream {
    /// Queues an upload that does not wait for the GPU. `from` has been read when it returns, since it is
    /// copied to pinned memory that the context keeps. The lengths must be equal.
    ///
    /// It takes the buffers that [`Self::copy_on_device`] takes, and keeps the same order. Once 64 MiB of
    /// a context's uploads are queued, it waits for this stream's earliest. In a capture, each launch of the
    /// graph uploads what `from` holds now.
    #[doc(alias = "cuMemcpyHtoDAsync")]
    #[inline]
    #[track_caller]
    pub fn upload_staged<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        from: &[T],
    ) -> Result<()> {
        let to = to.into();
        common_size(CALL, &to, &from.into())?;
        let (address, from) = (to.view.address(), bytemuck::cast_slice(from));
        // SAFETY: the host can't reach the destination, whose drop comes after this work.
        self.in_order(CALL, [(to.view.origin, Touch::Write)], || unsafe {
            self.stage(address, from)
        })
    }

    /// [`Self::upload_staged`] to any device or managed memory, such as a borrowed buffer's. It is not
    /// ordered with work on other streams.
    ///
    /// # Safety
    /// Until the copy has finished, `to` stays allocated and the host does not touch it.
    #[track_caller]
    pub unsafe fn upload_staged_async<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        from: &[T],
    ) -> Result<()> {
        let to = to.into();
        common_size(CALL, &to, &View::from(from))?;
        to.view.origin.state.check(CALL, "buffer")?;
        if !matches!(to.location(), Location::Device(_) | Location::Managed(_)) {
            refuse!(
                InvalidArgument,
                CALL,
                "the destination must be device or managed memory, and it is {}",
                to.location()
            );
        }
        // SAFETY: the caller's promise.
        unsafe { self.stage(to.view.address(), bytemuck::cast_slice(from)) }
    }

    /// # Safety
    /// There is room for `from` at the device address `to`, until the copy has finished.
    #[track_caller]
    unsafe fn stage(&self, to: u64, from: &[u8]) -> Result<()> {
        let (_scope, context, timeline) = (self.enter(CALL)?, self.context(), self.timeline());
        if !from.is_empty() && self.capture_status()? != CaptureStatus::None {
            // SAFETY: the caller's promise, and the scope holds the capturing stream's context.
            return unsafe { self.stage_in_capture(to, from) };
        }
        for (piece, to) in from.chunks(CHUNK).zip((to..).step_by(CHUNK)) {
            // SAFETY: the caller's promise, and the scope holds the context. No copy is reading the part
            // of the chunk that is written. After a failure nothing shows when it is free, so it is not reused.
            let mut chunk = unsafe {
                let chunk = Chunk::for_upload(context, &timeline, piece.len())?;
                let host = chunk.host.add(chunk.used);
                host.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
                call!(cuMemcpyHtoDAsync(to, host.cast(), piece.len(), self.raw()))?;
                call!(cuEventRecord(chunk.event, self.raw()))?;
                chunk
            };
            chunk.used += piece.len().next_multiple_of(ALIGNMENT);
            (chunk.stream, chunk.period) = (timeline.id, timeline.remember());
            chunks(context).open.push_back(chunk);
        }
        Ok(())
    }

    /// # Safety
    /// As [`Self::stage`] and [`Self::keep_in_capture`].
    #[cold]
    #[track_caller]
    unsafe fn stage_in_capture(&self, to: u64, from: &[u8]) -> Result<()> {
        let mut copy = Vec::new();
        host_room(CALL, copy.try_reserve_exact(from.len()))?;
        copy.extend_from_slice(from);
        // SAFETY: the caller's promise, and the graph keeps the copy for as long as it may read it.
        unsafe {
            let copy: &[u8] =
                slice::from_raw_parts((*self.keep_in_capture(copy)?).as_ptr(), from.len());
            call!(cuMemcpyHtoDAsync(to, copy.as_ptr().cast(), copy.len(), self.raw()))
        }
    }
}
