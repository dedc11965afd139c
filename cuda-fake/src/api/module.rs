//! Modules.

use std::ffi::{c_char, c_uint, c_void};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, error};
use crate::image::Source;
use crate::pointers::{In, Out};
use crate::state::jit::JitOptions;
use crate::state::module::Module;

fn load_image(
    call: &mut Call,
    module: Out<CUmodule>,
    source: Source,
    options: &JitOptions,
) -> Result {
    let context = call.current()?;
    module.required()?;
    call.unsafe_during_capture()?;
    let image = options.apply(source.read_whole(call.machine(call.device_of(context)?))?);
    module.set_handle(call.add_module(context, &image, None)?)
}

pub fn load(call: &mut Call, module: Out<CUmodule>, image: In<c_void>) -> Result {
    load_image(call, module, Source::Memory(image.cast()), &JitOptions::default())
}

pub fn load_file(call: &mut Call, module: Out<CUmodule>, path: In<c_char>) -> Result {
    load_image(call, module, Source::file(path)?, &JitOptions::default())
}

pub fn load_with_options(
    call: &mut Call,
    module: Out<CUmodule>,
    image: In<c_void>,
    count: c_uint,
    options: Out<CUjit_option>,
    values: Out<*mut c_void>,
) -> Result {
    let options = JitOptions::read(count, options, values)?;
    let outcome = load_image(call, module, Source::Memory(image.cast()), &options);
    options.report(outcome.as_ref().err());
    outcome
}

pub fn unload(call: &mut Call, module: CUmodule) -> Result {
    if let Ok(&Module { context, library, .. }) = call.modules.get(module as usize) {
        ensure!(library.is_none(), CUDA_ERROR_NOT_PERMITTED, "the module goes with its library");
        call.unsafe_during_capture()?;
        call.drain(context);
    }
    call.remove_module(module as usize)?;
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
    match (module.functions.iter().find(named), module.is_unread) {
        (Some(function), _) => out.set_handle(*function),
        (None, false) => Err(error!(CUDA_ERROR_NOT_FOUND, "the module has no kernel {name:?}")),
        (None, true) => Err(error!(
            CUDA_ERROR_NOT_FOUND,
            "an image that the fake can't read offers the kernels registered before its load, and {name:?} was not"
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
    if module.is_unread {
        return Err(Error::unmodelled("a variable in an image that the fake can't read"));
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
