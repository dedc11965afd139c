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

    /// The `CUlibrary`, which is also a `cudaLibrary_t`.
    CUlib_st *raw() const noexcept { return cushim_library_raw(get()); }

    /// The library's module in `context`, which is loaded there if this is its first use.
    [[nodiscard]] cushim::module module(context_ref context, caller at = {}) const {
        return cushim::module(
            detail::result<cushim_module *>(at, cushim_library_module, get(), context.get()));
    }
    /// Looks a kernel up, and checks the count and sizes of `Args` against the driver's.
    template <class... Args>
    [[nodiscard]] cushim::kernel<Args...> kernel(context_ref context, const char *name,
                                                 caller at = {}) const {
        return cushim::kernel<Args...>(detail::result<cushim_kernel *>(
            at, cushim_library_kernel, get(), context.get(), name,
            &detail::signature<Args...>::sizes[0], sizeof...(Args)));
    }
    [[nodiscard]] any_kernel kernel_untyped(context_ref context, const char *name, caller at = {}) const {
        return any_kernel(detail::result<cushim_kernel *>(at, cushim_library_kernel_untyped, get(),
                                                          context.get(), name));
    }
    /// A variable of exactly `count` elements. Each context has its own, unless it is `__managed__`.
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
    static library load(const void *bytes, size_t size, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load, bytes, size));
    }
    static library load_with(const void *bytes, size_t size, const load_options &options,
                             caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load_with, bytes, size, options.get()));
    }
    static library load_file(const char *path, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load_file, path));
    }
    static library load_file_with(const char *path, const load_options &options, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_load_file_with, path, options.get()));
    }

    /// Other code's handle, which outlives the result and all that is made from it.
    static library borrow(CUlib_st *handle, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_borrow, handle));
    }
    /// A handle that nobody else then unloads.
    static library adopt(CUlib_st *handle, caller at = {}) {
        return library(detail::result<c_type *>(at, cushim_library_adopt, handle));
    }
    /// Gives up the handle, for you to unload.
    [[nodiscard]] CUlib_st *into_raw(caller at = {}) && {
        return detail::result<CUlib_st *>(at, cushim_library_into_raw, release());
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
