//! Buffers that are allocated in a stream's order, and freed in that order when they are destroyed, so
//! that neither waits for the GPU. Order work on other streams between those two points. A buffer of
//! the per-thread stream may be destroyed on any thread.

use std::ffi::{c_int, c_void};

use cuda_shim::{Buffer, Result};

use crate::boundary::{New, bytes, make, need, run};
use crate::buffer::part;
use crate::objects::{cushim_buffer, cushim_pool, cushim_stream};

/// # Safety
/// `buffer` has just been allocated on `stream`, and is freed in its order.
unsafe fn zeroed(stream: &cushim_stream, mut buffer: cushim_buffer) -> Result<cushim_buffer> {
    // SAFETY: the caller's promise.
    unsafe { stream.fill_async(&mut buffer, 0) }?;
    Ok(buffer)
}

/// Device memory from the device's current pool, with whatever it held before.
///
/// In a capture the memory is the graph's, which allocates it at each launch. If the buffer is destroyed
/// within the capture, the graph frees it too. Otherwise the buffer names what the latest launch allocated,
/// and destroying it frees that: it has no memory before the first launch, and a second launch needs
/// `auto_free_on_launch`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_pooled(
    stream: Option<&cushim_stream>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe { Buffer::pooled(need!(stream), size) })
}

/// `cushim_buffer_pooled` from a given pool, of the stream's context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_pooled_in(
    pool: Option<&cushim_pool>,
    stream: Option<&cushim_stream>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: as `cushim_buffer_pooled`.
    make(out, || unsafe { Buffer::pooled_in(need!(pool), need!(stream), size) })
}

/// `cushim_buffer_pooled`, filled with zeros in the stream's order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_zeros(
    stream: Option<&cushim_stream>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || {
        let stream = need!(stream);
        // SAFETY: as `cushim_buffer_pooled`.
        unsafe { zeroed(stream, Buffer::pooled(stream, size)?) }
    })
}

/// `cushim_buffer_zeros` from a given pool, of the stream's context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_zeros_in(
    pool: Option<&cushim_pool>,
    stream: Option<&cushim_stream>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || {
        let stream = need!(stream);
        // SAFETY: as `cushim_buffer_pooled`.
        unsafe { zeroed(stream, Buffer::pooled_in(need!(pool), stream, size)?) }
    })
}

/// `cushim_buffer_pooled`, holding a copy of `host` that is made as `cushim_buffer_upload_staged_async`
/// makes it. `host` has been read when this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_from_slice_staged(
    stream: Option<&cushim_stream>,
    host: *const c_void,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: C passes that many bytes, and the buffer is freed after the copy, in the same stream's order.
    make(out, || unsafe {
        let (stream, host) = (need!(stream), bytes("host", host, size)?);
        let mut buffer = Buffer::pooled(stream, size)?;
        stream.upload_staged_async(&mut buffer, host)?;
        Ok(buffer)
    })
}

/// `cushim_buffer_pooled`, holding a copy of the `size` bytes at `offset` in a buffer of any kind. They
/// must stay allocated and untouched by the host until the copy has finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_clone_async(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: the contract above, and the clone is freed after the copy, in the same stream's order.
    make(out, || unsafe {
        let (stream, from) = (need!(stream), part("buffer", need!(buffer), offset, size)?);
        let mut clone = Buffer::pooled(stream, size)?;
        stream.copy_async(&mut clone, from)?;
        Ok(clone)
    })
}

/// Chooses the stream, of the buffer's context, in whose order a pool buffer is freed. All work on the
/// buffer must be ordered before the point of `stream` at which it is destroyed. The per-thread stream is
/// the calling thread's. A graph frees the buffer only if that stream is in the capture that allocated it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_free_on(
    buffer: Option<&mut cushim_buffer>,
    stream: Option<&cushim_stream>,
) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { need!(buffer).free_on(need!(stream)) })
}
