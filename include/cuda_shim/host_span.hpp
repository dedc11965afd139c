// Ranges of host memory, and the checks that typed copies share.
#ifndef CUDA_SHIM_HOST_SPAN_HPP
#define CUDA_SHIM_HOST_SPAN_HPP

#include <type_traits>

#include "error.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

namespace detail {
/// Stops the build unless `From`s may be copied to `To`s.
template <class To, class From>
struct copyable : std::true_type {
    static constexpr bool same = std::is_same_v<std::remove_cv_t<To>, std::remove_cv_t<From>>;
    static constexpr bool address_of_pointer = std::is_pointer_v<To> != std::is_pointer_v<From>;
    static_assert(!address_of_pointer, "this is the address of a pointer: pass ptr, not &ptr");
    static_assert(same || address_of_pointer, "the two sides have different element types");
    static_assert(!std::is_const_v<To>, "the destination is const");
    static_assert(std::is_trivially_copyable_v<To>,
                  "elements must be trivially copyable; for void, cast to unsigned char");
};

inline bool same_size(size_t to, size_t from, caller at) {
    if (to == from) return true;
    refuse(at.file, at.line,
           "the destination has %zu elements and the source has %zu; slice the longer one", to, from);
    return false;
}

/// The most elements whose size in bytes fits a `size_t`.
template <class T>
inline constexpr size_t most = SIZE_MAX / sizeof(T);

template <class T>
inline bool fits(size_t count, caller at) {
    if (count <= most<T>) return true;
    refuse(at.file, at.line, "%zu elements of %zu bytes overflow a size; was the count negative?",
           count, sizeof(T));
    return false;
}
}  // namespace detail

/// Elements in host memory: `{pointer, count}`, an array, or a named `std::vector` or the like.
template <class T>
class host_span {
public:
    /// An empty range.
    host_span() = default;
    /// The `size` elements that start at `data`.
    template <class U>
    host_span(U *data, size_t size) noexcept : data_(const_cast<T *>(checked(data))), size_(size) {}
    /// All the elements of an array.
    template <class U, size_t N>
    host_span(U (&array)[N]) noexcept : host_span(&array[0], N) {}
    /// The same elements as `other`, which may become const.
    template <class U>
    host_span(host_span<U> other) noexcept : host_span(other.data(), other.size()) {}
    /// All the elements of a container that has `data()` and `size()`. It takes no temporary, which
    /// would be gone before an asynchronous copy.
    template <class Container, class = decltype(static_cast<Container *>(nullptr)->data())>
    host_span(Container &container) noexcept : host_span(container.data(), container.size()) {}

    /// The address of the first element.
    T *data() const noexcept { return data_; }
    /// How many elements there are.
    size_t size() const noexcept { return size_; }
    /// Whether there are no elements.
    bool empty() const noexcept { return size_ == 0; }
    /// The first element, for a range-based `for`.
    T *begin() const noexcept { return data_; }
    /// One past the last element.
    T *end() const noexcept { return data_ + size_; }
    /// The element at `index`, which is not checked.
    T &operator[](size_t index) const noexcept { return data_[index]; }

private:
    template <class U>
    static const T *checked(U *data) noexcept {
        static_assert(detail::copyable<std::remove_const_t<T>, U>());
        static_assert(std::is_const_v<T> || !std::is_const_v<U>, "the destination is const");
        return static_cast<const T *>(static_cast<const void *>(data));
    }

    T *data_ = nullptr;
    size_t size_ = 0;
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
