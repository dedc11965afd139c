// The driver, and contexts.
#ifndef CUDA_SHIM_CONTEXT_HPP
#define CUDA_SHIM_CONTEXT_HPP

#include "owner.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

class device;

/// The version of the library that is running, in the form of `CUSHIM_VERSION`. Calls `cushim_version`.
inline uint32_t version() noexcept { return cushim_version(); }

/// Loads and initialises the driver. Calls that need it do this themselves. Calls `cushim_init`.
inline void init(caller at = {}) { check(cushim_init(), at); }

/// The newest CUDA version that the driver supports, as `1000 * major + 10 * minor`.
/// Calls `cushim_driver_version`.
inline uint32_t driver_version(caller at = {}) {
    return detail::result<uint32_t>(at, cushim_driver_version);
}

/// A driver function that the shim does not wrap, by its name in CUDA 13. With a cuda.h, which may mean
/// another form by that name, use `CUSHIM_DRIVER_SYMBOL`. Calls `cushim_driver_symbol`.
template <class Function>
Function *driver_symbol(const char *name, caller at = {}) {
    return reinterpret_cast<Function *>(detail::result<void *>(at, cushim_driver_symbol, name));
}

/// The driver's symbol that is exported as exactly `name`, such as "cuCtxCreate_v2".
/// Calls `cushim_driver_symbol_exact`.
template <class Function>
Function *driver_symbol_exact(const char *name, caller at = {}) {
    return reinterpret_cast<Function *>(detail::result<void *>(at, cushim_driver_symbol_exact, name));
}

/// The priorities that a stream may have. The most urgent is the lowest number.
struct priority_range {
    /// The lowest number.
    int most_urgent;
    /// The highest number, which is the default.
    int least_urgent;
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
    /// A guard belongs to its scope, and can't be copied.
    context_guard(const context_guard &) = delete;
    /// A guard can't be assigned.
    context_guard &operator=(const context_guard &) = delete;
    /// Restores the earlier context, and reports no failure. Calls `cushim_context_guard_pop`.
    ~context_guard() { cushim_context_guard_pop(guard_); }

    /// Restores the earlier context now and, unlike the destructor, reports a failure.
    /// Calls `cushim_context_guard_pop`.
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

    /// The `CUcontext`, for your own driver calls. Calls `cushim_context_raw`.
    CUctx_st *raw() const noexcept { return cushim_context_raw(get()); }
    /// The device that the context is on. Calls `cushim_context_device`.
    inline cushim::device device() const noexcept;

    /// Makes this the thread's current context. Only raw calls and other libraries need that.
    /// Calls `cushim_context_bind`.
    void bind(caller at = {}) const { check(cushim_context_bind(get()), at); }
    /// Makes this the thread's current context until the guard ends. Calls `cushim_context_push`.
    context_guard push(caller at = {}) const {
        return context_guard(detail::result<cushim_context_guard *>(at, cushim_context_push, get()));
    }
    /// Whether this is the calling thread's current context. Calls `cushim_context_is_current`.
    [[nodiscard]] bool is_current(caller at = {}) const {
        return detail::result<bool>(at, cushim_context_is_current, get());
    }
    /// Waits for all work in the context. Calls `cushim_context_synchronize`.
    void synchronize(caller at = {}) const { check(cushim_context_synchronize(get()), at); }
    /// The priorities that the context's streams may have. Calls `cushim_context_priority_range`.
    cushim::priority_range priority_range(caller at = {}) const {
        cushim::priority_range range{};
        check(cushim_context_priority_range(get(), &range.most_urgent, &range.least_urgent), at);
        return range;
    }
    /// The split between the L1 cache and shared memory, for kernels that have no preference of their
    /// own. Calls `cushim_context_cache_config`.
    cushim::cache_config cache_config(caller at = {}) const {
        return static_cast<cushim::cache_config>(
            detail::result<int>(at, cushim_context_cache_config, get()));
    }
    /// Sets the split between the L1 cache and shared memory, for kernels that have no preference of
    /// their own. Calls `cushim_context_set_cache_config`.
    void set_cache_config(cushim::cache_config preference, caller at = {}) const {
        check(cushim_context_set_cache_config(get(), static_cast<int>(preference)), at);
    }
    /// The value of any `CUlimit`, such as the kernels' stack size. Calls `cushim_context_limit`.
    size_t limit(int which, caller at = {}) const {
        return detail::result<size_t>(at, cushim_context_limit, get(), which);
    }
    /// Sets a `CUlimit` for every library in the context, and gives what it has become.
    /// Calls `cushim_context_set_limit`.
    size_t set_limit(int which, size_t value, caller at = {}) const {
        return detail::result<size_t>(at, cushim_context_set_limit, get(), which, value);
    }
    /// Lets this context's kernels reach `peer`'s memory. Calls `cushim_context_enable_peer_access`.
    void enable_peer_access(context_ref peer, caller at = {}) const {
        check(cushim_context_enable_peer_access(get(), peer.get()), at);
    }
    /// Undoes `enable_peer_access`. Calls `cushim_context_disable_peer_access`.
    void disable_peer_access(context_ref peer, caller at = {}) const {
        check(cushim_context_disable_peer_access(get(), peer.get()), at);
    }

    /// Whether both are the same context, with no reset between them. Calls `cushim_context_equals`.
    friend bool operator==(context_ref a, context_ref b) noexcept {
        return cushim_context_equals(a.get(), b.get());
    }
    /// Whether they are different contexts, or a reset lies between them.
    friend bool operator!=(context_ref a, context_ref b) noexcept { return !(a == b); }
};

/// A reference to a context, which keeps it alive. `device::primary_context` gives one.
class context : public detail::owner<context_ref, cushim_context_destroy> {
public:
    using owner::owner;

    /// Another reference to the same context. Calls `cushim_context_clone`.
    static context clone(context_ref other, caller at = {}) {
        return context(detail::result<c_type *>(at, cushim_context_clone, other.get()));
    }
    /// A context that other code made. Unless it is a primary one, it must outlive its objects.
    /// Calls `cushim_context_borrow`.
    static context borrow(CUctx_st *raw, caller at = {}) {
        return context(detail::result<c_type *>(at, cushim_context_borrow, raw));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
