//! Virtual memory: addresses and physical memory as separate objects, and the mappings between them.
//! They may be destroyed in any order, and go on working after a reset.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use cuda_shim::{
    DevicePtr, PhysicalMemory, PhysicalMemoryOptions, Reservation, ReservationOptions,
};

use crate::boundary::{New, Out, answer, give_up, make, need, not_null, run, value};
use crate::buffer::access_of;
use crate::descriptor::{self, with_descriptors};
use crate::device::numbered;
use crate::objects::cushim_context;
use crate::sized::{self, Growing, switch};

/// A range of device addresses, into which physical memory is mapped. It costs no memory.
pub type cushim_reservation = cuda_shim::Reservation;
/// Device memory with no address. It lasts until it, its mappings and its file descriptors are all gone.
pub type cushim_physical_memory = cuda_shim::PhysicalMemory;
/// Physical memory at an address of a reservation. It keeps both alive.
pub type cushim_mapping = cuda_shim::Mapping;

/// How to reserve addresses.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_reservation_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Zero.
    pub padding: u32,
    /// Starts the range at a multiple of this power of two, if that is more than the granularity.
    pub alignment: usize,
    /// Nonzero asks for the range to start here. The driver may put it elsewhere.
    pub address_hint: u64,
}

// SAFETY: integers, in groups of eight bytes.
unsafe impl Growing for cushim_reservation_options {}

/// How to create physical memory.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_physical_memory_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// Nonzero allows `cushim_physical_memory_export_fd`.
    pub shareable: u32,
}

// SAFETY: two `u32`s.
unsafe impl Growing for cushim_physical_memory_options {}

/// The unit of virtual memory, in bytes. Sizes are rounded up to a multiple of it, and offsets must
/// be one.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_device_mapping_granularity(device: c_int, out: Out<usize>) -> c_int {
    answer(out, || numbered(device)?.mapping_granularity())
}

/// Reserves at least `size` bytes of addresses, for use by the context's device.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_reservation_create(
    context: Option<&cushim_context>,
    size: usize,
    out: New<cushim_reservation>,
) -> c_int {
    make(out, || Reservation::new(need!(context), size))
}

/// `cushim_reservation_create` with options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_reservation_with_options(
    context: Option<&cushim_context>,
    size: usize,
    options: *const cushim_reservation_options,
    out: New<cushim_reservation>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes a struct that has its size, or null.
        let given = unsafe { sized::read("options", options) }?;
        let options = ReservationOptions::new()
            .alignment(given.alignment)
            .address_hint(DevicePtr::from_raw(given.address_hint));
        Reservation::with_options(need!(context), size, options)
    })
}

/// Borrows `size` bytes of addresses that other code reserved, and that outlive the result and its
/// mappings. Nobody else maps memory where the result does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_reservation_borrow(
    context: Option<&cushim_context>,
    start: *mut c_void,
    size: usize,
    out: New<cushim_reservation>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe {
        Ok(Reservation::borrow_raw(need!(context), not_null("start", start)? as u64, size))
    })
}

/// Adopts a whole reservation of `size` bytes, which nobody else then frees.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_reservation_adopt(
    context: Option<&cushim_context>,
    start: *mut c_void,
    size: usize,
    out: New<cushim_reservation>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe {
        Ok(Reservation::from_raw(need!(context), not_null("start", start)? as u64, size))
    })
}

/// Frees the object and gives up the addresses, which the caller frees once their mappings are gone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_reservation_into_raw(
    reservation: Option<NonNull<cushim_reservation>>,
    raw: Out<*mut c_void>,
    out: New<cushim_context>,
) -> c_int {
    let into_raw = |reservation: cushim_reservation| {
        let (start, context) = reservation.into_raw();
        (start as *mut c_void, context)
    };
    // SAFETY: C passes a live object, and gives it up.
    make(out, || unsafe { give_up(need!(reservation), into_raw, raw) })
}

/// Destroys the reservation. If it has mappings, the last of them frees the addresses.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_reservation_destroy(
    reservation: Option<Box<cushim_reservation>>,
) -> c_int {
    run(|| reservation.map_or(Ok(()), |reservation| reservation.destroy()))
}

/// The first address.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_reservation_ptr(reservation: Option<&cushim_reservation>) -> *mut c_void {
    value(|| Ok(need!(reservation).ptr().as_ptr().cast()))
}

/// The size in bytes: what was asked for, rounded up to the granularity.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_reservation_size(reservation: Option<&cushim_reservation>) -> usize {
    value(|| Ok(need!(reservation).size()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_reservation_context(
    reservation: Option<&cushim_reservation>,
) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(reservation).context())))
}

/// At least `size` bytes on the context's device, with whatever they held before.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_physical_memory_create(
    context: Option<&cushim_context>,
    size: usize,
    out: New<cushim_physical_memory>,
) -> c_int {
    make(out, || PhysicalMemory::new(need!(context), size))
}

/// `cushim_physical_memory_create` with options.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_physical_memory_with_options(
    context: Option<&cushim_context>,
    size: usize,
    options: *const cushim_physical_memory_options,
    out: New<cushim_physical_memory>,
) -> c_int {
    make(out, || {
        // SAFETY: C passes a struct that has its size, or null.
        let given = unsafe { sized::read("options", options) }?;
        let options =
            switch(PhysicalMemoryOptions::new(), given.shareable, PhysicalMemoryOptions::shareable);
        PhysicalMemory::with_options(need!(context), size, options)
    })
}

/// A new file descriptor, which you close, with which another process imports memory that was created
/// `shareable`. Send the size with it. It is closed on `exec`. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_physical_memory_export_fd(
    memory: Option<&cushim_physical_memory>,
    out: Out<c_int>,
) -> c_int {
    answer(out, || {
        let memory = need!(memory);
        with_descriptors!(memory => memory.export_fd().map(descriptor::give))
    })
}

/// Imports another process's memory, which was created with `size` bytes. The descriptor stays yours, and
/// may be closed at once. Windows gives `CUSHIM_ERROR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_physical_memory_import_fd(
    context: Option<&cushim_context>,
    fd: c_int,
    size: usize,
    out: New<cushim_physical_memory>,
) -> c_int {
    make(out, || {
        let context = need!(context);
        // SAFETY: the contract above.
        with_descriptors!(context, fd, size => unsafe {
            PhysicalMemory::import_fd(context, descriptor::borrow(fd)?, size)
        })
    })
}

/// Borrows a `CUmemGenericAllocationHandle` of `size` bytes on the context's device, which other code
/// made, and which outlives the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_physical_memory_borrow(
    context: Option<&cushim_context>,
    raw: u64,
    size: usize,
    out: New<cushim_physical_memory>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { PhysicalMemory::borrow_raw(need!(context), raw, size) }))
}

/// Adopts a `CUmemGenericAllocationHandle`, which nobody else then releases.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_physical_memory_adopt(
    context: Option<&cushim_context>,
    raw: u64,
    size: usize,
    out: New<cushim_physical_memory>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || Ok(unsafe { PhysicalMemory::from_raw(need!(context), raw, size) }))
}

/// Frees the object and gives up the handle, which the caller then releases.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_physical_memory_into_raw(
    memory: Option<NonNull<cushim_physical_memory>>,
    raw: Out<u64>,
    out: New<cushim_context>,
) -> c_int {
    // SAFETY: C passes a live object, and gives it up.
    make(out, || unsafe { give_up(need!(memory), PhysicalMemory::into_raw, raw) })
}

/// Destroys the object. Its mappings may outlive it.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_physical_memory_destroy(
    memory: Option<Box<cushim_physical_memory>>,
) -> c_int {
    run(|| memory.map_or(Ok(()), |memory| memory.destroy()))
}

/// The `CUmemGenericAllocationHandle`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_physical_memory_raw(memory: Option<&cushim_physical_memory>) -> u64 {
    value(|| Ok(need!(memory).raw()))
}

/// The size in bytes: what was asked for, rounded up to the granularity.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_physical_memory_size(memory: Option<&cushim_physical_memory>) -> usize {
    value(|| Ok(need!(memory).size()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_physical_memory_context(
    memory: Option<&cushim_physical_memory>,
) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(memory).context())))
}

/// Maps all of `memory` at `offset` bytes into the range, and gives the reservation's device the
/// `CUSHIM_ACCESS_*` to it. The same memory may be mapped more than once.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_reservation_map(
    reservation: Option<&cushim_reservation>,
    offset: usize,
    memory: Option<&cushim_physical_memory>,
    access: c_int,
    out: New<cushim_mapping>,
) -> c_int {
    make(out, || need!(reservation).map(offset, need!(memory), access_of(access)?))
}

/// Sets the `CUSHIM_ACCESS_*` that `device` has at this address. Work that needs more must have finished.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_mapping_set_access(
    mapping: Option<&cushim_mapping>,
    device: c_int,
    access: c_int,
) -> c_int {
    run(|| need!(mapping).set_access(numbered(device)?, access_of(access)?))
}

/// Unmaps the memory. It does not wait, so work on the memory must have finished.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_mapping_destroy(mapping: Option<Box<cushim_mapping>>) -> c_int {
    run(|| mapping.map_or(Ok(()), |mapping| mapping.destroy()))
}

/// The first address, for kernels, the calls on bare pointers, and `cushim_buffer_borrow`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_mapping_ptr(mapping: Option<&cushim_mapping>) -> *mut c_void {
    value(|| Ok(need!(mapping).ptr().as_ptr().cast()))
}

/// How many bytes are mapped.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_mapping_size(mapping: Option<&cushim_mapping>) -> usize {
    value(|| Ok(need!(mapping).size()))
}

/// Its context, which lasts as long as it does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_mapping_context(
    mapping: Option<&cushim_mapping>,
) -> Option<&cushim_context> {
    value(|| Ok(Some(need!(mapping).context())))
}
