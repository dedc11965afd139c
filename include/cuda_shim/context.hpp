// The driver, and contexts.
#ifndef CUDA_SHIM_CONTEXT_HPP
#define CUDA_SHIM_CONTEXT_HPP

#include "owner.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

class device;

/// The version of the library that is running, in the form of `CUSHIM_VERSION`.
inline uint32_t version() noexcept { return cushim_version(); }

/// Loads and initialises the driver. Calls that need it do this themselves.
inline void init(caller at = {}) { check(cushim_init(), at); }

/// The newest CUDA version that the driver supports, as `1000 * major + 10 * minor`.
inline uint32_t driver_version(caller at = {}) {
    return detail::result<uint32_t>(at, cushim_driver_version);
}

/// A driver function that the shim does not wrap, by its name in CUDA 13. With a cuda.h, which may
/// mean another form by that name, use `CUSHIM_DRIVER_SYMBOL`.
template <class Function>
Function *driver_symbol(const char *name, caller at = {}) {
    return reinterpret_cast<Function *>(detail::result<void *>(at, cushim_driver_symbol, name));
}

/// The driver's symbol that is exported as exactly `name`, such as "cuCtxCreate_v2".
template <class Function>
Function *driver_symbol_exact(const char *name, caller at = {}) {
    return reinterpret_cast<Function *>(detail::result<void *>(at, cushim_driver_symbol_exact, name));
}

/// The priorities that a stream may have. The most urgent is the lowest number.
struct priority_range {
    int most_urgent, least_urgent;
};

/// A preference for how fast memory is split between the L1 cache and shared memory.
enum class cache_config {
    no_preference = CUSHIM_CACHE_CONFIG_NO_PREFERENCE,
    prefer_shared = CUSHIM_CACHE_CONFIG_PREFER_SHARED,
    prefer_l1 = CUSHIM_CACHE_CONFIG_PREFER_L1,
    prefer_equal = CUSHIM_CACHE_CONFIG_PREFER_EQUAL,
};

/// Keeps a context current on this thread until the end of the scope.
class [[nodiscard]] context_guard {
public:
    context_guard(const context_guard &) = delete;
    context_guard &operator=(const context_guard &) = delete;
    ~context_guard() { cushim_context_guard_pop(guard_); }

    /// Restores the earlier context now and, unlike the destructor, reports a failure.
    void pop(caller at = {}) {
        cushim_context_guard *guard = guard_;
        guard_ = nullptr;
        check(cushim_context_guard_pop(guard), at);
    }

private:
    friend class context_ref;
    explicit context_guard(cushim_context_guard *guard) noexcept : guard_(guard) {}

    cushim_context_guard *guard_;
};

/// A context that something else keeps alive.
class context_ref : public detail::ref<cushim_context> {
public:
    using ref::ref;

    CUctx_st *raw() const noexcept { return cushim_context_raw(get()); }
    inline cushim::device device() const noexcept;

    /// Makes this the thread's current context. Only raw calls and other libraries need that.
    void bind(caller at = {}) const { check(cushim_context_bind(get()), at); }
    /// `bind`, until the guard ends.
    context_guard push(caller at = {}) const {
        return context_guard(detail::result<cushim_context_guard *>(at, cushim_context_push, get()));
    }
    [[nodiscard]] bool is_current(caller at = {}) const {
        return detail::result<bool>(at, cushim_context_is_current, get());
    }
    /// Waits for all work in the context.
    void synchronize(caller at = {}) const { check(cushim_context_synchronize(get()), at); }
    cushim::priority_range priority_range(caller at = {}) const {
        cushim::priority_range range{};
        check(cushim_context_priority_range(get(), &range.most_urgent, &range.least_urgent), at);
        return range;
    }
    /// The preference of kernels that have none of their own.
    cushim::cache_config cache_config(caller at = {}) const {
        return static_cast<cushim::cache_config>(
            detail::result<int>(at, cushim_context_cache_config, get()));
    }
    void set_cache_config(cushim::cache_config preference, caller at = {}) const {
        check(cushim_context_set_cache_config(get(), static_cast<int>(preference)), at);
    }
    /// Any `CUlimit`.
    size_t limit(int which, caller at = {}) const {
        return detail::result<size_t>(at, cushim_context_limit, get(), which);
    }
    /// Sets it for every library in the context, and gives what it has become.
    size_t set_limit(int which, size_t value, caller at = {}) const {
        return detail::result<size_t>(at, cushim_context_set_limit, get(), which, value);
    }
    /// Lets this context's kernels reach `peer`'s memory.
    void enable_peer_access(context_ref peer, caller at = {}) const {
        check(cushim_context_enable_peer_access(get(), peer.get()), at);
    }
    void disable_peer_access(context_ref peer, caller at = {}) const {
        check(cushim_context_disable_peer_access(get(), peer.get()), at);
    }

    friend bool operator==(context_ref a, context_ref b) noexcept {
        return cushim_context_equals(a.get(), b.get());
    }
    friend bool operator!=(context_ref a, context_ref b) noexcept { return !(a == b); }
};

/// A reference to a context, which keeps it alive. `device::primary_context` gives one.
class context : public detail::owner<context_ref, cushim_context_destroy> {
public:
    using owner::owner;

    /// Another reference to the same context.
    static context clone(context_ref other, caller at = {}) {
        return context(detail::result<c_type *>(at, cushim_context_clone, other.get()));
    }
    /// A context that other code made. Unless it is a primary one, it must outlive its objects.
    static context borrow(CUctx_st *raw, caller at = {}) {
        return context(detail::result<c_type *>(at, cushim_context_borrow, raw));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
