//! Green contexts: parts of a device's multiprocessors, with streams of their own. They need
//! `CUSHIM_FEATURE_GREEN_CONTEXTS`. Their streams take the primary context's kernels, buffers, pools,
//! events and batches, and a reset of that context ends them too.

use std::ffi::c_int;
use std::ptr;

use cuda_shim::GreenContext;
use cuda_shim::sys::driver::CUgreenCtx_st;

use crate::boundary::{New, array, make, need, not_null, run, value};
use crate::objects::{cushim_context, cushim_green_context, cushim_stream};
use crate::stream::{cushim_stream_options, stream_options};

/// As the last size of a split: all the multiprocessors that are left.
pub const CUSHIM_GREEN_CONTEXT_REST: u32 = 0xffff_ffff;
const _: () = assert!(CUSHIM_GREEN_CONTEXT_REST == GreenContext::REST);

fn owned(green: GreenContext) -> *mut cushim_green_context {
    Box::into_raw(Box::new(green))
}

/// Splits the device's multiprocessors into `count` separate parts, each with at least its number in
/// `sizes`. `context` is the device's primary one, and `out` has room for `count` objects.
///
/// The device splits in groups, of 8 on an H100, and each size is rounded up to whole groups. Parts
/// from two calls may overlap, and other streams still use every multiprocessor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_green_context_split(
    context: Option<&cushim_context>,
    sizes: *const u32,
    count: usize,
    out: *mut *mut cushim_green_context,
) -> c_int {
    // SAFETY: C passes `count` sizes and room for as many objects, and a split has a part for each size.
    run(|| unsafe {
        if count != 0 {
            not_null("out", out)?.write_bytes(0, count);
        }
        let parts = GreenContext::split(need!(context), array("sizes", sizes, count)?)?;
        for (index, part) in parts.into_iter().enumerate() {
            out.add(index).write(owned(part));
        }
        Ok(())
    })
}

/// Another reference to the same green context, to be destroyed separately.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_green_context_clone(
    green: Option<&cushim_green_context>,
    out: New<cushim_green_context>,
) -> c_int {
    make(out, || Ok(need!(green).clone()))
}

/// Frees this reference. The green context lasts until the last reference and the last stream are gone.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_green_context_destroy(green: Option<Box<cushim_green_context>>) -> c_int {
    run(|| green.map_or(Ok(()), |green| green.destroy()))
}

/// Creates a stream whose kernels run on these multiprocessors.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_green_context_new_stream(
    green: Option<&cushim_green_context>,
    out: New<cushim_stream>,
) -> c_int {
    make(out, || need!(green).new_stream())
}

/// `cushim_green_context_new_stream` with options. Such a stream can't be a blocking one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_green_context_new_stream_with(
    green: Option<&cushim_green_context>,
    options: *const cushim_stream_options,
    out: New<cushim_stream>,
) -> c_int {
    // SAFETY: C passes a struct that has its size, or null.
    make(out, || need!(green).new_stream_with(unsafe { stream_options(options) }?))
}

/// How many multiprocessors it has.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_green_context_multiprocessors(
    green: Option<&cushim_green_context>,
) -> u32 {
    value(|| Ok(need!(green).multiprocessors()))
}

/// The `CUgreenCtx`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_green_context_raw(
    green: Option<&cushim_green_context>,
) -> *mut CUgreenCtx_st {
    value(|| Ok(need!(green).raw()))
}

/// The primary context that it is a child of, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_green_context_context(
    green: Option<&cushim_green_context>,
) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(green).context())))
}

/// A new reference to the green context that the stream was created on, by the shim or by other code.
/// For any other stream it succeeds, and gives null.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_green_context(
    stream: Option<&cushim_stream>,
    out: New<cushim_green_context>,
) -> c_int {
    run(|| {
        let out = need!(out).write(ptr::null_mut());
        *out = need!(stream).green_context().map_or(ptr::null_mut(), owned);
        Ok(())
    })
}
