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
        /// The list that is being walked.
        const names *list;
        /// The position in the list, from 0.
        size_t index;

        /// The name at this position.
        const char *operator*() const noexcept { return (*list)[index]; }
        /// Moves to the next name.
        cursor &operator++() noexcept { return ++index, *this; }
        /// Whether the two are at different positions of one list.
        bool operator!=(cursor other) const noexcept { return index != other.index; }
    };

    /// How many names there are. Calls `cushim_names_len`.
    size_t size() const noexcept { return get() ? cushim_names_len(get()) : 0; }
    /// The name at `index`, or null past the end. Calls `cushim_names_get`.
    const char *operator[](size_t index) const noexcept { return cushim_names_get(get(), index); }
    /// The first name, for a range-based `for`.
    cursor begin() const noexcept { return {this, 0}; }
    /// One past the last name.
    cursor end() const noexcept { return {this, size()}; }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
