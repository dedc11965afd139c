//! Kernels.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use cuda_shim::sys::driver::{CUfunc_st, CUfunction_attribute, CUkern_st};
use cuda_shim::{CacheConfig, Kernel, Result};

use crate::boundary::{New, Out, answer, array, make, need, not_null, run, unknown, value};
use crate::launch::{cushim_launch_config, cushim_launch_options};
use crate::objects::{cushim_context, cushim_kernel};
use crate::sized;

/// A kernel follows its context, and a context leaves it to the driver.
pub const CUSHIM_CACHE_CONFIG_NO_PREFERENCE: c_int = 0;
/// More shared memory, and a smaller L1 cache.
pub const CUSHIM_CACHE_CONFIG_PREFER_SHARED: c_int = 1;
/// A larger L1 cache, and less shared memory.
pub const CUSHIM_CACHE_CONFIG_PREFER_L1: c_int = 2;
/// As much L1 cache as shared memory.
pub const CUSHIM_CACHE_CONFIG_PREFER_EQUAL: c_int = 3;

/// A kernel, and its name with a NUL.
pub struct NamedKernel {
    pub(crate) inner: Kernel,
    name: CString,
}

impl From<Kernel> for NamedKernel {
    fn from(inner: Kernel) -> Self {
        Self { name: crate::names::for_c(inner.name()), inner }
    }
}

/// Borrows a `CUfunction` or `cudaFunction_t` of `context`, which outlives the result and any
/// batch that it joins. For a program's own `__global__` function, see `CUSHIM_KERNEL_OF`.
/// `raw` may also be a `CUkernel` that was cast to a function, as the driver's launches allow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_borrow(
    context: Option<&cushim_context>,
    raw: *mut CUfunc_st,
    out: New<cushim_kernel>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Kernel::borrow_raw(need!(context), not_null("raw", raw)?) }?.into()))
}

/// Borrows a `CUkernel` or `cudaKernel_t`, and loads it into `context`. Its library outlives the
/// result and any batch that it joins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_borrow_from_library(
    context: Option<&cushim_context>,
    raw: *mut CUkern_st,
    out: New<cushim_kernel>,
) -> c_int {
    make(out, || {
        // SAFETY: the contract above.
        Ok(unsafe { Kernel::borrow_from_library(need!(context), not_null("raw", raw)?) }?.into())
    })
}

/// Another handle to the kernel, once it is known to take arguments of these sizes in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_declare(
    kernel: Option<&cushim_kernel>,
    arg_sizes: *const usize,
    arg_count: usize,
    out: New<cushim_kernel>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes an array of that length, or null.
        let sizes = unsafe { array("arg_sizes", arg_sizes, arg_count) }?;
        Ok(need!(kernel).inner.declare(sizes)?.into())
    })
}

/// Another handle to the kernel, to be destroyed separately.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_clone(
    kernel: Option<&cushim_kernel>,
    out: New<cushim_kernel>,
) -> c_int {
    make(out, || Ok(need!(kernel).inner.clone().into()))
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_destroy(kernel: Option<Box<cushim_kernel>>) -> c_int {
    run(|| {
        drop(kernel);
        Ok(())
    })
}

/// The `CUfunction`, which is also a `cudaFunction_t`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_raw(kernel: Option<&cushim_kernel>) -> *mut CUfunc_st {
    value(|| Ok(need!(kernel).inner.raw()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_context(kernel: Option<&cushim_kernel>) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(kernel).inner.context())))
}

/// The kernel's symbol, which lasts as long as the handle.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_name(kernel: Option<&cushim_kernel>) -> *const c_char {
    value(|| Ok(need!(kernel).name.as_ptr()))
}

/// The size in bytes of each argument, in an array that lasts as long as the handle. A driver
/// before 12.4 can't tell: then `*arg_sizes` is null, and declared sizes are taken on trust.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_argument_sizes(
    kernel: Option<&cushim_kernel>,
    arg_sizes: Out<*const usize>,
    arg_count: Out<usize>,
) -> c_int {
    run(|| {
        let (start, count) = (need!(arg_sizes), need!(arg_count));
        let sizes = need!(kernel).inner.argument_sizes();
        start.write(sizes.map_or(ptr::null(), <[usize]>::as_ptr));
        count.write(sizes.map_or(0, <[usize]>::len));
        Ok(())
    })
}

/// Any `CUfunction_attribute`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_attribute(
    kernel: Option<&cushim_kernel>,
    attribute: c_int,
    out: Out<c_int>,
) -> c_int {
    answer(out, || need!(kernel).inner.attribute(CUfunction_attribute(attribute as _)))
}

/// Sets a `CUfunction_attribute`, for every handle to this kernel.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_set_attribute(
    kernel: Option<&cushim_kernel>,
    attribute: c_int,
    value: c_int,
) -> c_int {
    run(|| need!(kernel).inner.set_attribute(CUfunction_attribute(attribute as _), value))
}

/// Allows launches with up to `bytes` of dynamic shared memory, in place of 48 KiB.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_set_max_shared_bytes(
    kernel: Option<&cushim_kernel>,
    bytes: u32,
) -> c_int {
    run(|| need!(kernel).inner.set_max_shared_bytes(bytes))
}

/// How many blocks of `block` threads one multiprocessor holds at once.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_max_active_blocks(
    kernel: Option<&cushim_kernel>,
    block: u32,
    shared_bytes: u32,
    out: Out<u32>,
) -> c_int {
    answer(out, || need!(kernel).inner.max_active_blocks(block, shared_bytes))
}

/// The block size that keeps the most threads resident, and the fewest blocks that fill the device.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_best_occupancy(
    kernel: Option<&cushim_kernel>,
    shared_bytes: u32,
    grid: Out<u32>,
    block: Out<u32>,
) -> c_int {
    run(|| {
        let (grid, block) = (need!(grid), need!(block));
        let best = need!(kernel).inner.best_occupancy(shared_bytes)?;
        grid.write(best.grid);
        block.write(best.block);
        Ok(())
    })
}

/// How many clusters of this launch the device holds at once, which is zero if none fits. Their shape
/// is that of `options`, or the one that the kernel requires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_max_active_clusters(
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    options: *const cushim_launch_options,
    out: Out<u32>,
) -> c_int {
    answer(out, || {
        // SAFETY: C passes a struct that has its size, or null.
        let options = unsafe { sized::read("options", options) }?;
        need!(kernel).inner.max_active_clusters(need!(config).as_rust(), options.as_rust())
    })
}

/// The most blocks that a cluster of this launch can have, which is zero if no block fits. It is above
/// 8 only with `CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_max_cluster_size(
    kernel: Option<&cushim_kernel>,
    config: Option<&cushim_launch_config>,
    out: Out<u32>,
) -> c_int {
    answer(out, || need!(kernel).inner.max_cluster_size(need!(config).as_rust()))
}

fn cache_config(config: c_int) -> Result<CacheConfig> {
    match config {
        CUSHIM_CACHE_CONFIG_NO_PREFERENCE => Ok(CacheConfig::NoPreference),
        CUSHIM_CACHE_CONFIG_PREFER_SHARED => Ok(CacheConfig::PreferShared),
        CUSHIM_CACHE_CONFIG_PREFER_L1 => Ok(CacheConfig::PreferL1),
        CUSHIM_CACHE_CONFIG_PREFER_EQUAL => Ok(CacheConfig::PreferEqual),
        other => Err(unknown("config", other, "CUSHIM_CACHE_CONFIG")),
    }
}

/// Sets the kernel's `CUSHIM_CACHE_CONFIG_*`, for every handle to it. It overrides the context's.
/// Later launches and batches follow it, but a graph that has been built does not.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_set_cache_config(
    kernel: Option<&cushim_kernel>,
    config: c_int,
) -> c_int {
    run(|| need!(kernel).inner.set_cache_config(cache_config(config)?))
}

/// The `CUSHIM_CACHE_CONFIG_*` of kernels that have none of their own.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_cache_config(
    context: Option<&cushim_context>,
    out: Out<c_int>,
) -> c_int {
    answer(out, || Ok(need!(context).cache_config()? as c_int))
}

/// Sets the `CUSHIM_CACHE_CONFIG_*` of kernels that have none of their own. Batches follow it.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_set_cache_config(
    context: Option<&cushim_context>,
    config: c_int,
) -> c_int {
    run(|| need!(context).set_cache_config(cache_config(config)?))
}
