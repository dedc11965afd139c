//! A context's limits and its cache configuration. Only the stack size changes what the fake does.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, error, invalid};
use crate::pointers::Out;
use crate::state::limits::{MAX_PERSISTING_L2, SHARED_PER_BLOCK_OPT_IN, STACK_SIZE};

const PERSISTING_STEP: usize = MAX_PERSISTING_L2 as usize / 10;

fn default(call: &Call, context: usize, limit: CUlimit) -> Result<usize> {
    Ok(match limit {
        CU_LIMIT_STACK_SIZE => STACK_SIZE,
        CU_LIMIT_PRINTF_FIFO_SIZE => 8_650_752,
        CU_LIMIT_MALLOC_HEAP_SIZE => 8 << 20,
        CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH if call.arch(call.device_of(context)?) < 90 => 2,
        CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT => 2048,
        CU_LIMIT_MAX_L2_FETCH_GRANULARITY => 64,
        CU_LIMIT_PERSISTING_L2_CACHE_SIZE => 3 * PERSISTING_STEP,
        CU_LIMIT_SHMEM_SIZE => SHARED_PER_BLOCK_OPT_IN as usize,
        CU_LIMIT_CIG_ENABLED => 0,
        CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH | CU_LIMIT_CIG_SHMEM_FALLBACK_ENABLED => {
            return Err(error!(CUDA_ERROR_UNSUPPORTED_LIMIT, "the device has no {limit:?}"));
        }
        _ => return Err(invalid!("{} is not a limit", limit.0)),
    })
}

pub fn get(call: &mut Call, value: Out<usize>, limit: CUlimit) -> Result {
    let context = call.current()?;
    let default = default(call, context, limit)?;
    value.set(call.context(context)?.limits.get(&limit.0).copied().unwrap_or(default))
}

pub fn set(call: &mut Call, limit: CUlimit, value: usize) -> Result {
    let context = call.current()?;
    default(call, context, limit)?;
    let within = |most: usize, step| {
        ensure!(value <= most, "{limit:?} can be at most {most}, not {value}");
        Ok(value.next_multiple_of(step))
    };
    let value = match limit {
        CU_LIMIT_STACK_SIZE => within(512 << 10, 16)?,
        CU_LIMIT_PRINTF_FIFO_SIZE => value.clamp(512 << 10, 2 << 30).next_multiple_of(256),
        CU_LIMIT_MALLOC_HEAP_SIZE => value.clamp(4 << 20, 16 << 30),
        CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH => within(24, 1)?,
        CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT => value.clamp(32, 599_186),
        CU_LIMIT_MAX_L2_FETCH_GRANULARITY => within(128, 1)?,
        CU_LIMIT_PERSISTING_L2_CACHE_SIZE => within(MAX_PERSISTING_L2 as usize, PERSISTING_STEP)?,
        _ => return Err(error!(CUDA_ERROR_NOT_PERMITTED, "{limit:?} can only be read")),
    };
    call.drain(context);
    call.contexts.get_mut(context)?.limits.insert(limit.0, value);
    Ok(())
}

pub fn cache_config(call: &mut Call, config: Out<CUfunc_cache>) -> Result {
    config.set(CUfunc_cache_enum(call.context(call.current()?)?.cache_config))
}

pub fn check_cache_config(config: CUfunc_cache) -> Result {
    ensure!(config.0 <= CU_FUNC_CACHE_PREFER_EQUAL.0, "{} is not a cache configuration", config.0);
    Ok(())
}

pub fn set_cache_config(call: &mut Call, config: CUfunc_cache) -> Result {
    let context = call.current()?;
    check_cache_config(config)?;
    call.contexts.get_mut(context)?.cache_config = config.0;
    Ok(())
}
