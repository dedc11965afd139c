//! The memory that a device sets aside for graphs.

use std::ffi::c_void;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, invalid};
use crate::pointers::Out;

pub fn trim(call: &mut Call, device: CUdevice) -> Result {
    let device = call.device(device)?;
    call.retire_graph_memory();
    let used = call.graph_bytes_in_use(device);
    let pool = &mut call.devices[device].graph_pool;
    pool.used = used;
    pool.trim(0);
    Ok(())
}

/// What is set aside counts as used until a trim.
pub fn attribute(
    call: &mut Call,
    device: CUdevice,
    attribute: CUgraphMem_attribute,
    value: Out<c_void>,
) -> Result {
    let pool = &call.devices[call.device(device)?].graph_pool;
    value.cast().set(match attribute {
        CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT | CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT => {
            pool.reserved
        }
        CU_GRAPH_MEM_ATTR_USED_MEM_HIGH => pool.used_high,
        CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH => pool.reserved_high,
        _ => return Err(invalid!("{} is not an attribute of graph memory", attribute.0)),
    } as u64)
}

pub fn set_attribute(
    call: &mut Call,
    device: CUdevice,
    attribute: CUgraphMem_attribute,
    value: Out<c_void>,
) -> Result {
    let device = call.device(device)?;
    ensure!(value.input().cast::<u64>().get()? == 0, "a high-water mark can only be set to 0");
    let pool = &mut call.devices[device].graph_pool;
    match attribute {
        CU_GRAPH_MEM_ATTR_USED_MEM_HIGH => pool.used_high = pool.reserved,
        CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH => pool.reserved_high = pool.reserved,
        _ => return Err(invalid!("{attribute:?} cannot be set")),
    }
    Ok(())
}
