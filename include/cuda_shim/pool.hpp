// Pools, for stream-ordered allocation.
#ifndef CUDA_SHIM_POOL_HPP
#define CUDA_SHIM_POOL_HPP

#include "device.hpp"
#include "handle.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// What a device may do with memory.
enum class access {
    none = CUSHIM_ACCESS_NONE,
    read_only = CUSHIM_ACCESS_READ_ONLY,
    read_write = CUSHIM_ACCESS_READ_WRITE,
};

namespace detail {

/// It gives -1 after a trapped failure, since 0 is a descriptor.
template <class Object>
int exported_fd(caller at, int (*function)(const Object *, int *), Object *object) {
    int fd = -1;
    check(function(object, &fd), at);
    return fd;
}

}  // namespace detail

/// How to create a pool.
class pool_options {
public:
    /// Allows `pool_ref::export_fd`. Sets `cushim_pool_options::shareable`.
    pool_options &shareable() noexcept { return options_.shareable = 1, *this; }

    /// The `cushim_pool_options` that these make, for the C API.
    const cushim_pool_options *get() const noexcept { return &options_; }

private:
    cushim_pool_options options_ = CUSHIM_INIT(cushim_pool_options);
};

/// A pool that something else owns. Its sizes are in bytes.
class pool_ref
    : public detail::handle_ref<cushim_pool, CUmemPoolHandle_st, cushim_pool_raw,
                                cushim_pool_context> {
public:
    using handle_ref::handle_ref;

    /// How many unused bytes the pool keeps at a synchronise. At first it keeps none.
    /// Calls `cushim_pool_release_threshold`.
    uint64_t release_threshold(caller at = {}) const {
        return detail::result<uint64_t>(at, cushim_pool_release_threshold, get());
    }
    /// Sets how many unused bytes the pool keeps at a synchronise. `UINT64_MAX` keeps everything.
    /// Calls `cushim_pool_set_release_threshold`.
    void set_release_threshold(uint64_t bytes, caller at = {}) const {
        check(cushim_pool_set_release_threshold(get(), bytes), at);
    }
    /// Gives unused memory back to the device, keeping at least `keep` bytes. Calls `cushim_pool_trim`.
    void trim(size_t keep, caller at = {}) const { check(cushim_pool_trim(get(), keep), at); }
    /// How much memory the pool holds, and how much of that buffers use. Calls `cushim_pool_usage`.
    cushim_pool_usage_info usage(caller at = {}) const {
        return detail::sized_result<cushim_pool_usage_info>(at, cushim_pool_usage, get());
    }
    /// Sets what another device's kernels may do with the pool's memory.
    /// Calls `cushim_pool_set_access`.
    void set_access(device peer, access allowed, caller at = {}) const {
        check(cushim_pool_set_access(get(), peer.ordinal(), static_cast<int>(allowed)), at);
    }
    /// A new file descriptor, which you close, for another process's `pool::import_fd`.
    /// Calls `cushim_pool_export_fd`.
    [[nodiscard]] int export_fd(caller at = {}) const {
        return detail::exported_fd(at, cushim_pool_export_fd, get());
    }
};

/// A cache of device memory that streams allocate from and free to without waiting.
class pool
    : public detail::handle_owner<pool, pool_ref, cushim_pool_borrow, cushim_pool_adopt,
                                  cushim_pool_into_raw, cushim_pool_destroy, context_ref> {
public:
    using handle_owner::handle_owner;
    /// Creates a pool on the context's device. Calls `cushim_pool_create`.
    explicit pool(context_ref context, caller at = {})
        : handle_owner(detail::result<c_type *>(at, cushim_pool_create, context.get())) {}
    /// Creates a pool with options, such as one that other processes can import.
    /// Calls `cushim_pool_with_options`.
    pool(context_ref context, const pool_options &options, caller at = {})
        : handle_owner(detail::result<c_type *>(at, cushim_pool_with_options, context.get(),
                                                options.get())) {}

    /// The device's default pool, which other libraries share. Calls `cushim_pool_device_default`.
    static pool device_default(context_ref context, caller at = {}) {
        return pool(detail::result<c_type *>(at, cushim_pool_device_default, context.get()));
    }
    /// Imports another process's pool, for `buffer::import_pooled`. The descriptor stays yours.
    /// Calls `cushim_pool_import_fd`.
    static pool import_fd(context_ref context, int fd, caller at = {}) {
        return pool(detail::result<c_type *>(at, cushim_pool_import_fd, context.get(), fd));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
