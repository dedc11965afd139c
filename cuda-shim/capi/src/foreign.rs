//! Buffers over memory that other code allocated, and the way back.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use cuda_shim::{Allocator, Buffer, RawParts};

use crate::boundary::{New, Out, give_up, make, need, not_null, run, unknown, value};
use crate::objects::{cushim_buffer, cushim_context};
use crate::release::{cushim_release, hand_over};

/// Other code's memory, or a module's variable: the buffer frees nothing.
pub const CUSHIM_ALLOCATOR_FOREIGN: c_int = 0;
/// `cuMemAlloc` or `cudaMalloc`.
pub const CUSHIM_ALLOCATOR_DEVICE: c_int = 1;
/// `cuMemAllocAsync` or `cudaMallocAsync`.
pub const CUSHIM_ALLOCATOR_POOL: c_int = 2;
/// `cuMemHostAlloc` or `cudaHostAlloc`.
pub const CUSHIM_ALLOCATOR_PINNED: c_int = 3;
/// `cuMemHostRegister` or `cudaHostRegister`.
pub const CUSHIM_ALLOCATOR_REGISTERED: c_int = 4;
/// `cuMemAllocManaged` or `cudaMallocManaged`.
pub const CUSHIM_ALLOCATOR_MANAGED: c_int = 5;
/// `cuIpcOpenMemHandle` or `cudaIpcOpenMemHandle`.
pub const CUSHIM_ALLOCATOR_IPC: c_int = 6;
/// `cuMemMap`, for a growing buffer. It can't be adopted.
pub const CUSHIM_ALLOCATOR_VIRTUAL: c_int = 7;
/// `cuMemPoolImportPointer`.
pub const CUSHIM_ALLOCATOR_IMPORTED_POOL: c_int = 8;

const ALLOCATORS: [(c_int, Allocator); 9] = [
    (CUSHIM_ALLOCATOR_FOREIGN, Allocator::Foreign),
    (CUSHIM_ALLOCATOR_DEVICE, Allocator::Device),
    (CUSHIM_ALLOCATOR_POOL, Allocator::Pool),
    (CUSHIM_ALLOCATOR_PINNED, Allocator::Pinned),
    (CUSHIM_ALLOCATOR_REGISTERED, Allocator::Registered),
    (CUSHIM_ALLOCATOR_MANAGED, Allocator::Managed),
    (CUSHIM_ALLOCATOR_IPC, Allocator::Ipc),
    (CUSHIM_ALLOCATOR_VIRTUAL, Allocator::Virtual),
    (CUSHIM_ALLOCATOR_IMPORTED_POOL, Allocator::ImportedPool),
];

/// Borrows CUDA memory of any kind, which outlives the buffer and its work. Its location and
/// context are found from the pointer, and the range is checked. Plain host memory is refused. Mapped
/// memory may span mappings and reservations that lie side by side. Memory that a graph allocates can be
/// borrowed during its capture; if several devices are in use, its context must then be current.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_borrow(
    start: *mut c_void,
    size: usize,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe { Buffer::borrow_raw(not_null("start", start)?.cast(), size) })
}

/// Adopts a whole allocation of `context` from a `CUSHIM_ALLOCATOR_*`, which nobody else then
/// releases. The kind and the range are checked. Pool memory is freed at once when the buffer is
/// destroyed, unless `cushim_buffer_free_on` gives it a stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_adopt(
    context: Option<&cushim_context>,
    start: *mut c_void,
    size: usize,
    allocator: c_int,
    out: New<cushim_buffer>,
) -> c_int {
    make(out, || {
        let Some(&(_, allocator)) = ALLOCATORS.iter().find(|(code, _)| *code == allocator) else {
            return Err(unknown("allocator", allocator, "CUSHIM_ALLOCATOR"));
        };
        let start = if size == 0 { start } else { not_null("start", start)? }.cast();
        let parts = RawParts::new(start, size, allocator, need!(context).clone());
        // SAFETY: the contract above.
        unsafe { Buffer::from_raw_parts(parts) }
    })
}

/// Frees the object and gives up the memory, which the caller then releases as
/// `cushim_buffer_allocator` said. It is valid while the context in `out` is held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_into_raw(
    buffer: Option<NonNull<cushim_buffer>>,
    raw: Out<*mut c_void>,
    out: New<cushim_context>,
) -> c_int {
    let into_raw = |buffer: cushim_buffer| {
        let parts = buffer.into_raw_parts();
        (parts.start.cast(), parts.context)
    };
    // SAFETY: C passes a live object, and gives it up.
    make(out, || unsafe { give_up(need!(buffer), into_raw, raw) })
}

/// The `CUSHIM_ALLOCATOR_*` that the memory came from.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_allocator(buffer: Option<&cushim_buffer>) -> c_int {
    value(|| {
        let allocator = need!(buffer).allocator();
        let found = ALLOCATORS.iter().find(|(_, known)| *known == allocator);
        Ok(found.expect("every allocator has a constant").0)
    })
}

/// Makes a borrowed buffer call `release` once, when it is destroyed. A buffer that owns its memory
/// or has such a function already is refused, and `release` is then never called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_keep_alive(
    buffer: Option<&mut cushim_buffer>,
    release: cushim_release,
    user_data: *mut c_void,
) -> c_int {
    run(|| {
        let (release, buffer) = (Some(need!(release)), need!(buffer));
        // SAFETY: C passes a function that takes its data, on any thread.
        unsafe { hand_over(release, user_data, |keeper| buffer.keep_alive(Box::new(keeper))) }
    })
}

/// Makes copies and fills refuse to write the buffer from now on.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_into_read_only(buffer: Option<&mut cushim_buffer>) -> c_int {
    run(|| {
        let buffer = need!(buffer);
        // SAFETY: the value goes straight back, and `into_read_only` can't panic.
        unsafe { ptr::write(buffer, ptr::read(buffer).into_read_only()) };
        Ok(())
    })
}
