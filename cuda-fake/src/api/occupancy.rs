//! How many blocks and clusters fit on a device.

use std::ffi::{c_int, c_uint};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::pointers::{In, Out};
use crate::state::limits::{CLUSTER_GROUPS, MULTIPROCESSORS};
use crate::state::module::Function;

fn function(call: &mut Call, function: CUfunction) -> Result<Function> {
    call.current()?;
    let function = call.function_or_kernel(function, std::ptr::null_mut())?;
    call.functions.get(function as usize).cloned()
}

pub fn active_blocks(
    call: &mut Call,
    blocks: Out<c_int>,
    handle: CUfunction,
    threads: c_int,
    shared_bytes: usize,
) -> Result {
    let function = function(call, handle)?;
    ensure!(threads > 0, "the block size is {threads}");
    blocks.set(function.active_blocks(threads as u32, shared_bytes) as c_int)
}

/// The flags bear on caching, which changes nothing here.
pub fn active_blocks_with_flags(
    call: &mut Call,
    blocks: Out<c_int>,
    function: CUfunction,
    threads: c_int,
    shared_bytes: usize,
    flags: c_uint,
) -> Result {
    ensure!(flags <= 1, "the flags {flags:#x} are not valid");
    active_blocks(call, blocks, function, threads, shared_bytes)
}

pub fn best_block_size(
    call: &mut Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    handle: CUfunction,
    shared_for: CUoccupancyB2DSize,
    shared_bytes: usize,
    limit: c_int,
) -> Result {
    let function = function(call, handle)?;
    ensure!(limit >= 0, "the block size limit is {limit}");
    let most = function.entry.thread_limit();
    let limit = if limit == 0 { most } else { most.min(limit as u32) };
    let sizes = (1..=limit.div_ceil(32)).map(|warps| limit.min(warps * 32));
    let candidates = sizes.map(|threads| {
        // SAFETY: the caller passed this function to be called with block sizes.
        let shared = shared_for.map_or(shared_bytes, |of| unsafe { of(threads as c_int) });
        (function.active_blocks(threads, shared), threads)
    });
    let candidates = candidates.filter(|(blocks, _)| *blocks > 0);
    let best = call.unlocked(|| candidates.max_by_key(|(blocks, threads)| blocks * threads));
    let (blocks, threads) = best.unwrap_or_default();
    grid.set((blocks * MULTIPROCESSORS) as c_int)?;
    block.set(threads as c_int)
}

/// The function, and how many of the launch's blocks fit on a multiprocessor.
fn fit(call: &mut Call, handle: CUfunction, config: &CUlaunchConfig) -> Result<(Function, u32)> {
    let function = function(call, handle)?;
    let has_clusters = call.arch(call.device_of(function.context)?) >= 90;
    ensure!(has_clusters, CUDA_ERROR_NOT_SUPPORTED, "the device has no clusters");
    let threads =
        config.blockDimX.saturating_mul(config.blockDimY).saturating_mul(config.blockDimZ);
    ensure!(threads > 0, "the block is empty");
    let each = function.active_blocks(threads, config.sharedMemBytes as usize);
    Ok((function, each))
}

pub fn active_clusters(
    call: &mut Call,
    clusters: Out<c_int>,
    handle: CUfunction,
    config: In<CUlaunchConfig>,
) -> Result {
    let config = config.get()?;
    let (function, each) = fit(call, handle, &config)?;
    // SAFETY: the array is the caller's.
    let attributes = unsafe { In::nested(config.attrs) };
    let mut attributes = attributes.slice(config.numAttrs as usize)?.iter();
    let cluster = match attributes.rfind(|it| it.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
        // SAFETY: the attribute is the caller's.
        Some(given) => unsafe { In::nested(&given.value) }.cast().get()?,
        None => function.required_cluster(),
    };
    call.check_cluster(&function, cluster, [config.gridDimX, config.gridDimY, config.gridDimZ])?;
    let size: u32 = cluster.iter().product();
    let in_group = |multiprocessors: u32| (multiprocessors * each).checked_div(size).unwrap_or(0);
    clusters.set(CLUSTER_GROUPS.map(in_group).iter().sum::<u32>() as c_int)
}

pub fn largest_cluster(
    call: &mut Call,
    size: Out<c_int>,
    handle: CUfunction,
    config: In<CUlaunchConfig>,
) -> Result {
    let (function, each) = fit(call, handle, &config.get()?)?;
    size.set(if each == 0 { 0 } else { function.cluster_limit() as c_int })
}
