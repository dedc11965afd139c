//! Stream-ordered allocation.

use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::allocate::out_of_memory;
use super::{Access, Allocator, Buffer, Location, PoolOptions};
use crate::error::{call, refuse};
use crate::handle::{Owner, adoption_calls, handle_calls};
use crate::{Context, Device, Feature, Result, Stream};

/// A cache of device memory that streams allocate from and free to without waiting.
///
/// It may be dropped before its buffers.
pub struct Pool {
    /// Shared with imported buffers, before which the driver won't destroy the pool.
    pub(super) owner: Arc<Owner>,
}

handle_calls! {
    Pool(CUmemoryPool), "pool":
    raw;
    into_raw;
    #[doc(alias = "cuMemPoolDestroy")]
    destroy;
}

adoption_calls! {
    Pool(CUmemoryPool), "pool":
    /// It is a pool of device memory, on the context's device.
    borrow_raw;
    from_raw;
}

/// What [`Pool::usage`] returns, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolUsage {
    /// Held by buffers.
    pub used: u64,
    /// The most that buffers have held.
    pub used_peak: u64,
    /// Taken from the device, used or not.
    pub reserved: u64,
    /// The most that has been taken from the device.
    pub reserved_peak: u64,
}

#[track_caller]
fn require_one_order(call: &'static str, stream: &Stream) -> Result<()> {
    if stream.raw() == CU_STREAM_PER_THREAD {
        refuse!(
            InvalidArgument,
            call,
            "the per-thread default stream is another stream on each thread, so a drop could free the \
             buffer under its work; use a created stream"
        );
    }
    Ok(())
}

impl Pool {
    /// Creates a pool on the context's device.
    #[doc(alias = "cuMemPoolCreate")]
    #[track_caller]
    pub fn new(context: &Context) -> Result<Self> {
        Self::with_options(context, PoolOptions::new())
    }

    /// The default pool of the context's device, which other libraries share.
    #[doc(alias = "cuDeviceGetDefaultMemPool")]
    #[track_caller]
    pub fn device_default(context: &Context) -> Result<Self> {
        let _scope = context.enter("cuDeviceGetDefaultMemPool", "context")?;
        context.device().require(Feature::Pools, "cuDeviceGetDefaultMemPool")?;
        let mut raw = ptr::null_mut();
        // SAFETY: the pointer is to a local, and a default pool is never destroyed.
        unsafe {
            call!(cuDeviceGetDefaultMemPool(&mut raw, context.device().raw()))?;
            Ok(Self::borrow_raw(context, raw))
        }
    }

    fn assemble(owner: Owner) -> Self {
        Self { owner: Arc::new(owner) }
    }

    /// How many bytes the pool keeps at a synchronise. At first it keeps none, so a loop that
    /// synchronises pays for a real allocation each time round.
    #[track_caller]
    pub fn release_threshold(&self) -> Result<u64> {
        self.attribute(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
    }

    /// Sets [`Self::release_threshold`]. `u64::MAX` keeps everything.
    #[doc(alias = "cuMemPoolSetAttribute")]
    #[track_caller]
    pub fn set_release_threshold(&self, mut bytes: u64) -> Result<()> {
        let _scope = self.context().enter("cuMemPoolSetAttribute", "pool")?;
        // SAFETY: the pool is alive, and the value has the attribute's size.
        unsafe {
            call!(cuMemPoolSetAttribute(
                self.raw(),
                CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                (&raw mut bytes).cast()
            ))
        }
    }

    /// Gives unused memory back to the device, keeping at least `keep` bytes.
    #[doc(alias = "cuMemPoolTrimTo")]
    #[track_caller]
    pub fn trim(&self, keep: usize) -> Result<()> {
        let _scope = self.context().enter("cuMemPoolTrimTo", "pool")?;
        // SAFETY: the pool is alive.
        unsafe { call!(cuMemPoolTrimTo(self.raw(), keep)) }
    }

    /// How much memory the pool holds.
    #[doc(alias = "cuMemPoolGetAttribute")]
    #[track_caller]
    pub fn usage(&self) -> Result<PoolUsage> {
        Ok(PoolUsage {
            used: self.attribute(CU_MEMPOOL_ATTR_USED_MEM_CURRENT)?,
            used_peak: self.attribute(CU_MEMPOOL_ATTR_USED_MEM_HIGH)?,
            reserved: self.attribute(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)?,
            reserved_peak: self.attribute(CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH)?,
        })
    }

    /// Sets what another device's kernels may do with the pool's memory.
    #[doc(alias = "cuMemPoolSetAccess")]
    #[track_caller]
    pub fn set_access(&self, device: Device, access: Option<Access>) -> Result<()> {
        let _scope = self.context().enter("cuMemPoolSetAccess", "pool")?;
        // SAFETY: the pool is alive, and there is one description.
        unsafe { call!(cuMemPoolSetAccess(self.raw(), &device.with_access(access), 1)) }
    }

    #[track_caller]
    fn attribute(&self, attribute: CUmemPool_attribute) -> Result<u64> {
        let _scope = self.context().enter("cuMemPoolGetAttribute", "pool")?;
        let mut value = 0u64;
        // SAFETY: the pool is alive, and every attribute asked for here has 64 bits.
        unsafe { call!(cuMemPoolGetAttribute(self.raw(), attribute, (&raw mut value).cast())) }?;
        Ok(value)
    }
}

impl<T: Pod> Buffer<T> {
    /// Device memory from the device's current pool, allocated in `stream`'s order. A drop frees it
    /// in the same stream's order, without waiting. A capturing stream and the per-thread default
    /// stream are refused.
    ///
    /// # Safety
    /// All work on the buffer is ordered after this point of `stream`, and before the point at
    /// which it is freed. Work on `stream` itself is.
    #[doc(alias = "cuMemAllocAsync")]
    #[track_caller]
    pub unsafe fn pooled(stream: &Stream, len: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::allocate_on(None, stream, len) }
    }

    /// [`Self::pooled`] from a given pool, of the stream's context.
    ///
    /// # Safety
    /// As [`Self::pooled`].
    #[doc(alias = "cuMemAllocFromPoolAsync")]
    #[track_caller]
    pub unsafe fn pooled_in(pool: &Pool, stream: &Stream, len: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::allocate_on(Some(pool), stream, len) }
    }

    /// # Safety
    /// As [`Self::pooled`].
    #[track_caller]
    unsafe fn allocate_on(pool: Option<&Pool>, stream: &Stream, len: usize) -> Result<Self> {
        const CALL: &str = "cuMemAllocAsync";
        let size = Self::size_of(CALL, len)?;
        let _scope = stream.enter(CALL)?;
        let (context, device, mut address) = (stream.context(), stream.context().device(), 0);
        match pool {
            Some(pool) => stream.require_context(CALL, "pool", pool.context())?,
            None => device.require(Feature::Pools, CALL)?,
        }
        // The memory would be the graph's, with a life that no buffer can follow.
        stream.refuse_capture(CALL, "allocating a buffer")?;
        require_one_order(CALL, stream)?;
        // SAFETY: the pool and the stream are alive, and the new memory is ours alone.
        let mut buffer = unsafe {
            match pool {
                _ if size == 0 => Ok(()),
                Some(pool) => {
                    call!(cuMemAllocFromPoolAsync(&mut address, size, pool.raw(), stream.raw()))
                }
                None => call!(cuMemAllocAsync(&mut address, size, stream.raw())),
            }
            .map_err(|error| out_of_memory(error, size, device))?;
            Self::own(context, address, len, Allocator::Pool, Location::Device(device))
        };
        // SAFETY: the caller's promise.
        unsafe { buffer.free_on(stream) }?;
        Ok(buffer)
    }

    /// Chooses the stream, of the buffer's context, in whose order a drop frees this pool buffer.
    ///
    /// # Safety
    /// All work on the buffer is ordered before the point of `stream` at which it is dropped.
    #[doc(alias = "cuMemFreeAsync")]
    #[track_caller]
    pub unsafe fn free_on(&mut self, stream: &Stream) -> Result<()> {
        const CALL: &str = "cuMemFreeAsync";
        stream.require_context(CALL, "buffer", self.context())?;
        require_one_order(CALL, stream)?;
        if self.allocator() != Allocator::Pool {
            refuse!(
                InvalidArgument,
                CALL,
                "only pool memory is freed on a stream, and this is {:?} memory",
                self.allocator()
            );
        }
        self.owner.free_on(stream.owner());
        Ok(())
    }
}
