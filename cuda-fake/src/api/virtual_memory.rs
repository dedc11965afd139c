//! Reserving addresses and mapping memory into them.

use std::ffi::c_ulonglong;
use std::fs::File;

use cuda_sys::driver::*;

use crate::abi::{In, Out};
use crate::call::Call;
use crate::driver::Driver;
use crate::error::{Error, Result, ensure, invalid};
use crate::memory::mapping::{Mapping, Pages, shared_file};
use crate::memory::{Grants, Kind};

const GRANULE: usize = 2 << 20;

pub struct Reservation {
    pub size: usize,
    _addresses: Mapping,
    /// The bytes of what is mapped, at the same offsets.
    shadow: Mapping,
}

pub struct Physical {
    file: File,
    size: usize,
    device: usize,
    /// Where it is mapped. It lives until it is both released and unmapped.
    mapped_at: Vec<u64>,
    pub released: bool,
}

impl Driver {
    /// `grants` on memory of device `owner`, changed by `list`.
    pub fn granted(
        &self,
        mut grants: Grants,
        owner: usize,
        list: &[CUmemAccessDesc],
    ) -> Result<Grants> {
        for item in list {
            let device = self.located(item.location)?;
            ensure!([0, 1, 3].contains(&item.flags.0), "{} are not access flags", item.flags.0);
            let able = device == owner || self.are_peers(device, owner);
            ensure!(able, CUDA_ERROR_INVALID_DEVICE, "device {device} cannot reach device {owner}");
            grants.set(device, item.flags);
        }
        Ok(grants)
    }

    fn reservation(&self, address: u64, size: usize) -> Result<(usize, &Reservation)> {
        let found = self.reservations.range(..=address).next_back();
        let found = found.map(|(start, reservation)| ((address - start) as usize, reservation));
        let found = found.filter(|(offset, found)| offset.saturating_add(size) <= found.size);
        found.ok_or_else(|| invalid!("{size} bytes at {address:#x} are not reserved"))
    }

    /// The starts of the mappings that make up a range exactly.
    fn mappings(&self, address: u64, size: usize) -> Result<Vec<u64>> {
        self.reservation(address, size)?;
        let (mut starts, mut next, end) = (Vec::new(), address, address + size as u64);
        while next < end || starts.is_empty() {
            let block = self.memory.find(next).filter(|b| b.address == next && b.end() <= end);
            starts.push(next);
            next = block.ok_or_else(|| invalid!("no whole mapping is at {next:#x}"))?.end();
        }
        Ok(starts)
    }

    fn retire_physical(&mut self) -> Result {
        let unused = |physical: &Physical| physical.released && physical.mapped_at.is_empty();
        let unused = self.physical.iter().filter(|(_, physical)| unused(physical));
        for handle in unused.map(|(handle, _)| handle).collect::<Vec<_>>() {
            let physical = self.physical.remove(handle)?;
            *self.memory.used(physical.device) -= physical.size;
        }
        Ok(())
    }
}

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
        return Err(why.misuse(crate::report::MisuseKind::DoubleFree));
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
