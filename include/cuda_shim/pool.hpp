// Pools, for stream-ordered allocation.
#ifndef CUDA_SHIM_POOL_HPP
#define CUDA_SHIM_POOL_HPP

#include "device.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// What a device may do with memory.
enum class access {
    none = CUSHIM_ACCESS_NONE,
    read_only = CUSHIM_ACCESS_READ_ONLY,
    read_write = CUSHIM_ACCESS_READ_WRITE,
};

/// A pool that something else owns. Its sizes are in bytes.
class pool_ref : public detail::ref<cushim_pool> {
public:
    using ref::ref;

    CUmemPoolHandle_st *raw() const noexcept { return cushim_pool_raw(get()); }
    context_ref context() const noexcept { return context_ref(cushim_pool_context(get())); }

    /// How much the pool keeps at a synchronise. At first it keeps nothing.
    uint64_t release_threshold(caller at = {}) const {
        return detail::result<uint64_t>(at, cushim_pool_release_threshold, get());
    }
    /// `UINT64_MAX` keeps everything.
    void set_release_threshold(uint64_t bytes, caller at = {}) const {
        check(cushim_pool_set_release_threshold(get(), bytes), at);
    }
    /// Gives unused memory back to the device, keeping at least `keep` bytes.
    void trim(size_t keep, caller at = {}) const { check(cushim_pool_trim(get(), keep), at); }
    cushim_pool_usage_info usage(caller at = {}) const {
        return detail::sized_result<cushim_pool_usage_info>(at, cushim_pool_usage, get());
    }
    /// Sets what another device's kernels may do with the pool's memory.
    void set_access(device peer, access allowed, caller at = {}) const {
        check(cushim_pool_set_access(get(), peer.ordinal(), static_cast<int>(allowed)), at);
    }
};

/// A cache of device memory that streams allocate from and free to without waiting.
class pool : public detail::owner<pool_ref, cushim_pool_destroy> {
public:
    using owner::owner;
    explicit pool(context_ref context, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_pool_create, context.get())) {}

    /// The device's default pool, which other libraries share.
    static pool device_default(context_ref context, caller at = {}) {
        return pool(detail::result<c_type *>(at, cushim_pool_device_default, context.get()));
    }
    /// Other code's pool, which outlives the result.
    static pool borrow(context_ref context, CUmemPoolHandle_st *raw, caller at = {}) {
        return pool(detail::result<c_type *>(at, cushim_pool_borrow, context.get(), raw));
    }
    /// A pool that nobody else then destroys.
    static pool adopt(context_ref context, CUmemPoolHandle_st *raw, caller at = {}) {
        return pool(detail::result<c_type *>(at, cushim_pool_adopt, context.get(), raw));
    }
    released<CUmemPoolHandle_st> into_raw(caller at = {}) && {
        return detail::into_raw(cushim_pool_into_raw, release(), at);
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
