// What lies at an address.
#ifndef CUDA_SHIM_POINTER_INFO_HPP
#define CUDA_SHIM_POINTER_INFO_HPP

#include "device.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// The kinds of memory that CUDA tells apart.
enum class memory_kind {
    host = CUSHIM_MEMORY_HOST,
    pinned = CUSHIM_MEMORY_PINNED,
    device = CUSHIM_MEMORY_DEVICE,
    managed = CUSHIM_MEMORY_MANAGED,
};

/// Where memory lives.
struct location {
    /// Converts the C API's `cushim_location`.
    explicit location(cushim_location from) noexcept
        : kind(memory_kind(from.kind)), device(from.device) {}

    /// Whether the CPU may touch the memory, as it may every kind but device memory.
    bool is_host_accessible() const noexcept { return kind != memory_kind::device; }

    /// Plain host, pinned, device or managed memory.
    memory_kind kind;
    /// The device that allocated or pinned it, or `cpu` for plain host memory.
    cushim::device device;
};

/// What CUDA knows of an address. Plain host memory is an answer, not an error.
class pointer_info {
public:
    /// Asks about any address, which is not followed. Calls `cushim_pointer_info_of`.
    explicit pointer_info(const void *address, caller at = {})
        : info_(detail::sized_result<cushim_pointer_info>(at, cushim_pointer_info_of, address)) {}

    /// The kind of memory, and its device.
    cushim::location location() const noexcept { return cushim::location(info_.location); }
    /// The start of the allocation, or null if it is not CUDA's.
    void *base() const noexcept { return info_.base; }
    /// The bytes from `base` to the allocation's end.
    size_t size_bytes() const noexcept { return info_.size; }
    /// The address that the host uses, or null.
    void *host_ptr() const noexcept { return info_.host_ptr; }
    /// The address that kernels use, or null.
    void *device_ptr() const noexcept { return info_.device_ptr; }
    /// Whether kernels in `reader`'s primary context may touch the memory.
    /// Calls `cushim_pointer_info_is_accessible_from`.
    bool is_accessible_from(device reader, caller at = {}) const {
        return detail::result<bool>(at, cushim_pointer_info_is_accessible_from, &info_,
                                    reader.ordinal());
    }
    /// Retains the primary context of the memory's device. Calls `cushim_pointer_info_primary_context`.
    [[nodiscard]] context primary_context(caller at = {}) const {
        return context(
            detail::result<cushim_context *>(at, cushim_pointer_info_primary_context, &info_));
    }

private:
    cushim_pointer_info info_;
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
