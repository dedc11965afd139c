// Devices.
#ifndef CUDA_SHIM_DEVICE_HPP
#define CUDA_SHIM_DEVICE_HPP

#include "context.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// What a device may lack.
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

struct compute_capability {
    int major, minor;
};

/// A device's name or PCI address.
class device_text {
public:
    const char *c_str() const noexcept { return text_; }

private:
    friend class device;
    char text_[CUSHIM_DEVICE_TEXT_SIZE] = {};
};

/// A GPU, by its number. A number that names none fails at its first use.
class device {
public:
    constexpr explicit device(int ordinal) noexcept : ordinal_(ordinal) {}

    /// How many devices this process can see. A machine with none gives an error that says why.
    static int count(caller at = {}) { return detail::result<int>(at, cushim_device_count); }

    constexpr int ordinal() const noexcept { return ordinal_; }
    device_text name(caller at = {}) const { return text(cushim_device_name, at); }
    device_text pci_bus_id(caller at = {}) const { return text(cushim_device_pci_bus_id, at); }
    cushim_uuid uuid(caller at = {}) const {
        return detail::result<cushim_uuid>(at, cushim_device_uuid, ordinal_);
    }
    cushim::compute_capability compute_capability(caller at = {}) const {
        cushim::compute_capability found{};
        check(cushim_device_compute_capability(ordinal_, &found.major, &found.minor), at);
        return found;
    }
    /// Any `CUdevice_attribute`.
    int attribute(int which, caller at = {}) const {
        return detail::result<int>(at, cushim_device_attribute, ordinal_, which);
    }
    bool supports(feature wanted, caller at = {}) const {
        return detail::result<bool>(at, cushim_device_supports, ordinal_, static_cast<int>(wanted));
    }
    bool can_access_peer(device peer, caller at = {}) const {
        return detail::result<bool>(at, cushim_device_can_access_peer, ordinal_, peer.ordinal_);
    }
    /// In bytes.
    size_t total_memory(caller at = {}) const {
        return detail::result<size_t>(at, cushim_device_total_memory, ordinal_);
    }
    /// In bytes. This is slow unless the primary context is held.
    size_t free_memory(caller at = {}) const {
        return detail::result<size_t>(at, cushim_device_free_memory, ordinal_);
    }
    /// Gives back the memory that is kept for graphs' allocations, and that none is using.
    void trim_graph_memory(caller at = {}) const {
        check(cushim_device_trim_graph_memory(ordinal_), at);
    }

    /// Retains the context that cudart, cuBLAS and PyTorch use, without making it current.
    [[nodiscard]] context primary_context(caller at = {}) const {
        return context(detail::result<cushim_context *>(at, cushim_device_primary_context, ordinal_));
    }
    cushim_context_state primary_context_state(caller at = {}) const {
        return detail::sized_result<cushim_context_state>(at, cushim_device_primary_context_state,
                                                          ordinal_);
    }
    /// Sets the `CUctx_flags`, for every library in the process.
    void set_primary_context_flags(uint32_t flags, caller at = {}) const {
        check(cushim_device_set_primary_context_flags(ordinal_, flags), at);
    }
    /// Destroys everything in the primary context. Older objects then give `CUSHIM_ERROR_RESET`,
    /// and what their `host_data` gave is unmapped.
    void reset(caller at = {}) const { check(cushim_device_reset(ordinal_), at); }

    friend constexpr bool operator==(device a, device b) noexcept { return a.ordinal_ == b.ordinal_; }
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
