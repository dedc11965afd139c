//! A kernel's signature, attributes and occupancy.

use std::ffi::{c_char, c_int};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, invalid};
use crate::pointers::Out;
use crate::state::limits::{MULTIPROCESSORS, SHARED_PER_BLOCK_OPT_IN};

pub fn name(call: &mut Call, name: Out<*const c_char>, function: CUfunction) -> Result {
    name.set(call.functions.get(function as usize)?.entry.name.as_ptr())
}

pub fn module(call: &mut Call, module: Out<CUmodule>, function: CUfunction) -> Result {
    module.set_handle(call.functions.get(function as usize)?.module)
}

/// Modules load eagerly here, so only the handle is checked.
pub fn load(call: &mut Call, function: CUfunction) -> Result {
    call.functions.get(function as usize).map(drop)
}

pub fn parameter(
    call: &mut Call,
    function: CUfunction,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    let parameters = call.functions.get(function as usize)?.entry.known_parameters()?;
    let count = parameters.len();
    ensure!(index < count, "paramIndex {index} is past the kernel's {count} parameters");
    size.set_optional(parameters[index].size);
    offset.set(parameters[index].offset)
}

pub fn parameter_count(call: &mut Call, function: CUfunction, count: Out<usize>) -> Result {
    count.set(call.functions.get(function as usize)?.entry.known_parameters()?.len())
}

pub fn attribute(
    call: &mut Call,
    value: Out<c_int>,
    attribute: CUfunction_attribute,
    function: CUfunction,
) -> Result {
    let function = call.functions.get(function as usize)?;
    let set = function.attributes.get(&attribute.0).copied();
    value.set(match attribute {
        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => function.entry.max_threads as c_int,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_shared_bytes as c_int,
        CU_FUNC_ATTRIBUTE_NUM_REGS => 16,
        CU_FUNC_ATTRIBUTE_PTX_VERSION | CU_FUNC_ATTRIBUTE_BINARY_VERSION => {
            call.arch(call.device_of(function.context)?) as c_int
        }
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => set.unwrap_or(-1),
        _ if attribute.0 < CU_FUNC_ATTRIBUTE_MAX.0 => set.unwrap_or(0),
        _ => return Err(invalid!("{} is not a function attribute", attribute.0)),
    })
}

pub fn set_attribute(
    call: &mut Call,
    function: CUfunction,
    attribute: CUfunction_attribute,
    value: c_int,
) -> Result {
    let function = call.functions.get_mut(function as usize)?;
    let range = match attribute {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => 0..=SHARED_PER_BLOCK_OPT_IN as c_int,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => -1..=100,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => 0..=1,
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE => 0..=2,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH
        | CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT
        | CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH => 0..=c_int::MAX,
        _ => return Err(invalid!("{attribute:?} cannot be set")),
    };
    ensure!(range.contains(&value), "{attribute:?} is {value}, outside {range:?}");
    match attribute {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_shared_bytes = value as u32,
        _ => drop(function.attributes.insert(attribute.0, value)),
    }
    Ok(())
}

pub fn active_blocks(
    call: &mut Call,
    blocks: Out<c_int>,
    function: CUfunction,
    threads: c_int,
    shared_bytes: usize,
) -> Result {
    call.current()?;
    let function = call.functions.get(function as usize)?;
    ensure!(threads > 0, "the block size is {threads}");
    let fit = function.entry.active_blocks(threads as u32, shared_bytes, function.max_shared_bytes);
    blocks.set(fit as c_int)
}

pub fn best_block_size(
    call: &mut Call,
    grid: Out<c_int>,
    block: Out<c_int>,
    function: CUfunction,
    shared_for: CUoccupancyB2DSize,
    shared_bytes: usize,
    limit: c_int,
) -> Result {
    call.current()?;
    let function = call.functions.get(function as usize)?;
    ensure!(limit >= 0, "the block size limit is {limit}");
    let (entry, max_shared) = (function.entry.clone(), function.max_shared_bytes);
    let limit = if limit == 0 { entry.max_threads } else { entry.max_threads.min(limit as u32) };
    let sizes = (1..=limit.div_ceil(32)).map(|warps| limit.min(warps * 32));
    let candidates = sizes.map(|threads| {
        // SAFETY: the caller passed this function to be called with block sizes.
        let shared = shared_for.map_or(shared_bytes, |of| unsafe { of(threads as c_int) });
        (entry.active_blocks(threads, shared, max_shared), threads)
    });
    let candidates = candidates.filter(|(blocks, _)| *blocks > 0);
    let best = call.unlocked(|| candidates.max_by_key(|(blocks, threads)| blocks * threads));
    let (blocks, threads) = best.unwrap_or_default();
    grid.set((blocks * MULTIPROCESSORS) as c_int)?;
    block.set(threads as c_int)
}
