// Typed ranges of buffers.
#ifndef CUDA_SHIM_VIEW_HPP
#define CUDA_SHIM_VIEW_HPP

#include "pointer_info.hpp"
#include "stream.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// A hint for managed memory.
enum class advice {
    read_mostly = CUSHIM_ADVICE_READ_MOSTLY,
    unset_read_mostly = CUSHIM_ADVICE_UNSET_READ_MOSTLY,
    preferred_location = CUSHIM_ADVICE_PREFERRED_LOCATION,
    unset_preferred_location = CUSHIM_ADVICE_UNSET_PREFERRED_LOCATION,
    accessed_by = CUSHIM_ADVICE_ACCESSED_BY,
    unset_accessed_by = CUSHIM_ADVICE_UNSET_ACCESSED_BY,
};

namespace detail {
/// Fails unless the `size` bytes at `start` are whole, aligned `T`s.
template <class T>
bool holds_elements(const void *start, size_t size, caller at) {
    bool aligned = size == 0 || reinterpret_cast<uintptr_t>(start) % alignof(T) == 0;
    if (aligned && size % sizeof(T) == 0) return true;
    refuse(at.file, at.line, "the %zu bytes at %p are not whole, aligned elements of %zu", size, start,
           sizeof(T));
    return false;
}
}  // namespace detail

/// Elements of a buffer that something else owns. As with a pointer, it is `view<const T>` that
/// can't be written, not `const view<T>`.
template <class T>
class view : public detail::ref<cushim_buffer> {
    static_assert(std::is_trivially_copyable_v<T>, "elements must be trivially copyable");

public:
    /// The elements' type, without const.
    using value_type = std::remove_cv_t<T>;

    /// An empty view.
    view() = default;
    /// As many whole elements as a `cushim_buffer` from the C API holds.
    explicit view(const cushim_buffer *buffer) noexcept
        : ref(buffer),
          ptr_(buffer ? static_cast<T *>(cushim_buffer_ptr(buffer)) : nullptr),
          size_(buffer ? cushim_buffer_len(buffer) / sizeof(T) : 0) {}
    /// A read-only view of the elements of a writable one.
    template <class U, class = std::enable_if_t<std::is_same_v<const U, T>>>
    view(const view<U> &other) noexcept
        : view(other.get(), other.ptr(), other.offset_bytes(), other.size()) {}

    /// The address to give a kernel or a CUDA library, for every kind of memory. It comes from
    /// `cushim_buffer_ptr`.
    T *ptr() const noexcept { return ptr_; }
    /// How many elements there are.
    size_t size() const noexcept { return size_; }
    /// Whether there are no elements.
    bool empty() const noexcept { return size_ == 0; }
    /// The size of all the elements, in bytes.
    size_t size_bytes() const noexcept { return size_ * sizeof(T); }
    /// Where the view starts in the `cushim_buffer` that `get` gives, in bytes.
    size_t offset_bytes() const noexcept { return offset_; }
    /// The kind of memory, and its device. Calls `cushim_buffer_location`.
    cushim::location location() const noexcept {
        return cushim::location(cushim_buffer_location(get()));
    }
    /// The context that the memory belongs to. Calls `cushim_buffer_context`.
    context_ref context() const noexcept { return context_ref(cushim_buffer_context(get())); }
    /// Whether copies and fills refuse to write the memory. Calls `cushim_buffer_is_read_only`.
    bool is_read_only() const noexcept { return cushim_buffer_is_read_only(get()); }

    /// A view of `count` elements, from the one at `first`. It fails if they run past the end.
    view slice(size_t first, size_t count, caller at = {}) const {
        if (first <= size_ && count <= size_ - first) {
            return view(get(), ptr_ + first, offset_ + first * sizeof(T), count);
        }
        detail::refuse(at.file, at.line, "%zu elements from index %zu run past the end of %zu",
                       count, first, size_);
        return view();
    }
    /// The same memory, as bytes.
    auto bytes() const noexcept {
        using byte = std::conditional_t<std::is_const_v<T>, const unsigned char, unsigned char>;
        return view<byte>(get(), reinterpret_cast<byte *>(ptr_), offset_, size_bytes());
    }
    /// The same memory as `U`s, to which its address and size must be suited. Const elements stay const.
    template <class U>
    auto cast(caller at = {}) const {
        using other = std::conditional_t<std::is_const_v<T>, const U, U>;
        if (!detail::holds_elements<U>(ptr_, size_bytes(), at)) return view<other>();
        return view<other>(get(), reinterpret_cast<other *>(ptr_), offset_, size_bytes() / sizeof(U));
    }
    /// The elements, for the CPU. It fails for device memory; `location` tells beforehand.
    /// Calls `cushim_buffer_host_data`.
    host_span<T> host_data(caller at = {}) const {
        if (get() && empty()) return {};
        if (auto *start = static_cast<char *>(cushim_buffer_host_data(get()))) {
            return {static_cast<T *>(static_cast<void *>(start + offset_)), size_};
        }
        check(cushim_error_code(), at);
        return {};
    }

    /// Copies from `host`, which is of the same size, in `stream`'s order, and waits.
    /// Calls `cushim_buffer_upload`.
    void upload(stream_ref stream, host_span<const T> host, caller at = {}) const {
        static_assert(detail::copyable<T, T>());
        whole(cushim_buffer_upload, stream, host, size_, host.size(), at);
    }
    /// `upload` without the wait. Leave `host` untouched until the copy has finished. Unless it is
    /// pinned, the call may still block. Calls `cushim_buffer_upload_async`.
    void upload_async(stream_ref stream, host_span<const T> host, caller at = {}) const {
        static_assert(detail::copyable<T, T>());
        whole(cushim_buffer_upload_async, stream, host, size_, host.size(), at);
    }
    /// An upload to device or managed memory that does not wait, whatever memory `host` is. That has
    /// been read when this returns. Calls `cushim_buffer_upload_staged_async`.
    void upload_staged_async(stream_ref stream, host_span<const T> host, caller at = {}) const {
        static_assert(detail::copyable<T, T>());
        whole(cushim_buffer_upload_staged_async, stream, host, size_, host.size(), at);
    }
    /// Copies to `host`, which is of the same size, in `stream`'s order, and waits.
    /// Calls `cushim_buffer_download`.
    void download(stream_ref stream, host_span<value_type> host, caller at = {}) const {
        whole(cushim_buffer_download, stream, host, host.size(), size_, at);
    }
    /// `download` without the wait. Leave `host` untouched until the copy has finished. Unless it is
    /// pinned, the call may still block. Calls `cushim_buffer_download_async`.
    void download_async(stream_ref stream, host_span<value_type> host, caller at = {}) const {
        whole(cushim_buffer_download_async, stream, host, host.size(), size_, at);
    }

    /// Copies a rectangle from `host` to the start of this view, in `stream`'s order, and waits.
    /// Calls `cushim_buffer_upload_2d`.
    void upload_2d(stream_ref stream, host_span<const T> host, rectangle shape,
                   caller at = {}) const {
        static_assert(detail::copyable<T, T>());
        rows(cushim_buffer_upload_2d, stream, host, shape, size_, host.size(), at);
    }
    /// `upload_2d` without the wait. Calls `cushim_buffer_upload_2d_async`.
    void upload_2d_async(stream_ref stream, host_span<const T> host, rectangle shape,
                         caller at = {}) const {
        static_assert(detail::copyable<T, T>());
        rows(cushim_buffer_upload_2d_async, stream, host, shape, size_, host.size(), at);
    }
    /// Copies a rectangle from the start of this view to `host`, in `stream`'s order, and waits.
    /// Calls `cushim_buffer_download_2d`.
    void download_2d(stream_ref stream, host_span<value_type> host, rectangle shape,
                     caller at = {}) const {
        rows(cushim_buffer_download_2d, stream, host, shape, host.size(), size_, at);
    }
    /// `download_2d` without the wait. Calls `cushim_buffer_download_2d_async`.
    void download_2d_async(stream_ref stream, host_span<value_type> host, rectangle shape,
                           caller at = {}) const {
        rows(cushim_buffer_download_2d_async, stream, host, shape, host.size(), size_, at);
    }

    /// Tells the driver how managed memory will be used. Advice that names no processor ignores
    /// `processor`. Calls `cushim_buffer_advise`.
    void advise(advice hint, device processor = cpu, caller at = {}) const {
        check(cushim_buffer_advise(get(), offset_, size_bytes(), static_cast<int>(hint),
                                   processor.ordinal()),
              at);
    }

private:
    template <class>
    friend class view;

    view(const cushim_buffer *buffer, T *start, size_t offset, size_t count) noexcept
        : ref(buffer), ptr_(start), offset_(offset), size_(count) {}

    template <class Copy, class Host>
    void whole(Copy function, stream_ref stream, Host host, size_t to, size_t from, caller at) const {
        if (!detail::same_size(to, from, at)) return;
        check(function(get(), stream.get(), offset_, host.data(), size_bytes()), at);
    }

    template <class Copy, class Host>
    void rows(Copy function, stream_ref stream, Host host, rectangle shape, size_t to, size_t from,
              caller at) const {
        if (!detail::fits<T>(host.size(), at)) return;
        detail::copy_2d<T>(shape, to, from, at, [&](const cushim_rectangle *in_bytes) {
            return function(get(), stream.get(), offset_, host.data(), host.size() * sizeof(T),
                            in_bytes);
        });
    }

    T *ptr_ = nullptr;
    size_t offset_ = 0, size_ = 0;
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
