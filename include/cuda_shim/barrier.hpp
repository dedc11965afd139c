// Fan-in and fan-out between streams.
#ifndef CUDA_SHIM_BARRIER_HPP
#define CUDA_SHIM_BARRIER_HPP

#include <initializer_list>

#include "stream.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// Some streams or events, as an argument: a braced list, or an array or container of refs or owners.
template <class Ref>
class ref_list {
public:
    /// An empty list.
    ref_list() = default;
    /// A braced list, such as `{a, b}`, which lasts until the end of the call.
    ref_list(std::initializer_list<Ref> list) noexcept : ref_list(list.begin(), list.size(), 0) {}
    /// All the elements of an array.
    template <class T, size_t N>
    ref_list(const T (&array)[N]) noexcept : ref_list(&array[0], N, 0) {}
    /// All the elements of a container that has `data()` and `size()`.
    template <class Container, class = decltype(static_cast<const Container *>(nullptr)->data())>
    ref_list(const Container &items) noexcept : ref_list(items.data(), items.size(), 0) {}

    /// The elements, as an array for the C API.
    typename Ref::c_type *const *data() const noexcept { return data_; }
    /// How many elements there are.
    size_t size() const noexcept { return size_; }

private:
    template <class T>
    ref_list(const T *items, size_t size, int) noexcept
        : data_(reinterpret_cast<typename Ref::c_type *const *>(items)), size_(size) {
        static_assert(std::is_base_of_v<Ref, T> && sizeof(T) == sizeof(void *),
                      "the elements must be refs or owners of the kind that is asked for");
    }

    typename Ref::c_type *const *data_ = nullptr;
    size_t size_ = 0;
};

/// A barrier that something else owns.
class barrier_ref : public detail::ref<cushim_barrier> {
public:
    using ref::ref;

    /// Makes later work on each of `consumers` wait for the work now queued on all of `streams`, and
    /// for the latest record of all of `events`, without blocking the host.
    /// Calls `cushim_barrier_wait`.
    void wait(ref_list<stream_ref> consumers, ref_list<stream_ref> streams,
              ref_list<event_ref> events = {}, caller at = {}) const {
        check(cushim_barrier_wait(get(), consumers.data(), consumers.size(), streams.data(),
                                  streams.size(), events.data(), events.size()),
              at);
    }
};

/// Makes a set of streams wait for a set of streams and events. One thread at a time uses it.
class barrier : public detail::owner<barrier_ref, cushim_barrier_destroy> {
public:
    using owner::owner;
    /// Creates a barrier for streams of any context. Its own stream is in `context`.
    /// Calls `cushim_barrier_create`.
    explicit barrier(context_ref context, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_barrier_create, context.get())) {}
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
