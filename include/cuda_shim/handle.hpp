// The calls that every object with a driver handle has: raw, context, borrow, adopt and into_raw.
#ifndef CUDA_SHIM_HANDLE_HPP
#define CUDA_SHIM_HANDLE_HPP

#include "context.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// What `into_raw` gives: a driver handle for you to destroy, and the context that keeps it valid.
template <class Raw>
struct [[nodiscard]] released {
    /// The driver's handle, or for memory its address.
    Raw *raw;
    /// Keep this for as long as you use `raw`.
    cushim::context context;
};

namespace detail {

template <class Object, class Raw>
released<Raw> into_raw(int (*function)(Object *, Raw **, cushim_context **), Object *object,
                       caller at) {
    Raw *raw = nullptr;
    context keeper(result<cushim_context *>(at, function, object, &raw));
    return {raw, static_cast<context &&>(keeper)};
}

/// A ref to a C `Object` whose driver handle is a `Raw *`.
template <class Object, class Raw, Raw *(*GetRaw)(const Object *),
          const cushim_context *(*GetContext)(const Object *)>
class handle_ref : public ref<Object> {
public:
    /// What the driver's handle points to.
    using raw_type = Raw;
    using ref<Object>::ref;

    /// The driver's handle, which is also cudart's where that has one. Calls `GetRaw`.
    Raw *raw() const noexcept { return GetRaw(this->get()); }
    /// The context that it belongs to. Calls `GetContext`.
    context_ref context() const noexcept { return context_ref(GetContext(this->get())); }
};

/// The base of `Self`, which owns the object of a `handle_ref`. `Context` is `context_ref` if
/// `borrow` and `adopt` must be told the handle's context, and is left out if the driver tells.
template <class Self, class Ref, auto Borrow, auto Adopt, auto IntoRaw, auto Destroy,
          class... Context>
class handle_owner : public owner<Ref, Destroy> {
public:
    using owner<Ref, Destroy>::owner;

    /// Wraps other code's handle, which must outlive the result. Calls `Borrow`.
    static Self borrow(Context... context, typename Ref::raw_type *raw, caller at = {}) {
        return Self(result<typename Ref::c_type *>(at, Borrow, context.get()..., raw));
    }
    /// Takes over a handle, which nobody else then destroys. Calls `Adopt`.
    static Self adopt(Context... context, typename Ref::raw_type *raw, caller at = {}) {
        return Self(result<typename Ref::c_type *>(at, Adopt, context.get()..., raw));
    }
    /// Gives up the handle, for you to destroy. Calls `IntoRaw`.
    released<typename Ref::raw_type> into_raw(caller at = {}) && {
        return detail::into_raw(IntoRaw, this->release(), at);
    }
};

}  // namespace detail

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
