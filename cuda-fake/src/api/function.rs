//! A kernel's signature and attributes.

use std::ffi::{c_char, c_int};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, invalid};
use crate::image::Entry;
use crate::pointers::Out;
use crate::state::limits::{SHARED_PER_BLOCK, SHARED_PER_BLOCK_OPT_IN};
use crate::state::module::REQUIRED_CLUSTER;

pub fn name(call: &mut Call, name: Out<*const c_char>, function: CUfunction) -> Result {
    name.set(call.function(function)?.entry.name.as_ptr())
}

pub fn module(call: &mut Call, module: Out<CUmodule>, function: CUfunction) -> Result {
    module.set_handle(call.function(function)?.module)
}

/// Modules load eagerly here, so only the handle is checked.
pub fn load(call: &mut Call, function: CUfunction) -> Result {
    call.function(function).map(drop)
}

pub fn parameter_of(entry: &Entry, index: usize, offset: Out<usize>, size: Out<usize>) -> Result {
    let parameters = entry.known_parameters()?;
    let count = parameters.len();
    ensure!(index < count, "paramIndex {index} is past the kernel's {count} parameters");
    size.set_optional(parameters[index].size);
    offset.set(parameters[index].offset)
}

pub fn parameter(
    call: &mut Call,
    function: CUfunction,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    parameter_of(&call.function(function)?.entry, index, offset, size)
}

pub fn parameter_count(call: &mut Call, function: CUfunction, count: Out<usize>) -> Result {
    count.set(call.function(function)?.entry.known_parameters()?.len())
}

/// `set` is the value that the program gave the attribute, if any.
pub fn attribute_of(
    entry: &Entry,
    arch: u32,
    attribute: CUfunction_attribute,
    set: Option<c_int>,
) -> Result<c_int> {
    let axis = REQUIRED_CLUSTER.iter().position(|axis| *axis == attribute);
    Ok(set.unwrap_or(match attribute {
        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK => entry.thread_limit() as c_int,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => SHARED_PER_BLOCK as c_int,
        CU_FUNC_ATTRIBUTE_NUM_REGS => 16,
        CU_FUNC_ATTRIBUTE_PTX_VERSION | CU_FUNC_ATTRIBUTE_BINARY_VERSION => arch as c_int,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => -1,
        CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET => entry.needs_cluster.into(),
        _ if attribute.0 < CU_FUNC_ATTRIBUTE_MAX.0 => {
            axis.map_or(0, |axis| entry.cluster[axis] as c_int)
        }
        _ => return Err(invalid!("{} is not a function attribute", attribute.0)),
    }))
}

pub fn attribute(
    call: &mut Call,
    value: Out<c_int>,
    attribute: CUfunction_attribute,
    function: CUfunction,
) -> Result {
    let function = call.function(function)?;
    let arch = call.arch(call.device_of(function.context)?);
    value.set(attribute_of(&function.entry, arch, attribute, function.setting(attribute))?)
}

pub fn check_attribute(entry: &Entry, attribute: CUfunction_attribute, value: c_int) -> Result {
    let range = match attribute {
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES => 0..=SHARED_PER_BLOCK_OPT_IN as c_int,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT => -1..=100,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED => 0..=1,
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE => 0..=2,
        _ if REQUIRED_CLUSTER.contains(&attribute) => {
            match attribute_of(entry, 0, attribute, None)? {
                0 => 0..=c_int::MAX,
                compiled => compiled..=compiled,
            }
        }
        _ => return Err(invalid!("{attribute:?} cannot be set")),
    };
    ensure!(range.contains(&value), "{attribute:?} is {value}, outside {range:?}");
    Ok(())
}

pub fn set_attribute(
    call: &mut Call,
    function: CUfunction,
    attribute: CUfunction_attribute,
    value: c_int,
) -> Result {
    check_attribute(&call.function(function)?.entry, attribute, value)?;
    call.functions.get_mut(function as usize)?.attributes.insert(attribute.0, value);
    Ok(())
}

/// No call reads it back, and it changes nothing here.
pub fn set_cache_config(call: &mut Call, function: CUfunction, config: CUfunc_cache) -> Result {
    call.function(function)?;
    super::limit::check_cache_config(config)
}
