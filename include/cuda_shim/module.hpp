// Modules.
#ifndef CUDA_SHIM_MODULE_HPP
#define CUDA_SHIM_MODULE_HPP

#include "buffer.hpp"
#include "kernel.hpp"
#include "names.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// How the driver compiles an image's PTX. They change nothing in machine code that is there already.
class load_options {
public:
    /// Optimises at a level from 0 to 4, which is the default.
    /// Sets `cushim_load_options::optimization_level`.
    load_options &optimization_level(uint32_t level) noexcept {
        options_.has_optimization_level = 1;
        return options_.optimization_level = level, *this;
    }
    /// Limits the registers of each thread. Sets `cushim_load_options::max_registers`.
    load_options &max_registers(uint32_t count) noexcept { return options_.max_registers = count, *this; }
    /// Gives every kernel the first value of `__launch_bounds__`.
    /// Sets `cushim_load_options::max_threads_per_block`.
    load_options &max_threads_per_block(uint32_t count) noexcept {
        return options_.max_threads_per_block = count, *this;
    }
    /// Gives every kernel the second value of `__launch_bounds__`.
    /// Sets `cushim_load_options::min_blocks_per_multiprocessor`.
    load_options &min_blocks_per_multiprocessor(uint32_t count) noexcept {
        return options_.min_blocks_per_multiprocessor = count, *this;
    }
    /// Applies the limits on registers, threads and blocks even to kernels that state their own.
    /// Sets `cushim_load_options::override_directives`.
    load_options &override_directives() noexcept { return options_.override_directives = 1, *this; }
    /// Keeps the PTX's debug information, for cuda-gdb. Sets `cushim_load_options::debug_info`.
    load_options &debug_info() noexcept { return options_.debug_info = 1, *this; }
    /// Keeps line numbers, for profilers and compute-sanitizer. Sets `cushim_load_options::line_info`.
    load_options &line_info() noexcept { return options_.line_info = 1, *this; }

    /// The `cushim_load_options` that these make, for the C API.
    const cushim_load_options *get() const noexcept { return &options_; }

private:
    cushim_load_options options_ = CUSHIM_INIT(cushim_load_options);
};

/// A module that something else owns. A symbol is mangled unless it is `extern "C"`.
class module_ref
    : public detail::handle_ref<cushim_module, CUmod_st, cushim_module_raw, cushim_module_context> {
public:
    using handle_ref::handle_ref;

    /// Looks a kernel up, and checks the count and sizes of `Args` against the driver's.
    /// Calls `cushim_module_kernel`.
    template <class... Args>
    [[nodiscard]] cushim::kernel<Args...> kernel(const char *name, caller at = {}) const {
        return cushim::kernel<Args...>(detail::result<cushim_kernel *>(
            at, cushim_module_kernel, get(), name, &detail::signature<Args...>::sizes[0],
            sizeof...(Args)));
    }
    /// Looks a kernel up without declaring its arguments, for when they are known only at run time.
    /// Calls `cushim_module_kernel_untyped`.
    [[nodiscard]] any_kernel kernel_untyped(const char *name, caller at = {}) const {
        return any_kernel(
            detail::result<cushim_kernel *>(at, cushim_module_kernel_untyped, get(), name));
    }
    /// The symbols of the module's kernels, sorted. Calls `cushim_module_kernel_names`.
    names kernel_names(caller at = {}) const {
        return names(detail::result<cushim_names *>(at, cushim_module_kernel_names, get()));
    }
    /// A `__device__`, `__constant__` or `__managed__` variable of exactly `count` elements.
    /// Calls `cushim_module_global`.
    template <class T>
    [[nodiscard]] buffer<T> global(const char *name, size_t count, caller at = {}) const {
        if (!detail::fits<T>(count, at)) return {};
        return buffer<T>(detail::result<cushim_buffer *>(at, cushim_module_global, get(), name,
                                                         count * sizeof(T)));
    }
};

/// An image that has been loaded into a context. Its kernels and variables keep it loaded.
class module
    : public detail::handle_owner<module, module_ref, cushim_module_borrow, cushim_module_adopt,
                                  cushim_module_into_raw, cushim_module_destroy, context_ref> {
public:
    using handle_owner::handle_owner;

    /// Loads PTX, a cubin, a fatbin or Tile IR. One that can't run on this device fails here.
    /// Calls `cushim_module_load`.
    static module load(context_ref context, const void *bytes, size_t size, caller at = {}) {
        return module(detail::result<c_type *>(at, cushim_module_load, context.get(), bytes, size));
    }
    /// `load` from a file. On Windows the path is UTF-8. Calls `cushim_module_load_file`.
    static module load_file(context_ref context, const char *path, caller at = {}) {
        return module(detail::result<c_type *>(at, cushim_module_load_file, context.get(), path));
    }
    /// `load` with options for the driver's compiler of PTX. Calls `cushim_module_load_with`.
    static module load_with(context_ref context, const void *bytes, size_t size,
                            const load_options &options, caller at = {}) {
        return module(detail::result<c_type *>(at, cushim_module_load_with, context.get(), bytes, size,
                                               options.get()));
    }
    /// `load_file` with options for the driver's compiler of PTX. Calls `cushim_module_load_file_with`.
    static module load_file_with(context_ref context, const char *path, const load_options &options,
                                 caller at = {}) {
        return module(detail::result<c_type *>(at, cushim_module_load_file_with, context.get(), path,
                                               options.get()));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
