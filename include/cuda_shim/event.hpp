// Events.
#ifndef CUDA_SHIM_EVENT_HPP
#define CUDA_SHIM_EVENT_HPP

#include "handle.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

class stream_ref;

/// How to create an event. Unless asked, it only orders work.
class event_options {
public:
    /// Keeps the time of each record, which makes recording several times dearer.
    /// Sets `cushim_event_options::timing`.
    event_options &timing() noexcept { return options_.timing = 1, *this; }
    /// Makes `event_ref::synchronize` sleep instead of spinning.
    /// Sets `cushim_event_options::blocking_sync`.
    event_options &blocking_sync() noexcept { return options_.blocking_sync = 1, *this; }
    /// Allows `event_ref::export_ipc`. Such an event can't keep time.
    /// Sets `cushim_event_options::interprocess`.
    event_options &interprocess() noexcept { return options_.interprocess = 1, *this; }

    /// The `cushim_event_options` that these make, for the C API.
    const cushim_event_options *get() const noexcept { return &options_; }

private:
    cushim_event_options options_ = CUSHIM_INIT(cushim_event_options);
};

/// An event that something else owns.
class event_ref
    : public detail::handle_ref<cushim_event, CUevent_st, cushim_event_raw, cushim_event_context> {
public:
    using handle_ref::handle_ref;

    /// Moves the event to the end of the work now queued on `stream`. Calls `cushim_event_record`.
    inline void record(stream_ref stream, caller at = {}) const;
    /// `record` for waiters outside the stream's capture: each launch of the graph records the event.
    /// Calls `cushim_event_record_external`.
    inline void record_external(stream_ref stream, caller at = {}) const;
    /// Whether the work before the latest record has finished. Calls `cushim_event_query`.
    [[nodiscard]] bool query(caller at = {}) const {
        return detail::result<bool>(at, cushim_event_query, get());
    }
    /// Blocks the host until the work before the latest record has finished.
    /// Calls `cushim_event_synchronize`.
    void synchronize(caller at = {}) const { check(cushim_event_synchronize(get()), at); }
    /// Waits at most a `std::chrono::duration`, and tells whether the work finished.
    /// Calls `cushim_event_synchronize_timeout`.
    template <class Duration>
    [[nodiscard]] bool synchronize_timeout(Duration limit, caller at = {}) const {
        return detail::result<bool>(at, cushim_event_synchronize_timeout, get(),
                                    detail::nanoseconds(limit));
    }
    /// The milliseconds from `start` to this event. Both must have been created with
    /// `event_options::timing`, and have been reached. Calls `cushim_event_elapsed_ms_since`.
    float elapsed_ms_since(event_ref start, caller at = {}) const {
        return detail::result<float>(at, cushim_event_elapsed_ms_since, get(), start.get());
    }
    /// A handle that another process gives to `event::open_ipc`. It needs
    /// `event_options::interprocess`. Calls `cushim_event_export_ipc`.
    cushim_ipc_event export_ipc(caller at = {}) const {
        return detail::result<cushim_ipc_event>(at, cushim_event_export_ipc, get());
    }
};

/// A point in a stream's work, which the host and other streams can wait for.
class event
    : public detail::handle_owner<event, event_ref, cushim_event_borrow, cushim_event_adopt,
                                  cushim_event_into_raw, cushim_event_destroy, context_ref> {
public:
    using handle_owner::handle_owner;
    /// Creates the cheapest event: it orders work, and keeps no time. Calls `cushim_event_create`.
    explicit event(context_ref context, caller at = {})
        : handle_owner(detail::result<c_type *>(at, cushim_event_create, context.get())) {}
    /// Creates an event with options, such as one that keeps time. Calls `cushim_event_with_options`.
    event(context_ref context, const event_options &options, caller at = {})
        : handle_owner(detail::result<c_type *>(at, cushim_event_with_options, context.get(),
                                                options.get())) {}

    /// Opens another process's event, which must outlive the result. Calls `cushim_event_open_ipc`.
    static event open_ipc(context_ref context, const cushim_ipc_event &handle, caller at = {}) {
        return event(detail::result<c_type *>(at, cushim_event_open_ipc, context.get(), &handle));
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
