//! Memory that is owned.

use std::ops::RangeBounds;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, ptr};

use bytemuck::Pod;

use super::order::QueuedWork;
use super::view::{HOST_SIDE, NO_OWN_CONTEXT, Origin};
use super::{Allocator, DevicePtr, Location, View, ViewMut};
use crate::error::refuse;
use crate::handle::{Close, Owner};
use crate::{Context, Device, Feature, Result, Stream, process};

/// Elements of any kind of CUDA memory, freed on drop. [`Self::location`] tells the kind.
///
/// | Kind | Made by |
/// |---|---|
/// | device | [`device`](Self::device), [`from_slice`](Self::from_slice), [`pitched`](Self::pitched) |
/// | stream-ordered | [`new`](Self::new), [`zeros`](Self::zeros), [`from_slice_staged`](Self::from_slice_staged), [`try_clone`](Self::try_clone) |
/// | pinned host | [`pinned`](Self::pinned), [`mapped`](Self::mapped), [`register`](Self::register) |
/// | managed | [`managed`](Self::managed) |
/// | other code's | [`borrow_raw`](Self::borrow_raw), [`open_ipc`](Self::open_ipc) |
///
/// A drop comes after the safe work that is still queued for the buffer. For a stream-ordered buffer its
/// stream waits for that, and for any other the host. Order `unsafe` work, such as a launch, yourself.
pub struct Buffer<T> {
    /// Null when the buffer holds no bytes.
    pub(super) start: *mut T,
    pub(super) len: usize,
    pub(super) origin: Origin,
    pub(super) owner: Owner,
}

// SAFETY: a buffer owns its elements as a `Vec` does, and any thread may free it.
unsafe impl<T: Send> Send for Buffer<T> {}
// SAFETY: a shared reference only reads them.
unsafe impl<T: Sync> Sync for Buffer<T> {}

/// The alignment of every CUDA allocation.
const ALIGNMENT: usize = 256;

impl<T: Pod> Buffer<T> {
    /// # Safety
    /// `len` elements at `address` live at `location` for as long as `owner` does.
    #[inline]
    pub(super) unsafe fn assemble(
        address: u64,
        len: usize,
        location: Location,
        allocator: Allocator,
        owner: Owner,
    ) -> Self {
        let origin = Origin {
            state: owner.context().state(),
            location,
            id: process::unique_id(),
            device_offset: 0,
            read_only: false,
            allocator,
            needs_idle_gpu: matches!(location, Location::Managed(_))
                && !all_allow_concurrent_access().unwrap_or(false),
            copy_traits: match allocator {
                Allocator::Pool | Allocator::ImportedPool | Allocator::Virtual => NO_OWN_CONTEXT,
                _ if location.is_host_accessible() => HOST_SIDE,
                _ => 0,
            },
            queued: match allocator {
                Allocator::Device | Allocator::Virtual => QueuedWork::with_room(),
                _ => QueuedWork::new(),
            },
        };
        Self { start: ptr::with_exposed_provenance_mut(address as usize), len, origin, owner }
    }

    /// The size of `len` elements, if memory can hold them.
    #[track_caller]
    pub(super) fn size_of(call: &'static str, len: usize) -> Result<usize> {
        const { assert!(align_of::<T>() <= ALIGNMENT, "CUDA aligns memory to 256 bytes at most") };
        let each = size_of::<T>();
        match len.checked_mul(each) {
            Some(size) if size <= isize::MAX as usize => Ok(size),
            _ => refuse!(
                InvalidArgument,
                call,
                "the size of {len} elements of {each} bytes overflows"
            ),
        }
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

    /// Where the memory came from, and so how it is released.
    pub fn allocator(&self) -> Allocator {
        self.origin.allocator
    }

    /// Whether the memory may not be written.
    pub fn is_read_only(&self) -> bool {
        self.origin.read_only
    }

    /// The context that the buffer keeps alive.
    #[inline]
    pub fn context(&self) -> &Context {
        self.owner.context()
    }

    /// The address to give a kernel, for every kind of buffer. It is null for an empty one.
    #[inline]
    pub fn ptr(&self) -> DevicePtr<T> {
        self.view().ptr()
    }

    /// All the elements, to read.
    #[inline]
    pub fn view(&self) -> View<'_, T> {
        // SAFETY: the buffer holds the elements, and is borrowed.
        unsafe { View::new(self.start, self.len, &self.origin) }
    }

    /// All the elements, to write.
    #[inline]
    pub fn view_mut(&mut self) -> ViewMut<'_, T> {
        // SAFETY: the buffer is borrowed exclusively.
        unsafe { ViewMut::new(self.view()) }
    }

    /// Some of the elements, to read.
    #[inline]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.view().slice(range)
    }

    /// Some of the elements, to write.
    #[inline]
    #[track_caller]
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view_mut().slice(range)
    }

    /// Device memory that holds a copy of `host`, made in `stream`'s order. Waits for the copy.
    #[track_caller]
    pub fn from_slice(stream: &Stream, host: &[T]) -> Result<Self> {
        let mut buffer = Self::device(stream.context(), host.len())?;
        buffer.upload(stream, host)?;
        Ok(buffer)
    }

    /// Copies `host`, of the same length, into the buffer in `stream`'s order, and waits.
    /// [`Stream::upload_staged`] does not wait.
    #[doc(alias = "cuMemcpyHtoD")]
    #[track_caller]
    pub fn upload(&mut self, stream: &Stream, host: &[T]) -> Result<()> {
        stream.copy(self, host)
    }

    /// Copies the buffer into `host`, of the same length, in `stream`'s order, and waits.
    #[doc(alias = "cuMemcpyDtoH")]
    #[track_caller]
    pub fn download(&self, stream: &Stream, host: &mut [T]) -> Result<()> {
        stream.copy(host, self)
    }

    /// [`Self::download`] into a new vector.
    #[track_caller]
    pub fn to_vec(&self, stream: &Stream) -> Result<Vec<T>> {
        self.view().to_vec(stream)
    }

    /// Drops the buffer, and reports a failure that a drop can't.
    #[doc(alias = "cuMemFree")]
    #[track_caller]
    pub fn destroy(mut self) -> Result<()> {
        self.origin.queued.hand_to(&mut self.owner);
        self.owner.take().close()
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        self.origin.queued.hand_to(&mut self.owner);
    }
}

/// Whether the host may touch managed memory while kernels run. Any device's kernels may use it. A process's
/// devices never change, so the driver is asked only until it has said yes.
#[track_caller]
pub(super) fn all_allow_concurrent_access() -> Result<bool> {
    static ALLOWED: AtomicBool = AtomicBool::new(false);
    if !ALLOWED.load(Ordering::Relaxed) {
        for device in Device::all()? {
            if !device.supports(Feature::ConcurrentManagedAccess)? {
                return Ok(false);
            }
        }
        ALLOWED.store(true, Ordering::Relaxed);
    }
    Ok(true)
}

impl<T: Pod> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({:?})", self.view())
    }
}
