//! Modules.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::NonNull;

use cuda_shim::Module;
use cuda_shim::sys::driver::CUmod_st;

use crate::boundary::{
    New, Out, array, bytes, give_up, make, need, not_null, path_of, run, text, value,
};
use crate::objects::{cushim_buffer, cushim_context, cushim_kernel, cushim_module, cushim_names};

/// Loads PTX, a cubin or a fatbin. An image that is cut short, or that holds no code for this
/// device, is refused here with the cause; a PTX error carries the compiler's log.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_load(
    context: Option<&cushim_context>,
    image: *const c_void,
    size: usize,
    out: New<cushim_module>,
) -> c_int {
    // SAFETY: C passes that many bytes of a compiler's output.
    make(out, || unsafe { Module::load(need!(context), bytes("image", image, size)?) })
}

/// `cushim_module_load` from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_load_file(
    context: Option<&cushim_context>,
    path: *const c_char,
    out: New<cushim_module>,
) -> c_int {
    // SAFETY: C passes the path of a compiler's output, or null.
    make(out, || unsafe { Module::load_file(need!(context), path_of(path)?) })
}

/// Borrows a `CUmodule` of `context` that other code made, and that outlives the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_borrow(
    context: Option<&cushim_context>,
    raw: *mut CUmod_st,
    out: New<cushim_module>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Module::borrow_raw(need!(context), not_null("raw", raw)?) }))
}

/// Adopts a `CUmodule` of `context`, which nobody else then destroys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_adopt(
    context: Option<&cushim_context>,
    raw: *mut CUmod_st,
    out: New<cushim_module>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Module::from_raw(need!(context), not_null("raw", raw)?) }))
}

/// Frees the object and gives up the `CUmodule`, which the caller then destroys. It is valid
/// while the context in `out` is held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_into_raw(
    module: Option<NonNull<cushim_module>>,
    raw: Out<*mut CUmod_st>,
    out: New<cushim_context>,
) -> c_int {
    // SAFETY: C passes a live object, and gives it up.
    make(out, || unsafe { give_up(need!(module), Module::into_raw, raw) })
}

/// Frees the object. The module is unloaded once its kernels and variables are destroyed too.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_module_destroy(module: Option<Box<cushim_module>>) -> c_int {
    run(|| module.map_or(Ok(()), |module| module.destroy()))
}

/// The `CUmodule`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_module_raw(module: Option<&cushim_module>) -> *mut CUmod_st {
    value(|| Ok(need!(module).raw()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_module_context(module: Option<&cushim_module>) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(module).context())))
}

/// Looks a kernel up by its symbol, which is mangled unless it is `extern "C"`, and checks that it
/// takes `arg_count` arguments of these sizes in bytes. `CUSHIM_SIZES` writes both. A failed lookup
/// suggests near names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_kernel(
    module: Option<&cushim_module>,
    name: *const c_char,
    arg_sizes: *const usize,
    arg_count: usize,
    out: New<cushim_kernel>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes a string and an array of that length, or nulls.
        let (name, sizes) =
            unsafe { (text("name", name)?, array("arg_sizes", arg_sizes, arg_count)?) };
        Ok(need!(module).kernel(name)?.declare(sizes)?.into())
    })
}

/// `cushim_module_kernel` with no sizes declared. Launches still check the number of arguments on
/// a driver for CUDA 12.4 or newer; on an older one, batches refuse the kernel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_kernel_untyped(
    module: Option<&cushim_module>,
    name: *const c_char,
    out: New<cushim_kernel>,
) -> c_int {
    // SAFETY: C passes a string or null.
    make(out, || Ok(need!(module).kernel(unsafe { text("name", name) }?)?.into()))
}

/// The symbols of the module's kernels, sorted.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_module_kernel_names(
    module: Option<&cushim_module>,
    out: New<cushim_names>,
) -> c_int {
    make(out, || Ok(need!(module).kernel_names()?.into()))
}

/// A `__device__`, `__constant__` or `__managed__` variable of exactly `size` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_global(
    module: Option<&cushim_module>,
    name: *const c_char,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: C passes a string or null, and orders its uses of the variable.
    make(out, || unsafe { need!(module).global(text("name", name)?, size) })
}
