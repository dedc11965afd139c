// Sharing memory through DLPack and Arrow, without a copy. A call that fails takes nothing.
//
// Given both `producer` and `consumer`, later work on the second waits for the work now queued on
// the first. Leave both out if the other library sees to that.
#ifndef CUDA_SHIM_EXCHANGE_HPP
#define CUDA_SHIM_EXCHANGE_HPP

#include "buffer.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

namespace detail {
template <class T>
constexpr uint8_t dlpack_code() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                  "DLPack's type for these elements is unknown; use a cushim_dlpack_layout");
    if (std::is_same_v<std::remove_cv_t<T>, bool>) return CUSHIM_DLPACK_BOOL;
    if (std::is_floating_point_v<T>) return CUSHIM_DLPACK_FLOAT;
    return std::is_signed_v<T> ? CUSHIM_DLPACK_INT : CUSHIM_DLPACK_UINT;
}

template <class T>
constexpr const char *arrow_format() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8 && dlpack_code<T>() != CUSHIM_DLPACK_BOOL,
                  "Arrow's format for these elements is unknown; use a cushim::arrow_array");
    constexpr bool sign = std::is_signed_v<T>;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? "f" : "g";
    if (sizeof(T) <= 2) return sizeof(T) == 1 ? (sign ? "c" : "C") : (sign ? "s" : "S");
    return sizeof(T) == 4 ? (sign ? "i" : "I") : (sign ? "l" : "L");
}

template <class T>
view<T> imported(const view<unsigned char> &bytes, caller at) {
    if (reinterpret_cast<uintptr_t>(bytes.ptr()) % alignof(T) != 0) {
        refuse(at.file, at.line, "the data at %p is not aligned to %zu bytes",
               static_cast<void *>(bytes.ptr()), alignof(T));
    } else if (!std::is_const_v<T> && bytes.is_read_only()) {
        refuse(at.file, at.line, "the data is read-only; ask for const elements");
    } else {
        return view<T>(bytes.get());
    }
    return {};
}
}  // namespace detail

/// Gives `memory` to a new tensor, which `layout` describes in full. Calls `cushim_dlpack_export`.
template <class T>
[[nodiscard]] DLManagedTensorVersioned *export_dlpack(buffer<T> &&memory,
                                                      const cushim_dlpack_layout &layout,
                                                      stream_ref producer = {},
                                                      stream_ref consumer = {}, caller at = {}) {
    auto *tensor = detail::result<DLManagedTensorVersioned *>(
        at, cushim_dlpack_export, memory.get(), &layout, producer.get(), consumer.get());
    if (tensor) static_cast<void>(memory.release());
    return tensor;
}

/// Gives `memory` to a new row-major tensor of `T`, which is read-only if `T` is const.
/// Calls `cushim_dlpack_export`.
template <class T>
[[nodiscard]] DLManagedTensorVersioned *export_dlpack(buffer<T> &&memory,
                                                      host_span<const int64_t> shape,
                                                      stream_ref producer = {},
                                                      stream_ref consumer = {}, caller at = {}) {
    cushim_dlpack_layout layout = CUSHIM_INIT(cushim_dlpack_layout);
    layout.code = detail::dlpack_code<T>();
    layout.bits = 8 * sizeof(T);
    layout.shape = shape.data();
    layout.ndim = shape.size();
    layout.read_only = std::is_const_v<T>;
    return export_dlpack(static_cast<buffer<T> &&>(memory), layout, producer, consumer, at);
}

/// Makes later work on `consumer` wait for `producer`. `consumer` is the `stream` argument of Python's
/// `__dlpack__`: a live `CUstream`, 1 or 2 for a default stream, or -1 for no waiting.
/// Calls `cushim_dlpack_hand_over_raw`.
inline void hand_over_dlpack_raw(stream_ref producer, int64_t consumer, caller at = {}) {
    check(cushim_dlpack_hand_over_raw(producer.get(), consumer), at);
}

/// Gives back a tensor that was not imported, by calling its deleter. Calls `cushim_dlpack_release`.
inline void release_dlpack(DLManagedTensorVersioned *tensor, caller at = {}) {
    check(cushim_dlpack_release(tensor), at);
}

/// Another library's tensor. Destroying `bytes` calls its deleter, without waiting for any work.
struct dlpack_tensor {
    /// The tensor's memory. `as` gives it a type.
    buffer<unsigned char> bytes;
    /// The elements' type and the shape, which lasts as long as `bytes`.
    cushim_dlpack_layout layout = CUSHIM_INIT(cushim_dlpack_layout);

    /// The extent of each dimension, from the outermost.
    host_span<const int64_t> shape() const noexcept { return {layout.shape, layout.ndim}; }
    /// The elements. It fails unless they are `T`s, and for a read-only tensor, const ones.
    template <class T>
    view<T> as(caller at = {}) const {
        if (layout.code != detail::dlpack_code<T>() || layout.bits != 8 * sizeof(T)) {
            detail::refuse(at.file, at.line,
                           "the tensor has DLPack type %d of %d bits, and not type %d of %zu",
                           layout.code, layout.bits, detail::dlpack_code<T>(), 8 * sizeof(T));
            return {};
        }
        return detail::imported<T>(bytes, at);
    }
};

/// Takes over a contiguous tensor. Calls `cushim_dlpack_import`.
[[nodiscard]] inline dlpack_tensor import_dlpack(DLManagedTensorVersioned *tensor,
                                                 stream_ref producer = {}, stream_ref consumer = {},
                                                 caller at = {}) {
    dlpack_tensor found;
    found.bytes = buffer<unsigned char>(detail::result<cushim_buffer *>(
        at, cushim_dlpack_import, tensor, producer.get(), consumer.get(), &found.layout));
    return found;
}

/// The `length` values that follow the first `offset`, and which of them are null.
struct arrow_array {
    /// Arrow's format string. After an import it points into the schema.
    const char *format = "";
    /// The values, with the `offset` that come before the array's first.
    buffer<unsigned char> values;
    /// Arrow's bitmap, in which a null value has a 0. It is empty if no value is null.
    buffer<unsigned char> validity;
    /// The values, and the bits of `validity`, to skip.
    size_t offset = 0;
    /// The number of values.
    size_t length = 0;
    /// How many values are null, or a negative number if that is unknown.
    int64_t null_count = -1;

    /// An array of `T` with no nulls.
    template <class T>
    static arrow_array of(buffer<T> &&elements) noexcept {
        size_t count = elements.size();
        return {detail::arrow_format<T>(), buffer<unsigned char>(elements.release()), {}, 0, count, 0};
    }
    /// The array's own values. It fails unless they are `T`s, and for an imported array, const ones.
    template <class T>
    view<T> as(caller at = {}) const {
        if (format[0] != detail::arrow_format<T>()[0] || format[1] != '\0') {
            detail::refuse(at.file, at.line, "the array has the format \"%s\", and not \"%s\"",
                           format, detail::arrow_format<T>());
            return {};
        }
        view<T> all = detail::imported<T>(values, at);
        return all ? all.slice(offset, length, at) : all;
    }
};

/// Gives `array`'s buffers to a new Arrow array, which carries an event that marks the work now queued
/// on `producer`. With an empty `producer` it says that the values are ready.
/// Calls `cushim_arrow_export`.
inline void export_arrow(arrow_array &&array, stream_ref producer, ArrowDeviceArray &out,
                         ArrowSchema &schema, caller at = {}) {
    cushim_arrow_array given = CUSHIM_INIT(cushim_arrow_array);
    given.format = array.format;
    given.values = array.values.get();
    given.validity = array.validity.get();
    given.offset = array.offset;
    given.length = array.length;
    given.has_null_count = array.null_count >= 0;
    given.null_count = given.has_null_count ? static_cast<size_t>(array.null_count) : 0;
    if (int status = cushim_arrow_export(&given, producer.get(), &out, &schema)) {
        return check(status, at);
    }
    static_cast<void>(array.values.release());
    static_cast<void>(array.validity.release());
}

/// Takes over `array`; the schema stays yours. Later work on `consumer` waits for the array's event;
/// with an empty `consumer`, the host does. Calls `cushim_arrow_import`.
[[nodiscard]] inline arrow_array import_arrow(ArrowDeviceArray &array, const ArrowSchema &schema,
                                              stream_ref consumer, caller at = {}) {
    auto found = detail::sized_result<cushim_arrow_array>(at, cushim_arrow_import, &array, &schema,
                                                          consumer.get());
    return {found.format ? found.format : "",
            buffer<unsigned char>(found.values),
            buffer<unsigned char>(found.validity),
            found.offset,
            found.length,
            found.has_null_count ? static_cast<int64_t>(found.null_count) : -1};
}

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
