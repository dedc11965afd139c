//! An address as kernels see it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::{Add, Sub};

use cuda_sys::driver::CUdeviceptr;

/// The address of a `T`, as a kernel takes it. It keeps nothing alive.
#[repr(transparent)]
pub struct DevicePtr<T>(CUdeviceptr, PhantomData<fn() -> T>);

impl<T> DevicePtr<T> {
    /// The null address.
    pub const NULL: Self = Self::from_raw(0);

    /// Gives an address a type.
    #[inline]
    pub const fn from_raw(raw: CUdeviceptr) -> Self {
        Self(raw, PhantomData)
    }

    /// The address as the driver takes it.
    #[inline]
    pub const fn raw(self) -> CUdeviceptr {
        self.0
    }

    /// The address as cudart and its libraries take it. The CPU may be unable to follow it.
    #[inline]
    pub const fn as_ptr(self) -> *mut T {
        self.0 as *mut T
    }

    /// The same address with another type.
    #[inline]
    pub const fn cast<U>(self) -> DevicePtr<U> {
        DevicePtr::from_raw(self.0)
    }

    /// Whether it is the null address.
    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The address `count` elements on, or back if that is negative. `+` and `-` take a `usize`.
    ///
    /// All of these wrap around, and know nothing of the allocation. A buffer's `slice` checks its range.
    #[inline]
    #[must_use]
    pub const fn offset(self, count: isize) -> Self {
        self.byte_offset(count.wrapping_mul(size_of::<T>() as isize))
    }

    /// [`Self::offset`] in bytes, as for a pitch.
    #[inline]
    #[must_use]
    pub const fn byte_offset(self, bytes: isize) -> Self {
        Self::from_raw(self.0.wrapping_add_signed(bytes as i64))
    }

    /// How many bytes this lies after `origin`.
    #[inline]
    pub const fn byte_offset_from<U>(self, origin: DevicePtr<U>) -> isize {
        self.0.wrapping_sub(origin.0) as isize
    }
}

impl<T> Add<usize> for DevicePtr<T> {
    type Output = Self;

    #[inline]
    fn add(self, count: usize) -> Self {
        self.offset(count as isize)
    }
}

impl<T> Sub<usize> for DevicePtr<T> {
    type Output = Self;

    #[inline]
    fn sub(self, count: usize) -> Self {
        self.offset((count as isize).wrapping_neg())
    }
}

impl<T> Clone for DevicePtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DevicePtr<T> {}

impl<T> PartialEq for DevicePtr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for DevicePtr<T> {}

impl<T> Hash for DevicePtr<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl<T> fmt::Debug for DevicePtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DevicePtr({:#x})", self.0)
    }
}

// SAFETY: it is a `u64` and nothing else.
unsafe impl<T> bytemuck::Zeroable for DevicePtr<T> {}
// SAFETY: as above.
unsafe impl<T: 'static> bytemuck::Pod for DevicePtr<T> {}
