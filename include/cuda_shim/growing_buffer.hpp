// A buffer that grows without moving.
#ifndef CUDA_SHIM_GROWING_BUFFER_HPP
#define CUDA_SHIM_GROWING_BUFFER_HPP

#include "buffer.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// Device memory whose size changes while its address stays the same. Its destructor does not wait for
/// work on it.
template <class T>
class growing_buffer
    : public detail::owner<detail::ref<cushim_growing_buffer>, cushim_growing_buffer_destroy> {
public:
    using owner::owner;
    /// An empty buffer that can grow to `max_count` elements. That takes addresses and no memory.
    /// Calls `cushim_growing_buffer_create`.
    growing_buffer(context_ref context, size_t max_count, caller at = {})
        : owner(detail::fits<T>(max_count, at)
                    ? detail::result<c_type *>(at, cushim_growing_buffer_create, context.get(),
                                               max_count * sizeof(T))
                    : nullptr) {}

    /// The elements so far, for copies and fills. A view keeps its own size when the buffer grows.
    /// Calls `cushim_growing_buffer_as_buffer`.
    cushim::view<T> view() const noexcept {
        return cushim::view<T>(get() ? cushim_growing_buffer_as_buffer(get()) : nullptr);
    }
    /// A view of `count` elements, from the one at `first`. It fails if they run past the end.
    cushim::view<T> slice(size_t first, size_t count, caller at = {}) const {
        return view().slice(first, count, at);
    }
    /// The address to give a kernel, which is the same at every size.
    T *ptr() const noexcept { return view().ptr(); }
    /// How many elements there are now.
    size_t size() const noexcept { return view().size(); }
    /// How many elements have memory behind them. Calls `cushim_growing_buffer_capacity`.
    size_t capacity() const noexcept { return cushim_growing_buffer_capacity(get()) / sizeof(T); }
    /// The most elements that it can grow to. Calls `cushim_growing_buffer_max_len`.
    size_t max_size() const noexcept { return cushim_growing_buffer_max_len(get()) / sizeof(T); }

    /// Sets the number of elements. It keeps those that remain, and leaves new ones with whatever their
    /// memory held before. Work that is running is not disturbed. Calls `cushim_growing_buffer_resize`.
    void resize(size_t count, caller at = {}) {
        if (!detail::fits<T>(count, at)) return;
        check(cushim_growing_buffer_resize(get(), count * sizeof(T)), at);
    }
    /// Gives the memory beyond the size back, in the pieces that it came in, after waiting for
    /// `stream`. Calls `cushim_growing_buffer_shrink_to_fit`.
    void shrink_to_fit(stream_ref stream, caller at = {}) {
        check(cushim_growing_buffer_shrink_to_fit(get(), stream.get()), at);
    }
    /// Sets what another device may do with the elements, those that are added later too.
    /// Calls `cushim_growing_buffer_set_access`.
    void set_access(device peer, access allowed, caller at = {}) {
        check(cushim_growing_buffer_set_access(get(), peer.ordinal(), static_cast<int>(allowed)), at);
    }
    /// A buffer of the present size, which owns the memory. Earlier views are no longer valid.
    /// Calls `cushim_growing_buffer_into_buffer`.
    buffer<T> into_buffer(caller at = {}) && {
        return buffer<T>(
            detail::result<cushim_buffer *>(at, cushim_growing_buffer_into_buffer, release()));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
