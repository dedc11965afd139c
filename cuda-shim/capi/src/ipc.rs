//! Sharing device memory and events with other processes on the same machine.

use std::ffi::c_int;

use cuda_shim::bytemuck::cast;
use cuda_shim::{Buffer, Event, IpcEvent, IpcMemory};

use crate::boundary::{New, Out, answer, make, need};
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
