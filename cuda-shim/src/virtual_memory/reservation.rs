//! A range of addresses, and which parts of it are mapped.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cuda_sys::driver::*;

use super::granularity::round_up;
use crate::error::{call, refuse};
use crate::handle::{Close, Kind, Owner, Span};
use crate::{Context, DevicePtr, Feature, Result, process};

/// How to reserve addresses. See [`Reservation::with_options`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct ReservationOptions {
    alignment: usize,
    address_hint: u64,
}

impl ReservationOptions {
    /// Anywhere, aligned to the granularity.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts the range at a multiple of this power of two, if that is more than the granularity.
    pub fn alignment(self, alignment: usize) -> Self {
        Self { alignment, ..self }
    }

    /// Asks for the range to start here, as at the end of another one. The driver may put it elsewhere,
    /// so compare [`Reservation::ptr`].
    pub fn address_hint(self, address: DevicePtr<u8>) -> Self {
        Self { address_hint: address.raw(), ..self }
    }
}

/// A range of device addresses, into which [physical memory](super::PhysicalMemory) is mapped.
///
/// It costs no memory. It may be dropped before its mappings, which keep the addresses reserved, and it
/// outlives a reset.
pub struct Reservation {
    shared: Arc<Shared>,
}

struct Shared {
    owner: Owner,
    span: Arc<Span>,
    /// The offset at which each mapping starts, and that at which it ends.
    claimed: Mutex<BTreeMap<usize, usize>>,
}

impl Shared {
    fn claimed(&self) -> MutexGuard<'_, BTreeMap<usize, usize>> {
        self.claimed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A part of a reservation that one mapping has to itself, until it has been unmapped.
pub(super) struct Claim {
    pub(super) span: Span,
    of: Arc<Shared>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        // In a forked child, a thread that no longer exists may hold the lock.
        if !process::is_forked() {
            self.of.claimed().remove(&((self.span.start - self.of.span.start) as usize));
        }
    }
}

impl Reservation {
    /// Reserves at least `size` bytes of addresses, for use by the context's device.
    #[doc(alias = "cuMemAddressReserve")]
    #[track_caller]
    pub fn new(context: &Context, size: usize) -> Result<Self> {
        Self::with_options(context, size, ReservationOptions::new())
    }

    /// [`Self::new`] with options.
    #[track_caller]
    pub fn with_options(
        context: &Context,
        size: usize,
        options: ReservationOptions,
    ) -> Result<Self> {
        const CALL: &str = "cuMemAddressReserve";
        let ReservationOptions { alignment, address_hint: hint } = options;
        let _scope = context.enter_to_allocate(CALL)?;
        context.device().require(Feature::VirtualMemory, CALL)?;
        let unit = context.device().mapping_granularity()?;
        let (size, mut start) = (round_up(CALL, size, unit)?, 0);
        if alignment.count_ones() > 1 {
            refuse!(
                InvalidArgument,
                CALL,
                "the alignment is {alignment}, which is no power of two"
            );
        }
        let alignment = alignment.max(unit);
        if !hint.is_multiple_of(alignment as u64) {
            refuse!(
                InvalidArgument,
                CALL,
                "the hint {hint:#x} is not aligned to {alignment} bytes"
            );
        }
        // SAFETY: the pointer is to a local, and the new range is ours alone.
        unsafe {
            match call!(cuMemAddressReserve(&mut start, size, alignment, hint, 0)) {
                Ok(()) => Ok(Self::from_raw(context, start, size)),
                Err(error) if error.is_fatal() => Err(error),
                Err(error) => Err(error.because(format_args!(
                    "found no range of {size} free addresses, aligned to {alignment}; reserve fewer"
                ))),
            }
        }
    }

    /// Borrows another's reservation, and never frees it.
    ///
    /// # Safety
    /// `size` bytes at `raw` are reserved, and outlive the result and its mappings. Nobody else maps
    /// memory where the result does.
    pub unsafe fn borrow_raw(context: &Context, raw: CUdeviceptr, size: usize) -> Self {
        Self::assemble(Owner::borrowed(context, 0), Arc::new(Span { start: raw, size }))
    }

    /// Adopts another's reservation, and frees it after its last use.
    ///
    /// # Safety
    /// As [`Self::borrow_raw`], but the range is a whole reservation, which nobody else frees.
    pub unsafe fn from_raw(context: &Context, raw: CUdeviceptr, size: usize) -> Self {
        let span = Arc::new(Span { start: raw, size });
        // SAFETY: the caller's promise, and the owner keeps the span that is its handle.
        let owner = unsafe { Owner::new(context, Kind::Reservation, span.handle()) };
        Self::assemble(owner.outlived_by(span.clone()), span)
    }

    fn assemble(owner: Owner, span: Arc<Span>) -> Self {
        Self { shared: Arc::new(Shared { owner, span, claimed: Mutex::default() }) }
    }

    /// The first address.
    #[inline]
    pub fn ptr(&self) -> DevicePtr<u8> {
        DevicePtr::from_raw(self.shared.span.start)
    }

    /// In bytes: what was asked for, rounded up to
    /// [`Device::mapping_granularity`](crate::Device::mapping_granularity).
    #[inline]
    pub fn size(&self) -> usize {
        self.shared.span.size
    }

    /// The context that the reservation was made with, and keeps alive.
    #[inline]
    pub fn context(&self) -> &Context {
        self.shared.owner.context()
    }

    /// Gives up the addresses, which the caller frees once their mappings are gone.
    #[must_use = "the addresses leak"]
    pub fn into_raw(self) -> (CUdeviceptr, Context) {
        (self.ptr().raw(), self.shared.owner.give_up())
    }

    /// Drops the reservation, and reports a failure that a drop can't. If it has mappings, the last of
    /// them frees it.
    #[doc(alias = "cuMemAddressFree")]
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        match Arc::into_inner(self.shared) {
            Some(shared) => shared.owner.close(),
            None => Ok(()),
        }
    }

    /// Sets `size` bytes at `offset` aside for a mapping, if they are within the range and free.
    #[track_caller]
    pub(super) fn claim(&self, call: &'static str, offset: usize, size: usize) -> Result<Claim> {
        let whole = self.size();
        let Some(end) = offset.checked_add(size).filter(|&end| end <= whole) else {
            refuse!(
                InvalidArgument,
                call,
                "{size} bytes at offset {offset} run past the end of the reservation, which has {whole}; \
                 reserve more"
            );
        };
        let mut claimed = self.shared.claimed();
        if let Some((from, to)) = claimed.range(..end).next_back().filter(|&(_, &to)| to > offset) {
            refuse!(
                InvalidArgument,
                call,
                "bytes {offset}..{end} of the reservation overlap the mapping of {from}..{to}; \
                 drop that first, or choose another offset"
            );
        }
        claimed.insert(offset, end);
        let span = Span { start: self.ptr().raw() + offset as u64, size };
        Ok(Claim { span, of: Arc::clone(&self.shared) })
    }
}

impl fmt::Debug for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Reservation({} bytes at {:#x})", self.size(), self.ptr().raw())
    }
}
