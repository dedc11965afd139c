//! Reserving addresses and mapping memory into them.

use std::ffi::{c_ulonglong, c_void};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, invalid};
use crate::findings::MisuseKind;
use crate::pointers::{In, Out};
use crate::state::block::Kind;
use crate::state::shared_file;
use crate::state::virtual_memory::{GRANULE, Physical};

fn check_size(size: usize, flags: c_ulonglong) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    ensure!(size > 0 && size.is_multiple_of(GRANULE), "{size} is not a multiple of {GRANULE}");
    Ok(())
}

fn device_for(call: &Call, options: &CUmemAllocationProp) -> Result<usize> {
    ensure!(options.type_ == CU_MEM_ALLOCATION_TYPE_PINNED, "the allocation type is not pinned");
    let device = call.with_virtual_memory(call.located(options.location)?)?;
    call.check_handle_types(device, options.requestedHandleTypes).map(|()| device)
}

pub fn granularity(
    call: &mut Call,
    bytes: Out<usize>,
    options: In<CUmemAllocationProp>,
    which: CUmemAllocationGranularity_flags,
) -> Result {
    device_for(call, &options.get()?)?;
    ensure!(which.0 <= 1, "{} is not a kind of granularity", which.0);
    bytes.set(GRANULE)
}

pub fn reserve(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    size: usize,
    alignment: usize,
    hint: CUdeviceptr,
    flags: c_ulonglong,
) -> Result {
    check_size(size, flags)?;
    ensure!(alignment.count_ones() <= 1, "the alignment {alignment} is not a power of two");
    ensure!(
        hint.is_multiple_of(GRANULE as u64),
        "the hint {hint:#x} is not a multiple of {GRANULE}"
    );
    address.required()?;
    address.set(call.reserve(size, alignment.max(GRANULE), hint)?)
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
    let options = options.get()?;
    let (device, handle_types) = (device_for(call, &options)?, options.requestedHandleTypes);
    call.check_room(device, size)?;
    let (file, mapped_at) =
        (shared_file::create(shared_file::ALLOCATION, device, size)?, Vec::new());
    *call.memory.used(device) += size;
    let new =
        Physical { file, size, device, handle_types, is_imported: false, mapped_at, references: 1 };
    handle.set(call.physical.insert(new) as u64)
}

pub fn retain(
    call: &mut Call,
    handle: Out<CUmemGenericAllocationHandle>,
    address: *mut c_void,
) -> Result {
    let start = call.memory.find(address as u64).map_or(0, |block| block.address);
    let found = call.physical.iter().find(|(_, physical)| physical.mapped_at.contains(&start));
    let (found, _) = found.ok_or_else(|| invalid!("{address:p} was not mapped by cuMemMap"))?;
    handle.set(found as u64)?;
    call.physical.get_mut(found)?.references += 1;
    Ok(())
}

pub fn release(call: &mut Call, handle: CUmemGenericAllocationHandle) -> Result {
    let physical = call.physical.get_mut(handle as usize)?;
    physical.references = physical.references.checked_sub(1).ok_or_else(|| {
        invalid!("physical allocation {handle:#x} was already released")
            .misuse(MisuseKind::DoubleFree)
    })?;
    call.retire_physical()
}

pub fn properties(
    call: &mut Call,
    out: Out<CUmemAllocationProp>,
    handle: CUmemGenericAllocationHandle,
) -> Result {
    let physical = call.physical.get(handle as usize)?;
    let mut location = CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, ..Default::default() };
    location.__bindgen_anon_1.id = physical.device as CUdevice;
    out.set(CUmemAllocationProp {
        type_: CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: physical.handle_types,
        location,
        ..Default::default()
    })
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
    // It may run on into the next reservation.
    let (offset, reservation) = call.reservation(address, 1)?;
    (address..address + size as u64)
        .step_by(GRANULE)
        .try_for_each(|at| call.reservation(at, 1).map(drop))?;
    ensure!(offset.is_multiple_of(GRANULE), "{address:#x} is not a multiple of {GRANULE}");
    ensure!(call.memory.overlapping(address, size).is_none(), "memory is already mapped there");
    let (arena, device) = (&call.arenas[reservation.arena], physical.device);
    let data = arena.map(address, size, &physical.file, shared_file::LABEL)?;
    call.memory.adopt(Kind::Mapped, address, size, data, device, None);
    call.physical.get_mut(handle as usize)?.mapped_at.push(address);
    Ok(())
}

pub fn unmap(call: &mut Call, address: CUdeviceptr, size: usize) -> Result {
    if call.reservation(address, size).is_ok() && call.memory.overlapping(address, size).is_none() {
        return Ok(());
    }
    for start in call.mappings(address, size)? {
        let len = call.memory.holding(start, 1)?.size;
        call.free_now(start);
        call.arenas[call.reservation(start, 1)?.1.arena].unmap(start, len)?;
        call.physical
            .values_mut()
            .for_each(|physical| physical.mapped_at.retain(|at| *at != start));
    }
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

pub fn access(
    call: &mut Call,
    flags: Out<c_ulonglong>,
    location: In<CUmemLocation>,
    address: CUdeviceptr,
) -> Result {
    let block = call.memory.find(address).filter(|block| block.kind == Kind::Mapped);
    let block = block.ok_or_else(|| invalid!("{address:#x} was not mapped by cuMemMap"))?;
    flags.set(block.grants.get(call.located(location.get()?)?).0.into())
}
