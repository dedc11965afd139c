//! Contexts, and each thread's stack of them.

use std::ffi::{c_int, c_uint, c_ulonglong};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::pointers::Out;
use crate::state::context::Context;
use crate::state::context_stack::{pop_handle, push_handle, top};

fn check_flags(flags: c_uint) -> Result {
    let valid = flags & !CU_CTX_FLAGS_MASK.0 == 0 && (flags & CU_CTX_SCHED_MASK.0).count_ones() < 2;
    ensure!(valid, "the context flags {flags:#x} are not valid");
    Ok(())
}

pub fn retain(call: &mut Call, context: Out<CUcontext>, device: CUdevice) -> Result {
    let handle = call.primary(device)?;
    context.set_handle(handle)?;
    call.retain_primary(handle)
}

pub fn release(call: &mut Call, device: CUdevice) -> Result {
    let handle = call.primary(device)?;
    call.release_primary(handle)
}

pub fn reset(call: &mut Call, device: CUdevice) -> Result {
    let handle = call.primary(device)?;
    let has_green = call.greens.iter().any(|(_, green)| green.primary == handle);
    ensure!(!has_green, CUDA_ERROR_NOT_PERMITTED, "device {device} still has a green context");
    call.drain(handle);
    call.contexts.get_mut(handle)?.flags = 0;
    call.clear(handle)
}

pub fn state(call: &mut Call, device: CUdevice, flags: Out<c_uint>, active: Out<c_int>) -> Result {
    let primary = call.context(call.primary(device)?)?;
    flags.set(primary.flags)?;
    active.set(primary.id.is_some().into())
}

pub fn set_flags(call: &mut Call, device: CUdevice, flags: c_uint) -> Result {
    let handle = call.primary(device)?;
    check_flags(flags)?;
    call.contexts.get_mut(handle)?.flags = flags;
    Ok(())
}

pub fn create(call: &mut Call, context: Out<CUcontext>, flags: c_uint, device: CUdevice) -> Result {
    context.required()?;
    check_flags(flags)?;
    let (device, id) = (call.device(device)?, Some(call.new_id()));
    let handle = call.contexts.insert(Context { device, id, flags, ..Context::default() });
    push_handle(handle)?;
    context.set_handle(handle)
}

pub fn create_with(
    call: &mut Call,
    context: Out<CUcontext>,
    options: Out<CUctxCreateParams>,
    flags: c_uint,
    device: CUdevice,
) -> Result {
    let options = options.input().get().unwrap_or_default();
    if options.numExecAffinityParams != 0 || !options.cigParams.is_null() {
        return Err(Error::unmodelled("a context with execution affinity or graphics sharing"));
    }
    create(call, context, flags, device)
}

pub fn destroy(call: &mut Call, context: CUcontext) -> Result {
    let handle = context as usize;
    let is_primary = call.context(handle)?.is_primary;
    ensure!(
        !is_primary,
        CUDA_ERROR_INVALID_CONTEXT,
        "a primary context is released, not destroyed"
    );
    call.drain(handle);
    call.note_abandoned(handle);
    call.clear(handle)?;
    if top() == handle {
        pop_handle();
    }
    call.contexts.remove(handle).map(drop)
}

pub fn get_current(_: &mut Call, context: Out<CUcontext>) -> Result {
    context.set_handle(top())
}

pub fn set_current(call: &mut Call, context: CUcontext) -> Result {
    if context.is_null() {
        pop_handle();
        return Ok(());
    }
    call.context(context as usize)?;
    pop_handle();
    push_handle(context as usize)
}

pub fn push(call: &mut Call, context: CUcontext) -> Result {
    ensure!(!context.is_null(), "the context is null");
    call.context(context as usize)?;
    push_handle(context as usize)
}

pub fn pop(_: &mut Call, context: Out<CUcontext>) -> Result {
    ensure!(top() != 0, CUDA_ERROR_INVALID_CONTEXT, "no context is current on this thread");
    context.set_optional(top() as CUcontext);
    pop_handle();
    Ok(())
}

pub fn id(call: &mut Call, context: CUcontext, id: Out<c_ulonglong>) -> Result {
    match call.green_behind(if context.is_null() { top() } else { context as usize }) {
        Some((_, green)) => id.set(green.id),
        None => id.set(call.context(call.active(context)?)?.id.unwrap_or_default()),
    }
}

pub fn current_device(call: &mut Call, out: Out<CUdevice>) -> Result {
    device(call, out, std::ptr::null_mut())
}

pub fn device(call: &mut Call, device: Out<CUdevice>, context: CUcontext) -> Result {
    device.set(call.device_of(call.active(context)?)? as CUdevice)
}

pub fn flags(call: &mut Call, flags: Out<c_uint>) -> Result {
    flags.set(call.context(call.current()?)?.flags)
}

pub fn api_version(call: &mut Call, context: CUcontext, version: Out<c_uint>) -> Result {
    call.active(context)?;
    // The API last broke in CUDA 3.2.
    version.set(3020)
}

pub fn synchronize_current(call: &mut Call) -> Result {
    synchronize(call, std::ptr::null_mut())
}

pub fn synchronize(call: &mut Call, context: CUcontext) -> Result {
    let context = call.active(context)?;
    call.break_captures(|capture| capture.context == context)?;
    call.drain(context);
    call.synchronize(&[])
}

pub fn enable_peer(call: &mut Call, peer: CUcontext, flags: c_uint) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    let (context, other) = (call.current()?, call.device_of(peer as usize)?);
    let (peer, device) = (call.active(peer)?, call.device_of(context)?);
    ensure!(
        call.are_peers(device, other),
        CUDA_ERROR_PEER_ACCESS_UNSUPPORTED,
        "device {device} cannot have device {other} as a peer"
    );
    let peers = &mut call.contexts.get_mut(context)?.peers;
    ensure!(!peers.contains(&peer), CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "it is already a peer");
    peers.push(peer);
    Ok(())
}

pub fn disable_peer(call: &mut Call, peer: CUcontext) -> Result {
    let (context, peer) = (call.current()?, peer as usize);
    call.context(peer)?;
    let peers = &mut call.contexts.get_mut(context)?.peers;
    ensure!(peers.contains(&peer), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "it is not a peer");
    peers.retain(|other| *other != peer);
    Ok(())
}
