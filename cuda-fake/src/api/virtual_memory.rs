//! Reserving addresses and mapping memory into them.

use std::ffi::c_ulonglong;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, invalid};
use crate::findings::MisuseKind;
use crate::pointers::{In, Out};
use crate::state::block::Kind;
use crate::state::mapping::{Mapping, Pages, shared_file};
use crate::state::virtual_memory::{GRANULE, Physical, Reservation};

fn check_size(size: usize, flags: c_ulonglong) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    ensure!(size > 0 && size.is_multiple_of(GRANULE), "{size} is not a multiple of {GRANULE}");
    Ok(())
}

fn device_for(call: &Call, options: In<CUmemAllocationProp>) -> Result<usize> {
    let options = options.get()?;
    ensure!(options.type_ == CU_MEM_ALLOCATION_TYPE_PINNED, "the allocation type is not pinned");
    if options.requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE {
        return Err(Error::unmodelled("a physical allocation that can be exported"));
    }
    call.located(options.location)
}

pub fn granularity(
    call: &mut Call,
    bytes: Out<usize>,
    options: In<CUmemAllocationProp>,
    which: CUmemAllocationGranularity_flags,
) -> Result {
    device_for(call, options)?;
    ensure!(which.0 <= 1, "{} is not a kind of granularity", which.0);
    bytes.set(GRANULE)
}

pub fn reserve(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    size: usize,
    alignment: usize,
    _hint: CUdeviceptr,
    flags: c_ulonglong,
) -> Result {
    check_size(size, flags)?;
    ensure!(alignment.count_ones() <= 1, "the alignment {alignment} is not a power of two");
    let alignment = alignment.max(GRANULE);
    let addresses = Mapping::new(size.saturating_add(alignment), Pages::Forbidden)?;
    let shadow = Mapping::new(size, Pages::Forbidden)?;
    let start = addresses.address.next_multiple_of(alignment) as u64;
    address.set(start)?;
    call.reservations.insert(start, Reservation { size, _addresses: addresses, shadow });
    Ok(())
}

pub fn free_addresses(call: &mut Call, address: CUdeviceptr, size: usize) -> Result {
    let whole = call.reservation(address, size)?.1.size == size;
    ensure!(whole, "{size} bytes at {address:#x} are only a part of what was reserved");
    ensure!(call.memory.overlapping(address, size).is_none(), "memory is still mapped there");
    call.reservations.remove(&address);
    Ok(())
}

pub fn create(
    call: &mut Call,
    handle: Out<CUmemGenericAllocationHandle>,
    size: usize,
    options: In<CUmemAllocationProp>,
    flags: c_ulonglong,
) -> Result {
    handle.required()?;
    check_size(size, flags)?;
    let device = device_for(call, options)?;
    call.check_room(device, size)?;
    let file = shared_file(size)?;
    *call.memory.used(device) += size;
    let new = Physical { file, size, device, mapped_at: Vec::new(), released: false };
    handle.set(call.physical.insert(new) as u64)
}

pub fn release(call: &mut Call, handle: CUmemGenericAllocationHandle) -> Result {
    if call.physical.get(handle as usize).is_ok_and(|physical| physical.released) {
        let why = invalid!("physical allocation {handle:#x} was already released");
        return Err(why.misuse(MisuseKind::DoubleFree));
    }
    call.physical.get_mut(handle as usize)?.released = true;
    call.retire_physical()
}

pub fn map(
    call: &mut Call,
    address: CUdeviceptr,
    size: usize,
    offset: usize,
    handle: CUmemGenericAllocationHandle,
    flags: c_ulonglong,
) -> Result {
    check_size(size, flags)?;
    let physical = call.physical.get(handle as usize)?;
    let whole = offset == 0 && size == physical.size;
    ensure!(whole, CUDA_ERROR_NOT_SUPPORTED, "only a whole allocation can be mapped");
    let (offset, Reservation { shadow, .. }) = call.reservation(address, size)?;
    ensure!(offset.is_multiple_of(GRANULE), "{address:#x} is not a multiple of {GRANULE}");
    ensure!(call.memory.overlapping(address, size).is_none(), "memory is already mapped there");
    shadow.replace(offset, size, Pages::Shared(&physical.file))?;
    let (data, device) = (shadow.address + offset, physical.device);
    call.memory.adopt(Kind::Mapped, address, size, data, device, None);
    call.physical.get_mut(handle as usize)?.mapped_at.push(address);
    Ok(())
}

pub fn unmap(call: &mut Call, address: CUdeviceptr, size: usize) -> Result {
    for start in call.mappings(address, size)? {
        call.memory.free(start);
        call.physical
            .values_mut()
            .for_each(|physical| physical.mapped_at.retain(|at| *at != start));
    }
    let (offset, reservation) = call.reservation(address, size)?;
    reservation.shadow.replace(offset, size, Pages::Forbidden)?;
    call.retire_physical()
}

pub fn set_access(
    call: &mut Call,
    address: CUdeviceptr,
    size: usize,
    list: In<CUmemAccessDesc>,
    count: usize,
) -> Result {
    for start in call.mappings(address, size)? {
        let block = call.memory.holding(start, 1)?;
        let grants = call.granted(block.grants, block.device, list.slice(count)?)?;
        call.memory.find_mut(start).expect("it was just found").grants = grants;
    }
    Ok(())
}
