//! Kernels.

use std::ffi::{CString, c_char, c_int};
use std::ptr;

use cuda_shim::Kernel;
use cuda_shim::sys::driver::{CUfunc_st, CUfunction_attribute};

use crate::boundary::{New, Out, answer, array, make, need, not_null, run, value};
use crate::objects::{cushim_context, cushim_kernel};

/// A kernel, and its name with a NUL.
pub struct NamedKernel {
    pub(crate) inner: Kernel,
    name: CString,
}

impl From<Kernel> for NamedKernel {
    fn from(inner: Kernel) -> Self {
        Self { name: crate::names::for_c(inner.name()), inner }
    }
}

/// Borrows a `CUfunction` or `cudaFunction_t` of `context`, which outlives the result and any
/// batch that it joins. For a program's own `__global__` function, see `CUSHIM_KERNEL_OF`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_borrow(
    context: Option<&cushim_context>,
    raw: *mut CUfunc_st,
    out: New<cushim_kernel>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { Kernel::borrow_raw(need!(context), not_null("raw", raw)?) }?.into()))
}

/// Another handle to the kernel, once it is known to take arguments of these sizes in bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_kernel_declare(
    kernel: Option<&cushim_kernel>,
    arg_sizes: *const usize,
    arg_count: usize,
    out: New<cushim_kernel>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes an array of that length, or null.
        let sizes = unsafe { array("arg_sizes", arg_sizes, arg_count) }?;
        Ok(need!(kernel).inner.declare(sizes)?.into())
    })
}

/// Another handle to the kernel, to be destroyed separately.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_clone(
    kernel: Option<&cushim_kernel>,
    out: New<cushim_kernel>,
) -> c_int {
    make(out, || Ok(need!(kernel).inner.clone().into()))
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_destroy(kernel: Option<Box<cushim_kernel>>) -> c_int {
    run(|| {
        drop(kernel);
        Ok(())
    })
}

/// The `CUfunction`, which is also a `cudaFunction_t`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_raw(kernel: Option<&cushim_kernel>) -> *mut CUfunc_st {
    value(|| Ok(need!(kernel).inner.raw()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_context(kernel: Option<&cushim_kernel>) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(kernel).inner.context())))
}

/// The kernel's symbol, which lasts as long as the handle.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_name(kernel: Option<&cushim_kernel>) -> *const c_char {
    value(|| Ok(need!(kernel).name.as_ptr()))
}

/// The size in bytes of each argument, in an array that lasts as long as the handle. A driver
/// before 12.4 can't tell: then `*arg_sizes` is null, and declared sizes are taken on trust.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_argument_sizes(
    kernel: Option<&cushim_kernel>,
    arg_sizes: Out<*const usize>,
    arg_count: Out<usize>,
) -> c_int {
    run(|| {
        let (start, count) = (need!(arg_sizes), need!(arg_count));
        let sizes = need!(kernel).inner.argument_sizes();
        start.write(sizes.map_or(ptr::null(), <[usize]>::as_ptr));
        count.write(sizes.map_or(0, <[usize]>::len));
        Ok(())
    })
}

/// Any `CUfunction_attribute`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_attribute(
    kernel: Option<&cushim_kernel>,
    attribute: c_int,
    out: Out<c_int>,
) -> c_int {
    answer(out, || need!(kernel).inner.attribute(CUfunction_attribute(attribute as _)))
}

/// Sets a `CUfunction_attribute`, for every handle to this kernel.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_set_attribute(
    kernel: Option<&cushim_kernel>,
    attribute: c_int,
    value: c_int,
) -> c_int {
    run(|| need!(kernel).inner.set_attribute(CUfunction_attribute(attribute as _), value))
}

/// Allows launches with up to `bytes` of dynamic shared memory, in place of 48 KiB.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_set_max_shared_bytes(
    kernel: Option<&cushim_kernel>,
    bytes: u32,
) -> c_int {
    run(|| need!(kernel).inner.set_max_shared_bytes(bytes))
}

/// How many blocks of `block` threads one multiprocessor holds at once.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_max_active_blocks(
    kernel: Option<&cushim_kernel>,
    block: u32,
    shared_bytes: u32,
    out: Out<u32>,
) -> c_int {
    answer(out, || need!(kernel).inner.max_active_blocks(block, shared_bytes))
}

/// The block size that keeps the most threads resident, and the fewest blocks that fill the device.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_kernel_best_occupancy(
    kernel: Option<&cushim_kernel>,
    shared_bytes: u32,
    grid: Out<u32>,
    block: Out<u32>,
) -> c_int {
    run(|| {
        let (grid, block) = (need!(grid), need!(block));
        let best = need!(kernel).inner.best_occupancy(shared_bytes)?;
        grid.write(best.grid);
        block.write(best.block);
        Ok(())
    })
}
