//! Pools, which stream-ordered buffers come from.

use std::ffi::c_int;

use cuda_shim::{Pool, PoolUsage};

use crate::boundary::{New, Out, answer, make, need, run};
use crate::buffer::access_of;
use crate::device::numbered;
use crate::handle_calls::handle_calls;
use crate::objects::{cushim_context, cushim_pool};
use crate::sized::{self, Growing};

/// What `cushim_pool_usage` gives, in bytes.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_pool_usage_info {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Zero.
    pub padding: u32,
    /// Held by buffers.
    pub used: u64,
    /// The most that buffers have held.
    pub used_peak: u64,
    /// Taken from the device, used or not.
    pub reserved: u64,
    /// The most that has been taken from the device.
    pub reserved_peak: u64,
}

// SAFETY: integers, in groups of eight bytes.
unsafe impl Growing for cushim_pool_usage_info {}

/// Creates a pool on the context's device.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_pool_create(
    context: Option<&cushim_context>,
    out: New<cushim_pool>,
) -> c_int {
    make(out, || Pool::new(need!(context)))
}

/// The default pool of the context's device, which other libraries share.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_pool_device_default(
    context: Option<&cushim_context>,
    out: New<cushim_pool>,
) -> c_int {
    make(out, || Pool::device_default(need!(context)))
}

handle_calls! {
    object: pool,
    c_type: cushim_pool,
    tag: CUmemPoolHandle_st,
    handle: "CUmemoryPool",
    borrow: cushim_pool_borrow,
    adopt: cushim_pool_adopt,
    into_raw: cushim_pool_into_raw,
    /// Destroys the pool. Its buffers may outlive it.
    destroy: cushim_pool_destroy,
    /// The `CUmemoryPool`, which is also a `cudaMemPool_t`.
    raw: cushim_pool_raw,
    context: cushim_pool_context,
}

/// How many bytes the pool keeps at a synchronise. At first it keeps none, so a loop that
/// synchronises pays for a real allocation each time round.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_pool_release_threshold(
    pool: Option<&cushim_pool>,
    out: Out<u64>,
) -> c_int {
    answer(out, || need!(pool).release_threshold())
}

/// Sets the release threshold. `UINT64_MAX` keeps everything.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_pool_set_release_threshold(
    pool: Option<&cushim_pool>,
    bytes: u64,
) -> c_int {
    run(|| need!(pool).set_release_threshold(bytes))
}

/// Gives unused memory back to the device, keeping at least `keep` bytes.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_pool_trim(pool: Option<&cushim_pool>, keep: usize) -> c_int {
    run(|| need!(pool).trim(keep))
}

/// How much memory the pool holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_pool_usage(
    pool: Option<&cushim_pool>,
    out: *mut cushim_pool_usage_info,
) -> c_int {
    let usage = || {
        let PoolUsage { used, used_peak, reserved, reserved_peak, .. } = need!(pool).usage()?;
        Ok(cushim_pool_usage_info {
            used,
            used_peak,
            reserved,
            reserved_peak,
            ..Default::default()
        })
    };
    // SAFETY: C passes a struct that has its size, or null.
    run(|| unsafe { sized::write(out, usage) })
}

/// Sets the `CUSHIM_ACCESS_*` that another device's kernels have to the pool's memory.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_pool_set_access(
    pool: Option<&cushim_pool>,
    device: c_int,
    access: c_int,
) -> c_int {
    run(|| need!(pool).set_access(numbered(device)?, access_of(access)?))
}
