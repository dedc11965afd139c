//! How a multiprocessor's fast memory is split between the L1 cache and shared memory.

use cuda_sys::driver::*;

use super::{Kernel, attribute_log};
use crate::error::call;
use crate::{Context, Result};

/// A preference, which the driver may overrule to fit a kernel's shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CacheConfig {
    /// A kernel follows its context, and a context leaves it to the driver.
    #[default]
    NoPreference = 0,
    /// More shared memory.
    PreferShared = 1,
    /// A larger L1 cache.
    PreferL1 = 2,
    /// As much of each.
    PreferEqual = 3,
}

impl<A> Kernel<A> {
    /// Sets the kernel's preference, for every handle to it. It overrides the context's. Later launches
    /// follow it, and so do batches, but a graph that has been built does not.
    #[doc(alias = "cuFuncSetCacheConfig")]
    #[track_caller]
    pub fn set_cache_config(&self, config: CacheConfig) -> Result<()> {
        let _scope = self.context().enter("cuFuncSetCacheConfig", "kernel")?;
        // SAFETY: the kernel is alive.
        unsafe { call!(cuFuncSetCacheConfig(self.raw(), CUfunc_cache(config as _))) }?;
        attribute_log::note_cache_config(self.raw(), config as i32);
        Ok(())
    }
}

impl Context {
    /// The preference of kernels that have none of their own.
    #[doc(alias = "cuCtxGetCacheConfig")]
    #[track_caller]
    pub fn cache_config(&self) -> Result<CacheConfig> {
        let _scope = self.enter("cuCtxGetCacheConfig", "context")?;
        let mut config = CU_FUNC_CACHE_PREFER_NONE;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuCtxGetCacheConfig(&mut config)) }?;
        Ok(match config {
            CU_FUNC_CACHE_PREFER_SHARED => CacheConfig::PreferShared,
            CU_FUNC_CACHE_PREFER_L1 => CacheConfig::PreferL1,
            CU_FUNC_CACHE_PREFER_EQUAL => CacheConfig::PreferEqual,
            _ => CacheConfig::NoPreference,
        })
    }

    /// Sets the preference of kernels that have none of their own. Batches follow it.
    #[doc(alias = "cuCtxSetCacheConfig")]
    #[track_caller]
    pub fn set_cache_config(&self, config: CacheConfig) -> Result<()> {
        let _scope = self.enter("cuCtxSetCacheConfig", "context")?;
        let old = self.cache_config()?;
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSetCacheConfig(CUfunc_cache(config as _))) }?;
        if old != config {
            attribute_log::note_for_all();
        }
        Ok(())
    }
}
