//! Pools, which stream-ordered buffers come from.

use std::ptr;
use std::sync::Arc;

use cuda_sys::driver::*;

use super::{Access, PoolOptions};
use crate::error::call;
use crate::handle::{Owner, adoption_calls, handle_calls};
use crate::{Context, Device, Feature, Result};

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

    pub(super) fn assemble(owner: Owner) -> Self {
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
        .map_err(|error| self.explain(error))
    }

    /// Gives unused memory back to the device, keeping at least `keep` bytes.
    #[doc(alias = "cuMemPoolTrimTo")]
    #[track_caller]
    pub fn trim(&self, keep: usize) -> Result<()> {
        let _scope = self.context().enter("cuMemPoolTrimTo", "pool")?;
        // SAFETY: the pool is alive.
        unsafe { call!(cuMemPoolTrimTo(self.raw(), keep)) }.map_err(|error| self.explain(error))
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
        unsafe { call!(cuMemPoolGetAttribute(self.raw(), attribute, (&raw mut value).cast())) }
            .map_err(|error| self.explain(error))?;
        Ok(value)
    }
}
