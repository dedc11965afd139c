// Addresses and physical memory as separate objects, and the mappings between them. Sizes are in bytes.
#ifndef CUDA_SHIM_VIRTUAL_MEMORY_HPP
#define CUDA_SHIM_VIRTUAL_MEMORY_HPP

#include "pool.hpp"

namespace cushim {
inline namespace CUSHIM_MODE_ {

/// The unit of virtual memory. Sizes are rounded up to a multiple of it, and offsets must be one.
/// Calls `cushim_device_mapping_granularity`.
inline size_t mapping_granularity(device of, caller at = {}) {
    return detail::result<size_t>(at, cushim_device_mapping_granularity, of.ordinal());
}

/// How to create physical memory.
class physical_memory_options {
public:
    /// Allows `physical_memory_ref::export_fd`. Sets `cushim_physical_memory_options::shareable`.
    physical_memory_options &shareable() noexcept { return options_.shareable = 1, *this; }

    /// The `cushim_physical_memory_options` that these make, for the C API.
    const cushim_physical_memory_options *get() const noexcept { return &options_; }

private:
    cushim_physical_memory_options options_ = CUSHIM_INIT(cushim_physical_memory_options);
};

/// Physical memory that something else owns.
class physical_memory_ref : public detail::ref<cushim_physical_memory> {
public:
    using ref::ref;

    /// The size in bytes: what was asked for, rounded up to the granularity.
    /// Calls `cushim_physical_memory_size`.
    size_t size() const noexcept { return cushim_physical_memory_size(get()); }
    /// The `CUmemGenericAllocationHandle`. Calls `cushim_physical_memory_raw`.
    uint64_t raw() const noexcept { return cushim_physical_memory_raw(get()); }
    /// The context on whose device the memory is. Calls `cushim_physical_memory_context`.
    context_ref context() const noexcept { return context_ref(cushim_physical_memory_context(get())); }
    /// A new file descriptor, which you close, for another process's `physical_memory::import_fd`.
    /// Calls `cushim_physical_memory_export_fd`.
    [[nodiscard]] int export_fd(caller at = {}) const {
        return detail::exported_fd(at, cushim_physical_memory_export_fd, get());
    }
};

/// What `physical_memory::into_raw` gives: a handle for you to release, and its context.
struct [[nodiscard]] released_memory {
    /// The `CUmemGenericAllocationHandle`.
    uint64_t raw;
    /// Keep this for as long as you use `raw`.
    cushim::context context;
};

/// Device memory with no address. Its mappings may outlive it.
class physical_memory : public detail::owner<physical_memory_ref, cushim_physical_memory_destroy> {
public:
    using owner::owner;
    /// Allocates at least `size` bytes on the context's device, with whatever they held before.
    /// Calls `cushim_physical_memory_create`.
    physical_memory(context_ref context, size_t size, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_physical_memory_create, context.get(), size)) {}
    /// Allocates with options, such as memory that other processes can import.
    /// Calls `cushim_physical_memory_with_options`.
    physical_memory(context_ref context, size_t size, const physical_memory_options &options,
                    caller at = {})
        : owner(detail::result<c_type *>(at, cushim_physical_memory_with_options, context.get(), size,
                                         options.get())) {}

    /// Imports another process's memory, which was created with `size` bytes. The descriptor stays
    /// yours. Calls `cushim_physical_memory_import_fd`.
    static physical_memory import_fd(context_ref context, int fd, size_t size, caller at = {}) {
        return physical_memory(
            detail::result<c_type *>(at, cushim_physical_memory_import_fd, context.get(), fd, size));
    }
    /// Wraps other code's `CUmemGenericAllocationHandle`, which must outlive the result.
    /// Calls `cushim_physical_memory_borrow`.
    static physical_memory borrow(context_ref context, uint64_t raw, size_t size, caller at = {}) {
        return physical_memory(
            detail::result<c_type *>(at, cushim_physical_memory_borrow, context.get(), raw, size));
    }
    /// Takes over a `CUmemGenericAllocationHandle`, which nobody else then releases.
    /// Calls `cushim_physical_memory_adopt`.
    static physical_memory adopt(context_ref context, uint64_t raw, size_t size, caller at = {}) {
        return physical_memory(
            detail::result<c_type *>(at, cushim_physical_memory_adopt, context.get(), raw, size));
    }
    /// Gives up the handle, for you to release. Calls `cushim_physical_memory_into_raw`.
    released_memory into_raw(caller at = {}) && {
        uint64_t handle = 0;
        cushim::context keeper(
            detail::result<cushim_context *>(at, cushim_physical_memory_into_raw, release(), &handle));
        return {handle, static_cast<cushim::context &&>(keeper)};
    }
};

/// A mapping that something else owns.
class mapping_ref : public detail::ref<cushim_mapping> {
public:
    using ref::ref;

    /// The first address, for kernels, the calls on bare pointers, and `buffer::borrow`.
    /// Calls `cushim_mapping_ptr`.
    void *ptr() const noexcept { return cushim_mapping_ptr(get()); }
    /// How many bytes are mapped. Calls `cushim_mapping_size`.
    size_t size() const noexcept { return cushim_mapping_size(get()); }
    /// The context of the reservation that it is in. Calls `cushim_mapping_context`.
    context_ref context() const noexcept { return context_ref(cushim_mapping_context(get())); }
    /// Sets what a device may do at this address. Work that needs more must have finished.
    /// Calls `cushim_mapping_set_access`.
    void set_access(device user, access allowed, caller at = {}) const {
        check(cushim_mapping_set_access(get(), user.ordinal(), static_cast<int>(allowed)), at);
    }
};

/// Physical memory at an address of a reservation, both of which it keeps alive. Its destructor unmaps
/// the memory, and does not wait for work on it.
class mapping : public detail::owner<mapping_ref, cushim_mapping_destroy> {
public:
    using owner::owner;
};

/// How to reserve addresses.
class reservation_options {
public:
    /// Starts the range at a multiple of this power of two.
    /// Sets `cushim_reservation_options::alignment`.
    reservation_options &alignment(size_t bytes) noexcept { return options_.alignment = bytes, *this; }
    /// Asks for the range to start here. The driver may put it elsewhere.
    /// Sets `cushim_reservation_options::address_hint`.
    reservation_options &address_hint(const void *start) noexcept {
        return options_.address_hint = reinterpret_cast<uintptr_t>(start), *this;
    }

    /// The `cushim_reservation_options` that these make, for the C API.
    const cushim_reservation_options *get() const noexcept { return &options_; }

private:
    cushim_reservation_options options_ = CUSHIM_INIT(cushim_reservation_options);
};

/// A reservation that something else owns.
class reservation_ref : public detail::ref<cushim_reservation> {
public:
    using ref::ref;

    /// The first address. Calls `cushim_reservation_ptr`.
    void *ptr() const noexcept { return cushim_reservation_ptr(get()); }
    /// The size in bytes: what was asked for, rounded up to the granularity.
    /// Calls `cushim_reservation_size`.
    size_t size() const noexcept { return cushim_reservation_size(get()); }
    /// The context for whose device the addresses were reserved. Calls `cushim_reservation_context`.
    context_ref context() const noexcept { return context_ref(cushim_reservation_context(get())); }
    /// Maps all of `memory` at `offset`, and gives the reservation's device that access.
    /// Calls `cushim_reservation_map`.
    [[nodiscard]] mapping map(size_t offset, physical_memory_ref memory, access allowed,
                              caller at = {}) const {
        return mapping(detail::result<cushim_mapping *>(at, cushim_reservation_map, get(), offset,
                                                        memory.get(), static_cast<int>(allowed)));
    }
};

/// A range of device addresses, which costs no memory. Its mappings may outlive it.
class reservation : public detail::owner<reservation_ref, cushim_reservation_destroy> {
public:
    using owner::owner;
    /// Reserves at least `size` bytes of addresses, for use by the context's device.
    /// Calls `cushim_reservation_create`.
    reservation(context_ref context, size_t size, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_reservation_create, context.get(), size)) {}
    /// Reserves addresses with options, such as an alignment. Calls `cushim_reservation_with_options`.
    reservation(context_ref context, size_t size, const reservation_options &options, caller at = {})
        : owner(detail::result<c_type *>(at, cushim_reservation_with_options, context.get(), size,
                                         options.get())) {}

    /// Wraps addresses that other code reserved, and that must outlive the result and its mappings.
    /// Calls `cushim_reservation_borrow`.
    static reservation borrow(context_ref context, void *start, size_t size, caller at = {}) {
        return reservation(
            detail::result<c_type *>(at, cushim_reservation_borrow, context.get(), start, size));
    }
    /// Takes over a whole reservation, which nobody else then frees. Calls `cushim_reservation_adopt`.
    static reservation adopt(context_ref context, void *start, size_t size, caller at = {}) {
        return reservation(
            detail::result<c_type *>(at, cushim_reservation_adopt, context.get(), start, size));
    }
    /// Gives up the addresses, for you to free once their mappings are gone.
    /// Calls `cushim_reservation_into_raw`.
    released<void> into_raw(caller at = {}) && {
        return detail::into_raw(cushim_reservation_into_raw, release(), at);
    }
};

}  // namespace CUSHIM_MODE_
}  // namespace cushim

#endif
