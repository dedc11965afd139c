// Libraries: images that are loaded once for every device.
#ifndef CUDA_SHIM_LIBRARY_HPP
#define CUDA_SHIM_LIBRARY_HPP

#include "module.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// A library that something else owns. Each context gets a module of it.
class library_ref : public detail::ref<cushim_library> {
public:
    using ref::ref;

    /// The `CUlibrary`, which is also a `cudaLibrary_t`. Calls `cushim_library_raw`.
    CUlib_st *raw() const noexcept { return cushim_library_raw(get()); }

    /// The library's module in `context`, which is loaded there if this is its first use.
    /// Calls `cushim_library_module`.
    [[nodiscard]] cushim::module module(context_ref context, caller at = {}) const {
        return cushim::module(
            detail::result<cushim_module *>(at, cushim_library_module, get(), context.get()));
    }
    /// Looks a kernel up, and checks the count and sizes of `Args` against the driver's.
    /// Calls `cushim_library_kernel`.
    template <class... Args>
    [[nodiscard]] cushim::kernel<Args...> kernel(context_ref context, const char *name,
                                                 caller at = {}) const {
        return cushim::kernel<Args...>(detail::result<cushim_kernel *>(
            at, cushim_library_kernel, get(), context.get(), name,
            &detail::signature<Args...>::sizes[0], sizeof...(Args)));
    }
    /// Looks a kernel up without declaring its arguments, for when they are known only at run time.
    /// Calls `cushim_library_kernel_untyped`.
    [[nodiscard]] any_kernel kernel_untyped(context_ref context, const char *name, caller at = {}) const {
        return any_kernel(detail::result<cushim_kernel *>(at, cushim_library_kernel_untyped, get(),
                                                          context.get(), name));
    }
    /// A variable of exactly `count` elements. Each context has its own, unless it is `__managed__`.
    /// Calls `cushim_library_global`.
    template <class T>
    [[nodiscard]] buffer<T> global(context_ref context, const char *name, size_t count,
                                   caller at = {}) const {
        if (!detail::fits<T>(count, at)) return {};
        return buffer<T>(detail::result<cushim_buffer *>(at, cushim_library_global, get(), context.get(),
                                                         name, count * sizeof(T)));
    }
};

/// An image that is loaded once, for every device. It survives a reset. Its modules, kernels and
/// variables keep it loaded.
class library : public detail::owner<library_ref, cushim_library_destroy> {
public:
    using owner::owner;

    /// Loads what `module::load` does. An image that runs on none of the devices fails here.
    /// Calls `cushim_library_load`.
    static library load(const void *bytes, size_t size, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load, bytes, size));
    }
    /// `load` with options for the driver's compiler of PTX. Calls `cushim_library_load_with`.
    static library load_with(const void *bytes, size_t size, const load_options &options,
                             caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load_with, bytes, size, options.get()));
    }
    /// `load` from a file. On Windows the path is UTF-8. Calls `cushim_library_load_file`.
    static library load_file(const char *path, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load_file, path));
    }
    /// `load_file` with options for the driver's compiler of PTX.
    /// Calls `cushim_library_load_file_with`.
    static library load_file_with(const char *path, const load_options &options, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load_file_with, path, options.get()));
    }

    /// Wraps other code's `CUlibrary`, which must outlive the result and all that is made from it.
    /// Calls `cushim_library_borrow`.
    static library borrow(CUlib_st *handle, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_borrow, handle));
    }
    /// Takes over a `CUlibrary`, which nobody else then unloads. Calls `cushim_library_adopt`.
    static library adopt(CUlib_st *handle, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_adopt, handle));
    }
    /// Gives up the handle, for you to unload. Calls `cushim_library_into_raw`.
    [[nodiscard]] CUlib_st *into_raw(caller at = {}) && {
        return detail::result<CUlib_st *>(at, cushim_library_into_raw, release());
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
