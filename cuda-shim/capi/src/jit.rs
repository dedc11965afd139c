//! Compiling and linking at run time.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use cuda_shim::jit::{self, Compiled, Linker, Output, Program, Target};
use cuda_shim::{Error, ErrorKind, Result};

use crate::boundary::{
    New, Out, bytes, make, need, not_null, path_of, refusal, run, run_as, text, unknown, value,
};
use crate::objects::{cushim_context, cushim_module};

/// CUDA C++ source, and how to compile it. It keeps copies of all that it is given.
pub type cushim_program = cuda_shim::jit::Program;
/// Pieces of device code, and how to link them. It keeps copies of all that it is given.
pub type cushim_linker = cuda_shim::jit::Linker;
/// Device code from a program or a linker.
pub type cushim_compiled = crate::jit::WithStrings;

/// Code that is ready to load.
pub const CUSHIM_OUTPUT_LOADABLE: c_int = 0;
/// Code for a linker, which may use what other inputs define.
pub const CUSHIM_OUTPUT_RELOCATABLE: c_int = 1;
/// LTO IR for a linker, which optimises it with its other inputs.
pub const CUSHIM_OUTPUT_LTO: c_int = 2;

/// Compiled code, with the strings that C has been lent.
pub struct WithStrings {
    compiled: Compiled,
    strings: Mutex<HashSet<CString>>,
}

impl From<Compiled> for WithStrings {
    fn from(compiled: Compiled) -> Self {
        Self { compiled, strings: Mutex::default() }
    }
}

impl WithStrings {
    fn lend(&self, text: Option<&str>) -> *const c_char {
        let Some(text) = text else { return ptr::null() };
        let text = CString::new(text.replace('\0', "\\0")).unwrap_or_default();
        let mut strings = self.strings.lock().unwrap_or_else(PoisonError::into_inner);
        strings.insert(text.clone());
        strings.get(&text).map_or(ptr::null(), |kept| kept.as_ptr())
    }
}

/// A function that calls a setter, which gives its object back.
fn set<T, F: FnOnce() -> Result<T>>(body: F) -> c_int {
    run_as(std::any::type_name::<F>(), || body().map(drop))
}

fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut copy = Vec::new();
    if copy.try_reserve_exact(bytes.len()).is_err() {
        return Err(Error::new(ErrorKind::OutOfHostMemory, "", "the host has run out of memory"));
    }
    copy.extend_from_slice(bytes);
    Ok(copy)
}

/// Source need not be UTF-8.
///
/// # Safety
/// As [`text`].
unsafe fn source_of<'a>(name: &str, start: *const c_char) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(not_null(name, start.cast_mut())?) }.to_bytes())
}

/// # Safety
/// As [`text`].
unsafe fn target_of(target: *const c_char) -> Result<Target> {
    // SAFETY: the caller's promise.
    unsafe { text("target", target) }?.parse().map_err(|error| refusal(format_args!("{error}")))
}

/// Compiles CUDA C++ for the context's device, or takes it from the cache, and loads it. Messages
/// call it `kernel.cu`. A `cushim_program` has the options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_jit_load(
    context: Option<&cushim_context>,
    source: *const c_char,
    out: New<cushim_module>,
) -> c_int {
    // SAFETY: C passes a string or null.
    make(out, || jit::load(need!(context), unsafe { source_of("source", source) }?))
}

/// Creates a program of `source`. Messages call it `name`, and `#include "..."` looks first in that
/// path's folder. The file itself is not read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_create(
    name: *const c_char,
    source: *const c_char,
    out: New<cushim_program>,
) -> c_int {
    make(out, || {
        not_null("name", name.cast_mut())?;
        // SAFETY: C passes strings or nulls.
        unsafe { Ok(Program::new(path_of(name)?, copy(source_of("source", source)?)?)) }
    })
}

/// Frees the object.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_program_destroy(program: Option<Box<cushim_program>>) -> c_int {
    drop(program);
    0
}

/// Adds one of NVRTC's options, such as `--use_fast_math` or `-std=c++20`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_option(
    program: Option<&mut cushim_program>,
    option: *const c_char,
) -> c_int {
    // SAFETY: C passes a string or null.
    set(|| Ok(need!(program).option(unsafe { text("option", option) }?)))
}

/// Defines a macro.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_define(
    program: Option<&mut cushim_program>,
    name: *const c_char,
    value: *const c_char,
) -> c_int {
    // SAFETY: C passes strings or nulls.
    set(|| unsafe { Ok(need!(program).define(text("name", name)?, text("value", value)?)) })
}

/// Adds a folder to look for headers in. CUDA's own folders are found, and come last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_include_dir(
    program: Option<&mut cushim_program>,
    path: *const c_char,
) -> c_int {
    // SAFETY: C passes a string or null.
    set(|| Ok(need!(program).include_dir(unsafe { path_of(path) }?)))
}

/// Gives the text of `#include "name"`, which wins over any file and any earlier text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_header(
    program: Option<&mut cushim_program>,
    name: *const c_char,
    source: *const c_char,
) -> c_int {
    run(|| {
        // SAFETY: C passes strings or nulls.
        let (name, source) = unsafe { (text("name", name)?, source_of("source", source)?) };
        need!(program).header(name, copy(source)?);
        Ok(())
    })
}

/// Compiles a kernel such as `reduce<float, 256>` or a variable such as `&tables::sines`, and lets
/// the module find it by that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_instantiate(
    program: Option<&mut cushim_program>,
    name: *const c_char,
) -> c_int {
    // SAFETY: C passes a string or null.
    set(|| Ok(need!(program).instantiate(unsafe { text("name", name) }?)))
}

/// Chooses between code to load and code to link, with a `CUSHIM_OUTPUT_*`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_program_output(
    program: Option<&mut cushim_program>,
    output: c_int,
) -> c_int {
    run(|| {
        need!(program).output(match output {
            CUSHIM_OUTPUT_LOADABLE => Output::Loadable,
            CUSHIM_OUTPUT_RELOCATABLE => Output::Relocatable,
            CUSHIM_OUTPUT_LTO => Output::Lto,
            _ => return Err(unknown("output", output, "CUSHIM_OUTPUT")),
        });
        Ok(())
    })
}

/// Keeps the cache under this folder, whatever the environment says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_cache_dir(
    program: Option<&mut cushim_program>,
    path: *const c_char,
) -> c_int {
    // SAFETY: C passes a string or null.
    set(|| Ok(need!(program).cache_dir(unsafe { path_of(path) }?)))
}

/// Bounds the cache, whatever the environment says. Zero turns it off.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_program_cache_limit(
    program: Option<&mut cushim_program>,
    bytes: u64,
) -> c_int {
    set(|| Ok(need!(program).cache_limit(bytes)))
}

/// Compiles for the context's device, and loads the result.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_program_load(
    program: Option<&cushim_program>,
    context: Option<&cushim_context>,
    out: New<cushim_module>,
) -> c_int {
    make(out, || need!(program).load(need!(context)))
}

/// Compiles machine code for the context's device, with all its features: `sm_90a` for an H100.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_program_compile_for(
    program: Option<&cushim_program>,
    context: Option<&cushim_context>,
    out: New<cushim_compiled>,
) -> c_int {
    make(out, || Ok(need!(program).compile_for(need!(context))?.into()))
}

/// Compiles a cubin for "sm_90", PTX for "compute_90", or LTO IR for "lto_90". It needs no driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_program_compile(
    program: Option<&cushim_program>,
    target: *const c_char,
    out: New<cushim_compiled>,
) -> c_int {
    // SAFETY: C passes a string or null.
    make(out, || Ok(need!(program).compile(unsafe { target_of(target) }?)?.into()))
}

/// A linker with no inputs.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_linker_create(out: New<cushim_linker>) -> c_int {
    make(out, || Ok(Linker::new()))
}

/// Frees the object.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_linker_destroy(linker: Option<Box<cushim_linker>>) -> c_int {
    drop(linker);
    0
}

/// Adds a program that was compiled to be linked. Its instantiated names carry over.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_linker_add(
    linker: Option<&mut cushim_linker>,
    compiled: Option<&cushim_compiled>,
) -> c_int {
    set(|| Ok(need!(linker).add(&need!(compiled).compiled)))
}

/// Adds PTX, a relocatable cubin or fatbin, LTO IR, or an object or static library from nvcc.
/// Messages call it `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_linker_add_image(
    linker: Option<&mut cushim_linker>,
    name: *const c_char,
    image: *const c_void,
    size: usize,
) -> c_int {
    // SAFETY: C passes a string, and that many bytes of a compiler's output.
    set(|| unsafe {
        Ok(need!(linker).add_image(text("name", name)?, copy(bytes("image", image, size)?)?))
    })
}

/// Adds one of nvJitLink's options. `-lto` is added for an input that has only LTO IR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_linker_option(
    linker: Option<&mut cushim_linker>,
    option: *const c_char,
) -> c_int {
    // SAFETY: C passes a string or null.
    set(|| Ok(need!(linker).option(unsafe { text("option", option) }?)))
}

/// As `cushim_program_cache_dir`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_linker_cache_dir(
    linker: Option<&mut cushim_linker>,
    path: *const c_char,
) -> c_int {
    // SAFETY: C passes a string or null.
    set(|| Ok(need!(linker).cache_dir(unsafe { path_of(path) }?)))
}

/// As `cushim_program_cache_limit`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_linker_cache_limit(
    linker: Option<&mut cushim_linker>,
    bytes: u64,
) -> c_int {
    set(|| Ok(need!(linker).cache_limit(bytes)))
}

/// Links for the context's device, and loads the result.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_linker_load(
    linker: Option<&cushim_linker>,
    context: Option<&cushim_context>,
    out: New<cushim_module>,
) -> c_int {
    make(out, || need!(linker).load(need!(context)))
}

/// Links a cubin for the context's device.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_linker_link_for(
    linker: Option<&cushim_linker>,
    context: Option<&cushim_context>,
    out: New<cushim_compiled>,
) -> c_int {
    make(out, || Ok(need!(linker).link_for(need!(context))?.into()))
}

/// Links a cubin for a target such as "sm_90". It needs no driver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_linker_link(
    linker: Option<&cushim_linker>,
    target: *const c_char,
    out: New<cushim_compiled>,
) -> c_int {
    // SAFETY: C passes a string or null.
    make(out, || Ok(need!(linker).link(unsafe { target_of(target) }?)?.into()))
}

/// Frees the object, with its image and every string that it has given.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_compiled_destroy(compiled: Option<Box<cushim_compiled>>) -> c_int {
    drop(compiled);
    0
}

/// A cubin, PTX with a final NUL, or LTO IR.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_compiled_image(
    compiled: Option<&cushim_compiled>,
    data: Out<*const c_void>,
    size: Out<usize>,
) -> c_int {
    run(|| {
        let (data, size, image) = (need!(data), need!(size), need!(compiled).compiled.image());
        data.write(image.as_ptr().cast());
        size.write(image.len());
        Ok(())
    })
}

/// The warnings and remarks, or an empty string. The cache keeps them too.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_compiled_log(compiled: Option<&cushim_compiled>) -> *const c_char {
    value(|| Ok(need!(compiled)).map(|it| it.lend(Some(it.compiled.log()))))
}

/// What it was compiled for, such as "sm_90a".
#[unsafe(no_mangle)]
pub extern "C" fn cushim_compiled_target(compiled: Option<&cushim_compiled>) -> *const c_char {
    value(|| Ok(need!(compiled)).map(|it| it.lend(Some(&it.compiled.target().to_string()))))
}

/// The mangled symbol of a name that was given to `cushim_program_instantiate`, or else null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_compiled_symbol(
    compiled: Option<&cushim_compiled>,
    name: *const c_char,
) -> *const c_char {
    value(|| {
        // SAFETY: C passes a string or null.
        let (compiled, name) = (need!(compiled), unsafe { text("name", name) }?);
        Ok(compiled.lend(compiled.compiled.symbol(name)))
    })
}

/// Whether it came from the cache, with no compiler run.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_compiled_is_from_cache(compiled: Option<&cushim_compiled>) -> bool {
    value(|| Ok(need!(compiled).compiled.is_from_cache()))
}

/// Why it is not in the cache, or null if it is.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_compiled_why_not_cached(
    compiled: Option<&cushim_compiled>,
) -> *const c_char {
    value(|| Ok(need!(compiled)).map(|it| it.lend(it.compiled.why_not_cached())))
}

/// Loads it. The module finds kernels and variables by their instantiated names too.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_compiled_load(
    compiled: Option<&cushim_compiled>,
    context: Option<&cushim_context>,
    out: New<cushim_module>,
) -> c_int {
    make(out, || need!(compiled).compiled.load(need!(context)))
}
