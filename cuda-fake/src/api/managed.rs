//! Managed memory. Advice and prefetches are remembered for a whole allocation, and move nothing.

use std::ffi::{c_int, c_uint, c_void};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, invalid};
use crate::pointers::Out;
use crate::state::block::{Advice, Kind};
use crate::state::queue::Role;
use crate::state::work::Operation;

pub fn allocate(call: &mut Call, address: Out<CUdeviceptr>, size: usize, flags: c_uint) -> Result {
    address.required()?;
    let device = call.device_of(call.current()?)?;
    let supported = call.spec(device).managed_memory;
    ensure!(supported, CUDA_ERROR_NOT_SUPPORTED, "device {device} has no managed memory");
    let attach = [CU_MEM_ATTACH_GLOBAL.0, CU_MEM_ATTACH_HOST.0];
    ensure!(attach.contains(&flags), "the flags {flags:#x} are not valid");
    address.set(call.allocate(Kind::Managed, size)?.address)
}

fn advice(call: &mut Call, address: u64, size: usize) -> Result<&mut Advice> {
    let kind = call.memory.holding(address, size)?.kind;
    ensure!(kind == Kind::Managed, "{address:#x} is {}, not managed memory", kind.noun());
    ensure!(size > 0, "the size is 0");
    Ok(&mut call.memory.find_mut(address).expect("it was just found").advice)
}

/// Attaching restricts nothing on a device with concurrent access, so it is only checked and ordered.
pub fn attach(
    call: &mut Call,
    stream: CUstream,
    address: CUdeviceptr,
    size: usize,
    flags: c_uint,
) -> Result {
    let stream = call.stream_outside_capture(stream)?;
    ensure!(
        flags.is_power_of_two() && flags <= CU_MEM_ATTACH_SINGLE.0,
        "the flags {flags:#x} are not valid"
    );
    let is_legacy = call.streams.get(stream)?.role == Role::Legacy;
    ensure!(
        !is_legacy || flags != CU_MEM_ATTACH_SINGLE.0,
        "memory can't belong to the legacy stream alone"
    );
    advice(call, address, 1)?;
    let block = call.memory.holding(address, 1)?;
    let is_whole = address == block.address && [0, block.size].contains(&size);
    ensure!(is_whole, "{size} bytes at {address:#x} are not a whole allocation");
    call.submit(stream, Ok(Operation::Nothing))
}

fn processor(call: &Call, location: CUmemLocation) -> Result<CUdevice> {
    match location.type_ {
        CU_MEM_LOCATION_TYPE_HOST
        | CU_MEM_LOCATION_TYPE_HOST_NUMA
        | CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT => Ok(CU_DEVICE_CPU),
        _ => Ok(call.located(location)? as CUdevice),
    }
}

fn check_processor(call: &Call, device: CUdevice) -> Result {
    let able = device == CU_DEVICE_CPU || call.spec(call.device(device)?).has_concurrent_access();
    ensure!(able, CUDA_ERROR_INVALID_DEVICE, "device {device} has no managed memory");
    Ok(())
}

pub fn prefetch_to_device(
    call: &mut Call,
    address: CUdeviceptr,
    size: usize,
    device: CUdevice,
    stream: CUstream,
) -> Result {
    let stream = call.stream_outside_capture(stream)?;
    check_processor(call, device)?;
    advice(call, address, size)?.prefetched = Some(device);
    call.submit(stream, Ok(Operation::Nothing))
}

pub fn prefetch(
    call: &mut Call,
    address: CUdeviceptr,
    size: usize,
    location: CUmemLocation,
    flags: c_uint,
    stream: CUstream,
) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    prefetch_to_device(call, address, size, processor(call, location)?, stream)
}

fn names_processor(kind: CUmem_advise) -> bool {
    use {CU_MEM_ADVISE_SET_ACCESSED_BY as SET, CU_MEM_ADVISE_UNSET_ACCESSED_BY as UNSET};
    [CU_MEM_ADVISE_SET_PREFERRED_LOCATION, SET, UNSET].contains(&kind)
}

pub fn advise_for_device(
    call: &mut Call,
    address: CUdeviceptr,
    size: usize,
    kind: CUmem_advise,
    device: CUdevice,
) -> Result {
    call.current()?;
    if names_processor(kind) {
        check_processor(call, device)?;
    }
    let advice = advice(call, address, size)?;
    match kind {
        CU_MEM_ADVISE_SET_READ_MOSTLY => advice.read_mostly = true,
        CU_MEM_ADVISE_UNSET_READ_MOSTLY => advice.read_mostly = false,
        CU_MEM_ADVISE_SET_PREFERRED_LOCATION => advice.preferred = Some(device),
        CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION => advice.preferred = None,
        CU_MEM_ADVISE_SET_ACCESSED_BY if advice.accessed_by.contains(&device) => {}
        CU_MEM_ADVISE_SET_ACCESSED_BY => advice.accessed_by.push(device),
        CU_MEM_ADVISE_UNSET_ACCESSED_BY => advice.accessed_by.retain(|other| *other != device),
        _ => return Err(invalid!("{} is not a kind of advice", kind.0)),
    }
    Ok(())
}

pub fn advise(
    call: &mut Call,
    address: CUdeviceptr,
    size: usize,
    kind: CUmem_advise,
    location: CUmemLocation,
) -> Result {
    let device = if names_processor(kind) { processor(call, location)? } else { CU_DEVICE_INVALID };
    advise_for_device(call, address, size, kind, device)
}

pub fn range_attribute(
    call: &mut Call,
    data: Out<c_void>,
    data_size: usize,
    attribute: CUmem_range_attribute,
    address: CUdeviceptr,
    size: usize,
) -> Result {
    let (advice, data) = (advice(call, address, size)?, data.cast::<c_int>());
    let id = |device: Option<CUdevice>| device.unwrap_or(CU_DEVICE_INVALID);
    if attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY {
        ensure!(data_size > 0 && data_size.is_multiple_of(4), "the result has {data_size} bytes");
        let set = |index| data.at(index).set(id(advice.accessed_by.get(index).copied()));
        return (0..data_size / 4).try_for_each(set);
    }
    ensure!(data_size == 4, "the result has {data_size} bytes, and must have 4");
    let kind = |device| match device {
        None => CU_MEM_LOCATION_TYPE_INVALID.0 as c_int,
        Some(CU_DEVICE_CPU) => CU_MEM_LOCATION_TYPE_HOST.0 as c_int,
        Some(_) => CU_MEM_LOCATION_TYPE_DEVICE.0 as c_int,
    };
    data.set(match attribute {
        CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY => advice.read_mostly.into(),
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION
        | CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID => id(advice.preferred),
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION
        | CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID => id(advice.prefetched),
        CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE => kind(advice.preferred),
        CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE => kind(advice.prefetched),
        _ => return Err(Error::unmodelled(format_args!("{attribute:?}"))),
    })
}
