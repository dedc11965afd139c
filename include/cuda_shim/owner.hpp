// What every ref and owner is made of. The reference shows these members in each class that has them,
// with its template arguments in place of the parameters.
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
    /// The type of the object in the C API.
    using c_type = Object;

    /// An empty ref, which names no object.
    ref() = default;
    /// Refers to an object from the C API, without owning it.
    explicit ref(const Object *object) noexcept : object_(const_cast<Object *>(object)) {}

    /// The object, to pass to the C API. Its owner stays the same.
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
    /// An empty owner, to which an object can be moved later.
    owner() = default;
    /// Takes over an object from the C API.
    explicit owner(typename Ref::c_type *object) noexcept : Ref(object) {}
    /// Takes the object of `other`, and leaves that empty.
    owner(owner &&other) noexcept : Ref(other.take()) {}
    /// Destroys its own object, and takes that of `other`.
    owner &operator=(owner &&other) noexcept {
        Ref next = other.take();
        if (this->get()) Destroy(this->get());
        Ref::operator=(next);
        return *this;
    }
    /// Destroys the object, and reports no failure. Calls `Destroy`.
    ~owner() {
        if (this->get()) Destroy(this->get());
    }

    /// Destroys the object now and, unlike the destructor, reports a failure. Calls `Destroy`.
    void destroy(caller at = {}) { check(Destroy(release()), at); }
    /// Leaves this owner empty, and gives its object, for you to pass to `Destroy`.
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
