//! Device, pinned and registered memory.

use std::ffi::{c_uint, c_void};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, error};
use crate::pointers::Out;
use crate::state::block::{Block, Kind};
use crate::system::pages;

pub fn info(call: &mut Call, free: Out<usize>, total: Out<usize>) -> Result {
    let device = call.device_of(call.current()?)?;
    free.set_optional(call.free_bytes(device));
    total.set_optional(call.spec(device).memory);
    Ok(())
}

pub fn allocate(call: &mut Call, address: Out<CUdeviceptr>, size: usize) -> Result {
    address.required()?;
    address.set(call.allocate(Kind::Device, size)?.address)
}

pub fn allocate_pitched(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    pitch: Out<usize>,
    width: usize,
    height: usize,
    element: c_uint,
) -> Result {
    ensure!([4, 8, 16].contains(&element), "the element size is {element}, not 4, 8 or 16");
    let row = width.checked_next_multiple_of(512).unwrap_or(usize::MAX);
    pitch.set(row)?;
    // The real driver lets this wrap too.
    allocate(call, address, row.wrapping_mul(height))
}

pub fn free(call: &mut Call, address: CUdeviceptr) -> Result {
    call.refuse_reset_current()?;
    match address {
        0 => Ok(()),
        _ => call.free_when_idle(address, |kind| {
            matches!(kind, Kind::Device | Kind::Managed | Kind::Pool(_) | Kind::Graph)
        }),
    }
}

pub fn allocate_host(call: &mut Call, address: Out<*mut c_void>, size: usize) -> Result {
    allocate_host_with_flags(call, address, size, 0)
}

pub fn allocate_host_with_flags(
    call: &mut Call,
    address: Out<*mut c_void>,
    size: usize,
    flags: c_uint,
) -> Result {
    address.required()?;
    ensure!(flags < 8, "the flags {flags:#x} are not valid");
    if size == 0 {
        call.current()?;
        return address.set_handle(0);
    }
    let block = call.allocate(Kind::Pinned, size)?;
    block.flags = flags;
    address.set_handle(block.address as usize)
}

pub fn free_host(call: &mut Call, address: *mut c_void) -> Result {
    match address as u64 {
        0 => Ok(()),
        address => call.free_when_idle(address, |kind| kind == Kind::Pinned),
    }
}

pub fn register(call: &mut Call, start: *mut c_void, size: usize, flags: c_uint) -> Result {
    let (context, address) = (call.current()?, start as u64);
    let device = call.device_of(context)?;
    call.unsafe_during_capture()?;
    ensure!(flags < 16, "the flags {flags:#x} are not valid");
    ensure!(is_mapped(start as usize, size), "{size} bytes at {address:#x} are not host memory");
    if let Some(Block { kind, address: other, .. }) = call.memory.overlapping(address, size) {
        ensure!(*kind == Kind::Registered, "the range overlaps {} {other:#x}", kind.noun());
        return Err(error!(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "it overlaps {other:#x}"));
    }
    call.memory
        .adopt(Kind::Registered, address, size, start as usize, device, Some(context))
        .flags = flags;
    Ok(())
}

fn is_mapped(start: usize, size: usize) -> bool {
    let fits = size > 0 && start.checked_add(size).is_some_and(|end| end < 1 << 63);
    fits && pages::is_mapped(start, size)
}

pub fn unregister(call: &mut Call, start: *mut c_void) -> Result {
    let known = call.memory.find(start as u64).is_some();
    ensure!(known, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "{start:p} is not registered");
    call.free_when_idle(start as u64, |kind| kind == Kind::Registered)
}

fn pinned(call: &Call, address: *mut c_void) -> Result<&Block> {
    call.current()?;
    let block = call.memory.holding(address as u64, 1)?;
    ensure!(block.kind.is_host(), "{address:p} is {}, not pinned", block.kind.noun());
    Ok(block)
}

pub fn device_pointer(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    host: *mut c_void,
    flags: c_uint,
) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    pinned(call, host)?;
    address.set(host as u64)
}

pub fn host_flags(call: &mut Call, flags: Out<c_uint>, host: *mut c_void) -> Result {
    flags.set(pinned(call, host)?.flags | CU_MEMHOSTALLOC_DEVICEMAP)
}
