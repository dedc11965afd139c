//! Splitting a device's multiprocessors, and green contexts on the parts.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_uint, c_ulonglong};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, error, invalid};
use crate::pointers::{In, Out};
use crate::state::context_stack::top;
use crate::state::green::{CONTEXT_OFFSET, Green, Resource};
use crate::state::limits::MULTIPROCESSORS;

/// A part's size is a multiple of this, so that clusters fit.
const ALIGNMENT: u32 = 8;
/// How many multiprocessors can be in parts of just that size.
const IN_SMALLEST_PARTS: u32 = 120;

/// What the fake keeps in the opaque bytes of a `CUdevResource`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Opaque {
    device: u64,
    is_split: u64,
    /// A bit for each multiprocessor.
    members: [u64; 3],
}

fn pack(resource: &Resource) -> CUdevResource {
    let mut members = [0; 3];
    resource.multiprocessors.iter().for_each(|sm| members[*sm as usize / 64] |= 1 << (sm % 64));
    let opaque =
        Opaque { device: resource.device as u64, is_split: resource.is_split.into(), members };
    let mut packed = CUdevResource { type_: CU_DEV_RESOURCE_TYPE_SM, ..Default::default() };
    // SAFETY: the padding has 92 bytes, which is more than an `Opaque`.
    unsafe { packed._internal_padding.as_mut_ptr().cast::<Opaque>().write_unaligned(opaque) };
    packed.__bindgen_anon_1.sm = CUdevSmResource {
        smCount: resource.multiprocessors.len() as u32,
        minSmPartitionSize: ALIGNMENT,
        smCoscheduledAlignment: ALIGNMENT,
        ..Default::default()
    };
    packed
}

fn unpack(packed: &CUdevResource) -> Result<Resource> {
    check_type(packed.type_)?;
    // SAFETY: the padding has 92 bytes, and any bytes are an `Opaque`.
    let opaque = unsafe { packed._internal_padding.as_ptr().cast::<Opaque>().read_unaligned() };
    let is_member = |sm: &u32| opaque.members[*sm as usize / 64] >> (sm % 64) & 1 != 0;
    let resource = Resource {
        device: opaque.device as usize,
        multiprocessors: (0..MULTIPROCESSORS).filter(is_member).collect(),
        is_split: opaque.is_split != 0,
    };
    ensure!(!resource.multiprocessors.is_empty(), "the resource did not come from the driver");
    Ok(resource)
}

fn check_type(kind: CUdevResourceType) -> Result {
    let is_sm = kind == CU_DEV_RESOURCE_TYPE_SM;
    ensure!(is_sm, CUDA_ERROR_INVALID_RESOURCE_TYPE, "the resource's type is {kind:?}");
    Ok(())
}

fn whole(device: usize) -> Resource {
    Resource { device, multiprocessors: (0..MULTIPROCESSORS).collect(), is_split: false }
}

pub fn device_resource(
    call: &mut Call,
    device: CUdevice,
    resource: Out<CUdevResource>,
    kind: CUdevResourceType,
) -> Result {
    let device = call.device(device)?;
    check_type(kind)?;
    resource.set(pack(&whole(device)))
}

pub fn context_resource(
    call: &mut Call,
    context: CUcontext,
    out: Out<CUdevResource>,
    kind: CUdevResourceType,
) -> Result {
    let device = call.device_of(call.active(context)?)?;
    match call.green_behind(if context.is_null() { top() } else { context as usize }) {
        Some((green, _)) => resource(call, green as CUgreenCtx, out, kind),
        None => device_resource(call, device as CUdevice, out, kind),
    }
}

pub fn resource(
    call: &mut Call,
    green: CUgreenCtx,
    resource: Out<CUdevResource>,
    kind: CUdevResourceType,
) -> Result {
    check_type(kind)?;
    resource.set(pack(&call.green(green as usize)?.resource))
}

pub fn split(
    _: &mut Call,
    parts: Out<CUdevResource>,
    count: Out<c_uint>,
    input: In<CUdevResource>,
    remainder: Out<CUdevResource>,
    flags: c_uint,
    least: c_uint,
) -> Result {
    let Resource { device, multiprocessors: all, is_split } = unpack(&input.get()?)?;
    let total = all.len() as u32;
    let again = "the result of a split can't be split; make a green context of it first";
    ensure!(!is_split, CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION, "{again}");
    ensure!(
        least <= total,
        CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION,
        "parts of {least} were asked for, of {total} multiprocessors"
    );
    let is_fine = flags & CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING.0 != 0;
    let size = least.max(1).next_multiple_of(if is_fine { 2 } else { ALIGNMENT }).min(total);
    let usable = if size == ALIGNMENT && !is_fine { total.min(IN_SMALLEST_PARTS) } else { total };
    let most = usable / size;
    if parts.is_null() {
        return count.set(most);
    }
    let made = count.input().get()?.min(most);
    ensure!(made > 0, "there is room for no parts");
    let (taken, left) = all.split_at((made * size) as usize);
    let part = |members: &[u32]| {
        pack(&Resource { device, multiprocessors: members.into(), is_split: true })
    };
    for (index, members) in taken.chunks(size as usize).enumerate() {
        parts.at(index).set(part(members))?;
    }
    remainder.set_optional(if left.is_empty() { CUdevResource::default() } else { part(left) });
    count.set(made)
}

pub fn describe(
    call: &mut Call,
    description: Out<CUdevResourceDesc>,
    resources: Out<CUdevResource>,
    count: c_uint,
) -> Result {
    description.required()?;
    let resources = resources.input();
    let resources = resources.slice(count as usize)?.iter().map(unpack);
    let resources = resources.collect::<Result<Vec<_>>>()?;
    let first = resources.first().ok_or_else(|| invalid!("there are no resources"))?;
    // The reference wants them from one split, which the real driver does not check.
    let is_one_device = resources.iter().all(|it| it.device == first.device);
    ensure!(
        is_one_device,
        CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION,
        "the resources are of different devices"
    );
    let members: BTreeSet<_> = resources.iter().flat_map(|it| it.multiprocessors.iter()).collect();
    let multiprocessors = members.into_iter().copied().collect();
    let joined = Resource { device: first.device, multiprocessors, is_split: false };
    description.set_handle(call.resources.insert(joined))
}

pub fn create(
    call: &mut Call,
    green: Out<CUgreenCtx>,
    description: CUdevResourceDesc,
    device: CUdevice,
    flags: c_uint,
) -> Result {
    green.required()?;
    let (primary, id) = (call.primary(device)?, call.new_id());
    let valid = flags == CU_GREEN_CTX_DEFAULT_STREAM.0;
    ensure!(valid, "the flags are {flags:#x}, and must be CU_GREEN_CTX_DEFAULT_STREAM");
    let resource = call.resources.get(description as usize)?.clone();
    let owner = resource.device;
    ensure!(owner == device as usize, "the resources are device {owner}'s, not device {device}'s");
    call.retain_primary(primary)?;
    green.set_handle(call.greens.insert(Green { primary, id, resource }))
}

pub fn destroy(call: &mut Call, green: CUgreenCtx) -> Result {
    let removed = call.greens.remove(green as usize);
    let primary = removed.map_err(|error| error.with_code(CUDA_ERROR_INVALID_CONTEXT))?.primary;
    call.release_primary(primary)
}

pub fn context(call: &mut Call, context: Out<CUcontext>, green: CUgreenCtx) -> Result {
    call.green(green as usize)?;
    context.set_handle(green as usize + CONTEXT_OFFSET)
}

pub fn id(call: &mut Call, green: CUgreenCtx, id: Out<c_ulonglong>) -> Result {
    if !green.is_null() {
        return id.set(call.green(green as usize)?.id);
    }
    let none = || error!(CUDA_ERROR_INVALID_CONTEXT, "no green context is current");
    id.set(call.green_behind(top()).ok_or_else(none)?.1.id)
}

pub fn create_stream(
    call: &mut Call,
    stream: Out<CUstream>,
    green: CUgreenCtx,
    flags: c_uint,
    priority: c_int,
) -> Result {
    stream.required()?;
    let valid = flags == CU_STREAM_NON_BLOCKING.0;
    ensure!(valid, "the flags are {flags:#x}, and must be CU_STREAM_NON_BLOCKING");
    let (primary, partition) =
        (call.green(green as usize)?.primary, call.partition(green as usize)?);
    stream.set_handle(call.create_stream(primary, Some(partition), flags, priority)?)
}

pub fn of_stream(call: &mut Call, stream: CUstream, green: Out<CUgreenCtx>) -> Result {
    green.set_handle(call.describe(stream)?.partition.as_ref().map_or(0, |it| it.green))
}

pub fn contexts_of_stream(
    call: &mut Call,
    stream: CUstream,
    context: Out<CUcontext>,
    green: Out<CUgreenCtx>,
) -> Result {
    let stream = call.describe(stream)?;
    context.set_optional(stream.context as CUcontext);
    green.set_optional(stream.partition.as_ref().map_or(0, |it| it.green) as CUgreenCtx);
    Ok(())
}
