//! Copies. Each runs in the stream's order. One without `_async` then waits; with it, both sides
//! must stay allocated and untouched by the host until the copy has finished, and plain host
//! memory may make it block.

use std::ffi::{c_int, c_void};

use cuda_shim::{Rectangle, Result, View, ViewMut};

use crate::boundary::{bytes, need, null, run};
use crate::buffer::{part, part_mut};
use crate::objects::{cushim_buffer, cushim_stream};

/// The shape of a 2D copy, in bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct cushim_rectangle {
    /// The bytes to copy from each row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
    /// From the start of one row of the destination to the next.
    pub to_pitch: usize,
    /// From the start of one row of the source to the next.
    pub from_pitch: usize,
}

impl From<&cushim_rectangle> for Rectangle {
    fn from(&cushim_rectangle { width, height, to_pitch, from_pitch }: &cushim_rectangle) -> Self {
        Self { width, height, to_pitch, from_pitch }
    }
}

/// # Safety
/// Unless it is null, `start` points to `size` bytes that last for `'a`.
#[inline(always)]
unsafe fn host_view<'a>(start: *const c_void, size: usize) -> Result<View<'a, u8>> {
    if start.is_null() && size != 0 {
        return Err(null("host"));
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { View::from_host_ptr(start.cast(), size) })
}

/// # Safety
/// As [`host_view`], and nothing else uses the bytes.
#[inline(always)]
unsafe fn host_view_mut<'a>(start: *mut c_void, size: usize) -> Result<ViewMut<'a, u8>> {
    // SAFETY: the caller's promise.
    unsafe { host_view(start, size).map(|_| ViewMut::from_host_ptr(start.cast(), size)) }
}

/// All of a buffer from `offset` on.
pub(crate) fn rest<'a>(
    name: &str,
    buffer: &'a cushim_buffer,
    offset: usize,
) -> Result<View<'a, u8>> {
    part(name, buffer, offset, buffer.len().saturating_sub(offset))
}

/// The shape of a 2D copy between bare pointers, which may be null only if it is empty.
pub(crate) fn bare_shape(
    to: *mut c_void,
    from: *const c_void,
    shape: Option<&cushim_rectangle>,
) -> Result<Rectangle> {
    let shape = need!(shape);
    require_addresses(to, from, shape.width.min(shape.height))?;
    Ok(shape.into())
}

pub(crate) fn require_addresses(to: *mut c_void, from: *const c_void, size: usize) -> Result<()> {
    match (to.is_null(), from.is_null()) {
        (true, _) if size != 0 => Err(null("to")),
        (_, true) if size != 0 => Err(null("from")),
        _ => Ok(()),
    }
}

/// Copies between buffers of any two kinds, on any devices. Ranges that overlap are refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy(
    stream: Option<&cushim_stream>,
    to: Option<&cushim_buffer>,
    to_offset: usize,
    from: Option<&cushim_buffer>,
    from_offset: usize,
    size: usize,
) -> c_int {
    // SAFETY: C orders its uses of the bytes.
    run(|| unsafe {
        let to = part_mut("to", need!(to), to_offset, size)?;
        need!(stream).copy(to, part("from", need!(from), from_offset, size)?)
    })
}

/// Copies `size` bytes from `host` to `offset` in the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_upload(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *const c_void,
    size: usize,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of both sides.
    run(|| unsafe {
        let to = part_mut("buffer", need!(buffer), offset, size)?;
        need!(stream).copy(to, host_view(host, size)?)
    })
}

/// Copies `size` bytes from `offset` in the buffer to `host`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_download(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *mut c_void,
    size: usize,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of both sides.
    run(|| unsafe {
        let from = part("buffer", need!(buffer), offset, size)?;
        need!(stream).copy(host_view_mut(host, size)?, from)
    })
}

/// Copies a rectangle between buffers of any two kinds. The offsets are those of its corner.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy_2d(
    stream: Option<&cushim_stream>,
    to: Option<&cushim_buffer>,
    to_offset: usize,
    from: Option<&cushim_buffer>,
    from_offset: usize,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    // SAFETY: C orders its uses of the rectangles, which are all that the copy touches.
    run(|| unsafe {
        let to = ViewMut::from_shared(rest("to", need!(to), to_offset)?);
        need!(stream).copy_2d(to, rest("from", need!(from), from_offset)?, need!(shape).into())
    })
}

/// Copies a rectangle from the `host_size` bytes at `host` to `offset` in the buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_upload_2d(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *const c_void,
    host_size: usize,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of the rectangles.
    run(|| unsafe {
        let to = ViewMut::from_shared(rest("buffer", need!(buffer), offset)?);
        need!(stream).copy_2d(to, host_view(host, host_size)?, need!(shape).into())
    })
}

/// Copies a rectangle from `offset` in the buffer into the `host_size` bytes at `host`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_download_2d(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *mut c_void,
    host_size: usize,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of the rectangles.
    run(|| unsafe {
        let from = rest("buffer", need!(buffer), offset)?;
        need!(stream).copy_2d(host_view_mut(host, host_size)?, from, need!(shape).into())
    })
}

/// Copies from the host to a bare device or managed pointer. A host address as `to`, swapped
/// arguments, a freed pointer and a range past the end are refused, and nothing is written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_upload_raw(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        require_addresses(to, from, size)?;
        // SAFETY: C passes that many bytes on each side, and orders its uses of them.
        unsafe { need!(stream).upload_raw(to, from, size) }
    })
}

/// Copies from a bare device or managed pointer to the host, with the checks of an upload.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_download_raw(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        require_addresses(to, from, size)?;
        // SAFETY: C passes that many bytes on each side, and orders its uses of them.
        unsafe { need!(stream).download_raw(to, from, size) }
    })
}

/// Copies between bare pointers of any two kinds. Overlap and a range past the end of a CUDA
/// allocation are refused. Two host addresses are not, so prefer a directional call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy_raw(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        require_addresses(to, from, size)?;
        // SAFETY: C passes that many bytes on each side, and orders its uses of them.
        unsafe { need!(stream).copy_raw(to, from, size) }
    })
}

/// Copies a rectangle between bare pointers of any two kinds, which point to its corners. It has
/// the checks of `cushim_stream_copy_raw`, and refuses a pitch that is less than the width.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy_2d_raw(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    run(|| {
        let shape = bare_shape(to, from, shape)?;
        // SAFETY: C passes such a rectangle on each side, and orders its uses of them.
        unsafe { need!(stream).copy_2d_raw(to, from, shape) }
    })
}

/// `cushim_stream_copy` without the wait. Hot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy_async(
    stream: Option<&cushim_stream>,
    to: Option<&cushim_buffer>,
    to_offset: usize,
    from: Option<&cushim_buffer>,
    from_offset: usize,
    size: usize,
) -> c_int {
    // SAFETY: C orders its uses of the bytes.
    run(|| unsafe {
        let to = part_mut("to", need!(to), to_offset, size)?;
        need!(stream).copy_async(to, part("from", need!(from), from_offset, size)?)
    })
}

/// `cushim_buffer_upload` without the wait. Hot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_upload_async(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *const c_void,
    size: usize,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of both sides.
    run(|| unsafe {
        let to = part_mut("buffer", need!(buffer), offset, size)?;
        need!(stream).copy_async(to, host_view(host, size)?)
    })
}

/// An upload to device or managed memory that does not wait for the GPU, whatever memory `host` is. That
/// has been read when this returns, since it is copied to pinned memory that the context keeps. Once 64 MiB
/// of a context's uploads are queued, it waits for this stream's earliest. In a capture, each launch of the
/// graph uploads what `host` holds now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_upload_staged_async(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *const c_void,
    size: usize,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of the buffer.
    run(|| unsafe {
        let to = part_mut("buffer", need!(buffer), offset, size)?;
        need!(stream).upload_staged_async(to, bytes("host", host, size)?)
    })
}

/// `cushim_buffer_download` without the wait. Hot.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_download_async(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *mut c_void,
    size: usize,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of both sides.
    run(|| unsafe {
        let from = part("buffer", need!(buffer), offset, size)?;
        need!(stream).copy_async(host_view_mut(host, size)?, from)
    })
}

/// `cushim_stream_copy_2d` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy_2d_async(
    stream: Option<&cushim_stream>,
    to: Option<&cushim_buffer>,
    to_offset: usize,
    from: Option<&cushim_buffer>,
    from_offset: usize,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    // SAFETY: C orders its uses of the rectangles, which are all that the copy touches.
    run(|| unsafe {
        let to = ViewMut::from_shared(rest("to", need!(to), to_offset)?);
        need!(stream).copy_2d_async(
            to,
            rest("from", need!(from), from_offset)?,
            need!(shape).into(),
        )
    })
}

/// `cushim_buffer_upload_2d` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_upload_2d_async(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *const c_void,
    host_size: usize,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of the rectangles.
    run(|| unsafe {
        let to = ViewMut::from_shared(rest("buffer", need!(buffer), offset)?);
        need!(stream).copy_2d_async(to, host_view(host, host_size)?, need!(shape).into())
    })
}

/// `cushim_buffer_download_2d` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_download_2d_async(
    buffer: Option<&cushim_buffer>,
    stream: Option<&cushim_stream>,
    offset: usize,
    host: *mut c_void,
    host_size: usize,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    // SAFETY: C passes that many bytes, and orders its uses of the rectangles.
    run(|| unsafe {
        let from = rest("buffer", need!(buffer), offset)?;
        need!(stream).copy_2d_async(host_view_mut(host, host_size)?, from, need!(shape).into())
    })
}

/// `cushim_stream_upload_raw` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_upload_raw_async(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        require_addresses(to, from, size)?;
        // SAFETY: C passes that many bytes on each side, and orders its uses of them.
        unsafe { need!(stream).upload_raw_async(to, from, size) }
    })
}

/// `cushim_stream_download_raw` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_download_raw_async(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        require_addresses(to, from, size)?;
        // SAFETY: C passes that many bytes on each side, and orders its uses of them.
        unsafe { need!(stream).download_raw_async(to, from, size) }
    })
}

/// `cushim_stream_copy_raw` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy_raw_async(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    size: usize,
) -> c_int {
    run(|| {
        require_addresses(to, from, size)?;
        // SAFETY: C passes that many bytes on each side, and orders its uses of them.
        unsafe { need!(stream).copy_raw_async(to, from, size) }
    })
}

/// `cushim_stream_copy_2d_raw` without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_copy_2d_raw_async(
    stream: Option<&cushim_stream>,
    to: *mut c_void,
    from: *const c_void,
    shape: Option<&cushim_rectangle>,
) -> c_int {
    run(|| {
        let shape = bare_shape(to, from, shape)?;
        // SAFETY: C passes such a rectangle on each side, and orders its uses of them.
        unsafe { need!(stream).copy_2d_raw_async(to, from, shape) }
    })
}
