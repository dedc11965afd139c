// What every ref and owner is made of.
#ifndef CUDA_SHIM_OWNER_HPP
#define CUDA_SHIM_OWNER_HPP

#include <type_traits>

#include "error.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

namespace detail {

/// A C object that is not owned.
template <class Object>
class ref {
public:
    using c_type = Object;

    ref() = default;
    explicit ref(const Object *object) noexcept : object_(const_cast<Object *>(object)) {}

    /// The object, for the C API.
    Object *get() const noexcept { return object_; }
    /// False when default-constructed or moved from. A call on such an object fails.
    explicit operator bool() const noexcept { return object_ != nullptr; }

private:
    Object *object_ = nullptr;
};

/// A `Ref` that destroys its object. It adds no field, so an array of owners is one of C handles.
template <class Ref, int (*Destroy)(typename Ref::c_type *)>
class owner : public Ref {
public:
    owner() = default;
    /// Takes over an object from the C API.
    explicit owner(typename Ref::c_type *object) noexcept : Ref(object) {}
    owner(owner &&other) noexcept : Ref(other.take()) {}
    owner &operator=(owner &&other) noexcept {
        Ref next = other.take();
        if (this->get()) Destroy(this->get());
        Ref::operator=(next);
        return *this;
    }
    ~owner() {
        if (this->get()) Destroy(this->get());
    }

    /// Destroys the object now and, unlike the destructor, reports a failure.
    void destroy(caller at = {}) { check(Destroy(release()), at); }
    /// Hands the object over to the C API.
    [[nodiscard]] typename Ref::c_type *release() noexcept { return take().get(); }

private:
    Ref take() noexcept {
        Ref held = static_cast<const Ref &>(*this);
        Ref::operator=(Ref());
        return held;
    }
};

/// Moves `value` to the heap for `take(release, data)`, a C call that owns it unless it fails.
template <class T, class Take>
void hand_over(T &value, caller at, Take take) {
    auto *held = new T(static_cast<T &&>(value));
    int status = take([](void *data) noexcept { delete static_cast<T *>(data); }, held);
    if (status != CUSHIM_SUCCESS) delete held;
    check(status, at);
}

/// Any `std::chrono::duration`, without that header. A negative one is zero.
template <class Duration>
uint64_t nanoseconds(Duration limit) noexcept {
    using period = typename Duration::period;
    double count = static_cast<double>(limit.count()) * 1e9 * period::num / period::den;
    return count >= 1.8e19 ? UINT64_MAX : count > 0 ? static_cast<uint64_t>(count) : 0;
}

}  // namespace detail

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
