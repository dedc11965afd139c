// Lists of kernels' names.
#ifndef CUDA_SHIM_NAMES_HPP
#define CUDA_SHIM_NAMES_HPP

#include "owner.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// A list of strings, each of which lasts as long as the list.
class names : public detail::owner<detail::ref<cushim_names>, cushim_names_destroy> {
public:
    using owner::owner;

    /// Enough of an iterator for a range-based `for`.
    struct cursor {
        const names *list;
        size_t index;

        const char *operator*() const noexcept { return (*list)[index]; }
        cursor &operator++() noexcept { return ++index, *this; }
        bool operator!=(cursor other) const noexcept { return index != other.index; }
    };

    size_t size() const noexcept { return get() ? cushim_names_len(get()) : 0; }
    /// Null past the end.
    const char *operator[](size_t index) const noexcept { return cushim_names_get(get(), index); }
    cursor begin() const noexcept { return {this, 0}; }
    cursor end() const noexcept { return {this, size()}; }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
