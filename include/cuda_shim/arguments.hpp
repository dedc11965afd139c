// Argument lists that are built at run time.
#ifndef CUDA_SHIM_ARGUMENTS_HPP
#define CUDA_SHIM_ARGUMENTS_HPP

#include "owner.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// A list of arguments that something else owns.
class arguments_ref : public detail::ref<cushim_arguments> {
public:
    using ref::ref;

    /// How many arguments there are. Calls `cushim_arguments_len`.
    size_t size() const noexcept { return cushim_arguments_len(get()); }
    /// Removes all the arguments, and keeps their room. Calls `cushim_arguments_clear`.
    void clear(caller at = {}) const { check(cushim_arguments_clear(get()), at); }

    /// Adds a copy of `value`. Nothing converts it, so its type must be the kernel's.
    /// Calls `cushim_arguments_push`.
    template <class T>
    void push(const T &value, caller at = {}) const {
        push_bytes(address_of(value), sizeof value, at);
    }
    /// Adds a copy of `count` bytes as one argument. Calls `cushim_arguments_push`.
    void push_bytes(const void *bytes, size_t count, caller at = {}) const {
        check(cushim_arguments_push(get(), bytes, count), at);
    }
    /// Replaces the argument at `index` with one of the same size. Calls `cushim_arguments_set`.
    template <class T>
    void set(size_t index, const T &value, caller at = {}) const {
        set_bytes(index, address_of(value), sizeof value, at);
    }
    /// Replaces the argument at `index` with `count` bytes, which must be its size.
    /// Calls `cushim_arguments_set`.
    void set_bytes(size_t index, const void *bytes, size_t count, caller at = {}) const {
        check(cushim_arguments_set(get(), index, bytes, count), at);
    }

private:
    template <class T>
    static const void *address_of(const T &value) noexcept {
        static_assert(std::is_trivially_copyable_v<T>, "a kernel's arguments must be trivially copyable");
        return __builtin_addressof(value);
    }
};

/// A kernel's arguments, for when their types are known only at run time. Each launch compares their
/// number and sizes with the kernel's, and copies them.
class arguments : public detail::owner<arguments_ref, cushim_arguments_destroy> {
public:
    using owner::owner;

    /// Creates an empty list. Calls `cushim_arguments_create`.
    static arguments create(caller at = {}) {
        return arguments(detail::result<c_type *>(at, cushim_arguments_create));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
