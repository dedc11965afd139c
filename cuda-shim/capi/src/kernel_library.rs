//! Libraries. A library belongs to no context, and survives a reset. Each context that asks gets a
//! module of it, with kernels and variables of its own. Those keep the library loaded.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::NonNull;

use cuda_shim::Library;
use cuda_shim::sys::driver::CUlib_st;

use crate::boundary::{New, Out, bytes, make, need, not_null, path_of, run, text, value};
use crate::module::{cushim_load_options, declared, load_options};
use crate::objects::{cushim_buffer, cushim_context, cushim_kernel, cushim_module};

/// An image that is loaded once, for every device.
pub type cushim_library = cuda_shim::Library;

/// Loads what `cushim_module_load` does, after the same checks. An image that runs on none of the
/// devices is refused here. One that runs on only some is refused when another asks for it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_load(
    image: *const c_void,
    size: usize,
    out: New<cushim_library>,
) -> c_int {
    // SAFETY: C passes that many bytes of a compiler's output.
    make(out, || unsafe { Library::load(bytes("image", image, size)?) })
}

/// `cushim_library_load` with options for the JIT compiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_load_with(
    image: *const c_void,
    size: usize,
    options: *const cushim_load_options,
    out: New<cushim_library>,
) -> c_int {
    // SAFETY: C passes that many bytes of a compiler's output, and a struct that has its size, or null.
    make(out, || unsafe {
        Library::load_with(bytes("image", image, size)?, load_options(options)?)
    })
}

/// `cushim_library_load` from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_load_file(
    path: *const c_char,
    out: New<cushim_library>,
) -> c_int {
    // SAFETY: C passes the path of a compiler's output, or null.
    make(out, || unsafe { Library::load_file(path_of(path)?) })
}

/// `cushim_library_load_with` from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_load_file_with(
    path: *const c_char,
    options: *const cushim_load_options,
    out: New<cushim_library>,
) -> c_int {
    // SAFETY: C passes the path of a compiler's output and a struct that has its size, or nulls.
    make(out, || unsafe { Library::load_file_with(path_of(path)?, load_options(options)?) })
}

/// Borrows a `CUlibrary` that other code loaded, and that outlives the result and all that is made
/// from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_borrow(
    raw: *mut CUlib_st,
    out: New<cushim_library>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Library::borrow_raw(not_null("raw", raw)?) }))
}

/// Adopts a `CUlibrary`, which nobody else then unloads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_adopt(
    raw: *mut CUlib_st,
    out: New<cushim_library>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Library::from_raw(not_null("raw", raw)?) }))
}

/// Frees the object and gives up the `CUlibrary`, which the caller unloads once its modules, kernels
/// and variables are destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_into_raw(
    library: Option<NonNull<cushim_library>>,
    raw: Out<*mut CUlib_st>,
) -> c_int {
    run(|| {
        let (library, raw) = (need!(library), need!(raw));
        // SAFETY: C passes a live object, and gives it up.
        raw.write(unsafe { Box::from_raw(library.as_ptr()) }.into_raw());
        Ok(())
    })
}

/// Frees the object. The library is unloaded once its modules, kernels and variables are destroyed too.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_library_destroy(library: Option<Box<cushim_library>>) -> c_int {
    run(|| library.map_or(Ok(()), |library| library.destroy()))
}

/// The `CUlibrary`, which is also a `cudaLibrary_t`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_library_raw(library: Option<&cushim_library>) -> *mut CUlib_st {
    value(|| Ok(need!(library).raw()))
}

/// The library's module in `context`, which is loaded there if this is its first use. Its `CUmodule`
/// is the library's to unload, even after `cushim_module_into_raw`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_library_module(
    library: Option<&cushim_library>,
    context: Option<&cushim_context>,
    out: New<cushim_module>,
) -> c_int {
    make(out, || need!(library).module(need!(context)))
}

/// `cushim_module_kernel` of the library's module in `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_kernel(
    library: Option<&cushim_library>,
    context: Option<&cushim_context>,
    name: *const c_char,
    arg_sizes: *const usize,
    arg_count: usize,
    out: New<cushim_kernel>,
) -> c_int {
    // SAFETY: C passes a string and an array of that length, or nulls.
    make(out, || unsafe {
        declared(name, arg_sizes, arg_count, |name| need!(library).kernel(need!(context), name))
    })
}

/// `cushim_module_kernel_untyped` of the library's module in `context`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_kernel_untyped(
    library: Option<&cushim_library>,
    context: Option<&cushim_context>,
    name: *const c_char,
    out: New<cushim_kernel>,
) -> c_int {
    // SAFETY: C passes a string or null.
    make(out, || Ok(need!(library).kernel(need!(context), unsafe { text("name", name) }?)?.into()))
}

/// `cushim_module_global` of the library's module in `context`. A `__managed__` variable is one for
/// all contexts, and of any other each context has its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_library_global(
    library: Option<&cushim_library>,
    context: Option<&cushim_context>,
    name: *const c_char,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: C passes a string or null, and orders its uses of the variable.
    make(out, || unsafe { need!(library).global(need!(context), text("name", name)?, size) })
}
