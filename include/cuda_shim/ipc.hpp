// IPC handles as the driver's own 64 bytes.
#ifndef CUDA_SHIM_IPC_HPP
#define CUDA_SHIM_IPC_HPP

#include "error.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// The bytes of a `CUipcMemHandle` or a `CUipcEventHandle`, which are also those of cudart's handles.
struct ipc_bytes {
    /// Copy them to or from the handle with `memcpy`.
    unsigned char data[64];
};

/// A buffer as the driver names it: by its whole allocation, and a range of bytes in that.
struct ipc_range {
    /// The driver's handle of the whole allocation.
    ipc_bytes allocation;
    /// Where the buffer starts in the allocation. It is zero, unless the buffer was borrowed from
    /// within one. Arrow's wire format has none.
    size_t offset;
    /// The buffer's size in bytes.
    size_t size;
};

/// A buffer's handle as the driver's own bytes, for a process that does not use the shim.
/// Calls `cushim_ipc_memory_size` and `cushim_ipc_memory_to_driver_bytes`.
inline ipc_range to_driver_bytes(const cushim_ipc_memory &handle, caller at = {}) {
    ipc_range range{{}, 0, cushim_ipc_memory_size(&handle)};
    check(cushim_ipc_memory_to_driver_bytes(&handle, range.allocation.data, &range.offset), at);
    return range;
}
/// An event's handle as the driver's own bytes, for a process that does not use the shim.
/// Calls `cushim_ipc_event_to_driver_bytes`.
inline ipc_bytes to_driver_bytes(const cushim_ipc_event &handle, caller at = {}) {
    ipc_bytes bytes{};
    check(cushim_ipc_event_to_driver_bytes(&handle, bytes.data), at);
    return bytes;
}

/// Turns the driver's own bytes into the handle that `buffer::open_ipc` takes.
/// Calls `cushim_ipc_memory_from_driver_bytes`.
inline cushim_ipc_memory ipc_memory_from_driver_bytes(const ipc_range &range, caller at = {}) {
    return detail::result<cushim_ipc_memory>(at, cushim_ipc_memory_from_driver_bytes,
                                             range.allocation.data, range.offset, range.size);
}
/// Turns the driver's own bytes into the handle that `event::open_ipc` takes.
/// Calls `cushim_ipc_event_from_driver_bytes`.
inline cushim_ipc_event ipc_event_from_driver_bytes(const ipc_bytes &bytes, caller at = {}) {
    return detail::result<cushim_ipc_event>(at, cushim_ipc_event_from_driver_bytes, bytes.data);
}

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
