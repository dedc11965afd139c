//! Stream-ordered allocation. Pools and their memory belong to no context.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, invalid};
use crate::findings::MisuseKind;
use crate::pointers::{In, Out};
use crate::state::block::Kind;
use crate::state::pool::{CHUNK, Pool};
use crate::state::shared_file;
use crate::state::work::Work;

pub fn default(call: &mut Call, pool: Out<CUmemoryPool>, device: CUdevice) -> Result {
    pool.set_handle(call.devices[call.with_pools(call.device(device)?)?].default_pool)
}

pub fn current(call: &mut Call, pool: Out<CUmemoryPool>, device: CUdevice) -> Result {
    pool.set_handle(call.devices[call.with_pools(call.device(device)?)?].current_pool)
}

pub fn set_current(call: &mut Call, device: CUdevice, pool: CUmemoryPool) -> Result {
    let device = call.device(device)?;
    ensure!(call.local_pool(pool)?.device == device, "the pool is not device {device}'s");
    call.devices[device].current_pool = pool as usize;
    Ok(())
}

pub fn create(call: &mut Call, pool: Out<CUmemoryPool>, options: In<CUmemPoolProps>) -> Result {
    pool.required()?;
    let options = options.get()?;
    ensure!(
        options.allocType == CU_MEM_ALLOCATION_TYPE_PINNED,
        "the allocation type is not pinned"
    );
    let device = call.with_pools(call.located(options.location)?)?;
    call.check_handle_types(device, options.handleTypes)?;
    let file = match options.handleTypes {
        CU_MEM_HANDLE_TYPE_NONE => None,
        _ => Some(Arc::new(shared_file::create(shared_file::POOL, device, 0)?)),
    };
    let new = Pool { device, file, max_size: options.maxSize, ..Pool::default() };
    pool.set_handle(call.pools.insert(new))
}

pub fn destroy(call: &mut Call, handle: CUmemoryPool) -> Result {
    let twice = |error: Error| match error.misuse {
        Some(MisuseKind::UseAfterFree) => error.misuse(MisuseKind::DoubleFree),
        _ => error,
    };
    let pool = call.pool(handle).map_err(twice)?;
    ensure!(!pool.is_default, "a default pool cannot be destroyed");
    pool.destroyed = true;
    for device in call.devices.iter_mut().filter(|device| device.current_pool == handle as usize) {
        device.current_pool = device.default_pool;
    }
    call.retire_pool(handle as usize)
}

pub fn set_attribute(
    call: &mut Call,
    pool: CUmemoryPool,
    attribute: CUmemPool_attribute,
    value: Out<c_void>,
) -> Result {
    let (pool, value) = (call.local_pool(pool)?, value.input());
    let zero = || {
        ensure!(value.cast::<u64>().get()? == 0, "a high-water mark can only be set to 0");
        Ok(())
    };
    match attribute {
        CUmemPool_attribute_enum(policy @ 1..=3) => {
            pool.no_reuse[policy as usize - 1] = value.cast::<c_int>().get()? == 0;
        }
        CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => pool.threshold = value.cast().get()?,
        CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => pool.reserved_high = zero().map(|()| pool.reserved)?,
        CU_MEMPOOL_ATTR_USED_MEM_HIGH => pool.used_high = zero().map(|()| pool.used)?,
        _ => return Err(invalid!("{attribute:?} cannot be set")),
    }
    Ok(())
}

pub fn attribute(
    call: &mut Call,
    pool: CUmemoryPool,
    attribute: CUmemPool_attribute,
    value: Out<c_void>,
) -> Result {
    let pool = call.local_pool(pool)?;
    match attribute {
        CUmemPool_attribute_enum(policy @ 1..=3) => {
            value.cast().set(c_int::from(!pool.no_reuse[policy as usize - 1]))
        }
        CU_MEMPOOL_ATTR_RELEASE_THRESHOLD => value.cast().set(pool.threshold),
        CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT => value.cast().set(pool.reserved as u64),
        CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH => value.cast().set(pool.reserved_high as u64),
        CU_MEMPOOL_ATTR_USED_MEM_CURRENT => value.cast().set(pool.used as u64),
        CU_MEMPOOL_ATTR_USED_MEM_HIGH => value.cast().set(pool.used_high as u64),
        _ => Err(Error::unmodelled(format_args!("{attribute:?}"))),
    }
}

pub fn trim(call: &mut Call, pool: CUmemoryPool, keep: usize) -> Result {
    call.local_pool(pool).map(|pool| pool.trim(keep))
}

pub fn set_access(
    call: &mut Call,
    pool: CUmemoryPool,
    list: In<CUmemAccessDesc>,
    count: usize,
) -> Result {
    let &mut Pool { device, grants, .. } = call.pool(pool)?;
    call.pool(pool)?.grants = call.granted(grants, device, list.slice(count)?)?;
    Ok(())
}

pub fn access(
    call: &mut Call,
    flags: Out<CUmemAccess_flags>,
    pool: CUmemoryPool,
    location: Out<CUmemLocation>,
) -> Result {
    let device = call.located(location.input().get()?)?;
    let pool = call.pool(pool)?;
    let own = pool.device == device;
    flags.set(if own { CU_MEM_ACCESS_FLAGS_PROT_READWRITE } else { pool.grants.get(device) })
}

pub fn allocate(call: &mut Call, address: Out<CUdeviceptr>, size: usize, on: CUstream) -> Result {
    let stream = call.stream(on)?;
    let device = call.with_pools(call.device_of(call.streams.get(stream)?.context)?)?;
    allocate_from(call, address, size, call.devices[device].current_pool as CUmemoryPool, on)
}

pub fn allocate_from(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    size: usize,
    handle: CUmemoryPool,
    stream: CUstream,
) -> Result {
    let stream = call.stream_for_work(stream)?;
    address.required()?;
    let &mut Pool { device, used, reserved, max_size, .. } = call.local_pool(handle)?;
    if call.streams.get(stream)?.capture.is_some() {
        return address.set(call.capture_allocation(stream, device, size)?);
    }
    call.unsafe_during_capture()?;
    if size == 0 {
        return address.set(0);
    }
    let used = used.saturating_add(size);
    let allowed = max_size == 0 || used <= max_size.checked_next_multiple_of(CHUNK).unwrap_or(used);
    ensure!(allowed, CUDA_ERROR_OUT_OF_MEMORY, "the pool is limited to {max_size} bytes");
    call.check_room(device, used.saturating_sub(reserved))?;
    let most = reserved + call.free_bytes(device);
    let block = call.memory.allocate(Kind::Pool(handle as usize), size, device, None)?;
    block.pending = true;
    let (start, id) = (block.address, block.id);
    call.has_used_pools = true;
    let pool = call.pool(handle)?;
    (pool.used, pool.reserved) = (used, reserved.max(used.next_multiple_of(CHUNK).min(most)));
    pool.used_high = pool.used_high.max(used);
    pool.reserved_high = pool.reserved_high.max(pool.reserved);
    call.enqueue(stream, Work::Allocate(start, id), None)?;
    address.set(start)
}

pub fn free(call: &mut Call, address: CUdeviceptr, stream: CUstream) -> Result {
    let stream = call.stream_for_work(stream)?;
    if address == 0 {
        return Ok(());
    }
    if call.streams.get(stream)?.capture.is_some() {
        return call.capture_free(stream, address);
    }
    call.unsafe_during_capture()?;
    call.begin_free(address, |kind| matches!(kind, Kind::Pool(_) | Kind::Device | Kind::Graph))?;
    let id = call.memory.holding(address, 1)?.id;
    call.enqueue(stream, Work::Free(address, id), None).map(drop)
}
