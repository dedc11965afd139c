//! A buffer that grows without moving.

use std::fmt;
use std::ops::{Deref, RangeBounds};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;

use super::order::Touch;
use super::{Access, Allocator, Buffer, Location, ViewMut};
use crate::error::refuse;
use crate::virtual_memory::require_reach;
use crate::{
    Context, Device, Feature, Mapping, PhysicalMemory, Reservation, Result, Stream, process,
};

/// Device memory whose length changes while its address stays the same, as a cache's does.
///
/// It reserves addresses for its greatest length, and maps memory behind them as it grows. So growing
/// copies nothing, and kernels and graphs that use the elements so far are not disturbed.
///
/// It derefs to a [`Buffer`], and every call takes its views as it takes those of
/// [`Buffer::device`]. A drop waits for safe work only: a launch that is still running faults.
///
/// ```no_run
/// # use cuda_shim::{Device, GrowingBuffer, Stream};
/// # let context = Device::get(0)?.primary_context()?;
/// # let stream = Stream::new(&context)?;
/// let mut cache = GrowingBuffer::<f32>::new(&context, 1 << 32)?;
/// let start = cache.ptr();
/// cache.resize(1000)?;
/// stream.fill_on_device(&mut cache, 1.0)?;
/// cache.resize(1 << 20)?;
/// stream.fill_on_device(cache.slice_mut(1000..)?, 2.0)?;
/// assert_eq!(cache.ptr(), start);
/// # Ok::<(), cuda_shim::Error>(())
/// ```
pub struct GrowingBuffer<T> {
    /// It is never lent mutably, so it can't be swapped for one that `backing` does not back.
    buffer: Buffer<T>,
    max_len: usize,
    /// The bytes that are mapped, from the start.
    mapped: usize,
    /// The buffer's owner shares this, and lets go once the buffer's safe work has finished.
    backing: Arc<Mutex<Backing>>,
}

struct Backing {
    /// Side by side, from the start of the reservation.
    mappings: Vec<Mapping>,
    /// The other devices that have access.
    peers: Vec<(Device, Access)>,
    /// There is none if the buffer can hold no bytes.
    reservation: Option<Reservation>,
}

fn lock(backing: &Mutex<Backing>) -> MutexGuard<'_, Backing> {
    backing.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<T: Pod> GrowingBuffer<T> {
    /// An empty buffer that can grow to `max_len` elements. That takes addresses and no memory, so it
    /// may be far more than the device has.
    #[track_caller]
    pub fn new(context: &Context, max_len: usize) -> Result<Self> {
        const CALL: &str = "cuMemAddressReserve";
        let size = Buffer::<T>::size_of(CALL, max_len)?;
        context.state().verify(CALL, "context")?;
        context.device().require(Feature::VirtualMemory, CALL)?;
        let reservation = if size == 0 { None } else { Some(Reservation::new(context, size)?) };
        let start = reservation.as_ref().map_or(0, |range| range.ptr().raw());
        let backing = Backing { mappings: Vec::new(), peers: Vec::new(), reservation };
        let (backing, location) =
            (Arc::new(Mutex::new(backing)), Location::Device(context.device()));
        // SAFETY: there are no elements yet.
        let mut buffer = unsafe { Buffer::own(context, start, 0, Allocator::Virtual, location) };
        buffer.owner.keep(Box::new(Arc::clone(&backing)));
        Ok(Self { buffer, max_len, mapped: 0, backing })
    }

    /// Sets the length. The elements that remain keep their values, and new ones hold whatever their
    /// memory held before. After a failure nothing has changed.
    ///
    /// Beyond the capacity it maps as much more as it needs. Otherwise it makes no driver call, and a
    /// shorter length gives no memory back: [`Self::shrink_to_fit`] does.
    #[track_caller]
    pub fn resize(&mut self, len: usize) -> Result<()> {
        const CALL: &str = "resize";
        self.buffer.origin.state.check(CALL, "buffer")?;
        if len > self.max_len {
            refuse!(
                InvalidArgument,
                CALL,
                "{} bytes are more than the {} that the buffer can grow to; \
                 create it with a greater maximum, which costs no memory",
                len as u128 * size_of::<T>() as u128,
                self.max_len * size_of::<T>()
            );
        }
        let size = len * size_of::<T>();
        if size > self.mapped {
            self.buffer.origin.state.verify(CALL, "buffer")?;
            self.map(size - self.mapped)?;
        }
        self.buffer.len = len;
        Ok(())
    }

    /// Maps at least `size` more bytes.
    #[track_caller]
    fn map(&mut self, size: usize) -> Result<()> {
        let memory = PhysicalMemory::new(self.buffer.context(), size)?;
        let mut backing = lock(&self.backing);
        let range =
            backing.reservation.as_ref().expect("a buffer that can hold bytes has addresses");
        let mapping = range.map(self.mapped, &memory, Some(Access::ReadWrite))?;
        for &(peer, access) in &backing.peers {
            mapping.set_access(peer, Some(access))?;
        }
        self.mapped += mapping.size();
        backing.mappings.push(mapping);
        Ok(())
    }

    /// Gives the memory beyond the length back to the device. It goes in the pieces that it came in, one
    /// for each time that the capacity grew, so a piece that still holds an element stays.
    ///
    /// If there is such a piece, this first waits for `stream`, and for the buffer's safe work on any other.
    #[track_caller]
    pub fn shrink_to_fit(&mut self, stream: &Stream) -> Result<()> {
        const CALL: &str = "cuMemUnmap";
        self.buffer.origin.state.verify(CALL, "buffer")?;
        let end = self.buffer.ptr().raw() + self.buffer.view().size() as u64;
        let is_spare = |mapping: &mut Mapping| mapping.ptr().raw() >= end;
        if !lock(&self.backing).mappings.last_mut().is_some_and(is_spare) {
            return Ok(());
        }
        stream.begin_blocking_on(CALL, [(&self.buffer.origin, Touch::Write)])?.finish()?;
        // A batch must not take the memory that is mapped here next for this.
        self.buffer.origin.id = process::unique_id();
        let mut backing = lock(&self.backing);
        while let Some(mapping) = backing.mappings.pop_if(is_spare) {
            self.mapped -= mapping.size();
            mapping.destroy()?;
        }
        Ok(())
    }

    /// Sets what another device may do with the elements, those that are added later too. Its work that
    /// needs more than that must have finished.
    #[doc(alias = "cuMemSetAccess")]
    #[track_caller]
    pub fn set_access(&mut self, peer: Device, access: Option<Access>) -> Result<()> {
        const CALL: &str = "cuMemSetAccess";
        self.buffer.origin.state.verify(CALL, "buffer")?;
        let home = self.buffer.context().device();
        if peer == home {
            refuse!(
                InvalidArgument,
                CALL,
                "{peer} is the buffer's own, which always reads and writes it; name another device"
            );
        }
        require_reach(peer, home)?;
        let mut backing = lock(&self.backing);
        for mapping in &backing.mappings {
            mapping.set_access(peer, access)?;
        }
        backing.peers.retain(|&(device, _)| device != peer);
        backing.peers.extend(access.map(|access| (peer, access)));
        Ok(())
    }

    /// How many elements have memory behind them.
    pub fn capacity(&self) -> usize {
        self.mapped.checked_div(size_of::<T>()).unwrap_or(usize::MAX).min(self.max_len)
    }

    /// The greatest length that it can have.
    pub fn max_len(&self) -> usize {
        self.max_len
    }

    /// The elements so far, as a deref gives them. Their address is the same at every length, zero too.
    #[inline]
    pub fn as_buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// Fixes the length, for a call that takes a buffer by value. The result owns the memory.
    pub fn into_buffer(self) -> Buffer<T> {
        self.buffer
    }

    /// All the elements, to write.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        self.buffer.view_mut()
    }

    /// Some of the elements, to write.
    #[inline]
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.buffer.slice_mut(range)
    }

    /// Drops the buffer, and reports a failure that a drop can't.
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        self.buffer.destroy()?;
        // If the buffer's release was put off, that lets go last.
        let Some(backing) = Arc::into_inner(self.backing) else { return Ok(()) };
        let backing = backing.into_inner().unwrap_or_else(PoisonError::into_inner);
        for mapping in backing.mappings {
            mapping.destroy()?;
        }
        match backing.reservation {
            Some(reservation) => reservation.destroy(),
            None => Ok(()),
        }
    }
}

impl<T> Deref for GrowingBuffer<T> {
    type Target = Buffer<T>;

    #[inline]
    fn deref(&self) -> &Buffer<T> {
        &self.buffer
    }
}

impl<'a, T: Pod> From<&'a GrowingBuffer<T>> for super::View<'a, T> {
    #[inline]
    fn from(buffer: &'a GrowingBuffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T: Pod> From<&'a mut GrowingBuffer<T>> for ViewMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut GrowingBuffer<T>) -> Self {
        buffer.view_mut()
    }
}

impl<T: Pod> fmt::Debug for GrowingBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GrowingBuffer({:?}, of at most {})", self.view(), self.max_len)
    }
}
