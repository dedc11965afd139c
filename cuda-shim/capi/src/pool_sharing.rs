//! Sharing a pool, and buffers from it, with other processes on the same machine.

use std::ffi::c_int;

use cuda_shim::bytemuck::cast;
use cuda_shim::{Buffer, IpcPoolMemory, Pool, PoolOptions};

use crate::boundary::{New, Out, answer, make, need};
use crate::descriptor::{self, with_descriptors};
use crate::objects::{cushim_buffer, cushim_context, cushim_pool};
use crate::sized::{self, Growing, switch};

/// How to create a pool.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_pool_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Nonzero allows `cushim_pool_export_fd`.
    pub shareable: u32,
}

// SAFETY: two `u32`s.
unsafe impl Growing for cushim_pool_options {}

/// Names a pool's buffer to a process that has imported the pool, for as long as the buffer lives. Send
/// it as bytes.
#[repr(C)]
pub struct cushim_ipc_pool_memory {
    /// Of no meaning to the caller.
    pub opaque: [u64; 10],
}

const _: () = assert!(size_of::<cushim_ipc_pool_memory>() == size_of::<IpcPoolMemory>());

/// `cushim_pool_create` with options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_pool_with_options(
    context: Option<&cushim_context>,
    options: *const cushim_pool_options,
    out: New<cushim_pool>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes a struct that has its size, or null.
        let given = unsafe { sized::read("options", options) }?;
        let options = switch(PoolOptions::new(), given.shareable, PoolOptions::shareable);
        Pool::with_options(need!(context), options)
    })
}

/// A new file descriptor, which you close, with which another process imports a pool that was created
/// `shareable`. It is closed on `exec`. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_pool_export_fd(pool: Option<&cushim_pool>, out: Out<c_int>) -> c_int {
    answer(out, || {
        let pool = need!(pool);
        with_descriptors!(pool => pool.export_fd().map(descriptor::give))
    })
}

/// Imports another process's pool. It serves `cushim_buffer_import_pooled`, and can't allocate, be trimmed
/// or tell its usage. The descriptor stays yours, and may be closed at once. A pool that is imported already
/// is refused. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_pool_import_fd(
    context: Option<&cushim_context>,
    fd: c_int,
    out: New<cushim_pool>,
) -> c_int {
    make(out, || {
        let context = need!(context);
        // SAFETY: the contract above.
        with_descriptors!(context, fd => unsafe { Pool::import_fd(context, descriptor::borrow(fd)?) })
    })
}

/// A handle with which another process imports this buffer, whose pool has been exported. The processes
/// order their work on the memory after its allocation, and every import is destroyed before this buffer
/// and its pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_export_pooled(
    buffer: Option<&cushim_buffer>,
    out: Out<cushim_ipc_pool_memory>,
) -> c_int {
    answer(out, || {
        // SAFETY: the contract above.
        Ok(cushim_ipc_pool_memory { opaque: cast(unsafe { need!(buffer).export_pooled() }?) })
    })
}

/// Imports another process's buffer from the import of its pool, which it keeps alive. Its work must have
/// finished when it is destroyed. A buffer that is imported already is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_import_pooled(
    pool: Option<&cushim_pool>,
    handle: Option<&cushim_ipc_pool_memory>,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: the exporter's contract.
    make(out, || unsafe { Buffer::import_pooled(need!(pool), &cast(need!(handle).opaque)) })
}
