// Streams, with their copies and fills.
#ifndef CUDA_SHIM_STREAM_HPP
#define CUDA_SHIM_STREAM_HPP

#include "device.hpp"
#include "event.hpp"
#include "host_span.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

class graph;
class green_context;
class stream;
template <class T>
class buffer;
template <class T>
class view;

/// Whose raw calls spoil a capture, if they would fall outside it.
enum class capture_mode {
    this_thread = CUSHIM_CAPTURE_MODE_THREAD_LOCAL,
    global = CUSHIM_CAPTURE_MODE_GLOBAL,
    relaxed = CUSHIM_CAPTURE_MODE_RELAXED,
};

/// Whether a stream is recording its work into a graph.
enum class capture_status {
    none = CUSHIM_CAPTURE_STATUS_NONE,
    active = CUSHIM_CAPTURE_STATUS_ACTIVE,
    invalidated = CUSHIM_CAPTURE_STATUS_INVALIDATED,
};

/// What a stream waits for a word to be.
enum class condition {
    /// `word - value`, taken as signed, is not negative.
    at_least = CUSHIM_CONDITION_AT_LEAST,
    equal = CUSHIM_CONDITION_EQUAL,
    /// `word & value` is not zero.
    bit_and = CUSHIM_CONDITION_AND,
    /// `~(word | value)` is not zero.
    bit_nor = CUSHIM_CONDITION_NOR,
};

/// Whose work may use some managed memory: every stream's, none, or one stream's.
enum class attachment {
    global = CUSHIM_ATTACHMENT_GLOBAL,
    host = CUSHIM_ATTACHMENT_HOST,
    stream = CUSHIM_ATTACHMENT_STREAM,
};

/// A node of a graph, which is also a `CUgraphNode`.
using node = CUgraphNode_st *;

/// The shape of a 2D copy, in elements. A pitch runs from the start of one row to the next.
struct rectangle {
    /// The elements to copy from each row.
    size_t width;
    /// The number of rows.
    size_t height;
    /// From the start of one row of the destination to the next.
    size_t to_pitch;
    /// From the start of one row of the source to the next.
    size_t from_pitch;
};

namespace detail {
/// Gives `copy` the shape in bytes, if that does not overflow.
template <class T, class Copy>
void in_bytes(const rectangle &shape, caller at, Copy copy) {
    if (!fits<T>(shape.to_pitch, at) || !fits<T>(shape.from_pitch, at)) return;
    if (shape.height != 0 && !fits<T>(shape.width, at)) return;
    cushim_rectangle bytes{shape.width * sizeof(T), shape.height, shape.to_pitch * sizeof(T),
                           shape.from_pitch * sizeof(T)};
    check(copy(&bytes), at);
}

/// Gives `copy` the shape in bytes, if it stays within `to` and `from` elements.
template <class T, class Copy>
void copy_2d(const rectangle &shape, size_t to, size_t from, caller at, Copy copy) {
    auto within = [&](size_t size, size_t pitch) {
        if (shape.width == 0 || shape.height == 0) return true;
        return shape.width <= size && (pitch == 0 || shape.height - 1 <= (size - shape.width) / pitch);
    };
    if (!within(to, shape.to_pitch) || !within(from, shape.from_pitch)) {
        return refuse(at.file, at.line,
                      "%zu rows of %zu elements don't fit: the destination has %zu at a pitch of "
                      "%zu, and the source %zu at a pitch of %zu",
                      shape.height, shape.width, to, shape.to_pitch, from, shape.from_pitch);
    }
    in_bytes<T>(shape, at, copy);
}

template <class Copy, class Queue, class T, class U>
void copy_rows(Copy function, Queue *queue, const view<T> &to, const view<U> &from, rectangle shape,
               caller at) {
    static_assert(copyable<T, U>());
    copy_2d<T>(shape, to.size(), from.size(), at, [&](const cushim_rectangle *bytes) {
        return function(queue, to.get(), to.offset_bytes(), from.get(), from.offset_bytes(), bytes);
    });
}

/// Gives `copy` the two views and their size in bytes, if they are of the same size.
template <class Copy, class Queue, class T, class U>
inline void copy(Copy function, Queue *queue, const view<T> &to, const view<U> &from, caller at) {
    static_assert(copyable<T, U>());
    if (!same_size(to.size(), from.size(), at)) return;
    check(function(queue, to.get(), to.offset_bytes(), from.get(), from.offset_bytes(),
                   to.size_bytes()),
          at);
}

template <class Fill, class Queue, class T, class... Value>
inline void fill(Fill function, Queue *queue, const view<T> &to, caller at, Value... value) {
    static_assert(copyable<T, T>());
    check(function(queue, to.get(), to.offset_bytes(), to.size_bytes(), value...), at);
}

template <class T>
using element = typename view<T>::value_type;

/// `copyable`, for bare pointers.
template <class To, class From>
struct bare_copyable : std::true_type {
    static_assert(!std::is_pointer_v<To> && !std::is_pointer_v<From>,
                  "this is the address of a pointer: pass ptr, not &ptr; "
                  "for an array of pointers, use a buffer");
    static_assert(copyable<To, From>());
};

template <class Copy, class Queue, class T, class U>
void copy_bare(Copy function, Queue *queue, T *to, U *from, size_t count, caller at) {
    static_assert(bare_copyable<T, U>());
    if (fits<T>(count, at)) check(function(queue, to, from, count * sizeof(T)), at);
}

template <class Copy, class Queue, class T, class U>
void copy_bare_rows(Copy function, Queue *queue, T *to, U *from, rectangle shape, caller at) {
    static_assert(bare_copyable<T, U>());
    in_bytes<T>(shape, at,
                [&](const cushim_rectangle *bytes) { return function(queue, to, from, bytes); });
}

/// The value of a fill at a `T *`, which converts to the element's type.
template <class T>
using bare_element = std::remove_cv_t<T>;

template <class Fill, class Queue, class T>
void fill_bare(Fill function, Queue *queue, T *to, size_t count, const bare_element<T> &value,
               caller at) {
    static_assert(bare_copyable<T, T>());
    if (!fits<T>(count, at)) return;
    check(function(queue, to, count * sizeof(T), __builtin_addressof(value), sizeof(T)), at);
}

template <class Fill, class Queue, class T>
void fill_bare_rows(Fill function, Queue *queue, T *to, size_t pitch, size_t width, size_t height,
                    const bare_element<T> &value, caller at) {
    static_assert(bare_copyable<T, T>());
    if (!fits<T>(pitch, at) || !fits<T>(width, at)) return;
    check(function(queue, to, pitch * sizeof(T), width * sizeof(T), height,
                   __builtin_addressof(value), sizeof(T)),
          at);
}
}  // namespace detail

/// How to create a stream.
class stream_options {
public:
    /// Gives the stream a priority within `context_ref::priority_range`. Lower numbers are more urgent.
    /// Sets `cushim_stream_options::priority`.
    stream_options &priority(int value) noexcept { return options_.priority = value, *this; }
    /// Orders the stream's work with the legacy default stream's, as `cudaStreamCreate` does.
    /// Sets `cushim_stream_options::blocking`.
    stream_options &blocking() noexcept { return options_.blocking = 1, *this; }

    /// The `cushim_stream_options` that these make, for the C API.
    const cushim_stream_options *get() const noexcept { return &options_; }

private:
    cushim_stream_options options_ = CUSHIM_INIT(cushim_stream_options);
};

/// A stream that something else owns.
///
/// Copies and fills run in the stream's order. One without `_async` then waits; with it, both
/// sides must stay allocated and untouched by the host until it has finished.
class stream_ref
    : public detail::handle_ref<cushim_stream, CUstream_st, cushim_stream_raw,
                                cushim_stream_context> {
public:
    using handle_ref::handle_ref;

    /// The `CUstream_flags` that the stream was created with. Calls `cushim_stream_flags`.
    uint32_t flags(caller at = {}) const {
        return detail::result<uint32_t>(at, cushim_stream_flags, get());
    }
    /// The stream's priority. Lower numbers are more urgent. Calls `cushim_stream_priority`.
    int priority(caller at = {}) const {
        return detail::result<int>(at, cushim_stream_priority, get());
    }
    /// The green context that the stream was created on, or an empty one.
    /// Calls `cushim_stream_green_context`.
    inline cushim::green_context green_context(caller at = {}) const;

    /// Whether all work queued so far has finished. Calls `cushim_stream_query`.
    [[nodiscard]] bool query(caller at = {}) const {
        return detail::result<bool>(at, cushim_stream_query, get());
    }
    /// Blocks the host until all work queued so far has finished. Calls `cushim_stream_synchronize`.
    void synchronize(caller at = {}) const { check(cushim_stream_synchronize(get()), at); }
    /// Waits at most a `std::chrono::duration`, and tells whether the work finished.
    /// Calls `cushim_stream_synchronize_timeout`.
    template <class Duration>
    [[nodiscard]] bool synchronize_timeout(Duration limit, caller at = {}) const {
        return detail::result<bool>(at, cushim_stream_synchronize_timeout, get(),
                                    detail::nanoseconds(limit));
    }
    /// Makes later work wait for `event`'s latest record, without blocking the host.
    /// Calls `cushim_stream_wait`.
    void wait(event_ref event, caller at = {}) const {
        check(cushim_stream_wait(get(), event.get()), at);
    }
    /// `wait` for an event that is recorded outside the stream's capture: each launch of the graph
    /// waits for its latest record at that time. Calls `cushim_stream_wait_external`.
    void wait_external(event_ref event, caller at = {}) const {
        check(cushim_stream_wait_external(get(), event.get()), at);
    }
    /// A new stream that starts after the work now queued on this one, with the same priority, green
    /// context and capture. Calls `cushim_stream_fork`.
    [[nodiscard]] inline stream fork(caller at = {}) const;
    /// Makes later work wait for the work now queued on `other`, without blocking the host.
    /// Calls `cushim_stream_join`.
    void join(stream_ref other, caller at = {}) const {
        check(cushim_stream_join(get(), other.get()), at);
    }

    /// Queues a write of a word in device or pinned memory. Others see it only after all that the
    /// stream's earlier work wrote. Calls `cushim_stream_write_u32`.
    void write_u32(uint32_t *word, uint32_t value, caller at = {}) const {
        check(cushim_stream_write_u32(get(), word, value), at);
    }
    /// `write_u32` for 64 bits. Calls `cushim_stream_write_u64`.
    void write_u64(uint64_t *word, uint64_t value, caller at = {}) const {
        check(cushim_stream_write_u64(get(), word, value), at);
    }
    /// Holds later work back until the word meets `until` with `value`. Let the host or another device
    /// write the word, or queue the write first. Calls `cushim_stream_wait_u32`.
    void wait_u32(const uint32_t *word, condition until, uint32_t value, caller at = {}) const {
        check(cushim_stream_wait_u32(get(), word, static_cast<int>(until), value), at);
    }
    /// `wait_u32` for 64 bits. Calls `cushim_stream_wait_u64`.
    void wait_u64(const uint64_t *word, condition until, uint64_t value, caller at = {}) const {
        check(cushim_stream_wait_u64(get(), word, static_cast<int>(until), value), at);
    }

    /// Calls `function(const error *)` once, on any thread, when the work queued so far has finished
    /// (null) or faulted. It must not call CUDA, and a throw from it ends the process.
    /// Calls `cushim_stream_add_callback`.
    template <class Function>
    void add_callback(Function function, caller at = {}) const {
        struct pending {
            Function call;
            caller from;
        };
        auto run = [](int status, void *data) noexcept {
            auto *callback = static_cast<pending *>(data);
            if (status == CUSHIM_SUCCESS) {
                callback->call(static_cast<const error *>(nullptr));
            } else {
                const error failure(status, callback->from);
                callback->call(&failure);
            }
            delete callback;
        };
        auto *callback = new pending{static_cast<Function &&>(function), at};
        int status = cushim_stream_add_callback(get(), run, callback);
        if (status != CUSHIM_SUCCESS) delete callback;
        check(status, at);
    }
    /// Calls `function()` on any thread when the work queued so far has finished, and in a capture at
    /// every launch of the graph. It is destroyed once it can't run again. Neither it nor its
    /// destructor may call CUDA, and a throw from either ends the process.
    /// Calls `cushim_stream_add_host_function`.
    template <class Function>
    void add_host_function(Function function, caller at = {}) const {
        auto run = [](void *data) noexcept { (*static_cast<Function *>(data))(); };
        detail::hand_over(function, at, [&](cushim_release release, void *data) {
            return cushim_stream_add_host_function(get(), run, release, data);
        });
    }

    /// Copies between views of one size and any two kinds of memory, and waits.
    /// Calls `cushim_stream_copy`.
    template <class T, class U>
    void copy(const view<T> &to, const view<U> &from, caller at = {}) const {
        detail::copy(cushim_stream_copy, get(), to, from, at);
    }
    /// Queues a copy between views of one size, and does not wait. Calls `cushim_stream_copy_async`.
    template <class T, class U>
    void copy_async(const view<T> &to, const view<U> &from, caller at = {}) const {
        detail::copy(cushim_stream_copy_async, get(), to, from, at);
    }
    /// Copies a rectangle between views that start at its corners, and waits.
    /// Calls `cushim_stream_copy_2d`.
    template <class T, class U>
    void copy_2d(const view<T> &to, const view<U> &from, rectangle shape, caller at = {}) const {
        detail::copy_rows(cushim_stream_copy_2d, get(), to, from, shape, at);
    }
    /// Queues a copy of a rectangle between views, and does not wait.
    /// Calls `cushim_stream_copy_2d_async`.
    template <class T, class U>
    void copy_2d_async(const view<T> &to, const view<U> &from, rectangle shape,
                       caller at = {}) const {
        detail::copy_rows(cushim_stream_copy_2d_async, get(), to, from, shape, at);
    }

    /// Sets every element to `value`, and waits. Calls `cushim_stream_fill_pattern`.
    template <class T>
    void fill(const view<T> &to, const detail::element<T> &value, caller at = {}) const {
        detail::fill(cushim_stream_fill_pattern, get(), to, at, &value, sizeof value);
    }
    /// Sets every element to `value`, and does not wait. It is one driver call if `value` is a repeat
    /// of 1, 2 or 4 bytes, as zero is, and else several. Calls `cushim_stream_fill_pattern_async`.
    template <class T>
    void fill_async(const view<T> &to, const detail::element<T> &value, caller at = {}) const {
        detail::fill(cushim_stream_fill_pattern_async, get(), to, at, &value, sizeof value);
    }
    /// Sets every byte to `value`, and waits. Calls `cushim_stream_fill`.
    template <class T>
    void fill_bytes(const view<T> &to, uint8_t value, caller at = {}) const {
        detail::fill(cushim_stream_fill, get(), to, at, value);
    }
    /// Sets every byte to `value`, and does not wait. Calls `cushim_stream_fill_async`.
    template <class T>
    void fill_bytes_async(const view<T> &to, uint8_t value, caller at = {}) const {
        detail::fill(cushim_stream_fill_async, get(), to, at, value);
    }

    /// Copies `count` elements from the host to a bare device or managed pointer, which is checked, and
    /// waits. Calls `cushim_stream_upload_raw`.
    template <class T, class U>
    void upload_raw(T *to, U *from, size_t count, caller at = {}) const {
        detail::copy_bare(cushim_stream_upload_raw, get(), to, from, count, at);
    }
    /// `upload_raw` without the wait. Calls `cushim_stream_upload_raw_async`.
    template <class T, class U>
    void upload_raw_async(T *to, U *from, size_t count, caller at = {}) const {
        detail::copy_bare(cushim_stream_upload_raw_async, get(), to, from, count, at);
    }
    /// Copies `count` elements to the host from a bare device or managed pointer, which is checked, and
    /// waits. Calls `cushim_stream_download_raw`.
    template <class T, class U>
    void download_raw(T *to, U *from, size_t count, caller at = {}) const {
        detail::copy_bare(cushim_stream_download_raw, get(), to, from, count, at);
    }
    /// `download_raw` without the wait. Calls `cushim_stream_download_raw_async`.
    template <class T, class U>
    void download_raw_async(T *to, U *from, size_t count, caller at = {}) const {
        detail::copy_bare(cushim_stream_download_raw_async, get(), to, from, count, at);
    }
    /// Copies `count` elements between bare pointers of any two kinds, and waits.
    /// Calls `cushim_stream_copy_raw`.
    template <class T, class U>
    void copy_raw(T *to, U *from, size_t count, caller at = {}) const {
        detail::copy_bare(cushim_stream_copy_raw, get(), to, from, count, at);
    }
    /// `copy_raw` without the wait. Calls `cushim_stream_copy_raw_async`.
    template <class T, class U>
    void copy_raw_async(T *to, U *from, size_t count, caller at = {}) const {
        detail::copy_bare(cushim_stream_copy_raw_async, get(), to, from, count, at);
    }
    /// Copies a rectangle between bare pointers of any two kinds, which point to its corners, and
    /// waits. Calls `cushim_stream_copy_2d_raw`.
    template <class T, class U>
    void copy_2d_raw(T *to, U *from, rectangle shape, caller at = {}) const {
        detail::copy_bare_rows(cushim_stream_copy_2d_raw, get(), to, from, shape, at);
    }
    /// `copy_2d_raw` without the wait. Calls `cushim_stream_copy_2d_raw_async`.
    template <class T, class U>
    void copy_2d_raw_async(T *to, U *from, rectangle shape, caller at = {}) const {
        detail::copy_bare_rows(cushim_stream_copy_2d_raw_async, get(), to, from, shape, at);
    }
    /// Sets `count` elements at a bare pointer, which is checked, and waits.
    /// Calls `cushim_stream_fill_raw`.
    template <class T>
    void fill_raw(T *to, size_t count, const detail::bare_element<T> &value, caller at = {}) const {
        detail::fill_bare(cushim_stream_fill_raw, get(), to, count, value, at);
    }
    /// `fill_raw` without the wait. Calls `cushim_stream_fill_raw_async`.
    template <class T>
    void fill_raw_async(T *to, size_t count, const detail::bare_element<T> &value,
                        caller at = {}) const {
        detail::fill_bare(cushim_stream_fill_raw_async, get(), to, count, value, at);
    }
    /// Sets `height` rows of `width` elements, which start `pitch` elements apart, and waits.
    /// Calls `cushim_stream_fill_2d_raw`.
    template <class T>
    void fill_2d_raw(T *to, size_t pitch, size_t width, size_t height,
                     const detail::bare_element<T> &value, caller at = {}) const {
        detail::fill_bare_rows(cushim_stream_fill_2d_raw, get(), to, pitch, width, height, value, at);
    }
    /// `fill_2d_raw` without the wait. Calls `cushim_stream_fill_2d_raw_async`.
    template <class T>
    void fill_2d_raw_async(T *to, size_t pitch, size_t width, size_t height,
                           const detail::bare_element<T> &value, caller at = {}) const {
        detail::fill_bare_rows(cushim_stream_fill_2d_raw_async, get(), to, pitch, width, height,
                               value, at);
    }

    /// Queues a move of managed memory to a device, or to `cpu`. Calls `cushim_stream_prefetch`.
    template <class T>
    void prefetch(const view<T> &memory, device to, caller at = {}) const {
        check(cushim_stream_prefetch(get(), memory.get(), memory.offset_bytes(),
                                     memory.size_bytes(), to.ordinal()),
              at);
    }
    /// Queues a change of whose work may use a whole managed buffer. Calls `cushim_stream_attach`.
    template <class T>
    void attach(const buffer<T> &memory, attachment to, caller at = {}) const {
        check(cushim_stream_attach(get(), memory.get(), static_cast<int>(to)), at);
    }

    /// Gives a graph of the work that `record()` queues, and runs none of it. The capture ends even if
    /// that throws. A graph keeps no buffer or kernel alive. Calls `cushim_stream_begin_capture` and
    /// `cushim_stream_end_capture`.
    template <class Record>
    [[nodiscard]] graph capture(Record &&record, caller at = {}) const;
    /// Starts to record the stream's work in place of running it, until `end_capture`.
    /// Calls `cushim_stream_begin_capture`.
    void begin_capture(capture_mode mode = capture_mode::this_thread, caller at = {}) const {
        check(cushim_stream_begin_capture(get(), static_cast<int>(mode)), at);
    }
    /// Ends the capture, and gives its graph. Calls `cushim_stream_end_capture`.
    [[nodiscard]] inline graph end_capture(caller at = {}) const;
    /// Whether the stream is capturing, and whether a call has spoiled the capture.
    /// Calls `cushim_stream_capture_status`.
    cushim::capture_status capture_status(caller at = {}) const {
        return cushim::capture_status(detail::result<int>(at, cushim_stream_capture_status, get()));
    }
    /// The node that the latest captured call made, to update later.
    /// Calls `cushim_stream_captured_node`.
    node captured_node(caller at = {}) const {
        return detail::result<node>(at, cushim_stream_captured_node, get());
    }
};

/// A queue of GPU work that runs in order. Destroying it does not wait. Its `borrow` and `adopt`
/// take a `CUstream` or `cudaStream_t`, and no context.
class stream
    : public detail::handle_owner<stream, stream_ref, cushim_stream_borrow, cushim_stream_adopt,
                                  cushim_stream_into_raw, cushim_stream_destroy> {
public:
    using handle_owner::handle_owner;
    /// Creates a stream that has no implicit order with the legacy default stream.
    /// Calls `cushim_stream_create`.
    explicit stream(context_ref context, caller at = {})
        : handle_owner(detail::result<c_type *>(at, cushim_stream_create, context.get())) {}
    /// Creates a stream with options, such as a priority. Calls `cushim_stream_with_options`.
    stream(context_ref context, const stream_options &options, caller at = {})
        : handle_owner(detail::result<c_type *>(at, cushim_stream_with_options, context.get(),
                                                options.get())) {}

    /// Another reference to the same stream, which lasts until the last is destroyed.
    /// Calls `cushim_stream_clone`.
    static stream clone(stream_ref other, caller at = {}) {
        return stream(detail::result<c_type *>(at, cushim_stream_clone, other.get()));
    }
    /// The context's legacy default stream, which waits for and holds up all blocking streams.
    /// Calls `cushim_stream_legacy`.
    static stream legacy(context_ref context, caller at = {}) {
        return stream(detail::result<c_type *>(at, cushim_stream_legacy, context.get()));
    }
    /// The default stream of whichever thread makes each call. Calls `cushim_stream_per_thread`.
    static stream per_thread(context_ref context, caller at = {}) {
        return stream(detail::result<c_type *>(at, cushim_stream_per_thread, context.get()));
    }
};

inline stream stream_ref::fork(caller at) const {
    return stream(detail::result<cushim_stream *>(at, cushim_stream_fork, get()));
}

inline void event_ref::record(stream_ref stream, caller at) const {
    check(cushim_event_record(get(), stream.get()), at);
}

inline void event_ref::record_external(stream_ref stream, caller at) const {
    check(cushim_event_record_external(get(), stream.get()), at);
}

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
