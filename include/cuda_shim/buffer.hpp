// Typed buffers of every kind of memory.
#ifndef CUDA_SHIM_BUFFER_HPP
#define CUDA_SHIM_BUFFER_HPP

#include "pool.hpp"
#include "view.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// Where a buffer's memory came from, which says how it is released.
enum class allocator {
    foreign = CUSHIM_ALLOCATOR_FOREIGN,
    device = CUSHIM_ALLOCATOR_DEVICE,
    pool = CUSHIM_ALLOCATOR_POOL,
    pinned = CUSHIM_ALLOCATOR_PINNED,
    registered = CUSHIM_ALLOCATOR_REGISTERED,
    managed = CUSHIM_ALLOCATOR_MANAGED,
    ipc = CUSHIM_ALLOCATOR_IPC,
    virtual_memory = CUSHIM_ALLOCATOR_VIRTUAL,
    imported_pool = CUSHIM_ALLOCATOR_IMPORTED_POOL,
};

/// How to allocate pinned memory.
class pinned_options {
public:
    /// Pins the memory for every context. Sets `cushim_pinned_options::portable`.
    pinned_options &portable() noexcept { return options_.portable = 1, *this; }
    /// Uncached memory, for data that the host only writes.
    /// Sets `cushim_pinned_options::write_combined`.
    pinned_options &write_combined() noexcept { return options_.write_combined = 1, *this; }
    /// Leaves the memory with whatever it held before, which saves writing all of it once.
    /// Sets `cushim_pinned_options::unzeroed`.
    pinned_options &unzeroed() noexcept { return options_.unzeroed = 1, *this; }

    /// The `cushim_pinned_options` that these make, for the C API.
    const cushim_pinned_options *get() const noexcept { return &options_; }

private:
    cushim_pinned_options options_ = CUSHIM_INIT(cushim_pinned_options);
};

template <class T>
struct pitched_buffer;

/// Elements in any kind of CUDA memory. New memory that the host can reach starts zeroed, by default.
template <class T>
class buffer : public detail::owner<view<T>, cushim_buffer_destroy> {
    using base = detail::owner<view<T>, cushim_buffer_destroy>;

public:
    using base::base;

    /// Allocates `count` elements of device memory, with whatever it held before.
    /// Calls `cushim_buffer_device`.
    static buffer device(context_ref context, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_device, context.get());
    }
    /// Device memory that holds a copy of `host`, made in `stream`'s order. Waits for the copy.
    /// Calls `cushim_buffer_from_slice`.
    static buffer from_host(stream_ref stream, host_span<const T> host, caller at = {}) {
        return make(host.size(), at, cushim_buffer_from_slice, stream.get(), host.data());
    }
    /// Device memory for `height` rows of `width` elements, each row suitably aligned.
    /// Calls `cushim_buffer_pitched`.
    static pitched_buffer<T> pitched(context_ref context, size_t width, size_t height,
                                     caller at = {}) {
        static_assert(256 % sizeof(T) == 0, "a pitch may not be a whole number of these elements");
        size_t pitch = 0;
        buffer rows = make(width, at, [&](size_t bytes, cushim_buffer **out) {
            return cushim_buffer_pitched(context.get(), bytes, height, &pitch, out);
        });
        return {static_cast<buffer &&>(rows), pitch / sizeof(T)};
    }
    /// Allocates zeroed page-locked host memory, which asynchronous copies need in order not to block.
    /// Calls `cushim_buffer_pinned`.
    static buffer pinned(context_ref context, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_pinned, context.get());
    }
    /// `pinned` with options. Calls `cushim_buffer_pinned_with`.
    static buffer pinned_with(context_ref context, size_t count, const pinned_options &options,
                              caller at = {}) {
        return make(count, at, [&](size_t bytes, cushim_buffer **out) {
            return cushim_buffer_pinned_with(context.get(), bytes, options.get(), out);
        });
    }
    /// Allocates zeroed host memory that kernels use in place. Calls `cushim_buffer_mapped`.
    static buffer mapped(context_ref context, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_mapped, context.get());
    }
    /// Allocates zeroed memory that the driver moves between the host and devices.
    /// Calls `cushim_buffer_managed`.
    static buffer managed(context_ref context, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_managed, context.get());
    }
    /// Page-locks and maps your own memory, which outlives the buffer. `buffer<const T>` registers it
    /// read-only. Calls `cushim_buffer_register`.
    static buffer registered(context_ref context, host_span<T> host, caller at = {}) {
        auto allowed = static_cast<int>(std::is_const_v<T> ? access::read_only : access::read_write);
        return make(host.size(), at, [&](size_t bytes, cushim_buffer **out) {
            return cushim_buffer_register(context.get(), untyped(host.data()), bytes, allowed, out);
        });
    }
    /// Memory from the device's current pool, allocated and freed in `stream`'s order. In a capture it
    /// is the graph's, which frees it too if the buffer ends within the capture.
    /// Calls `cushim_buffer_pooled`.
    static buffer pooled(stream_ref stream, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_pooled, stream.get());
    }
    /// `pooled` from a given pool, of the stream's context. Calls `cushim_buffer_pooled_in`.
    static buffer pooled_in(pool_ref pool, stream_ref stream, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_pooled_in, pool.get(), stream.get());
    }
    /// `pooled`, filled with zeros in the stream's order. Calls `cushim_buffer_zeros`.
    static buffer zeros(stream_ref stream, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_zeros, stream.get());
    }
    /// `zeros` from a given pool, of the stream's context. Calls `cushim_buffer_zeros_in`.
    static buffer zeros_in(pool_ref pool, stream_ref stream, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_zeros_in, pool.get(), stream.get());
    }
    /// `pooled`, holding a copy of `host`, which has been read when this returns. It does not wait.
    /// Calls `cushim_buffer_from_slice_staged`.
    static buffer from_host_staged(stream_ref stream, host_span<const T> host, caller at = {}) {
        return make(host.size(), at, cushim_buffer_from_slice_staged, stream.get(), host.data());
    }
    /// `pooled`, holding a copy of `from`, which stays allocated until the copy has finished.
    /// Calls `cushim_buffer_clone_async`.
    static buffer clone_async(stream_ref stream, const view<const T> &from, caller at = {}) {
        return make(from.size(), at, cushim_buffer_clone_async, from.get(), stream.get(),
                    from.offset_bytes());
    }
    /// Wraps CUDA memory that other code allocated, and that must outlive the buffer. The range is
    /// checked. Calls `cushim_buffer_borrow`.
    static buffer borrow(T *start, size_t count, caller at = {}) {
        return make(count, at, cushim_buffer_borrow, untyped(start));
    }
    /// Takes over a whole allocation from `source`, which nobody else then releases.
    /// Calls `cushim_buffer_adopt`.
    static buffer adopt(context_ref context, T *start, size_t count, cushim::allocator source,
                        caller at = {}) {
        return make(count, at, [&](size_t bytes, cushim_buffer **out) {
            return cushim_buffer_adopt(context.get(), untyped(start), bytes,
                                       static_cast<int>(source), out);
        });
    }
    /// Opens another process's buffer, which must hold a whole number of elements.
    /// Calls `cushim_buffer_open_ipc`.
    static buffer open_ipc(context_ref context, const cushim_ipc_memory &handle, caller at = {}) {
        return from_bytes(
            detail::result<cushim_buffer *>(at, cushim_buffer_open_ipc, context.get(), &handle), at);
    }
    /// Imports another process's buffer from the import of its pool, which it keeps alive.
    /// Calls `cushim_buffer_import_pooled`.
    static buffer import_pooled(pool_ref pool, const cushim_ipc_pool_memory &handle, caller at = {}) {
        return from_bytes(
            detail::result<cushim_buffer *>(at, cushim_buffer_import_pooled, pool.get(), &handle), at);
    }
    /// Takes over a `cushim_buffer` from the C API, and fails unless it is whole, aligned elements.
    static buffer from_bytes(cushim_buffer *bytes, caller at = {}) {
        buffer typed(bytes);
        size_t size = bytes ? cushim_buffer_len(bytes) : 0;
        if (detail::holds_elements<T>(typed.ptr(), size, at)) return typed;
        return buffer();
    }

    /// Where the memory came from, which says how to release it after `into_raw`.
    /// Calls `cushim_buffer_allocator`.
    cushim::allocator allocator() const noexcept {
        return cushim::allocator(cushim_buffer_allocator(this->get()));
    }
    /// A handle that another process gives to `open_ipc`. Calls `cushim_buffer_export_ipc`.
    cushim_ipc_memory export_ipc(caller at = {}) const {
        return detail::result<cushim_ipc_memory>(at, cushim_buffer_export_ipc, this->get());
    }
    /// A handle that a process which has imported the buffer's pool gives to `import_pooled`.
    /// Calls `cushim_buffer_export_pooled`.
    cushim_ipc_pool_memory export_pooled(caller at = {}) const {
        return detail::result<cushim_ipc_pool_memory>(at, cushim_buffer_export_pooled, this->get());
    }
    /// Chooses the stream in whose order a pool buffer is freed. Calls `cushim_buffer_free_on`.
    void free_on(stream_ref stream, caller at = {}) {
        check(cushim_buffer_free_on(this->get(), stream.get()), at);
    }
    /// Makes a borrowed buffer hold `keeper`, such as a `std::shared_ptr`, until it is destroyed.
    /// Calls `cushim_buffer_keep_alive`.
    template <class Keeper>
    void keep_alive(Keeper keeper, caller at = {}) {
        detail::hand_over(keeper, at, [&](cushim_release let_go, void *data) {
            return cushim_buffer_keep_alive(this->get(), let_go, data);
        });
    }
    /// The same memory, which copies and fills now refuse to write, through the C API too.
    /// Calls `cushim_buffer_into_read_only`.
    buffer<const T> into_read_only(caller at = {}) && {
        check(cushim_buffer_into_read_only(this->get()), at);
        return buffer<const T>(this->release());
    }
    /// The same memory as a buffer of bytes, which now owns it.
    buffer<unsigned char> into_bytes() && noexcept {
        static_assert(!std::is_const_v<T>, "the elements are const");
        return buffer<unsigned char>(this->release());
    }
    /// Gives up the memory, for you to release as `allocator` said. Calls `cushim_buffer_into_raw`.
    released<void> into_raw(caller at = {}) && {
        return detail::into_raw(cushim_buffer_into_raw, this->release(), at);
    }

private:
    static void *untyped(const T *start) noexcept { return const_cast<std::remove_cv_t<T> *>(start); }

    template <class Function, class... Args>
    static buffer make(size_t count, caller at, Function function, Args... args) {
        if (!detail::fits<T>(count, at)) return buffer();
        return buffer(detail::result<cushim_buffer *>(at, function, args..., count * sizeof(T)));
    }
};

/// What `buffer::pitched` gives.
template <class T>
struct pitched_buffer {
    /// All the rows, with the gaps between them.
    buffer<T> rows;
    /// The elements from the start of one row to the next.
    size_t pitch;
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
