//! Devices and their attributes.

use std::ffi::{c_char, c_int};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, error, invalid};
use crate::pointers::{In, Out};
use crate::state::limits::{
    BLOCKS_PER_MULTIPROCESSOR, MAX_ARRAY, MAX_BLOCK, MAX_GRID, MAX_PERSISTING_L2, MULTIPROCESSORS,
    SHARED_PER_BLOCK, SHARED_PER_BLOCK_OPT_IN, SHARED_PER_MULTIPROCESSOR, SHARED_RESERVED,
    TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT, THREADS_PER_MULTIPROCESSOR,
};

pub fn get(call: &mut Call, device: Out<CUdevice>, ordinal: c_int) -> Result {
    call.device(ordinal)?;
    device.set(ordinal)
}

pub fn count(call: &mut Call, count: Out<c_int>) -> Result {
    count.set(call.devices.len() as c_int)
}

pub fn name(call: &mut Call, name: Out<c_char>, len: c_int, device: CUdevice) -> Result {
    name.set_text(len.max(0) as usize, &call.spec(call.device(device)?).name).map(drop)
}

pub fn uuid(call: &mut Call, uuid: Out<CUuuid>, device: CUdevice) -> Result {
    let mut bytes = *b"cuda-fake-uuid-0";
    bytes[15] = call.device(device)? as u8;
    uuid.cast().set(bytes)
}

pub fn pci_bus_id(call: &mut Call, text: Out<c_char>, len: c_int, device: CUdevice) -> Result {
    let id = format!("0000:{:02X}:00.0", call.device(device)? + 1);
    text.set_text(len.max(0) as usize, &id).map(drop)
}

pub fn by_pci_bus_id(call: &mut Call, device: Out<CUdevice>, text: In<c_char>) -> Result {
    let text = text.text()?.to_string_lossy();
    let number = |part| u16::from_str_radix(part, 16).ok();
    let numbers: Option<Vec<_>> = text.split([':', '.']).map(number).collect();
    let (domain, bus, slot, function) = match (numbers.as_deref(), text.contains('.')) {
        (Some(&[domain, bus, slot, function]), true) => (domain, bus, slot, function),
        (Some(&[bus, slot, function]), true) => (0, bus, slot, function),
        (Some(&[domain, bus, slot]), false) => (domain, bus, slot, 0),
        _ => return Err(invalid!("{text:?} is not a PCI bus id")),
    };
    let found = call.device(c_int::from(bus) - 1).ok().filter(|_| domain | slot | function == 0);
    let found = found.ok_or_else(|| error!(CUDA_ERROR_INVALID_DEVICE, "no device is at {text}"))?;
    device.set(found as CUdevice)
}

pub fn compute_capability(
    call: &mut Call,
    major: Out<c_int>,
    minor: Out<c_int>,
    device: CUdevice,
) -> Result {
    let capability = call.spec(call.device(device)?).compute_capability;
    major.set(capability.0 as c_int)?;
    minor.set(capability.1 as c_int)
}

pub fn total_memory(call: &mut Call, bytes: Out<usize>, device: CUdevice) -> Result {
    bytes.set(call.spec(call.device(device)?).memory)
}

pub fn can_access_peer(call: &mut Call, can: Out<c_int>, one: CUdevice, peer: CUdevice) -> Result {
    can.set(call.are_peers(call.device(one)?, call.device(peer)?).into())
}

pub fn attribute(
    call: &mut Call,
    value: Out<c_int>,
    attribute: CUdevice_attribute,
    device: CUdevice,
) -> Result {
    let device = call.device(device)?;
    let spec = call.spec(device);
    let known = (1..CU_DEVICE_ATTRIBUTE_MAX.0).contains(&attribute.0);
    ensure!(known, "{} is not a device attribute", attribute.0);
    let answer: u32 = match attribute {
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => spec.compute_capability.0,
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => spec.compute_capability.1,
        CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => spec.pools.into(),
        CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES => (spec.pools && spec.sharing).into(),
        CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => spec.virtual_memory.into(),
        CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED => {
            (spec.virtual_memory && spec.sharing).into()
        }
        CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS
        | CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR => spec.wide_stream_values.into(),
        CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY => spec.managed_memory.into(),
        CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS => spec.has_concurrent_access().into(),
        CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH | CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED => {
            (call.arch(device) >= 90).into()
        }
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID => device as u32 + 1,
        CU_DEVICE_ATTRIBUTE_MULTI_GPU_BOARD_GROUP_ID => device as u32,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => 1024,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X => MAX_BLOCK[0],
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y => MAX_BLOCK[1],
        CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => MAX_BLOCK[2],
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X => MAX_GRID[0],
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y => MAX_GRID[1],
        CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => MAX_GRID[2],
        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => MULTIPROCESSORS,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR => THREADS_PER_MULTIPROCESSOR,
        CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR => BLOCKS_PER_MULTIPROCESSOR,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => SHARED_PER_BLOCK,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => SHARED_PER_BLOCK_OPT_IN,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => SHARED_PER_MULTIPROCESSOR,
        CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK => SHARED_RESERVED,
        CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK
        | CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR => 65_536,
        CU_DEVICE_ATTRIBUTE_WARP_SIZE => 32,
        CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT => TEXTURE_PITCH_ALIGNMENT,
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_WIDTH => MAX_ARRAY[0][0],
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE2D_HEIGHT => MAX_ARRAY[0][1],
        CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_WIDTH
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_HEIGHT
        | CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE3D_DEPTH => MAX_ARRAY[1][0],
        CU_DEVICE_ATTRIBUTE_MAX_PITCH => i32::MAX as u32,
        CU_DEVICE_ATTRIBUTE_CLOCK_RATE => 1_980_000,
        CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE => 2_619_000,
        CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH => 5120,
        CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE => 50 << 20,
        CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE => MAX_PERSISTING_L2,
        CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT | CU_DEVICE_ATTRIBUTE_SURFACE_ALIGNMENT => {
            TEXTURE_ALIGNMENT
        }
        CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT => 3,
        CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO => 2,
        CU_DEVICE_ATTRIBUTE_GPU_OVERLAP
        | CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY
        | CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS
        | CU_DEVICE_ATTRIBUTE_ECC_ENABLED
        | CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING
        | CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_GLOBAL_L1_CACHE_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_LOCAL_L1_CACHE_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_COMPUTE_PREEMPTION_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
        | CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH
        | CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED
        | CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED => 1,
        CU_DEVICE_ATTRIBUTE_NUMA_ID | CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID => u32::MAX,
        // The rest are features that the fake lacks, such as mipmaps, and their limits.
        _ => 0,
    };
    value.set(answer as c_int)
}
