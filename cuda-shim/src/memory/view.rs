//! Borrowed ranges of memory, wherever it lives.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};

use bytemuck::Pod;

use super::order::QueuedWork;
use super::{Allocator, Buffer, DevicePtr, Location};
use crate::Result;
use crate::context::state::{NO_CONTEXT, State};
use crate::error::refuse;
use crate::stream::Used;

/// What all views of one allocation have in common.
pub(crate) struct Origin {
    pub(crate) state: &'static State,
    pub(crate) location: Location,
    /// Tells this allocation from a later one at the same address.
    #[cfg_attr(not(feature = "batch"), allow(dead_code))]
    pub(crate) id: u64,
    /// What to add to an address to get the one that kernels use.
    pub(super) device_offset: u64,
    pub(super) read_only: bool,
    pub(super) allocator: Allocator,
    /// Whether the host may touch it only while no kernel runs.
    pub(super) needs_idle_gpu: bool,
    /// [`HOST_SIDE`] and [`NO_OWN_CONTEXT`], as they apply.
    pub(super) copy_traits: u8,
    pub(super) queued: QueuedWork,
}

/// The memory may be the host's side of a copy.
pub(super) const HOST_SIDE: u8 = 1;
/// The driver knows no context for the memory: it is from a pool, or mapped by hand.
pub(super) const NO_OWN_CONTEXT: u8 = 2;

impl Origin {
    pub(super) const fn plain_host() -> Self {
        Self {
            state: &NO_CONTEXT,
            location: Location::Cpu,
            id: 0,
            device_offset: 0,
            read_only: false,
            allocator: Allocator::Foreign,
            needs_idle_gpu: false,
            copy_traits: HOST_SIDE,
            queued: QueuedWork::new(),
        }
    }
}

static PLAIN_HOST: Origin = Origin::plain_host();

/// Elements to read: part of a [`Buffer`], or a slice of host memory.
pub struct View<'a, T> {
    /// The host's address where there is one, and else the device's.
    pub(super) start: *mut T,
    pub(super) len: usize,
    pub(crate) origin: &'a Origin,
    _elements: PhantomData<&'a [T]>,
}

/// Elements to write: part of a [`Buffer`], or a slice of host memory.
pub struct ViewMut<'a, T> {
    pub(crate) view: View<'a, T>,
    _elements: PhantomData<&'a mut [T]>,
}

// SAFETY: a view is a `&[T]` that may lie out of the CPU's reach.
unsafe impl<T: Sync> Send for View<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for View<'_, T> {}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}

impl<'a, T: Pod> View<'a, T> {
    /// # Safety
    /// For `'a`, there are `len` elements of `origin` at `start`, which nobody writes.
    #[inline]
    pub(super) unsafe fn new(start: *mut T, len: usize, origin: &'a Origin) -> Self {
        Self { start, len, origin, _elements: PhantomData }
    }

    /// A view of host memory that can't be a slice, as when C lends it.
    ///
    /// # Safety
    /// `start` is aligned, and has `len` initialised elements that nobody writes for `'a`.
    #[inline]
    pub unsafe fn from_host_ptr(start: *const T, len: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::new(start.cast_mut(), len, &PLAIN_HOST) }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the elements live.
    #[inline]
    pub fn location(&self) -> Location {
        self.origin.location
    }

    /// The address to give a kernel. Few systems let a kernel follow one to plain host memory.
    #[inline]
    pub fn ptr(&self) -> DevicePtr<T> {
        DevicePtr::from_raw(self.address().wrapping_add(self.origin.device_offset))
    }

    /// A part of the view, counted in elements.
    #[inline]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => self.len as u128,
        };
        if start > end || end > self.len as u128 {
            return Err(out_of_range(start, end, self.len));
        }
        Ok(Self {
            start: self.start.wrapping_add(start as usize),
            len: (end - start) as usize,
            ..self
        })
    }

    /// The same memory as bytes.
    #[inline]
    pub fn bytes(self) -> View<'a, u8> {
        // SAFETY: the same memory, of which every byte is part of a `Pod`.
        unsafe { View::new(self.start.cast(), self.size(), self.origin) }
    }

    /// The same memory as elements of another type, to which its address and size must be suited.
    #[inline]
    #[track_caller]
    pub fn cast<U: Pod>(self) -> Result<View<'a, U>> {
        let (size, each, alignment) = (self.size(), size_of::<U>(), align_of::<U>());
        let Some(len) = size.checked_div(each).filter(|len| len * each == size) else {
            refuse!(
                InvalidArgument,
                "cast",
                "{size} bytes are no whole number of {each}-byte elements"
            );
        };
        if size != 0 && !self.start.cast::<U>().is_aligned() {
            let start = self.start;
            refuse!(
                InvalidArgument,
                "cast",
                "{start:p} is not aligned to the elements' {alignment} bytes"
            );
        }
        // SAFETY: the same memory, which is aligned, and whose bytes suit any `Pod`.
        Ok(unsafe { View::new(self.start.cast(), len, self.origin) })
    }

    /// The address that copies take.
    #[inline]
    pub(crate) fn address(&self) -> u64 {
        self.start as u64
    }

    /// In bytes. It was checked when the memory was allocated.
    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.len * size_of::<T>()
    }

    #[inline]
    pub(crate) fn used(&self) -> Used {
        ("buffer", self.origin.state)
    }
}

#[cold]
#[track_caller]
fn out_of_range(start: u128, end: u128, len: usize) -> crate::Error {
    let message = format!("the range {start}..{end} does not lie within a length of {len}");
    crate::Error::new(crate::ErrorKind::InvalidArgument, "slice", message)
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// # Safety
    /// Nothing else reads or writes the elements for `'a`.
    #[inline]
    pub(super) unsafe fn new(view: View<'a, T>) -> Self {
        Self { view, _elements: PhantomData }
    }

    /// A view of host memory that can't be a slice, as when C lends it.
    ///
    /// # Safety
    /// `start` is aligned, and `len` elements there are for this view alone for `'a`. If they are
    /// not initialised, they are written before they are read.
    #[inline]
    pub unsafe fn from_host_ptr(start: *mut T, len: usize) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::new(View::from_host_ptr(start, len)) }
    }

    /// Makes a view writable, for buffers that are shared as they are in C.
    ///
    /// # Safety
    /// The view is of a [`Buffer`], and nothing else uses these elements while the result does.
    #[inline]
    pub unsafe fn from_shared(view: View<'a, T>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::new(view) }
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.view.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.view.len == 0
    }

    /// The same memory as bytes.
    #[inline]
    pub fn bytes(self) -> ViewMut<'a, u8> {
        // SAFETY: this view is given up, and any bytes are a `T`.
        unsafe { ViewMut::new(self.view.bytes()) }
    }

    /// As [`View::cast`], to write.
    #[inline]
    #[track_caller]
    pub fn cast<U: Pod>(self) -> Result<ViewMut<'a, U>> {
        // SAFETY: as above.
        Ok(unsafe { ViewMut::new(self.view.cast()?) })
    }

    /// The same elements, to read.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        self.view
    }

    /// The same elements for a shorter time, so that this view can be used again.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        ViewMut { ..*self }
    }

    /// Where the elements live.
    #[inline]
    pub fn location(&self) -> Location {
        self.view.location()
    }

    /// The address to give a kernel.
    #[inline]
    pub fn ptr(&self) -> DevicePtr<T> {
        self.view.ptr()
    }

    /// A part of the view, counted in elements.
    #[inline]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Result<Self> {
        Ok(Self { view: self.view.slice(range)?, ..self })
    }

    /// The elements before `middle`, and the rest.
    #[track_caller]
    pub fn split_at(self, middle: usize) -> Result<(Self, Self)> {
        let (left, right) = (self.view.slice(..middle)?, self.view.slice(middle..)?);
        Ok((Self { view: left, ..self }, Self { view: right, ..self }))
    }

    #[inline]
    #[track_caller]
    pub(crate) fn require_writable(&self, call: &'static str) -> Result<()> {
        #[cold]
        #[track_caller]
        fn read_only(call: &'static str) -> crate::Error {
            crate::Error::new(
                crate::ErrorKind::InvalidArgument,
                call,
                "the destination is read-only memory",
            )
        }
        if self.view.origin.read_only { Err(read_only(call)) } else { Ok(()) }
    }
}

impl<T> fmt::Debug for View<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} elements at {:p} in {}", self.len, self.start, self.origin.location)
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}

macro_rules! views_of_host {
    ($([$($generics:tt)*] $host:ty),*) => {$(
        impl<'a, T: Pod, $($generics)*> From<&'a $host> for View<'a, T> {
            #[inline]
            fn from(host: &'a $host) -> Self {
                // SAFETY: the reference is a shared borrow of the elements.
                unsafe { Self::from_host_ptr(host.as_ptr(), host.len()) }
            }
        }

        impl<'a, T: Pod, $($generics)*> From<&'a mut $host> for ViewMut<'a, T> {
            #[inline]
            fn from(host: &'a mut $host) -> Self {
                let len = host.len();
                // SAFETY: the reference is an exclusive borrow of the elements.
                unsafe { Self::from_host_ptr(host.as_mut_ptr(), len) }
            }
        }
    )*};
}
views_of_host!([] [T], [] Vec<T>, [const N: usize] [T; N]);

impl<'a, T: Pod> From<&'a Buffer<T>> for View<'a, T> {
    #[inline]
    fn from(buffer: &'a Buffer<T>) -> Self {
        buffer.view()
    }
}

impl<'a, T: Pod> From<&'a mut Buffer<T>> for ViewMut<'a, T> {
    #[inline]
    fn from(buffer: &'a mut Buffer<T>) -> Self {
        buffer.view_mut()
    }
}
