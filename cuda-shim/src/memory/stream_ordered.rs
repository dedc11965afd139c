//! Buffers that are allocated and freed in a stream's order.

use std::sync::Arc;

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::allocate::out_of_memory;
use super::captured::CapturedMemory;
use super::{Allocator, Buffer, Location, Pool};
use crate::context::scope::Relaxed;
use crate::error::{Failure, attempt, refuse};
use crate::stream::{Timeline, slow_path};
use crate::{CaptureStatus, Error, Feature, Result, Stream};

const CALL: &str = "cuMemAllocAsync";

impl<T: Pod> Buffer<T> {
    /// Device memory from the device's current pool, with whatever it held before. It is allocated in
    /// `stream`'s order and a drop frees it in that order, so neither waits for the GPU.
    ///
    /// Safe calls may use it on any stream of the context, and the drop comes after them all. A launch on
    /// `stream` needs no more order either; one on another stream needs events before and after.
    ///
    /// In a capture the memory is the graph's, which allocates it at each launch. If the buffer is dropped
    /// within the capture, the graph frees it too. Otherwise the buffer names what the latest launch
    /// allocated: safe calls refuse it before the first, and a drop frees it.
    #[doc(alias = "cuMemAllocAsync")]
    #[inline]
    #[track_caller]
    pub fn new(stream: &Stream, len: usize) -> Result<Self> {
        Self::allocate_in_order(None, stream, len)
    }

    /// [`Self::new`] from a given pool, of the stream's context.
    #[doc(alias = "cuMemAllocFromPoolAsync")]
    #[inline]
    #[track_caller]
    pub fn new_in(pool: &Pool, stream: &Stream, len: usize) -> Result<Self> {
        Self::allocate_in_order(Some(pool), stream, len)
    }

    /// [`Self::new`], filled with zeros in the stream's order.
    #[track_caller]
    pub fn zeros(stream: &Stream, len: usize) -> Result<Self> {
        Self::new(stream, len)?.zeroed_on(stream)
    }

    /// [`Self::zeros`] from a given pool, of the stream's context.
    #[track_caller]
    pub fn zeros_in(pool: &Pool, stream: &Stream, len: usize) -> Result<Self> {
        Self::new_in(pool, stream, len)?.zeroed_on(stream)
    }

    /// [`Self::new`], holding a copy of `host` that is made as [`Stream::upload_staged`] makes it.
    #[track_caller]
    pub fn from_slice_staged(stream: &Stream, host: &[T]) -> Result<Self> {
        let mut buffer = Self::new(stream, host.len())?;
        stream.upload_staged(&mut buffer, host)?;
        Ok(buffer)
    }

    /// A copy of the elements in a [new](Self::new) buffer, made in `stream`'s order.
    ///
    /// It does not wait if [`Stream::copy_on_device`] takes this buffer. For any other, such as a pinned
    /// or a borrowed one, it waits as [`Stream::copy`] does.
    #[track_caller]
    pub fn try_clone(&self, stream: &Stream) -> Result<Self> {
        let mut clone = Self::new(stream, self.len)?;
        match stream.can_track(&self.origin) {
            true => stream.copy_on_device(&mut clone, self)?,
            false => stream.copy(&mut clone, self)?,
        }
        Ok(clone)
    }

    /// [`Self::new`], but no call on another stream waits for the allocation.
    ///
    /// # Safety
    /// All work on the buffer is ordered after this point of `stream`, and before the point at
    /// which it is freed. Work on `stream` itself is.
    #[doc(alias = "cuMemAllocAsync")]
    #[track_caller]
    pub unsafe fn pooled(stream: &Stream, len: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::allocate_on(None, stream, len, None) }
    }

    /// [`Self::pooled`] from a given pool, of the stream's context.
    ///
    /// # Safety
    /// As [`Self::pooled`].
    #[doc(alias = "cuMemAllocFromPoolAsync")]
    #[track_caller]
    pub unsafe fn pooled_in(pool: &Pool, stream: &Stream, len: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::allocate_on(Some(pool), stream, len, None) }
    }

    /// Chooses the stream, of the buffer's context, in whose order a drop frees this pool buffer.
    ///
    /// # Safety
    /// All work on the buffer, other than safe calls, is ordered before the point of `stream` at which it
    /// is dropped. The per-thread stream is the calling thread's.
    #[doc(alias = "cuMemFreeAsync")]
    #[track_caller]
    pub unsafe fn free_on(&mut self, stream: &Stream) -> Result<()> {
        const CALL: &str = "cuMemFreeAsync";
        stream.require_context(CALL, "buffer", self.context())?;
        if self.allocator() != Allocator::Pool {
            refuse!(
                InvalidArgument,
                CALL,
                "only pool memory is freed on a stream, and this is {:?} memory",
                self.allocator()
            );
        }
        self.set_home(stream);
        Ok(())
    }

    #[inline]
    fn set_home(&mut self, stream: &Stream) {
        stream.note_use_of_pool();
        self.owner.free_on(stream.owner());
        self.origin.queued.home = stream.timeline().id;
    }

    #[inline]
    #[track_caller]
    fn zeroed_on(mut self, stream: &Stream) -> Result<Self> {
        stream.fill_on_device(self.view_mut().bytes(), 0)?;
        Ok(self)
    }

    #[inline]
    #[track_caller]
    fn allocate_in_order(pool: Option<&Pool>, stream: &Stream, len: usize) -> Result<Self> {
        let timeline = stream.timeline().into_owned();
        // SAFETY: the allocation counts as a write, which safe work on other streams waits for. The free
        // waits for that work in turn.
        unsafe { Self::allocate_on(pool, stream, len, Some(timeline)) }
    }

    /// # Safety
    /// As [`Self::pooled`], unless the stream's timeline is given, on which the allocation is then tracked.
    #[inline]
    #[track_caller]
    unsafe fn allocate_on(
        pool: Option<&Pool>,
        stream: &Stream,
        len: usize,
        tracked_on: Option<Arc<Timeline>>,
    ) -> Result<Self> {
        let size = Self::size_of(CALL, len)?;
        let (address, captured) = stream.allocate(pool, size)?;
        let (context, location) = (stream.context(), Location::Device(stream.context().device()));
        // SAFETY: the new memory is ours alone, and the caller orders its work before the free.
        let mut buffer = unsafe { Self::own(context, address, len, Allocator::Pool, location) };
        buffer.origin.queued.captured = captured.map(|memory| (memory, address));
        buffer.set_home(stream);
        if let Some(timeline) = tracked_on {
            buffer.origin.queued.begin_on(timeline);
        }
        Ok(buffer)
    }
}

/// An address, and if a graph allocates it, that graph's memory.
type Allocation = (u64, Option<Arc<CapturedMemory>>);

impl Stream {
    #[track_caller]
    fn allocate(&self, pool: Option<&Pool>, size: usize) -> Result<Allocation> {
        self.state().verify(CALL, "stream")?;
        self.context().release_without_waiting();
        if let Some(pool) = pool {
            self.require_context(CALL, "pool", pool.context())?;
        }
        // A framework allocates for every operation, so the usual case makes no context current.
        if !self.is_default() && size != 0 && self.capture_status()? == CaptureStatus::None {
            let _relaxed = Relaxed::new()?;
            // SAFETY: the stream and the pool are alive.
            match unsafe { self.allocate_now(pool, size) } {
                Ok(address) => return Ok((address, None)),
                // Some other context has been reset, and is still current.
                Err(Failure { status: CUDA_ERROR_CONTEXT_IS_DESTROYED, .. }) => {}
                Err(failure) => return Err(self.cannot_allocate(failure, pool, size)),
            }
        }
        slow_path(move || {
            let _scope = self.enter(CALL)?;
            if size == 0 {
                return self.context().device().require(Feature::Pools, CALL).map(|()| (0, None));
            }
            // SAFETY: the stream and the pool are alive, and the scope holds their context.
            unsafe {
                let captured = CapturedMemory::to_allocate_on(self)?;
                match self.allocate_now(pool, size) {
                    Ok(address) => Ok((address, captured)),
                    Err(failure) => Err(self.cannot_allocate(failure, pool, size)),
                }
            }
        })
    }

    /// # Safety
    /// The stream and the pool are alive, and a default stream's context is current.
    #[inline]
    unsafe fn allocate_now(&self, pool: Option<&Pool>, size: usize) -> Result<u64, Failure> {
        let mut address = 0;
        // SAFETY: the caller's promise, and the pointer is to a local.
        unsafe {
            match pool {
                Some(pool) => {
                    attempt!(cuMemAllocFromPoolAsync(&mut address, size, pool.raw(), self.raw()))
                }
                None => attempt!(cuMemAllocAsync(&mut address, size, self.raw())),
            }
        }?;
        Ok(address)
    }

    #[cold]
    #[track_caller]
    fn cannot_allocate(&self, failure: Failure, pool: Option<&Pool>, size: usize) -> Error {
        let (mut error, device) = (failure.into(), self.context().device());
        if let Some(pool) = pool {
            error = pool.explain(error);
        }
        match device.supports(Feature::Pools) {
            Ok(false) => device.require(Feature::Pools, CALL).err().unwrap_or(error),
            _ => out_of_memory(error, size, device),
        }
    }
}
