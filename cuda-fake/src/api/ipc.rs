//! Sharing memory and events with other processes on the fake.
//!
//! Shared memory moves into a file, which the other process opens through `/proc`. Recording a
//! shared event runs its stream up to the event, so the other process always finds it complete.

use std::ffi::c_uint;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, error};
use crate::pointers::Out;
use crate::state::block::Kind;
use crate::state::event::{Event, Recorded};
use crate::state::mapping::{host_failure, shared_file};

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
        let file = shared_file(block.size)?;
        block.move_to(&file, 0)?;
        block.file = Some(file);
    }
    let file = block.file.as_ref().expect("it was just set");
    let (descriptor, inode) =
        (file.as_raw_fd() as u64, file.metadata().map_err(host_failure)?.ino());
    handle.cast::<Handle>().set([MEMORY, std::process::id().into(), descriptor, inode, 0, 0, 0, 0])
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
    let handle @ [_, exporter, descriptor, inode, ..]: Handle = bytemuck::cast(handle.reserved);
    check(handle, MEMORY)?;
    let path = format!("/proc/{exporter}/fd/{descriptor}");
    let gone = || error!(CUDA_ERROR_INVALID_HANDLE, "process {exporter} no longer has the memory");
    // The descriptor may by now be some other file, which must not be opened.
    let link = std::fs::read_link(&path).map_err(|_| gone())?;
    link.to_string_lossy().starts_with("/memfd:cuda-fake").then_some(()).ok_or_else(gone)?;
    let file = File::options().read(true).write(true).open(path).map_err(|_| gone())?;
    let size = file.metadata().ok().filter(|found| found.ino() == inode).ok_or_else(gone)?.len();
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
