// Compiling and linking at run time.
#ifndef CUDA_SHIM_JIT_HPP
#define CUDA_SHIM_JIT_HPP

#include "module.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {
namespace jit {

/// What a program is compiled to: code to load, or either of two kinds for a `linker`.
enum class output {
    loadable = CUSHIM_OUTPUT_LOADABLE,
    relocatable = CUSHIM_OUTPUT_RELOCATABLE,
    lto = CUSHIM_OUTPUT_LTO,
};

/// Compiles CUDA C++ for the context's device, or takes it from the cache, and loads it.
[[nodiscard]] inline cushim::module load(context_ref context, const char *source, caller at = {}) {
    return cushim::module(detail::result<cushim_module *>(at, cushim_jit_load, context.get(), source));
}

/// Device code from a `program` or a `linker`. What it gives lasts as long as it does.
class compiled : public detail::owner<detail::ref<cushim_compiled>, cushim_compiled_destroy> {
public:
    using owner::owner;

    struct bytes {
        const void *data;
        size_t size;
    };

    /// A cubin, PTX with a final NUL, or LTO IR.
    bytes image(caller at = {}) const {
        bytes out{};
        check(cushim_compiled_image(get(), &out.data, &out.size), at);
        return out;
    }
    /// The warnings and remarks, or an empty string.
    const char *log() const noexcept { return cushim_compiled_log(get()); }
    const char *target() const noexcept { return cushim_compiled_target(get()); }
    /// The mangled symbol of an instantiated name, or else null.
    const char *symbol(const char *name) const noexcept { return cushim_compiled_symbol(get(), name); }
    bool is_from_cache() const noexcept { return cushim_compiled_is_from_cache(get()); }
    /// Null if it is in the cache.
    const char *why_not_cached() const noexcept { return cushim_compiled_why_not_cached(get()); }

    /// The module finds kernels and variables by their instantiated names too.
    [[nodiscard]] cushim::module load(context_ref context, caller at = {}) const {
        return cushim::module(detail::result<cushim_module *>(at, cushim_compiled_load, get(), context.get()));
    }
};

/// CUDA C++ source, and how to compile it. It keeps copies of all that it is given.
class program : public detail::owner<detail::ref<cushim_program>, cushim_program_destroy> {
public:
    using owner::owner;

    /// Messages call the source `name`, and `#include "..."` looks first in that path's folder.
    program(const char *name, const char *source, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_program_create, name, source)) {}

    /// Adds one of NVRTC's options, such as `--use_fast_math`.
    program &option(const char *text, caller at = {}) {
        return check(cushim_program_option(get(), text), at), *this;
    }
    program &define(const char *name, const char *value, caller at = {}) {
        return check(cushim_program_define(get(), name, value), at), *this;
    }
    /// CUDA's own folders are found, and come last.
    program &include_dir(const char *path, caller at = {}) {
        return check(cushim_program_include_dir(get(), path), at), *this;
    }
    /// Gives the text of `#include "name"`.
    program &header(const char *name, const char *source, caller at = {}) {
        return check(cushim_program_header(get(), name, source), at), *this;
    }
    /// Compiles a kernel such as `reduce<float, 256>`, and lets the module find it by that name.
    program &instantiate(const char *name, caller at = {}) {
        return check(cushim_program_instantiate(get(), name), at), *this;
    }
    program &output(jit::output kind, caller at = {}) {
        return check(cushim_program_output(get(), static_cast<int>(kind)), at), *this;
    }
    program &cache_dir(const char *path, caller at = {}) {
        return check(cushim_program_cache_dir(get(), path), at), *this;
    }
    /// Zero turns the cache off.
    program &cache_limit(uint64_t bytes, caller at = {}) {
        return check(cushim_program_cache_limit(get(), bytes), at), *this;
    }

    /// Compiles for the context's device, and loads the result.
    [[nodiscard]] cushim::module load(context_ref context, caller at = {}) const {
        return cushim::module(detail::result<cushim_module *>(at, cushim_program_load, get(), context.get()));
    }
    compiled compile_for(context_ref context, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_program_compile_for, get(), context.get()));
    }
    /// A cubin for "sm_90", PTX for "compute_90", or LTO IR for "lto_90". It needs no driver.
    compiled compile(const char *target, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_program_compile, get(), target));
    }
};

/// Pieces of device code, and how to link them. It keeps copies of all that it is given.
class linker : public detail::owner<detail::ref<cushim_linker>, cushim_linker_destroy> {
public:
    using owner::owner;

    /// A linker with no inputs.
    explicit linker(caller at = {}) : owner(detail::result<c_type *>(at, cushim_linker_create)) {}

    /// Adds a program that was compiled to be linked. Its instantiated names carry over.
    linker &add(const compiled &input, caller at = {}) {
        return check(cushim_linker_add(get(), input.get()), at), *this;
    }
    /// Adds PTX, a relocatable cubin or fatbin, LTO IR, or an object or static library from nvcc.
    linker &add_image(const char *name, const void *bytes, size_t size, caller at = {}) {
        return check(cushim_linker_add_image(get(), name, bytes, size), at), *this;
    }
    /// Adds one of nvJitLink's options.
    linker &option(const char *text, caller at = {}) {
        return check(cushim_linker_option(get(), text), at), *this;
    }
    linker &cache_dir(const char *path, caller at = {}) {
        return check(cushim_linker_cache_dir(get(), path), at), *this;
    }
    /// Zero turns the cache off.
    linker &cache_limit(uint64_t bytes, caller at = {}) {
        return check(cushim_linker_cache_limit(get(), bytes), at), *this;
    }

    /// Links for the context's device, and loads the result.
    [[nodiscard]] cushim::module load(context_ref context, caller at = {}) const {
        return cushim::module(detail::result<cushim_module *>(at, cushim_linker_load, get(), context.get()));
    }
    compiled link_for(context_ref context, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_linker_link_for, get(), context.get()));
    }
    /// A cubin for a target such as "sm_90". It needs no driver.
    compiled link(const char *target, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_linker_link, get(), target));
    }
};

}  // namespace jit
}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
