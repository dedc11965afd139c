// Kernels and launches.
#ifndef CUDA_SHIM_KERNEL_HPP
#define CUDA_SHIM_KERNEL_HPP

#include "arguments.hpp"
#include "stream.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

template <class... Args>
class kernel;

/// A size in up to three dimensions: a number, `{x, y}`, `{x, y, z}`, or CUDA's `dim3`.
struct extent : cushim_dim3 {
    /// A size of one, two or three dimensions.
    constexpr extent(uint32_t width, uint32_t height = 1, uint32_t depth = 1) noexcept
        : cushim_dim3{width, height, depth} {}
    /// The size of CUDA's `dim3`, or of any struct with `x`, `y` and `z`.
    template <class Dim3, class = decltype(Dim3::z)>
    constexpr extent(const Dim3 &from) noexcept : cushim_dim3{from.x, from.y, from.z} {}
};

/// What goes between `<<<` and `>>>`, less the stream.
struct launch_config : cushim_launch_config {
    /// A grid of `blocks`, each with `threads` and with `shared` bytes of dynamic shared memory.
    constexpr launch_config(extent blocks, extent threads, uint32_t shared = 0) noexcept
        : cushim_launch_config{blocks, threads, shared} {}

    /// Enough blocks of `threads` to give each of `elements` a thread, and at least one.
    /// Calls `cushim_launch_config_for_elements`.
    static launch_config for_elements(uint64_t elements, uint32_t threads) noexcept {
        cushim_launch_config config = cushim_launch_config_for_elements(elements, threads);
        return {config.grid, config.block};
    }
};

/// The less common ways to launch, for which a kernel must be written.
class launch_options {
public:
    /// Makes all blocks resident at once, so that the kernel can synchronise its grid.
    /// Sets `cushim_launch_options::cooperative`.
    launch_options &cooperative() noexcept { return options_.cooperative = 1, *this; }
    /// Lets the kernel start before the one ahead of it has finished.
    /// Sets `cushim_launch_options::dependent`.
    launch_options &dependent() noexcept { return options_.dependent = 1, *this; }
    /// Groups the blocks into clusters of this shape, which must divide the grid.
    /// Sets `cushim_launch_options::cluster`.
    launch_options &cluster(extent blocks) noexcept { return options_.cluster = blocks, *this; }
    /// Gives the launch a priority in place of the stream's. Sets `cushim_launch_options::priority`.
    launch_options &priority(int value) noexcept {
        options_.has_priority = 1;
        return options_.priority = value, *this;
    }

    /// The `cushim_launch_options` that these make, for the C API.
    const cushim_launch_options *get() const noexcept { return &options_; }

private:
    cushim_launch_options options_ = CUSHIM_INIT(cushim_launch_options);
};

/// The block size that keeps the most threads resident, and the fewest blocks that fill the device.
struct occupancy {
    /// The blocks in the grid.
    uint32_t grid;
    /// The threads in a block.
    uint32_t block;
};

/// The address of each argument of a launch.
using argument_list = host_span<void *const>;

namespace detail {
/// A `launch_config` and the caller's location, for where no default argument can follow a pack.
class config_here {
public:
    config_here(const launch_config &given, caller here = {}) noexcept : config(&given), at(here) {}
    config_here(extent blocks, extent threads, uint32_t shared = 0, caller here = {}) noexcept
        : config(&written_), at(here), written_{blocks, threads, shared} {}
    config_here(const config_here &) = delete;

    const cushim_launch_config *config;
    caller at;

private:
    cushim_launch_config written_;
};

/// Keeps a parameter out of deduction, so that its argument converts to the kernel's type.
template <class T>
using given = std::enable_if_t<true, T>;

template <class... Args>
struct signature {
    static_assert((std::is_trivially_copyable_v<Args> && ...),
                  "a kernel's arguments must be trivially copyable, and not references");
    // Never of length zero.
    static constexpr size_t sizes[sizeof...(Args) + !sizeof...(Args)] = {sizeof(Args)...};
};

/// The addresses of arguments that outlive it.
template <class... Args>
struct addresses {
    explicit addresses(const Args &...args) noexcept
        : list{const_cast<void *>(static_cast<const void *>(__builtin_addressof(args)))...} {}

    void *list[sizeof...(Args) + !sizeof...(Args)];
};
}  // namespace detail

/// A kernel that something else owns, whatever its arguments.
class any_kernel_ref
    : public detail::handle_ref<cushim_kernel, CUfunc_st, cushim_kernel_raw, cushim_kernel_context> {
public:
    using handle_ref::handle_ref;

    /// The kernel's symbol, which lasts as long as its owner. Calls `cushim_kernel_name`.
    const char *name() const noexcept { return cushim_kernel_name(get()); }

    /// A typed handle to the kernel. The count and sizes of `Args` are checked against the driver's.
    /// Calls `cushim_kernel_declare`.
    template <class... Args>
    [[nodiscard]] kernel<Args...> bind(caller at = {}) const {
        return kernel<Args...>(detail::result<c_type *>(
            at, cushim_kernel_declare, get(), &detail::signature<Args...>::sizes[0], sizeof...(Args)));
    }
    /// Each argument's size in bytes. Its `data()` is null on a driver before 12.4, which can't tell.
    /// Calls `cushim_kernel_argument_sizes`.
    host_span<const size_t> argument_sizes(caller at = {}) const {
        const size_t *sizes = nullptr;
        size_t count = detail::result<size_t>(at, cushim_kernel_argument_sizes, get(), &sizes);
        return {sizes, sizes ? count : 0};
    }

    /// The value of any `CUfunction_attribute`, such as the number of registers.
    /// Calls `cushim_kernel_attribute`.
    int attribute(int which, caller at = {}) const {
        return detail::result<int>(at, cushim_kernel_attribute, get(), which);
    }
    /// Sets a `CUfunction_attribute`, for every handle to this kernel.
    /// Calls `cushim_kernel_set_attribute`.
    void set_attribute(int which, int value, caller at = {}) const {
        check(cushim_kernel_set_attribute(get(), which, value), at);
    }
    /// Allows launches with up to `bytes` of dynamic shared memory, in place of 48 KiB.
    /// Calls `cushim_kernel_set_max_shared_bytes`.
    void set_max_shared_bytes(uint32_t bytes, caller at = {}) const {
        check(cushim_kernel_set_max_shared_bytes(get(), bytes), at);
    }
    /// How many blocks of `block` threads one multiprocessor holds at once.
    /// Calls `cushim_kernel_max_active_blocks`.
    uint32_t max_active_blocks(uint32_t block, uint32_t shared_bytes = 0, caller at = {}) const {
        return detail::result<uint32_t>(at, cushim_kernel_max_active_blocks, get(), block,
                                        shared_bytes);
    }
    /// The block size that keeps the most threads resident, and the fewest blocks that fill the device.
    /// Calls `cushim_kernel_best_occupancy`.
    occupancy best_occupancy(uint32_t shared_bytes = 0, caller at = {}) const {
        occupancy best{};
        check(cushim_kernel_best_occupancy(get(), shared_bytes, &best.grid, &best.block), at);
        return best;
    }
    /// How many clusters the device holds at once. Their shape is that of `options`, or the kernel's.
    /// Calls `cushim_kernel_max_active_clusters`.
    uint32_t max_active_clusters(const launch_config &config, const launch_options &options = {},
                                 caller at = {}) const {
        return detail::result<uint32_t>(at, cushim_kernel_max_active_clusters, get(), &config,
                                        options.get());
    }
    /// The most blocks that a cluster of this launch can have. Calls `cushim_kernel_max_cluster_size`.
    uint32_t max_cluster_size(const launch_config &config, caller at = {}) const {
        return detail::result<uint32_t>(at, cushim_kernel_max_cluster_size, get(), &config);
    }
    /// Sets the kernel's split between the L1 cache and shared memory, in place of the context's.
    /// Calls `cushim_kernel_set_cache_config`.
    void set_cache_config(cache_config preference, caller at = {}) const {
        check(cushim_kernel_set_cache_config(get(), static_cast<int>(preference)), at);
    }

    /// Launches with a list that was built at run time. Its number and sizes are checked.
    /// Calls `cushim_kernel_launch_list`.
    void launch_list(stream_ref stream, const launch_config &config, arguments_ref args,
                     caller at = {}) const {
        check(cushim_kernel_launch_list(get(), stream.get(), &config, args.get()), at);
    }
    /// `launch_list` with options, for which the kernel must be written.
    /// Calls `cushim_kernel_launch_list_with`.
    void launch_list_with(stream_ref stream, const launch_config &config, const launch_options &options,
                          arguments_ref args, caller at = {}) const {
        check(cushim_kernel_launch_list_with(get(), stream.get(), &config, options.get(), args.get()), at);
    }

    /// Launches with the address of each argument. Only their number is checked.
    /// Calls `cushim_kernel_launch`.
    void launch_raw(stream_ref stream, const launch_config &config, argument_list args,
                    caller at = {}) const {
        check(cushim_kernel_launch(get(), stream.get(), &config, args.data(), args.size()), at);
    }
    /// `launch_raw` with options, for which the kernel must be written.
    /// Calls `cushim_kernel_launch_with`.
    void launch_raw_with(stream_ref stream, const launch_config &config,
                         const launch_options &options, argument_list args, caller at = {}) const {
        check(cushim_kernel_launch_with(get(), stream.get(), &config, options.get(), args.data(),
                                        args.size()),
              at);
    }
};

/// A kernel that takes `Args`, and that something else owns.
template <class... Args>
class kernel_ref : public any_kernel_ref {
public:
    using any_kernel_ref::any_kernel_ref;

    /// Queues the kernel on `stream`. The arguments convert as they do for any function. The memory
    /// that it uses must stay allocated until it has finished. Calls `cushim_kernel_launch`.
    void launch(stream_ref stream, const launch_config &config, const Args &...args,
                caller at = {}) const {
        detail::addresses<Args...> all(args...);
        launch_raw(stream, config, {&all.list[0], sizeof...(Args)}, at);
    }
    /// `launch` with options, for which the kernel must be written. Calls `cushim_kernel_launch_with`.
    void launch_with(stream_ref stream, const launch_config &config, const launch_options &options,
                     const Args &...args, caller at = {}) const {
        detail::addresses<Args...> all(args...);
        launch_raw_with(stream, config, options, {&all.list[0], sizeof...(Args)}, at);
    }
};

/// A `__global__` function whose arguments are not declared. It keeps its module loaded.
class any_kernel : public detail::owner<any_kernel_ref, cushim_kernel_destroy> {
public:
    using owner::owner;

    /// Another handle to the same kernel. Calls `cushim_kernel_clone`.
    static any_kernel clone(any_kernel_ref other, caller at = {}) {
        return any_kernel(detail::result<c_type *>(at, cushim_kernel_clone, other.get()));
    }
    /// Wraps other code's `CUfunction` or `cudaFunction_t`, which must outlive the result.
    /// Calls `cushim_kernel_borrow`.
    static any_kernel borrow(context_ref context, CUfunc_st *raw, caller at = {}) {
        return any_kernel(detail::result<c_type *>(at, cushim_kernel_borrow, context.get(), raw));
    }
    /// Wraps a `CUkernel` or `cudaKernel_t`, whose library must outlive the result. It is loaded into
    /// `context`. Calls `cushim_kernel_borrow_from_library`.
    static any_kernel borrow_from_library(context_ref context, CUkern_st *raw, caller at = {}) {
        return any_kernel(
            detail::result<c_type *>(at, cushim_kernel_borrow_from_library, context.get(), raw));
    }
};

/// A `__global__` function that takes `Args`. It keeps its module loaded.
template <class... Args>
class kernel : public detail::owner<kernel_ref<Args...>, cushim_kernel_destroy> {
    using base = detail::owner<kernel_ref<Args...>, cushim_kernel_destroy>;

public:
    using base::base;
};

#ifdef CUSHIM_KERNEL_OF
/// A kernel for one of the program's own `__global__` functions, in code that nvcc compiles.
/// Calls `CUSHIM_KERNEL_OF`.
template <class... Args>
[[nodiscard]] static kernel<Args...> kernel_of(context_ref context, void (*function)(Args...),
                                               caller at = {}) {
    cushim_kernel *found = nullptr;
    check(CUSHIM_KERNEL_OF(context.get(), function, &found), at);
    return kernel<Args...>(found);
}
#endif

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
