// Devices.
#ifndef CUDA_SHIM_DEVICE_HPP
#define CUDA_SHIM_DEVICE_HPP

#include "context.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// What a device may lack. `device::supports` asks about one.
enum class feature {
    pools = CUSHIM_FEATURE_POOLS,
    managed_memory = CUSHIM_FEATURE_MANAGED_MEMORY,
    concurrent_managed_access = CUSHIM_FEATURE_CONCURRENT_MANAGED_ACCESS,
    read_only_registration = CUSHIM_FEATURE_READ_ONLY_REGISTRATION,
    pageable_memory_access = CUSHIM_FEATURE_PAGEABLE_MEMORY_ACCESS,
    cooperative_launch = CUSHIM_FEATURE_COOPERATIVE_LAUNCH,
    cluster_launch = CUSHIM_FEATURE_CLUSTER_LAUNCH,
    virtual_memory = CUSHIM_FEATURE_VIRTUAL_MEMORY,
    memory_sharing = CUSHIM_FEATURE_MEMORY_SHARING,
    pool_sharing = CUSHIM_FEATURE_POOL_SHARING,
    tensor_maps = CUSHIM_FEATURE_TENSOR_MAPS,
    green_contexts = CUSHIM_FEATURE_GREEN_CONTEXTS,
    stream_values = CUSHIM_FEATURE_STREAM_VALUES,
};

/// A GPU's architecture, such as 9.0 for an H100.
struct compute_capability {
    /// The 9 of 9.0.
    int major;
    /// The 0 of 9.0.
    int minor;
};

/// A device's name or PCI address.
class device_text {
public:
    /// The text, which lasts as long as this object.
    const char *c_str() const noexcept { return text_; }

private:
    friend class device;
    char text_[CUSHIM_DEVICE_TEXT_SIZE] = {};
};

/// A GPU, by its number. A number that names none fails at its first use.
class device {
public:
    /// The GPU with this number, from 0. It makes no driver call.
    constexpr explicit device(int ordinal) noexcept : ordinal_(ordinal) {}

    /// How many devices this process can see. A machine with none gives an error that says why.
    /// Calls `cushim_device_count`.
    static int count(caller at = {}) { return detail::result<int>(at, cushim_device_count); }

    /// The device's number, which is how the C API names it.
    constexpr int ordinal() const noexcept { return ordinal_; }
    /// The product name. Calls `cushim_device_name`.
    device_text name(caller at = {}) const { return text(cushim_device_name, at); }
    /// The PCI address, as "domain:bus:device.function". Calls `cushim_device_pci_bus_id`.
    device_text pci_bus_id(caller at = {}) const { return text(cushim_device_pci_bus_id, at); }
    /// The identifier that is the same in every process; under MIG, the instance's.
    /// Calls `cushim_device_uuid`.
    cushim_uuid uuid(caller at = {}) const {
        return detail::result<cushim_uuid>(at, cushim_device_uuid, ordinal_);
    }
    /// The device's architecture, such as 9.0. Calls `cushim_device_compute_capability`.
    cushim::compute_capability compute_capability(caller at = {}) const {
        cushim::compute_capability found{};
        check(cushim_device_compute_capability(ordinal_, &found.major, &found.minor), at);
        return found;
    }
    /// The value of any `CUdevice_attribute`. Calls `cushim_device_attribute`.
    int attribute(int which, caller at = {}) const {
        return detail::result<int>(at, cushim_device_attribute, ordinal_, which);
    }
    /// Whether the device and its driver have a feature. Calls `cushim_device_supports`.
    bool supports(feature wanted, caller at = {}) const {
        return detail::result<bool>(at, cushim_device_supports, ordinal_, static_cast<int>(wanted));
    }
    /// Whether this device's kernels can be given access to `peer`'s memory.
    /// Calls `cushim_device_can_access_peer`.
    bool can_access_peer(device peer, caller at = {}) const {
        return detail::result<bool>(at, cushim_device_can_access_peer, ordinal_, peer.ordinal_);
    }
    /// The device's memory, in bytes. Calls `cushim_device_total_memory`.
    size_t total_memory(caller at = {}) const {
        return detail::result<size_t>(at, cushim_device_total_memory, ordinal_);
    }
    /// The memory that is free now, in bytes. This is slow unless the primary context is held.
    /// Calls `cushim_device_free_memory`.
    size_t free_memory(caller at = {}) const {
        return detail::result<size_t>(at, cushim_device_free_memory, ordinal_);
    }
    /// Gives back the memory that is kept for graphs' allocations, and that none is using.
    /// Calls `cushim_device_trim_graph_memory`.
    void trim_graph_memory(caller at = {}) const {
        check(cushim_device_trim_graph_memory(ordinal_), at);
    }

    /// Retains the context that cudart, cuBLAS and PyTorch use, without making it current.
    /// Calls `cushim_device_primary_context`.
    [[nodiscard]] context primary_context(caller at = {}) const {
        return context(detail::result<cushim_context *>(at, cushim_device_primary_context, ordinal_));
    }
    /// Whether the primary context exists now, and its flags.
    /// Calls `cushim_device_primary_context_state`.
    cushim_context_state primary_context_state(caller at = {}) const {
        return detail::sized_result<cushim_context_state>(at, cushim_device_primary_context_state,
                                                          ordinal_);
    }
    /// Sets the primary context's `CUctx_flags`, for every library in the process.
    /// Calls `cushim_device_set_primary_context_flags`.
    void set_primary_context_flags(uint32_t flags, caller at = {}) const {
        check(cushim_device_set_primary_context_flags(ordinal_, flags), at);
    }
    /// Destroys everything in the primary context. Older objects then give `CUSHIM_ERROR_RESET`, and
    /// what their `host_data` gave is unmapped. Calls `cushim_device_reset`.
    void reset(caller at = {}) const { check(cushim_device_reset(ordinal_), at); }

    /// Whether both have the same number.
    friend constexpr bool operator==(device a, device b) noexcept { return a.ordinal_ == b.ordinal_; }
    /// Whether their numbers differ.
    friend constexpr bool operator!=(device a, device b) noexcept { return !(a == b); }

private:
    device_text text(int (*function)(int, size_t, char *), caller at) const {
        device_text found;
        check(function(ordinal_, sizeof found.text_, found.text_), at);
        return found;
    }

    int ordinal_;
};

/// Stands for the host in prefetches, advice and locations.
inline constexpr device cpu{CUSHIM_CPU};

inline device context_ref::device() const noexcept {
    return cushim::device(cushim_context_device(get()));
}

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
