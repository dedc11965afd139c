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
/// Calls `cushim_jit_load`.
[[nodiscard]] inline cushim::module load(context_ref context, const char *source, caller at = {}) {
    return cushim::module(detail::result<cushim_module *>(at, cushim_jit_load, context.get(), source));
}

/// Device code from a `program` or a `linker`. What it gives lasts as long as it does.
class compiled : public detail::owner<detail::ref<cushim_compiled>, cushim_compiled_destroy> {
public:
    using owner::owner;

    /// A range of bytes that something else owns.
    struct bytes {
        /// The first byte.
        const void *data;
        /// How many bytes there are.
        size_t size;
    };

    /// The code itself: a cubin, PTX with a final NUL, or LTO IR. Calls `cushim_compiled_image`.
    bytes image(caller at = {}) const {
        bytes out{};
        check(cushim_compiled_image(get(), &out.data, &out.size), at);
        return out;
    }
    /// The warnings and remarks, or an empty string. Calls `cushim_compiled_log`.
    const char *log() const noexcept { return cushim_compiled_log(get()); }
    /// What it was compiled for, such as "sm_90a". Calls `cushim_compiled_target`.
    const char *target() const noexcept { return cushim_compiled_target(get()); }
    /// The mangled symbol of an instantiated name, or else null. Calls `cushim_compiled_symbol`.
    const char *symbol(const char *name) const noexcept { return cushim_compiled_symbol(get(), name); }
    /// Whether it came from the cache, with no compiler run. Calls `cushim_compiled_is_from_cache`.
    bool is_from_cache() const noexcept { return cushim_compiled_is_from_cache(get()); }
    /// Why it is not in the cache, or null if it is. Calls `cushim_compiled_why_not_cached`.
    const char *why_not_cached() const noexcept { return cushim_compiled_why_not_cached(get()); }

    /// Loads the code. The module finds kernels and variables by their instantiated names too.
    /// Calls `cushim_compiled_load`.
    [[nodiscard]] cushim::module load(context_ref context, caller at = {}) const {
        return cushim::module(detail::result<cushim_module *>(at, cushim_compiled_load, get(), context.get()));
    }
};

/// CUDA C++ source, and how to compile it. It keeps copies of all that it is given.
class program : public detail::owner<detail::ref<cushim_program>, cushim_program_destroy> {
public:
    using owner::owner;

    /// A program of `source`. Messages call it `name`, and `#include "..."` looks first in that path's
    /// folder. Calls `cushim_program_create`.
    program(const char *name, const char *source, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_program_create, name, source)) {}

    /// Adds one of NVRTC's options, such as `--use_fast_math`. Calls `cushim_program_option`.
    program &option(const char *text, caller at = {}) {
        return check(cushim_program_option(get(), text), at), *this;
    }
    /// Defines a macro, as `-Dname=value` does. Calls `cushim_program_define`.
    program &define(const char *name, const char *value, caller at = {}) {
        return check(cushim_program_define(get(), name, value), at), *this;
    }
    /// Adds a folder to look for headers in. CUDA's own folders are found, and come last.
    /// Calls `cushim_program_include_dir`.
    program &include_dir(const char *path, caller at = {}) {
        return check(cushim_program_include_dir(get(), path), at), *this;
    }
    /// Gives the text of `#include "name"`. Calls `cushim_program_header`.
    program &header(const char *name, const char *source, caller at = {}) {
        return check(cushim_program_header(get(), name, source), at), *this;
    }
    /// Compiles a kernel such as `reduce<float, 256>`, and lets the module find it by that name.
    /// Calls `cushim_program_instantiate`.
    program &instantiate(const char *name, caller at = {}) {
        return check(cushim_program_instantiate(get(), name), at), *this;
    }
    /// Chooses between code to load, which is the default, and code for a `linker`.
    /// Calls `cushim_program_output`.
    program &output(jit::output kind, caller at = {}) {
        return check(cushim_program_output(get(), static_cast<int>(kind)), at), *this;
    }
    /// Keeps the cache under this folder, whatever the environment says.
    /// Calls `cushim_program_cache_dir`.
    program &cache_dir(const char *path, caller at = {}) {
        return check(cushim_program_cache_dir(get(), path), at), *this;
    }
    /// Bounds the cache's size, whatever the environment says. Zero turns it off.
    /// Calls `cushim_program_cache_limit`.
    program &cache_limit(uint64_t bytes, caller at = {}) {
        return check(cushim_program_cache_limit(get(), bytes), at), *this;
    }

    /// Compiles for the context's device, and loads the result. Calls `cushim_program_load`.
    [[nodiscard]] cushim::module load(context_ref context, caller at = {}) const {
        return cushim::module(detail::result<cushim_module *>(at, cushim_program_load, get(), context.get()));
    }
    /// Compiles machine code for the context's device, and does not load it.
    /// Calls `cushim_program_compile_for`.
    compiled compile_for(context_ref context, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_program_compile_for, get(), context.get()));
    }
    /// Compiles a cubin for "sm_90", PTX for "compute_90", or LTO IR for "lto_90". It needs no driver.
    /// Calls `cushim_program_compile`.
    compiled compile(const char *target, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_program_compile, get(), target));
    }
};

/// Pieces of device code, and how to link them. It keeps copies of all that it is given.
class linker : public detail::owner<detail::ref<cushim_linker>, cushim_linker_destroy> {
public:
    using owner::owner;

    /// A linker with no inputs. Calls `cushim_linker_create`.
    explicit linker(caller at = {}) : owner(detail::result<c_type *>(at, cushim_linker_create)) {}

    /// Adds a program that was compiled to be linked. Its instantiated names carry over.
    /// Calls `cushim_linker_add`.
    linker &add(const compiled &input, caller at = {}) {
        return check(cushim_linker_add(get(), input.get()), at), *this;
    }
    /// Adds PTX, a relocatable cubin or fatbin, LTO IR, or an object or static library from nvcc.
    /// Calls `cushim_linker_add_image`.
    linker &add_image(const char *name, const void *bytes, size_t size, caller at = {}) {
        return check(cushim_linker_add_image(get(), name, bytes, size), at), *this;
    }
    /// Adds one of nvJitLink's options. Calls `cushim_linker_option`.
    linker &option(const char *text, caller at = {}) {
        return check(cushim_linker_option(get(), text), at), *this;
    }
    /// Keeps the cache under this folder, whatever the environment says.
    /// Calls `cushim_linker_cache_dir`.
    linker &cache_dir(const char *path, caller at = {}) {
        return check(cushim_linker_cache_dir(get(), path), at), *this;
    }
    /// Bounds the cache's size, whatever the environment says. Zero turns it off.
    /// Calls `cushim_linker_cache_limit`.
    linker &cache_limit(uint64_t bytes, caller at = {}) {
        return check(cushim_linker_cache_limit(get(), bytes), at), *this;
    }

    /// Links for the context's device, and loads the result. Calls `cushim_linker_load`.
    [[nodiscard]] cushim::module load(context_ref context, caller at = {}) const {
        return cushim::module(detail::result<cushim_module *>(at, cushim_linker_load, get(), context.get()));
    }
    /// Links a cubin for the context's device, and does not load it. Calls `cushim_linker_link_for`.
    compiled link_for(context_ref context, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_linker_link_for, get(), context.get()));
    }
    /// Links a cubin for a target such as "sm_90". It needs no driver. Calls `cushim_linker_link`.
    compiled link(const char *target, caller at = {}) const {
        return compiled(detail::result<cushim_compiled *>(at, cushim_linker_link, get(), target));
    }
};

}  // namespace jit
}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
