//! How many blocks and clusters fit on a device.

use std::ffi::{c_int, c_uint};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::pointers::{In, Out};
use crate::state::limits::{CLUSTER_GROUPS, CLUSTERED_BLOCKS, MULTIPROCESSORS, PORTABLE_CLUSTER};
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

/// What a launch in clusters has to work with.
struct Fit {
    function: Function,
    /// The blocks of a cluster, or 0.
    size: u32,
    /// How many blocks fit on a multiprocessor.
    each: u32,
    /// The multiprocessors of its stream's green context, if it has one.
    part: Option<u32>,
}

fn fit(call: &mut Call, handle: CUfunction, config: In<CUlaunchConfig>) -> Result<Fit> {
    let (function, config) = (function(call, handle)?, config.get()?);
    let has_clusters = call.arch(call.device_of(function.context)?) >= 90;
    ensure!(has_clusters, CUDA_ERROR_NOT_SUPPORTED, "the device has no clusters");
    let grid = [config.gridDimX, config.gridDimY, config.gridDimZ];
    let threads =
        config.blockDimX.saturating_mul(config.blockDimY).saturating_mul(config.blockDimZ);
    ensure!(threads > 0 && !grid.contains(&0), "the grid or the block is empty");
    // SAFETY: the array is the caller's.
    let attributes = unsafe { In::nested(config.attrs) };
    let mut attributes = attributes.slice(config.numAttrs as usize)?.iter();
    let cluster = function.cluster_for(
        match attributes.rfind(|it| it.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
            // SAFETY: the attribute is the caller's.
            Some(given) => unsafe { In::nested(&given.value) }.cast().get()?,
            None => [0; 3],
        },
    );
    // Once large clusters are allowed, one that is too large just doesn't fit.
    let most = match function.cluster_limit() {
        most @ ..=PORTABLE_CLUSTER => most,
        _ => u32::MAX,
    };
    call.check_cluster(&function, cluster, grid, most)?;
    function.entry.require_cluster(cluster)?;
    let size = cluster.into_iter().fold(1, u32::saturating_mul);
    let each =
        function.active_blocks(threads, config.sharedMemBytes as usize).min(CLUSTERED_BLOCKS);
    let part =
        call.describe(config.hStream)?.partition.as_ref().map(|it| it.multiprocessors.len() as u32);
    Ok(Fit { function, size, each, part })
}

pub fn active_clusters(
    call: &mut Call,
    clusters: Out<c_int>,
    handle: CUfunction,
    config: In<CUlaunchConfig>,
) -> Result {
    let Fit { size, each, part, .. } = fit(call, handle, config)?;
    let groups = match part {
        Some(part) => &[part][..],
        None if size <= 2 => &[MULTIPROCESSORS],
        None => &CLUSTER_GROUPS,
    };
    let groups = groups.iter().filter(|group| (1..=**group).contains(&size));
    clusters.set(groups.map(|group| group * each / size).sum::<u32>() as c_int)
}

pub fn largest_cluster(
    call: &mut Call,
    size: Out<c_int>,
    handle: CUfunction,
    config: In<CUlaunchConfig>,
) -> Result {
    let Fit { function, each, part, .. } = fit(call, handle, config)?;
    let most = function.device_cluster_limit().min(part.unwrap_or(MULTIPROCESSORS));
    size.set(if each == 0 { 0 } else { most as c_int })
}
