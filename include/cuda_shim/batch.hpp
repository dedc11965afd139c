// Batches, which replay repeated launches as a graph.
#ifndef CUDA_SHIM_BATCH_HPP
#define CUDA_SHIM_BATCH_HPP

#include "kernel.hpp"
#include "library_step.hpp"
#include "view.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// Who patches the arguments and grids of a batch's launches.
enum class patching {
    automatic = CUSHIM_PATCHING_AUTOMATIC,
    host = CUSHIM_PATCHING_HOST,
    device = CUSHIM_PATCHING_DEVICE,
};

/// Why a submission was not a replay. Later versions may add reasons.
enum class miss {
    none = CUSHIM_MISS_NONE,
    new_sequence = CUSHIM_MISS_NEW_SEQUENCE,
    first_repeat = CUSHIM_MISS_FIRST_REPEAT,
    unpatchable = CUSHIM_MISS_UNPATCHABLE,
    outdated = CUSHIM_MISS_OUTDATED,
    moved_to_device = CUSHIM_MISS_MOVED_TO_DEVICE,
    graph_refused = CUSHIM_MISS_GRAPH_REFUSED,
    unprofitable = CUSHIM_MISS_UNPROFITABLE,
    allocates = CUSHIM_MISS_ALLOCATES,
    capturing = CUSHIM_MISS_CAPTURING,
    strict = CUSHIM_MISS_STRICT,
};

/// A miss in words, for a log. The text lasts as long as the library. Calls `cushim_miss_reason`.
inline const char *miss_reason(miss why) noexcept { return cushim_miss_reason(static_cast<int>(why)); }

/// How to create a batch.
class batch_options {
public:
    /// Remembers this many of the sequences most recently submitted. Zero means 16.
    /// Sets `cushim_batch_options::sequences`.
    batch_options &sequences(size_t count) noexcept { return options_.sequences = count, *this; }
    /// Remembers this many keys of library steps. Zero means 1024. Sets `cushim_batch_options::keys`.
    batch_options &keys(size_t count) noexcept { return options_.keys = count, *this; }
    /// Chooses whether the host or the device writes changed arguments and grids into the graph.
    /// Sets `cushim_batch_options::patching`.
    batch_options &patching(cushim::patching who) noexcept {
        return options_.patching = static_cast<int>(who), *this;
    }

    /// The `cushim_batch_options` that these make, for the C API.
    const cushim_batch_options *get() const noexcept { return &options_; }

private:
    cushim_batch_options options_ = CUSHIM_INIT(cushim_batch_options);
};

/// A batch that something else owns. One thread at a time uses it.
class batch_ref : public detail::ref<cushim_batch> {
public:
    using ref::ref;

    /// The context whose kernels and streams the batch takes. Calls `cushim_batch_context`.
    context_ref context() const noexcept { return context_ref(cushim_batch_context(get())); }

    /// Adds a launch, and copies its arguments. `shape` may also be written `{blocks, threads}`.
    /// Calls `cushim_batch_launch`.
    template <class... Args>
    void launch(const kernel_ref<Args...> &kernel, const detail::config_here &shape,
                const detail::given<Args> &...args) const {
        detail::addresses<Args...> all(args...);
        check(cushim_batch_launch(get(), kernel.get(), shape.config, all.list, sizeof...(Args)),
              shape.at);
    }
    /// Adds a launch with the address of each argument. Only their number is checked.
    /// Calls `cushim_batch_launch`.
    void launch_raw(any_kernel_ref kernel, const launch_config &config, argument_list args,
                    caller at = {}) const {
        check(cushim_batch_launch(get(), kernel.get(), &config, args.data(), args.size()), at);
    }
    /// `launch` with options, for which the kernel must be written. Calls `cushim_batch_launch_with`.
    template <class... Args>
    void launch_with(const kernel_ref<Args...> &kernel, const detail::config_here &shape,
                     const launch_options &options, const detail::given<Args> &...args) const {
        detail::addresses<Args...> all(args...);
        check(cushim_batch_launch_with(get(), kernel.get(), shape.config, options.get(), all.list,
                                       sizeof...(Args)),
              shape.at);
    }
    /// `launch_raw` with options, for which the kernel must be written.
    /// Calls `cushim_batch_launch_with`.
    void launch_raw_with(any_kernel_ref kernel, const launch_config &config,
                         const launch_options &options, argument_list args, caller at = {}) const {
        check(cushim_batch_launch_with(get(), kernel.get(), &config, options.get(), args.data(),
                                       args.size()),
              at);
    }
    /// Adds a launch with a list that was built at run time. Its number and sizes are checked.
    /// Calls `cushim_batch_launch_list`.
    void launch_list(any_kernel_ref kernel, const launch_config &config, arguments_ref args,
                     caller at = {}) const {
        check(cushim_batch_launch_list(get(), kernel.get(), &config, args.get()), at);
    }
    /// `launch_list` with options, for which the kernel must be written.
    /// Calls `cushim_batch_launch_list_with`.
    void launch_list_with(any_kernel_ref kernel, const launch_config &config,
                          const launch_options &options, arguments_ref args, caller at = {}) const {
        check(cushim_batch_launch_list_with(get(), kernel.get(), &config, options.get(), args.get()), at);
    }
    /// Adds a fill that sets every element to `value`. Calls `cushim_batch_fill_pattern`.
    template <class T>
    void fill(const view<T> &to, const detail::element<T> &value, caller at = {}) const {
        detail::fill(cushim_batch_fill_pattern, get(), to, at, &value, sizeof value);
    }
    /// Adds a fill that sets every byte to `value`. Calls `cushim_batch_fill`.
    template <class T>
    void fill_bytes(const view<T> &to, uint8_t value, caller at = {}) const {
        detail::fill(cushim_batch_fill, get(), to, at, value);
    }
    /// Adds a copy between views of one size. Calls `cushim_batch_copy`.
    template <class T, class U>
    void copy(const view<T> &to, const view<U> &from, caller at = {}) const {
        detail::copy(cushim_batch_copy, get(), to, from, at);
    }
    /// Adds a copy of a rectangle between views that start at its corners.
    /// Calls `cushim_batch_copy_2d`.
    template <class T, class U>
    void copy_2d(const view<T> &to, const view<U> &from, rectangle shape, caller at = {}) const {
        detail::copy_rows(cushim_batch_copy_2d, get(), to, from, shape, at);
    }

    /// Adds a copy of `count` elements between bare pointers. Plain host memory is refused.
    /// Calls `cushim_batch_copy_raw`.
    template <class T, class U>
    void copy_raw(T *to, U *from, size_t count, caller at = {}) const {
        detail::copy_bare(cushim_batch_copy_raw, get(), to, from, count, at);
    }
    /// Adds a copy of a rectangle between bare pointers. Plain host memory is refused.
    /// Calls `cushim_batch_copy_2d_raw`.
    template <class T, class U>
    void copy_2d_raw(T *to, U *from, rectangle shape, caller at = {}) const {
        detail::copy_bare_rows(cushim_batch_copy_2d_raw, get(), to, from, shape, at);
    }
    /// Adds a fill of `count` elements at a bare pointer. Plain host memory is refused.
    /// Calls `cushim_batch_fill_raw`.
    template <class T>
    void fill_raw(T *to, size_t count, const detail::bare_element<T> &value, caller at = {}) const {
        detail::fill_bare(cushim_batch_fill_raw, get(), to, count, value, at);
    }
    /// Adds a fill of `height` rows of `width` elements, which start `pitch` elements apart. Plain host
    /// memory is refused. Calls `cushim_batch_fill_2d_raw`.
    template <class T>
    void fill_2d_raw(T *to, size_t pitch, size_t width, size_t height,
                     const detail::bare_element<T> &value, caller at = {}) const {
        detail::fill_bare_rows(cushim_batch_fill_2d_raw, get(), to, pitch, width, height, value, at);
    }

    /// Adds a record of `event`, which takes effect at submission. The event must live until then.
    /// Calls `cushim_batch_record`.
    void record(event_ref event, caller at = {}) const {
        check(cushim_batch_record(get(), event.get()), at);
    }
    /// Makes later work in the lane wait for `event`, which must live until submission.
    /// Calls `cushim_batch_wait`.
    void wait(event_ref event, caller at = {}) const {
        check(cushim_batch_wait(get(), event.get()), at);
    }

    /// Adds the work that `calls()` queues on `stream`, such as a library's. It is called only the
    /// first time that the batch sees the bytes of `key`, so they must hold all that the work depends
    /// on; `step_key` makes one key of several values.
    ///
    /// `calls` returns nothing, or a status that is zero for success, and must not use the batch. If it
    /// fails or throws, the step adds nothing, and its exception is rethrown.
    /// Calls `cushim_batch_library_step`.
    template <class Key, class Calls>
    void library_step(stream_ref stream, const Key &key, Calls &&calls, caller at = {}) const {
        const auto packed = cushim::step_key(key);
        detail::step_function<Calls> function(calls);
        function.finish(cushim_batch_library_step(get(), stream.get(), packed.bytes,
                                                  sizeof packed.bytes, function.call, &function),
                        at);
    }
    /// `library_step` with no key: `calls` is called and captured every time.
    /// Calls `cushim_batch_library_step_unkeyed`.
    template <class Calls>
    void library_step_unkeyed(stream_ref stream, Calls &&calls, caller at = {}) const {
        detail::step_function<Calls> function(calls);
        function.finish(
            cushim_batch_library_step_unkeyed(get(), stream.get(), function.call, &function), at);
    }

    /// Puts the work that follows in a lane. Different lanes may run at once, until a `join`.
    /// Calls `cushim_batch_lane`.
    void lane(uint32_t number, caller at = {}) const { check(cushim_batch_lane(get(), number), at); }
    /// Makes later work in every lane wait for earlier work in all lanes, and returns to lane 0.
    /// Calls `cushim_batch_join`.
    void join(caller at = {}) const { check(cushim_batch_join(get()), at); }
    /// Forgets the work added since the last submission. Calls `cushim_batch_discard`.
    void discard(caller at = {}) const { check(cushim_batch_discard(get()), at); }
    /// Queues the work added since the last submission. Its buffers must stay allocated until it has
    /// finished. Calls `cushim_batch_submit`.
    void submit(stream_ref stream, caller at = {}) const {
        check(cushim_batch_submit(get(), stream.get()), at);
    }
    /// Counts of the batch's replays, builds and plain submissions so far. Calls `cushim_batch_stats`.
    cushim_batch_stats_info stats(caller at = {}) const {
        return detail::sized_result<cushim_batch_stats_info>(at, cushim_batch_stats, get());
    }
    /// Why the last submission with work in it was not a replay. Calls `cushim_batch_last_miss`.
    miss last_miss(caller at = {}) const {
        return miss(detail::result<int>(at, cushim_batch_last_miss, get()));
    }
};

/// Collects launches, fills, copies and library calls, and replays them as one graph once they repeat.
class batch : public detail::owner<batch_ref, cushim_batch_destroy> {
public:
    using owner::owner;
    /// Creates a batch that remembers 16 sequences, for kernels and streams of `context`.
    /// Calls `cushim_batch_create`.
    explicit batch(context_ref context, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_batch_create, context.get())) {}
    /// Creates a batch with options. Calls `cushim_batch_with_options`.
    batch(context_ref context, const batch_options &options, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_batch_with_options, context.get(),
                                         options.get())) {}

    /// A batch that remembers the `sequences` most recently submitted.
    /// Calls `cushim_batch_with_capacity`.
    static batch with_capacity(context_ref context, size_t sequences, caller at = {}) {
        return batch(detail::result<c_type *>(at, cushim_batch_with_capacity, context.get(), sequences));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
