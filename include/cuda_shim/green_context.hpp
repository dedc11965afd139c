// Green contexts: parts of a device's multiprocessors, with streams of their own.
#ifndef CUDA_SHIM_GREEN_CONTEXT_HPP
#define CUDA_SHIM_GREEN_CONTEXT_HPP

#include <initializer_list>

#include "stream.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// A green context that something else keeps alive. Its `context` is the primary one, whose kernels,
/// buffers, pools, events and batches its streams take.
class green_context_ref
    : public detail::handle_ref<cushim_green_context, CUgreenCtx_st, cushim_green_context_raw,
                                cushim_green_context_context> {
public:
    using handle_ref::handle_ref;

    /// How many multiprocessors it has, which may be more than were asked for.
    /// Calls `cushim_green_context_multiprocessors`.
    uint32_t multiprocessors() const noexcept { return cushim_green_context_multiprocessors(get()); }
    /// A stream whose kernels run on these multiprocessors alone. It keeps the green context alive.
    /// Calls `cushim_green_context_new_stream`.
    [[nodiscard]] stream new_stream(caller at = {}) const {
        return stream(detail::result<cushim_stream *>(at, cushim_green_context_new_stream, get()));
    }
    /// `new_stream` with options. Such a stream can't be a blocking one.
    /// Calls `cushim_green_context_new_stream_with`.
    [[nodiscard]] stream new_stream_with(const stream_options &options, caller at = {}) const {
        return stream(detail::result<cushim_stream *>(at, cushim_green_context_new_stream_with, get(),
                                                      options.get()));
    }
};

class green_context_list;

/// A reference to some of a device's multiprocessors, which keeps the green context alive.
class green_context : public detail::owner<green_context_ref, cushim_green_context_destroy> {
public:
    using owner::owner;

    /// As the last size of a split: all the multiprocessors that are left.
    static constexpr uint32_t rest = CUSHIM_GREEN_CONTEXT_REST;

    /// Splits the primary context's device into separate parts, one for each size, which is rounded up
    /// to the device's groups of multiprocessors. Calls `cushim_green_context_split`.
    [[nodiscard]] static inline green_context_list
    split(context_ref context, host_span<const uint32_t> sizes, caller at = {});
    /// `split` with a braced list, such as `{16, green_context::rest}`.
    /// Calls `cushim_green_context_split`.
    [[nodiscard]] static inline green_context_list
    split(context_ref context, std::initializer_list<uint32_t> sizes, caller at = {});
    /// Another reference to the same green context. Calls `cushim_green_context_clone`.
    static green_context clone(green_context_ref other, caller at = {}) {
        return green_context(detail::result<c_type *>(at, cushim_green_context_clone, other.get()));
    }
};

/// What `green_context::split` gives. A part may be moved out. After a trapped failure each is empty.
class green_context_list {
public:
    /// An empty list.
    green_context_list() = default;
    /// Takes the parts of `other`, and leaves it empty.
    green_context_list(green_context_list &&other) noexcept : parts_(other.parts_), size_(other.size_) {
        other.parts_ = nullptr, other.size_ = 0;
    }
    /// Destroys its own parts, and takes those of `other`.
    green_context_list &operator=(green_context_list other) noexcept {
        green_context *old = parts_;
        parts_ = other.parts_, size_ = other.size_;
        other.parts_ = old;
        return *this;
    }
    /// Destroys the parts that were not moved out.
    ~green_context_list() { delete[] parts_; }

    /// How many parts there are: one for each size that was asked for.
    size_t size() const noexcept { return size_; }
    /// The part at `index`, which is not checked.
    green_context &operator[](size_t index) const noexcept { return parts_[index]; }
    /// The first part, for a range-based `for`.
    green_context *begin() const noexcept { return parts_; }
    /// One past the last part.
    green_context *end() const noexcept { return parts_ + size_; }

private:
    friend class green_context;
    explicit green_context_list(size_t count) : parts_(new green_context[count]), size_(count) {}

    green_context *parts_ = nullptr;
    size_t size_ = 0;
};

inline green_context_list green_context::split(context_ref context, host_span<const uint32_t> sizes,
                                               caller at) {
    static_assert(sizeof(green_context) == sizeof(c_type *));
    green_context_list parts(sizes.size());
    check(cushim_green_context_split(context.get(), sizes.data(), sizes.size(),
                                     reinterpret_cast<c_type **>(parts.begin())),
          at);
    return parts;
}

inline green_context_list green_context::split(context_ref context,
                                               std::initializer_list<uint32_t> sizes, caller at) {
    return split(context, host_span<const uint32_t>(sizes.begin(), sizes.size()), at);
}

inline green_context stream_ref::green_context(caller at) const {
    return cushim::green_context(
        detail::result<cushim_green_context *>(at, cushim_stream_green_context, get()));
}

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
