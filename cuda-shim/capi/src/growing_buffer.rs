//! A buffer that grows without moving. Sizes are in bytes.

use std::ffi::c_int;
use std::ptr::NonNull;

use cuda_shim::GrowingBuffer;

use crate::boundary::{New, make, need, run, value};
use crate::buffer::access_of;
use crate::device::numbered;
use crate::objects::{cushim_buffer, cushim_context, cushim_stream};

/// Device memory whose size changes while its address stays the same. No other thread uses it, or its
/// buffer, during a call that changes it.
pub type cushim_growing_buffer = cuda_shim::GrowingBuffer<u8>;

/// An empty buffer that can grow to `max_size`. That takes addresses and no memory, so it may be far more
/// than the device has.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_create(
    context: Option<&cushim_context>,
    max_size: usize,
    out: New<cushim_growing_buffer>,
) -> c_int {
    make(out, || GrowingBuffer::new(need!(context), max_size))
}

/// The bytes so far, for every call that takes a buffer. It lasts as long as `growing` does, follows its
/// size, and is not for you to destroy. Its address is the same at every size, zero too.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_as_buffer(
    growing: Option<&cushim_growing_buffer>,
) -> Option<&cushim_buffer> {
    value(|| Ok(Some(need!(growing).as_buffer())))
}

/// Sets the size, and maps memory if that is beyond the capacity. The bytes that remain keep their values,
/// new ones hold whatever they held before, and work that is running is not disturbed. After a failure
/// nothing has changed.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_resize(
    growing: Option<&mut cushim_growing_buffer>,
    size: usize,
) -> c_int {
    run(|| need!(growing).resize(size))
}

/// Gives the memory beyond the size back, in the pieces that it came in. If there is such a piece, it first
/// waits for `stream`. Other streams' work on those pieces must have finished.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_shrink_to_fit(
    growing: Option<&mut cushim_growing_buffer>,
    stream: Option<&cushim_stream>,
) -> c_int {
    run(|| need!(growing).shrink_to_fit(need!(stream)))
}

/// Sets the `CUSHIM_ACCESS_*` that another device has to the bytes, those that are added later too.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_set_access(
    growing: Option<&mut cushim_growing_buffer>,
    peer: c_int,
    access: c_int,
) -> c_int {
    run(|| need!(growing).set_access(numbered(peer)?, access_of(access)?))
}

/// How many bytes have memory behind them.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_capacity(growing: Option<&cushim_growing_buffer>) -> usize {
    value(|| Ok(need!(growing).capacity()))
}

/// The greatest size that it can have.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_max_len(growing: Option<&cushim_growing_buffer>) -> usize {
    value(|| Ok(need!(growing).max_len()))
}

/// Frees the object, and gives a buffer of its present size that owns the memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_growing_buffer_into_buffer(
    growing: Option<NonNull<cushim_growing_buffer>>,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: C passes a live object, and gives it up.
    make(out, || Ok(unsafe { Box::from_raw(need!(growing).as_ptr()) }.into_buffer()))
}

/// Destroys the buffer. It does not wait, so work on the memory must have finished.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_growing_buffer_destroy(
    growing: Option<Box<cushim_growing_buffer>>,
) -> c_int {
    run(|| growing.map_or(Ok(()), |growing| growing.destroy()))
}
