//! Sharing memory and events with other processes on the fake.
//!
//! Shared memory moves into a file, which the other process opens as well. Recording a
//! shared event runs its stream up to the event, so the other process always finds it complete.

use std::ffi::c_uint;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, error, host_failure};
use crate::pointers::Out;
use crate::state::block::Kind;
use crate::state::event::{Event, Recorded};
use crate::system::files;

const MEMORY: u64 = u64::from_le_bytes(*b"fakeMEM1");
const EVENT: u64 = u64::from_le_bytes(*b"fakeEVT1");

/// The kind, the exporter, then what the kind needs.
type Handle = [u64; 8];

fn check(handle: Handle, kind: u64) -> Result {
    ensure!(handle[0] == kind, "the handle is not one of this kind from the fake");
    let own = handle[1] == u64::from(std::process::id());
    ensure!(!own, CUDA_ERROR_INVALID_CONTEXT, "a process cannot open its own handle");
    Ok(())
}

pub fn export_event(call: &mut Call, handle: Out<CUipcEventHandle>, event: CUevent) -> Result {
    let state = call.events.get_mut(event as usize)?;
    let interprocess = state.flags & CU_EVENT_INTERPROCESS.0 != 0;
    ensure!(interprocess, CUDA_ERROR_INVALID_HANDLE, "the event is not an interprocess one");
    state.is_shared = true;
    let goal = call.event_goal(event)?;
    call.run_until(goal.as_slice());
    handle.cast::<Handle>().set([EVENT, std::process::id().into(), event as u64, 0, 0, 0, 0, 0])
}

pub fn open_event(call: &mut Call, event: Out<CUevent>, handle: CUipcEventHandle) -> Result {
    let context = call.current()?;
    event.required()?;
    check(bytemuck::cast(handle.reserved), EVENT)?;
    let flags = CU_EVENT_INTERPROCESS.0 | CU_EVENT_DISABLE_TIMING.0;
    let new = Event { context, flags, is_shared: true, recorded: Recorded::Never };
    event.set_handle(call.events.insert(new))
}

pub fn export_memory(call: &mut Call, handle: Out<CUipcMemHandle>, address: CUdeviceptr) -> Result {
    call.current()?;
    let block = call.memory.holding(address, 1)?;
    let shareable = block.kind == Kind::Device && !block.is_variable;
    ensure!(shareable, "{address:#x} is not from cuMemAlloc, so it cannot be shared");
    let block = call.memory.find_mut(address).expect("it was just found");
    if block.file.is_none() {
        let file = files::anonymous(block.size).map_err(host_failure)?;
        block.move_to(&file, 0)?;
        block.file = Some(file);
    }
    let file = block.file.as_ref().expect("it was just set");
    let (number, identity) = (files::number(file), files::identity(file).map_err(host_failure)?);
    handle.cast::<Handle>().set([MEMORY, std::process::id().into(), number, identity, 0, 0, 0, 0])
}

pub fn open_memory(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    handle: CUipcMemHandle,
    flags: c_uint,
) -> Result {
    let context = call.current()?;
    address.required()?;
    ensure!(flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS.0, "the flags {flags:#x} are not valid");
    let handle @ [_, exporter, number, identity, ..]: Handle = bytemuck::cast(handle.reserved);
    check(handle, MEMORY)?;
    let file = files::open_in(exporter as u32, number)
        .filter(|file| files::identity(file).is_ok_and(|found| found == identity))
        .ok_or_else(|| {
            error!(CUDA_ERROR_INVALID_HANDLE, "process {exporter} no longer has the memory")
        })?;
    let size = file.metadata().map_err(host_failure)?.len();
    let device = call.device_of(context)?;
    let block = call.memory.allocate(Kind::Imported, size as usize, device, Some(context))?;
    let (start, shared) = (block.address, block.back_with(&file, 0));
    shared.inspect_err(|_| call.memory.free(start))?;
    address.set(start)
}

pub fn close_memory(call: &mut Call, address: CUdeviceptr) -> Result {
    call.current()?;
    call.free_when_idle(address, |kind| kind == Kind::Imported)
}
