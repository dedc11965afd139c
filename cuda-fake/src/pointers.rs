//! A caller's pointers.
//!
//! The `unsafe` here rests on one contract, the driver's own: a pointer that a caller passes is
//! null or valid for what the function documents. [`Out`] and [`In`] are made from nothing else.

use std::ffi::{CStr, c_char, c_void};
use std::slice;

use crate::error::{Result, invalid};

/// A caller's pointer to where a result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

/// A caller's pointer to an argument.
#[repr(transparent)]
pub struct In<T>(*const T);

impl<T> Out<T> {
    pub const NULL: Self = Self(std::ptr::null_mut());

    /// # Safety
    /// `pointer` comes from a caller's argument, and so is under the module's contract.
    pub unsafe fn nested(pointer: *mut T) -> Self {
        Self(pointer)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn address(&self) -> usize {
        self.0 as usize
    }

    /// Refuses a null pointer, for calls that must do so before they change anything.
    pub fn required(&self) -> Result {
        if self.is_null() { Err(invalid!("the pointer for a result is null")) } else { Ok(()) }
    }

    pub fn set(&self, value: T) -> Result {
        self.required()?;
        self.set_optional(value);
        Ok(())
    }

    pub fn set_optional(&self, value: T) {
        if !self.is_null() {
            // SAFETY: the module's contract.
            unsafe { self.0.write_unaligned(value) }
        }
    }

    /// The element at `index` of an array.
    pub fn at(&self, index: usize) -> Self {
        Self(if self.is_null() { self.0 } else { self.0.wrapping_add(index) })
    }

    pub fn cast<U>(&self) -> Out<U> {
        Out(self.0.cast())
    }

    /// For a pointer that is read as well as written.
    pub fn input(&self) -> In<T> {
        In(self.0)
    }
}

impl Out<c_char> {
    /// Writes as much of `text` as fits in `capacity` bytes with a NUL, and returns its length.
    pub fn set_text(&self, capacity: usize, text: &str) -> Result<usize> {
        let room = capacity.checked_sub(1).ok_or_else(|| invalid!("the buffer's size is 0"))?;
        for (index, byte) in text.bytes().take(room).chain([0]).enumerate() {
            self.at(index).set(byte as c_char)?;
        }
        Ok(text.len().min(room))
    }
}

impl<T> Out<*mut T> {
    pub fn set_handle(&self, handle: usize) -> Result {
        self.set(handle as *mut T)
    }
}

impl Out<*mut c_void> {
    /// The place that the element at `index` of an array of pointers points to.
    pub fn target(&self, index: usize) -> Result<Out<c_void>> {
        Ok(Out(self.at(index).input().get()?))
    }
}

impl<T> In<T> {
    /// # Safety
    /// `pointer` comes from a caller's argument, and so is under the module's contract.
    pub unsafe fn nested(pointer: *const T) -> Self {
        Self(pointer)
    }

    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn cast<U>(&self) -> In<U> {
        In(self.0.cast())
    }

    pub fn at(&self, index: usize) -> Self {
        Self(if self.is_null() { self.0 } else { self.0.wrapping_add(index) })
    }

    pub fn get(&self) -> Result<T>
    where
        T: Copy,
    {
        if self.is_null() {
            return Err(invalid!("the pointer to an argument is null"));
        }
        // SAFETY: the module's contract.
        Ok(unsafe { self.0.read_unaligned() })
    }

    pub fn slice(&self, len: usize) -> Result<&[T]> {
        match (len, self.is_null()) {
            (0, _) => Ok(&[]),
            (_, true) => Err(invalid!("the pointer to an array of {len} is null")),
            // SAFETY: the module's contract.
            _ => Ok(unsafe { slice::from_raw_parts(self.0, len) }),
        }
    }
}

impl In<c_char> {
    pub fn text(&self) -> Result<&CStr> {
        if self.is_null() {
            return Err(invalid!("the pointer to a string is null"));
        }
        // SAFETY: the module's contract.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}
