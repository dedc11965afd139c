//! What an address is.

use std::ffi::{c_int, c_uint, c_void};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, error, invalid};
use crate::pointers::Out;
use crate::state::block::{Access, Block, Kind};

pub fn attribute(
    call: &mut Call,
    data: Out<c_void>,
    attribute: CUpointer_attribute,
    address: CUdeviceptr,
) -> Result {
    let block = call.queryable(address).ok_or_else(|| invalid!("{address:#x} is not known"))?;
    match attribute {
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => drop(call.current()?),
        CU_POINTER_ATTRIBUTE_HOST_POINTER => {
            ensure!(block.kind.host_can_touch(), "{address:#x} has no host address");
        }
        _ => {}
    }
    of_block(call, data, attribute, address, block)
}

pub fn attributes(
    call: &mut Call,
    count: c_uint,
    attributes: Out<CUpointer_attribute>,
    data: Out<*mut c_void>,
    address: CUdeviceptr,
) -> Result {
    let block = call.queryable(address);
    for (index, &attribute) in attributes.input().slice(count as usize)?.iter().enumerate() {
        match block {
            Some(block) => of_block(call, data.target(index)?, attribute, address, block)?,
            None => of_unknown(call, data.target(index)?, attribute, address)?,
        }
    }
    Ok(())
}

fn of_unknown(
    call: &Call,
    data: Out<c_void>,
    attribute: CUpointer_attribute,
    address: u64,
) -> Result {
    match attribute {
        CU_POINTER_ATTRIBUTE_HOST_POINTER => data.cast().set(address),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => data.cast().set(CU_DEVICE_INVALID),
        // Outside a reservation, the real driver leaves these unwritten.
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR | CU_POINTER_ATTRIBUTE_RANGE_SIZE => {
            let Ok((offset, reservation)) = call.reservation(address, 1) else { return Ok(()) };
            let is_size = attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE;
            data.cast().set(if is_size { reservation.size } else { address as usize - offset })
        }
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR
        | CU_POINTER_ATTRIBUTE_MAPPING_SIZE
        | CU_POINTER_ATTRIBUTE_CONTEXT
        | CU_POINTER_ATTRIBUTE_DEVICE_POINTER
        | CU_POINTER_ATTRIBUTE_BUFFER_ID
        | CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => data.cast().set(0_u64),
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        | CU_POINTER_ATTRIBUTE_IS_MANAGED
        | CU_POINTER_ATTRIBUTE_ACCESS_FLAGS => data.cast().set(0_u32),
        _ => Err(Error::unmodelled(format_args!("{attribute:?}"))),
    }
}

fn of_block(
    call: &Call,
    data: Out<c_void>,
    attribute: CUpointer_attribute,
    address: u64,
    block: &Block,
) -> Result {
    let current = || call.current().ok().and_then(|c| Some((c, call.device_of(c).ok()?)));
    let reach = |(context, device)| call.reach(context, device, block);
    // Virtual memory's range is the whole reservation.
    let (start, size) = match call.reservations.range(..=address).next_back() {
        Some((&start, reservation)) if block.kind == Kind::Mapped => (start, reservation.size),
        _ => (block.address, block.size),
    };
    let address_if = |condition| data.cast().set(if condition { address } else { 0 });
    match attribute {
        CU_POINTER_ATTRIBUTE_CONTEXT => {
            let is_managed_variable = block.is_variable && block.kind == Kind::Managed;
            data.cast().set(block.context.filter(|_| !is_managed_variable).unwrap_or(0))
        }
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE if block.kind.is_host() => {
            data.cast().set(CU_MEMORYTYPE_HOST)
        }
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE => data.cast().set(CU_MEMORYTYPE_DEVICE),
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER => {
            address_if(current().is_some_and(|current| reach(current).0 != 0))
        }
        CU_POINTER_ATTRIBUTE_HOST_POINTER => address_if(block.kind.host_can_touch()),
        CU_POINTER_ATTRIBUTE_BUFFER_ID => data.cast().set(block.id),
        CU_POINTER_ATTRIBUTE_IS_MANAGED => data.cast().set(u32::from(block.kind == Kind::Managed)),
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL => data.cast().set(block.device as c_int),
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR => data.cast().set(start),
        CU_POINTER_ATTRIBUTE_RANGE_SIZE => data.cast().set(size),
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR => data.cast().set(block.address),
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE => data.cast().set(block.size),
        CU_POINTER_ATTRIBUTE_ACCESS_FLAGS if block.kind == Kind::Mapped && current().is_none() => {
            data.cast().set(CU_MEM_ACCESS_FLAGS_PROT_NONE)
        }
        CU_POINTER_ATTRIBUTE_ACCESS_FLAGS => {
            data.cast().set(reach(current().unwrap_or((0, block.device))))
        }
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE => {
            data.cast().set(if let Kind::Pool(pool) = block.kind { pool } else { 0 })
        }
        _ => Err(Error::unmodelled(format_args!("{attribute:?}"))),
    }
}

pub fn address_range(
    call: &mut Call,
    start: Out<CUdeviceptr>,
    size: Out<usize>,
    address: CUdeviceptr,
) -> Result {
    call.current()?;
    let block =
        call.queryable(address).filter(|_| call.require_open(address, 1, Access::Read).is_ok());
    let block = block.ok_or_else(|| error!(CUDA_ERROR_NOT_FOUND, "{address:#x} is not known"))?;
    start.set_optional(block.address);
    size.set_optional(block.size);
    Ok(())
}
