//! Modules.

use std::ffi::{CString, OsStr, c_char, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, error};
use crate::image::{self, Entry, Machine, Variable};
use crate::pointers::{In, Out};
use crate::state::block::Kind;
use crate::state::limits::SHARED_PER_BLOCK;
use crate::state::module::{Function, Module, REQUIRED_CLUSTER};

fn load_image(call: &mut Call, module: Out<CUmodule>, image: In<u8>, len: Option<usize>) -> Result {
    let context = call.current()?;
    module.required()?;
    call.unsafe_during_capture()?;
    let arch = call.arch(call.device_of(context)?);
    let image =
        image::read(image, len, Machine { arch, driver_version: call.config.driver_version })?;
    let is_binary = image.entries.is_none();
    let is_built_in =
        |entry: &Entry| crate::patcher::named(&entry.name.to_string_lossy()).is_some();
    let is_patcher = image.entries.as_ref().is_some_and(|entries| entries.iter().any(is_built_in));
    let handle =
        call.modules.insert(Module { context, is_binary, is_patcher, ..Module::default() });
    let registered = || {
        let entries = call.kernels.iter().map(|(name, kernel)| {
            // A size is a multiple of its type's alignment, so this alignment is enough.
            let aligned = |size: &usize| (*size, 1 << size.trailing_zeros().min(6));
            let sizes = kernel.argument_sizes.as_ref();
            let parameters = sizes.map(|sizes| image::lay_out(sizes.iter().map(aligned)));
            let name = CString::new(name.as_str()).ok()?;
            Some(Entry { name, parameters, max_threads: 1024, cluster: [0; 3] })
        });
        entries.flatten().collect()
    };
    for entry in image.entries.unwrap_or_else(registered) {
        let cluster = REQUIRED_CLUSTER.into_iter().zip(entry.cluster);
        let attributes = cluster.map(|(axis, size)| (axis.0, size as i32)).collect();
        let function = call.functions.insert(Function {
            context,
            module: handle,
            entry: Arc::new(entry),
            max_shared_bytes: SHARED_PER_BLOCK,
            attributes,
        });
        call.modules.get_mut(handle)?.functions.push(function);
    }
    for variable in image.variables {
        add_variable(call, handle, variable).inspect_err(|_| drop(remove(call, handle)))?;
    }
    module.set_handle(handle)
}

fn add_variable(call: &mut Call, module: usize, variable: Variable) -> Result {
    let kind = if variable.managed { Kind::Managed } else { Kind::Device };
    let block = call.allocate(kind, variable.size)?;
    block.is_variable = true;
    // SAFETY: these are the new block's bytes.
    let bytes = unsafe { std::slice::from_raw_parts_mut(block.data as *mut u8, block.size) };
    bytes.fill(0);
    bytes[..variable.initial.len()].copy_from_slice(&variable.initial);
    let address = block.address;
    call.modules.get_mut(module)?.variables.insert(variable.name, address);
    Ok(())
}

fn remove(call: &mut Call, module: usize) -> Result {
    let module = call.modules.remove(module)?;
    module.variables.into_values().for_each(|address| call.memory.free(address));
    module.functions.into_iter().try_for_each(|function| call.functions.remove(function).map(drop))
}

pub fn load(call: &mut Call, module: Out<CUmodule>, image: In<c_void>) -> Result {
    load_image(call, module, image.cast(), None)
}

pub fn load_file(call: &mut Call, module: Out<CUmodule>, path: In<c_char>) -> Result {
    let path = OsStr::from_bytes(path.text()?.to_bytes());
    let mut bytes = std::fs::read(path)
        .map_err(|why| error!(CUDA_ERROR_FILE_NOT_FOUND, "{}: {why}", path.display()))?;
    let len = bytes.len();
    bytes.push(0);
    // SAFETY: the bytes outlive the call, end with a NUL, and are not read past `len` otherwise.
    load_image(call, module, unsafe { In::nested(bytes.as_ptr()) }, Some(len))
}

pub fn load_with_options(
    call: &mut Call,
    module: Out<CUmodule>,
    image: In<c_void>,
    count: c_uint,
    options: Out<CUjit_option>,
    values: Out<*mut c_void>,
) -> Result {
    let options = options.input();
    let options = options.slice(count as usize)?;
    ensure!(count == 0 || !values.is_null(), "the options have no values");
    let outcome = load(call, module, image);
    let errors = match &outcome {
        Err(Error {
            code: CUDA_ERROR_INVALID_PTX | CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
            text,
            ..
        }) => {
            format!("ptxas application ptx input, {text}")
        }
        _ => String::new(),
    };
    for (buffer, size, text) in [
        (CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, errors.as_str()),
        (CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, ""),
    ] {
        let index = |wanted| options.iter().position(|option| *option == wanted);
        if let Some((buffer, size)) = index(buffer).zip(index(size)) {
            let capacity = values.at(size).input().get()? as usize as c_uint;
            let written = values.target(buffer)?.cast().set_text(capacity as usize, text);
            values.at(size).set_handle(written.unwrap_or(0))?;
        }
    }
    outcome
}

pub fn unload(call: &mut Call, module: CUmodule) -> Result {
    if let Ok(&Module { context, .. }) = call.modules.get(module as usize) {
        call.unsafe_during_capture()?;
        call.drain(context);
    }
    remove(call, module as usize)?;
    call.unfaulted()
}

pub fn loading_mode(_: &mut Call, mode: Out<CUmoduleLoadingMode>) -> Result {
    mode.set(CU_MODULE_EAGER_LOADING)
}

pub fn function(
    call: &mut Call,
    out: Out<CUfunction>,
    module: CUmodule,
    name: In<c_char>,
) -> Result {
    let (module, name) = (call.modules.get(module as usize)?, name.text()?);
    let named =
        |handle: &&usize| call.functions.get(**handle).is_ok_and(|f| *f.entry.name == *name);
    match (module.functions.iter().find(named), module.is_binary) {
        (Some(function), _) => out.set_handle(*function),
        (None, false) => Err(error!(CUDA_ERROR_NOT_FOUND, "the module has no kernel {name:?}")),
        (None, true) => Err(error!(
            CUDA_ERROR_NOT_FOUND,
            "a cubin or fatbin offers the kernels registered before its load, and {name:?} was not"
        )),
    }
}

pub fn variable(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    size: Out<usize>,
    module: CUmodule,
    name: In<c_char>,
) -> Result {
    let (module, name) = (call.modules.get(module as usize)?, name.text()?.to_string_lossy());
    if module.is_binary {
        return Err(Error::unmodelled("a variable in a cubin or fatbin"));
    }
    let found = module.variables.get(&*name).and_then(|address| call.memory.find(*address));
    let found =
        found.ok_or_else(|| error!(CUDA_ERROR_NOT_FOUND, "there is no variable {name:?}"))?;
    address.set_optional(found.address);
    size.set_optional(found.size);
    Ok(())
}

pub fn function_count(call: &mut Call, count: Out<c_uint>, module: CUmodule) -> Result {
    count.set(call.modules.get(module as usize)?.functions.len() as c_uint)
}

pub fn functions(call: &mut Call, out: Out<CUfunction>, count: c_uint, module: CUmodule) -> Result {
    let functions = call.modules.get(module as usize)?.functions.iter().take(count as usize);
    functions.enumerate().try_for_each(|(index, function)| out.at(index).set_handle(*function))
}
