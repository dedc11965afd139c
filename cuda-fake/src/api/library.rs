//! Libraries and their kernels.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, error};
use crate::image::{Image, Source};
use crate::pointers::{In, Out};
use crate::state::jit::JitOptions;
use crate::state::library::{Library, LibraryKernel};

fn load_image(call: &mut Call, out: Out<CUlibrary>, source: Source, options: JitOptions) -> Result {
    out.required()?;
    let read = |device| source.read_whole(call.machine(device)).map(|image| options.apply(image));
    let images: Vec<_> = (0..call.devices.len()).map(read).collect();
    let failure = images.iter().find_map(|image| image.as_ref().err());
    options.report(failure);
    // Even what is no image at all is refused only at its first use.
    if let Some(error) = failure.filter(|error| error.code == CUDA_ERROR_INVALID_VALUE) {
        return Err(error.clone());
    }
    let image = images.iter().flatten().next().cloned();
    let new = Library { images, kernels: Vec::new(), managed: BTreeMap::new() };
    let library = call.libraries.insert(new);
    if let Some(image) = image {
        fill(call, library, &image).inspect_err(|_| drop(remove(call, library)))?;
    }
    out.set_handle(library)
}

fn fill(call: &mut Call, library: usize, image: &Image) -> Result {
    for entry in call.entries(image) {
        let new = LibraryKernel { library, entry: Arc::new(entry), attributes: BTreeMap::new() };
        let kernel = call.library_kernels.insert(new);
        call.libraries.get_mut(library)?.kernels.push(kernel);
    }
    for variable in image.variables.iter().filter(|variable| variable.managed) {
        let address = call.add_variable(variable, 0, None)?;
        call.libraries.get_mut(library)?.managed.insert(variable.name.clone(), address);
    }
    Ok(())
}

/// Each module of the library, with its context.
fn modules(call: &Call, library: usize) -> Vec<(usize, usize)> {
    let modules = call.modules.iter().filter(|(_, module)| module.library == Some(library));
    modules.map(|(handle, module)| (handle, module.context)).collect()
}

fn remove(call: &mut Call, handle: usize) -> Result {
    let library = call.libraries.remove(handle)?;
    modules(call, handle).into_iter().try_for_each(|(module, _)| call.remove_module(module))?;
    library.managed.into_values().for_each(|address| call.memory.free(address));
    library.kernels.into_iter().try_for_each(|kernel| call.library_kernels.remove(kernel).map(drop))
}

/// Defines a call that loads a library. The library's own options change nothing here.
macro_rules! loads {
    ($($name:ident($Source:ty): $source:expr;)*) => {$(
        #[expect(clippy::too_many_arguments, reason = "the driver's signature")]
        pub fn $name(
            call: &mut Call,
            library: Out<CUlibrary>,
            source: In<$Source>,
            options: Out<CUjit_option>,
            values: Out<*mut c_void>,
            count: c_uint,
            _: Out<CUlibraryOption>,
            _: Out<*mut c_void>,
            _: c_uint,
        ) -> Result {
            load_image(call, library, $source(source)?, JitOptions::read(count, options, values)?)
        }
    )*};
}

loads! {
    load(c_void): |image: In<c_void>| Result::Ok(Source::Memory(image.cast()));
    load_file(c_char): Source::file;
}

pub fn unload(call: &mut Call, library: CUlibrary) -> Result {
    for (_, context) in modules(call, library as usize) {
        call.unsafe_during_capture()?;
        call.drain(context);
    }
    remove(call, library as usize)
}

/// The library, unless no device can run it.
fn usable(call: &Call, library: CUlibrary) -> Result<&Library> {
    let library = call.libraries.get(library as usize)?;
    match &library.images[0] {
        Err(error) if library.images.iter().all(|image| image.is_err()) => Err(error.clone()),
        _ => Ok(library),
    }
}

pub fn kernel(call: &mut Call, out: Out<CUkernel>, library: CUlibrary, name: In<c_char>) -> Result {
    let (library, name) = (usable(call, library)?, name.text()?);
    let named =
        |it: &&usize| call.library_kernels.find(**it).is_some_and(|it| *it.entry.name == *name);
    let missing = || error!(CUDA_ERROR_NOT_FOUND, "the library has no kernel {name:?}");
    out.set_handle(*library.kernels.iter().find(named).ok_or_else(missing)?)
}

pub fn kernel_count(call: &mut Call, count: Out<c_uint>, library: CUlibrary) -> Result {
    count.set(usable(call, library)?.kernels.len() as c_uint)
}

pub fn kernels(call: &mut Call, out: Out<CUkernel>, count: c_uint, library: CUlibrary) -> Result {
    let kernels = usable(call, library)?.kernels.iter().take(count as usize);
    kernels.enumerate().try_for_each(|(index, kernel)| out.at(index).set_handle(*kernel))
}

pub fn module(call: &mut Call, module: Out<CUmodule>, library: CUlibrary) -> Result {
    let context = call.current()?;
    module.set_handle(call.library_module(library as usize, context)?)
}

pub fn variable(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    size: Out<usize>,
    library: CUlibrary,
    name: In<c_char>,
) -> Result {
    ensure!(!address.is_null() || !size.is_null(), "the pointers for both results are null");
    let context = call.current()?;
    let module = call.library_module(library as usize, context)?;
    super::module::variable(call, address, size, module as CUmodule, name)
}

pub fn managed(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    size: Out<usize>,
    library: CUlibrary,
    name: In<c_char>,
) -> Result {
    ensure!(!address.is_null() || !size.is_null(), "the pointers for both results are null");
    let name = name.text()?.to_string_lossy();
    let found = usable(call, library)?.managed.get(&*name).and_then(|at| call.memory.find(*at));
    let found = found
        .ok_or_else(|| error!(CUDA_ERROR_NOT_FOUND, "there is no managed variable {name:?}"))?;
    address.set_optional(found.address);
    size.set_optional(found.size);
    Ok(())
}

pub fn kernel_function(call: &mut Call, function: Out<CUfunction>, kernel: CUkernel) -> Result {
    let context = call.current()?;
    function.set(call.kernel_function(kernel as usize, context)?)
}

pub fn kernel_library(call: &mut Call, library: Out<CUlibrary>, kernel: CUkernel) -> Result {
    library.set_handle(call.library_kernels.get(kernel as usize)?.library)
}

pub fn kernel_name(call: &mut Call, name: Out<*const c_char>, kernel: CUkernel) -> Result {
    name.set(call.library_kernels.get(kernel as usize)?.entry.name.as_ptr())
}

pub fn kernel_parameter(
    call: &mut Call,
    kernel: CUkernel,
    index: usize,
    offset: Out<usize>,
    size: Out<usize>,
) -> Result {
    super::function::parameter_of(
        &call.library_kernels.get(kernel as usize)?.entry,
        index,
        offset,
        size,
    )
}

pub fn kernel_parameter_count(call: &mut Call, kernel: CUkernel, count: Out<usize>) -> Result {
    count.set(call.library_kernels.get(kernel as usize)?.entry.known_parameters()?.len())
}

pub fn kernel_attribute(
    call: &mut Call,
    value: Out<c_int>,
    attribute: CUfunction_attribute,
    kernel: CUkernel,
    device: CUdevice,
) -> Result {
    let (kernel, device) = (call.library_kernels.get(kernel as usize)?, call.device(device)?);
    let set = kernel.attributes.get(&(device, attribute.0)).copied();
    value.set(super::function::attribute_of(&kernel.entry, call.arch(device), attribute, set)?)
}

/// What was set on one of the kernel's functions stays.
pub fn set_kernel_attribute(
    call: &mut Call,
    attribute: CUfunction_attribute,
    value: c_int,
    kernel: CUkernel,
    device: CUdevice,
) -> Result {
    let (handle, device) = (kernel as usize, call.device(device)?);
    let kernel = call.library_kernels.get_mut(handle)?;
    super::function::check_attribute(&kernel.entry, attribute, value)?;
    kernel.attributes.insert((device, attribute.0), value);
    let driver = &mut **call;
    for function in driver.functions.values_mut().filter(|it| it.kernel == Some(handle)) {
        if driver.contexts.get(function.context)?.device == device {
            function.inherited.insert(attribute.0, value);
        }
    }
    Ok(())
}

pub fn set_kernel_cache_config(
    call: &mut Call,
    kernel: CUkernel,
    config: CUfunc_cache,
    device: CUdevice,
) -> Result {
    call.library_kernels.get(kernel as usize)?;
    call.device(device)?;
    super::limit::check_cache_config(config)
}
