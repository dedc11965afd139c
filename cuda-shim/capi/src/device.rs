//! Devices, which are numbered from 0.

use std::ffi::{c_char, c_int};

use cuda_shim::sys::driver::{CUctx_flags, CUdevice_attribute};
use cuda_shim::{Device, Feature, Result};

use crate::boundary::{New, Out, answer, invalid, make, need, not_null, run, unknown};
use crate::objects::cushim_context;
use crate::sized::{self, Growing};

/// Room for any device's name or PCI address.
pub const CUSHIM_DEVICE_TEXT_SIZE: usize = 257;

/// Stream-ordered allocation and pools.
pub const CUSHIM_FEATURE_POOLS: c_int = 1;
/// Managed memory.
pub const CUSHIM_FEATURE_MANAGED_MEMORY: c_int = 2;
/// Host access to managed memory while kernels run, and prefetching.
pub const CUSHIM_FEATURE_CONCURRENT_MANAGED_ACCESS: c_int = 3;
/// Registering host memory that the device may only read.
pub const CUSHIM_FEATURE_READ_ONLY_REGISTRATION: c_int = 4;
/// Kernels reading and writing plain host memory.
pub const CUSHIM_FEATURE_PAGEABLE_MEMORY_ACCESS: c_int = 5;
/// Cooperative launches.
pub const CUSHIM_FEATURE_COOPERATIVE_LAUNCH: c_int = 6;
/// Thread block clusters.
pub const CUSHIM_FEATURE_CLUSTER_LAUNCH: c_int = 7;
/// Reserving addresses and mapping memory into them.
pub const CUSHIM_FEATURE_VIRTUAL_MEMORY: c_int = 8;
/// Exporting and importing physical memory by file descriptor.
pub const CUSHIM_FEATURE_MEMORY_SHARING: c_int = 9;
/// Exporting and importing pools by file descriptor.
pub const CUSHIM_FEATURE_POOL_SHARING: c_int = 10;
/// Tensor maps.
pub const CUSHIM_FEATURE_TENSOR_MAPS: c_int = 11;
/// Green contexts.
pub const CUSHIM_FEATURE_GREEN_CONTEXTS: c_int = 12;
/// Writing a value from a stream, and waiting for one.
pub const CUSHIM_FEATURE_STREAM_VALUES: c_int = 13;

/// A device's UUID.
#[repr(C)]
pub struct cushim_uuid {
    /// In the order in which they are printed.
    pub bytes: [u8; 16],
}

/// What `cushim_device_primary_context_state` gives.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_context_state {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// 1 if the context exists now, else 0.
    pub active: u32,
    /// The `CUctx_flags` that it has, or will be created with.
    pub flags: u32,
}

// SAFETY: three `u32`s.
unsafe impl Growing for cushim_context_state {}

pub(crate) fn numbered(device: c_int) -> Result<Device> {
    match usize::try_from(device) {
        Ok(ordinal) => Device::get(ordinal),
        Err(_) => invalid!("there is no device {device}: devices are numbered from 0"),
    }
}

/// # Safety
/// Unless it is null, `out` has `capacity` bytes.
unsafe fn write_text(text: &str, capacity: usize, out: *mut c_char) -> Result<()> {
    let (out, len) = (not_null("out", out)?, text.len());
    if capacity <= len {
        invalid!("{text:?} needs {} bytes, and `capacity` is {capacity}", len + 1);
    }
    // SAFETY: the caller's promise.
    unsafe {
        out.copy_from_nonoverlapping(text.as_ptr().cast(), len);
        out.add(len).write(0);
    }
    Ok(())
}

/// How many devices this process can see. A machine with none gives an error that says why.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_count(out: Out<c_int>) -> c_int {
    answer(out, || Ok(Device::count()? as c_int))
}

/// The product name, into `capacity` bytes. `CUSHIM_DEVICE_TEXT_SIZE` is always enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_device_name(
    device: c_int,
    capacity: usize,
    out: *mut c_char,
) -> c_int {
    // SAFETY: C passes that much room, or null.
    run(|| unsafe { write_text(&numbered(device)?.name()?, capacity, out) })
}

/// The PCI address, as "domain:bus:device.function", into `capacity` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_device_pci_bus_id(
    device: c_int,
    capacity: usize,
    out: *mut c_char,
) -> c_int {
    // SAFETY: C passes that much room, or null.
    run(|| unsafe { write_text(&numbered(device)?.pci_bus_id()?, capacity, out) })
}

/// The UUID; under MIG, the instance's.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_uuid(device: c_int, out: Out<cushim_uuid>) -> c_int {
    answer(out, || Ok(cushim_uuid { bytes: numbered(device)?.uuid()? }))
}

/// The compute capability.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_compute_capability(
    device: c_int,
    major: Out<c_int>,
    minor: Out<c_int>,
) -> c_int {
    run(|| {
        let (major, minor) = (need!(major), need!(minor));
        let capability = numbered(device)?.compute_capability()?;
        major.write(capability.0 as c_int);
        minor.write(capability.1 as c_int);
        Ok(())
    })
}

/// Any `CUdevice_attribute`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_attribute(
    device: c_int,
    attribute: c_int,
    out: Out<c_int>,
) -> c_int {
    answer(out, || numbered(device)?.attribute(CUdevice_attribute(attribute as _)))
}

/// Whether the device has a `CUSHIM_FEATURE_*`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_supports(device: c_int, feature: c_int, out: Out<bool>) -> c_int {
    answer(out, || {
        numbered(device)?.supports(match feature {
            CUSHIM_FEATURE_POOLS => Feature::Pools,
            CUSHIM_FEATURE_MANAGED_MEMORY => Feature::ManagedMemory,
            CUSHIM_FEATURE_CONCURRENT_MANAGED_ACCESS => Feature::ConcurrentManagedAccess,
            CUSHIM_FEATURE_READ_ONLY_REGISTRATION => Feature::ReadOnlyRegistration,
            CUSHIM_FEATURE_PAGEABLE_MEMORY_ACCESS => Feature::PageableMemoryAccess,
            CUSHIM_FEATURE_COOPERATIVE_LAUNCH => Feature::CooperativeLaunch,
            CUSHIM_FEATURE_CLUSTER_LAUNCH => Feature::ClusterLaunch,
            CUSHIM_FEATURE_VIRTUAL_MEMORY => Feature::VirtualMemory,
            CUSHIM_FEATURE_MEMORY_SHARING => Feature::MemorySharing,
            CUSHIM_FEATURE_POOL_SHARING => Feature::PoolSharing,
            CUSHIM_FEATURE_TENSOR_MAPS => Feature::TensorMaps,
            CUSHIM_FEATURE_GREEN_CONTEXTS => Feature::GreenContexts,
            CUSHIM_FEATURE_STREAM_VALUES => Feature::StreamValues,
            _ => return Err(unknown("feature", feature, "CUSHIM_FEATURE")),
        })
    })
}

/// Whether the device's kernels can be given access to `peer`'s memory.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_can_access_peer(
    device: c_int,
    peer: c_int,
    out: Out<bool>,
) -> c_int {
    answer(out, || numbered(device)?.can_access_peer(numbered(peer)?))
}

/// The device's memory, in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_total_memory(device: c_int, out: Out<usize>) -> c_int {
    answer(out, || numbered(device)?.total_memory())
}

/// The memory that is free now, in bytes. This is slow unless the primary context is held.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_free_memory(device: c_int, out: Out<usize>) -> c_int {
    answer(out, || numbered(device)?.free_memory())
}

/// Gives back the memory that the device keeps for graphs' allocations, and that none is using.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_trim_graph_memory(device: c_int) -> c_int {
    run(|| numbered(device)?.trim_graph_memory())
}

/// Retains the primary context, without making it current.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_primary_context(device: c_int, out: New<cushim_context>) -> c_int {
    make(out, || numbered(device)?.primary_context())
}

/// Whether the primary context exists, and its flags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_device_primary_context_state(
    device: c_int,
    out: *mut cushim_context_state,
) -> c_int {
    let state = || {
        let state = numbered(device)?.primary_context_state()?;
        Ok(cushim_context_state {
            struct_size: 0,
            active: state.active.into(),
            flags: state.flags.0 as _,
        })
    };
    // SAFETY: C passes a struct that has its size, or null.
    run(|| unsafe { sized::write(out, state) })
}

/// Sets the primary context's `CUctx_flags`, for every library in the process.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_set_primary_context_flags(device: c_int, flags: u32) -> c_int {
    run(|| numbered(device)?.set_primary_context_flags(CUctx_flags(flags as _)))
}

/// Lets pending work finish, then destroys everything in the primary context, other libraries'
/// objects too. Older shim objects then give `CUSHIM_ERROR_RESET`, and are destroyed harmlessly.
/// No other thread may use the context meanwhile, and its pinned and managed memory is unmapped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_device_reset(device: c_int) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { numbered(device)?.reset() })
}
