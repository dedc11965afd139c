//! Sharing device memory and events with other processes on the same machine.

use std::ffi::{c_int, c_void};

use cuda_shim::bytemuck::cast;
use cuda_shim::{Buffer, Event, IpcEvent, IpcMemory, Result};

use crate::boundary::{New, Out, answer, make, need, not_null, run, value};
use crate::objects::{cushim_buffer, cushim_context, cushim_event};

/// Names a buffer to another process, for as long as the buffer lives. Send it as bytes.
#[repr(C)]
pub struct cushim_ipc_memory {
    /// Of no meaning to the caller.
    pub opaque: [u64; 10],
}

/// Names an event to another process, for as long as the event lives. Send it as bytes.
#[repr(C)]
pub struct cushim_ipc_event {
    /// Of no meaning to the caller.
    pub opaque: [u64; 8],
}

const _: () = assert!(size_of::<cushim_ipc_memory>() == size_of::<IpcMemory>());
const _: () = assert!(size_of::<cushim_ipc_event>() == size_of::<IpcEvent>());

/// A handle with which another process opens this device memory. Pool memory is refused. The buffer
/// must outlive every opening, and the processes order their work on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_export_ipc(
    buffer: Option<&cushim_buffer>,
    out: Out<cushim_ipc_memory>,
) -> c_int {
    // SAFETY: the contract above.
    answer(out, || Ok(cushim_ipc_memory { opaque: cast(unsafe { need!(buffer).export_ipc() }?) }))
}

/// Opens another process's buffer, until the result is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_buffer_open_ipc(
    context: Option<&cushim_context>,
    handle: Option<&cushim_ipc_memory>,
    out: New<cushim_buffer>,
) -> c_int {
    // SAFETY: the exporter's contract.
    make(out, || unsafe { Buffer::open_ipc(need!(context), &cast(need!(handle).opaque)) })
}

/// A handle with which another process opens this event, which was created `interprocess`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_event_export_ipc(
    event: Option<&cushim_event>,
    out: Out<cushim_ipc_event>,
) -> c_int {
    answer(out, || Ok(cushim_ipc_event { opaque: cast(need!(event).export_ipc()?) }))
}

/// Opens another process's event, which outlives the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_event_open_ipc(
    context: Option<&cushim_context>,
    handle: Option<&cushim_ipc_event>,
    out: New<cushim_event>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe { Event::open_ipc(need!(context), &cast(need!(handle).opaque)) })
}

/// Names `size` bytes, from `offset` on, of the allocation that the 64 `bytes` of a `CUipcMemHandle` or a
/// `cudaIpcMemHandle_t` name. Arrow's wire format has those bytes and the size, and no offset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_ipc_memory_from_driver_bytes(
    bytes: *const c_void,
    offset: usize,
    size: usize,
    out: Out<cushim_ipc_memory>,
) -> c_int {
    answer(out, || {
        // SAFETY: C passes 64 bytes.
        let bytes = unsafe { driver_bytes(bytes.cast_mut())?.read() };
        Ok(cushim_ipc_memory { opaque: cast(IpcMemory::from_driver_bytes(bytes, offset, size)) })
    })
}

/// Writes the driver's own 64 `bytes`, which name a whole allocation, and the buffer's offset in that. The
/// offset is zero unless the buffer was borrowed from within an allocation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_ipc_memory_to_driver_bytes(
    handle: Option<&cushim_ipc_memory>,
    bytes: *mut c_void,
    offset: Out<usize>,
) -> c_int {
    run(|| {
        let (memory, offset) = (cast::<_, IpcMemory>(need!(handle).opaque), need!(offset));
        let (given, at) = memory.to_driver_bytes();
        // SAFETY: C passes room for 64 bytes.
        unsafe { driver_bytes(bytes)?.write(given) };
        offset.write(at);
        Ok(())
    })
}

/// The size in bytes of the buffer that the handle names.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_ipc_memory_size(handle: Option<&cushim_ipc_memory>) -> usize {
    value(|| Ok(cast::<_, IpcMemory>(need!(handle).opaque).size()))
}

/// The event that the 64 `bytes` of a `CUipcEventHandle` or a `cudaIpcEventHandle_t` name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_ipc_event_from_driver_bytes(
    bytes: *const c_void,
    out: Out<cushim_ipc_event>,
) -> c_int {
    answer(out, || {
        // SAFETY: C passes 64 bytes.
        let bytes = unsafe { driver_bytes(bytes.cast_mut())?.read() };
        Ok(cushim_ipc_event { opaque: cast(IpcEvent::from_driver_bytes(bytes)) })
    })
}

/// Writes the driver's own 64 `bytes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_ipc_event_to_driver_bytes(
    handle: Option<&cushim_ipc_event>,
    bytes: *mut c_void,
) -> c_int {
    run(|| {
        let event = cast::<_, IpcEvent>(need!(handle).opaque);
        // SAFETY: C passes room for 64 bytes.
        unsafe { driver_bytes(bytes)?.write(event.to_driver_bytes()) };
        Ok(())
    })
}

fn driver_bytes(bytes: *mut c_void) -> Result<*mut [u8; 64]> {
    not_null("bytes", bytes.cast())
}
