//! An image's bytes in the form that the driver takes.

use std::ffi::c_void;
use std::fmt;

use object::pod;

/// What to give `cuModuleLoadDataEx`: PTX that ends in a NUL, or a binary aligned to 8 bytes.
pub struct Loadable<'a>(Storage<'a>);

enum Storage<'a> {
    Borrowed(&'a [u8]),
    Copied { words: Vec<u64>, len: usize },
}

impl<'a> Loadable<'a> {
    pub(super) fn borrow(bytes: &'a [u8]) -> Self {
        Self(Storage::Borrowed(bytes))
    }

    /// An aligned copy of `bytes`, changed by `edit` and followed by a NUL.
    pub(super) fn copy(bytes: &[u8], edit: impl FnOnce(&mut [u8])) -> Self {
        let len = bytes.len() + 1;
        let mut words = vec![0; len.div_ceil(8)];
        let copy = &mut pod::bytes_of_slice_mut(&mut words)[..bytes.len()];
        copy.copy_from_slice(bytes);
        edit(copy);
        Self(Storage::Copied { words, len })
    }

    /// The pointer for the driver, valid while `self` lives.
    pub fn as_ptr(&self) -> *const c_void {
        self.as_bytes().as_ptr().cast()
    }

    /// The bytes behind [`as_ptr`](Self::as_ptr), with any final NUL.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Storage::Borrowed(bytes) => bytes,
            Storage::Copied { words, len } => &pod::bytes_of_slice(words)[..*len],
        }
    }
}

impl fmt::Debug for Loadable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loadable").field("size", &self.as_bytes().len()).finish()
    }
}
