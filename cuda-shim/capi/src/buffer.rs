//! Buffers. Sizes and offsets are in bytes, and zero bytes always succeed.

use std::ffi::{c_int, c_void};
use std::ptr;

use cuda_shim::{
    Access, Buffer, Error, Location, MemoryKind, PinnedOptions, Result, View, ViewMut,
};

use crate::boundary::{
    New, Out, bytes, make, need, not_null, refusal, run, unknown, value, value_or,
};
use crate::objects::{cushim_buffer, cushim_context, cushim_stream};
use crate::sized::{self, Growing, switch};

/// Stands for the host where a device's number is expected.
pub const CUSHIM_CPU: c_int = -1;

/// Memory that CUDA knows nothing of: plain host memory, or an address that is not in use.
pub const CUSHIM_MEMORY_HOST: c_int = 0;
/// Page-locked host memory: pinned, mapped or registered.
pub const CUSHIM_MEMORY_PINNED: c_int = 1;
/// Device memory, from a pool or not. It is the one kind that the CPU can't reach.
pub const CUSHIM_MEMORY_DEVICE: c_int = 2;
/// Managed memory, which moves between the host and devices.
pub const CUSHIM_MEMORY_MANAGED: c_int = 3;

/// A device may not touch the memory.
pub const CUSHIM_ACCESS_NONE: c_int = 0;
/// A device may read the memory.
pub const CUSHIM_ACCESS_READ_ONLY: c_int = 1;
/// A device may read and write the memory.
pub const CUSHIM_ACCESS_READ_WRITE: c_int = 2;

/// Where memory lives.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_location {
    /// A `CUSHIM_MEMORY_*`.
    pub kind: c_int,
    /// The device that allocated or pinned it, or `CUSHIM_CPU` for plain host memory.
    pub device: c_int,
}

impl From<Location> for cushim_location {
    #[inline]
    fn from(location: Location) -> Self {
        let kind = match location.kind() {
            MemoryKind::Pinned => CUSHIM_MEMORY_PINNED,
            MemoryKind::Device => CUSHIM_MEMORY_DEVICE,
            MemoryKind::Managed => CUSHIM_MEMORY_MANAGED,
            _ => CUSHIM_MEMORY_HOST,
        };
        Self { kind, device: location.device().map_or(CUSHIM_CPU, |device| device.raw()) }
    }
}

/// How to allocate pinned memory.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_pinned_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Nonzero pins the memory for every context.
    pub portable: u32,
    /// Nonzero gives uncached memory, for data that the host only writes.
    pub write_combined: u32,
    /// Nonzero leaves the memory with whatever it held before, which saves writing all of it once.
    pub unzeroed: u32,
}

// SAFETY: four `u32`s.
unsafe impl Growing for cushim_pinned_options {}

pub(crate) fn access_of(access: c_int) -> Result<Option<Access>> {
    match access {
        CUSHIM_ACCESS_NONE => Ok(None),
        CUSHIM_ACCESS_READ_ONLY => Ok(Some(Access::ReadOnly)),
        CUSHIM_ACCESS_READ_WRITE => Ok(Some(Access::ReadWrite)),
        _ => Err(unknown("access", access, "CUSHIM_ACCESS")),
    }
}

/// `size` bytes at `offset` of the argument called `name`.
#[inline(always)]
pub(crate) fn part<'a>(
    name: &str,
    buffer: &'a cushim_buffer,
    offset: usize,
    size: usize,
) -> Result<View<'a, u8>> {
    #[cold]
    #[inline(never)]
    fn past_the_end(len: usize, offset: usize, size: usize, name: &str) -> Error {
        refusal(format_args!(
            "{size} bytes at offset {offset} run past the end of `{name}`, which has {len} bytes"
        ))
    }
    if offset > buffer.len() || size > buffer.len() - offset {
        return Err(past_the_end(buffer.len(), offset, size, name));
    }
    buffer.slice(offset..)?.slice(..size)
}

/// # Safety
/// Nothing else uses those bytes while the result does.
#[inline(always)]
pub(crate) unsafe fn part_mut<'a>(
    name: &str,
    buffer: &'a cushim_buffer,
    offset: usize,
    size: usize,
) -> Result<ViewMut<'a, u8>> {
    // SAFETY: the caller's promise.
    Ok(unsafe { ViewMut::from_shared(part(name, buffer, offset, size)?) })
}

/// Device memory with whatever it held before.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_device(
    context: Option<&cushim_context>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || Buffer::device(need!(context), size))
}

/// Device memory that holds a copy of `host`, made in `stream`'s order. Waits for the copy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_from_slice(
    stream: Option<&cushim_stream>,
    host: *const c_void,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: C passes that many bytes.
    make(out, || Buffer::from_slice(need!(stream), unsafe { bytes("host", host, size) }?))
}

/// Device memory for `height` rows of `width` bytes, each `*pitch` bytes after the last.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_pitched(
    context: Option<&cushim_context>,
    width: usize,
    height: usize,
    pitch: Out<usize>,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || {
        let pitch = need!(pitch);
        let (buffer, chosen) = Buffer::pitched(need!(context), width, height)?;
        pitch.write(chosen);
        Ok(buffer)
    })
}

/// Zeroed page-locked host memory, which asynchronous copies need in order not to block.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_pinned(
    context: Option<&cushim_context>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || Buffer::pinned(need!(context), size))
}

/// `cushim_buffer_pinned` with options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_pinned_with(
    context: Option<&cushim_context>,
    size: usize,
    options: *const cushim_pinned_options,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes a struct that has its size, or null.
        let given = unsafe { sized::read("options", options) }?;
        let options = switch(PinnedOptions::new(), given.portable, PinnedOptions::portable);
        let options = switch(options, given.write_combined, PinnedOptions::write_combined);
        let options = switch(options, given.unzeroed, PinnedOptions::unzeroed);
        Buffer::pinned_with(need!(context), size, options)
    })
}

/// Zeroed host memory that kernels use in place, through `cushim_buffer_ptr`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_mapped(
    context: Option<&cushim_context>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || Buffer::mapped(need!(context), size))
}

/// Page-locks and maps your own host memory, which outlives the buffer, for every context.
/// `access` is `CUSHIM_ACCESS_READ_WRITE` or `CUSHIM_ACCESS_READ_ONLY`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_register(
    context: Option<&cushim_context>,
    host: *mut c_void,
    size: usize,
    access: c_int,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || {
        let none =
            || refusal(format_args!("`access` is CUSHIM_ACCESS_NONE; allow reading at least"));
        let access = access_of(access)?.ok_or_else(none)?;
        let host = if size == 0 { host } else { not_null("host", host)? };
        // SAFETY: the contract above.
        unsafe { Buffer::register(need!(context), host.cast(), size, access) }
    })
}

/// Zeroed memory that both the host and kernels use, and that the driver moves between them.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_managed(
    context: Option<&cushim_context>,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || Buffer::managed(need!(context), size))
}

/// Destroys the buffer, and releases its memory unless that is borrowed.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_destroy(buffer: Option<Box<cushim_buffer>>) -> c_int {
    run(|| buffer.map_or(Ok(()), |buffer| buffer.destroy()))
}

/// The size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_len(buffer: Option<&cushim_buffer>) -> usize {
    value(|| Ok(need!(buffer).len()))
}

/// The address to give a kernel or a CUDA library, for every kind of buffer. Null for an empty one.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_ptr(buffer: Option<&cushim_buffer>) -> *mut c_void {
    value(|| Ok(need!(buffer).ptr().as_ptr().cast()))
}

/// The address that the CPU uses. It is null for an empty buffer, and null with an error's text
/// for device memory and for memory from before a reset. Without concurrent managed access, touch
/// managed memory only while no library in the process has work on a GPU.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_host_data(buffer: Option<&cushim_buffer>) -> *mut c_void {
    // SAFETY: the contract above.
    value(|| match unsafe { need!(buffer).as_slice_while_idle() }? {
        [] => Ok(ptr::null_mut()),
        // C may write, which the slice's own provenance would not allow.
        data => Ok(ptr::with_exposed_provenance_mut(data.as_ptr().addr())),
    })
}

/// Where the memory lives.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_location(buffer: Option<&cushim_buffer>) -> cushim_location {
    value_or(Location::Cpu, || Ok(need!(buffer).location())).into()
}

/// Whether copies and fills refuse to write the memory.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_is_read_only(buffer: Option<&cushim_buffer>) -> bool {
    value(|| Ok(need!(buffer).is_read_only()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_context(buffer: Option<&cushim_buffer>) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(buffer).context())))
}
