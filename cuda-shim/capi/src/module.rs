//! Modules.

use std::ffi::{c_char, c_int, c_void};

use cuda_shim::{Kernel, LoadOptions, Module, Result};

use crate::boundary::{New, array, bytes, make, need, path_of, text};
use crate::handle_calls::handle_calls;
use crate::objects::{cushim_buffer, cushim_context, cushim_kernel, cushim_module, cushim_names};
use crate::sized::{self, Growing, switch};

/// How the driver compiles an image's PTX. They change nothing in machine code that is there already.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_load_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Nonzero uses `optimization_level`, even if that is 0.
    pub has_optimization_level: u32,
    /// Unless 0, a level in place of the default and highest, 4.
    pub optimization_level: u32,
    /// Unless 0, the most registers for a thread, which the compiler keeps within the GPU's range.
    pub max_registers: u32,
    /// Unless 0, the first value of `__launch_bounds__`, for every kernel. It needs a CUDA 12.4
    /// driver, as the next two do.
    pub max_threads_per_block: u32,
    /// Unless 0, the second value. It is a hint that counts only with the first, and without
    /// `max_registers`.
    pub min_blocks_per_multiprocessor: u32,
    /// Nonzero applies those three limits even to kernels that state their own.
    pub override_directives: u32,
    /// Nonzero keeps the PTX's debug information, for cuda-gdb.
    pub debug_info: u32,
    /// Nonzero keeps line numbers, for profilers and compute-sanitizer.
    pub line_info: u32,
}

// SAFETY: nine 32-bit integers.
unsafe impl Growing for cushim_load_options {}

/// # Safety
/// `options` is null, or points to a struct that has its size.
pub(crate) unsafe fn load_options(options: *const cushim_load_options) -> Result<LoadOptions> {
    // SAFETY: the caller's promise.
    let given = unsafe { sized::read("options", options) }?;
    let options = LoadOptions::new()
        .max_registers(given.max_registers)
        .max_threads_per_block(given.max_threads_per_block)
        .min_blocks_per_multiprocessor(given.min_blocks_per_multiprocessor);
    let level = given.optimization_level;
    let options =
        switch(options, given.has_optimization_level | level, |it| it.optimization_level(level));
    let options = switch(options, given.override_directives, LoadOptions::override_directives);
    let options = switch(options, given.debug_info, LoadOptions::debug_info);
    Ok(switch(options, given.line_info, LoadOptions::line_info))
}

/// Loads PTX, a cubin, a fatbin or Tile IR. An image that is cut short, or holds no code for this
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

/// `cushim_module_load` with options for the JIT compiler.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_load_with(
    context: Option<&cushim_context>,
    image: *const c_void,
    size: usize,
    options: *const cushim_load_options,
    out: New<cushim_module>,
) -> c_int {
    // SAFETY: C passes that many bytes of a compiler's output, and a struct that has its size, or null.
    make(out, || unsafe {
        Module::load_with(need!(context), bytes("image", image, size)?, load_options(options)?)
    })
}

/// `cushim_module_load_with` from a file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_module_load_file_with(
    context: Option<&cushim_context>,
    path: *const c_char,
    options: *const cushim_load_options,
    out: New<cushim_module>,
) -> c_int {
    // SAFETY: C passes the path of a compiler's output and a struct that has its size, or nulls.
    make(out, || unsafe {
        Module::load_file_with(need!(context), path_of(path)?, load_options(options)?)
    })
}

handle_calls! {
    object: module,
    c_type: cushim_module,
    tag: CUmod_st,
    handle: "CUmodule",
    borrow: cushim_module_borrow,
    adopt: cushim_module_adopt,
    into_raw: cushim_module_into_raw,
    /// Frees the object. The module is unloaded once its kernels and variables are destroyed too.
    destroy: cushim_module_destroy,
    /// The `CUmodule`.
    raw: cushim_module_raw,
    context: cushim_module_context,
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
    // SAFETY: C passes a string and an array of that length, or nulls.
    make(out, || unsafe { declared(name, arg_sizes, arg_count, |name| need!(module).kernel(name)) })
}

/// The kernel that `find` gives for `name`, with its sizes declared.
///
/// # Safety
/// The pointers are to a string and to `count` sizes, or null.
pub(crate) unsafe fn declared(
    name: *const c_char,
    sizes: *const usize,
    count: usize,
    find: impl FnOnce(&str) -> Result<Kernel>,
) -> Result<cushim_kernel> {
    // SAFETY: the caller's promise.
    let (name, sizes) = unsafe { (text("name", name)?, array("arg_sizes", sizes, count)?) };
    Ok(find(name)?.declare(sizes)?.into())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_option_is_the_same_in_rust() {
        let c = cushim_load_options { struct_size: 36, ..Default::default() };
        let rust = LoadOptions::new();
        for (c, rust) in [
            (c, rust),
            (cushim_load_options { has_optimization_level: 1, ..c }, rust.optimization_level(0)),
            (cushim_load_options { optimization_level: 2, ..c }, rust.optimization_level(2)),
            (cushim_load_options { max_registers: 3, ..c }, rust.max_registers(3)),
            (cushim_load_options { max_threads_per_block: 4, ..c }, rust.max_threads_per_block(4)),
            (
                cushim_load_options { min_blocks_per_multiprocessor: 5, ..c },
                rust.min_blocks_per_multiprocessor(5),
            ),
            (cushim_load_options { override_directives: 1, ..c }, rust.override_directives()),
            (cushim_load_options { debug_info: 1, ..c }, rust.debug_info()),
            (cushim_load_options { line_info: 1, ..c }, rust.line_info()),
        ] {
            // SAFETY: the struct has its size.
            assert_eq!(unsafe { load_options(&c) }.unwrap(), rust);
        }
    }
}
