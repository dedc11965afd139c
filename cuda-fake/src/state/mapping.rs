//! Pages from the operating system.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::{io, ptr};

use libc::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE,
};

use crate::error::{Error, Result, error};

const PRIVATE: libc::c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

/// A range of addresses, unmapped on drop.
pub struct Mapping {
    pub address: usize,
    pub len: usize,
}

/// What is behind some addresses.
#[derive(Clone, Copy)]
pub enum Pages<'a> {
    /// Nothing: touching them crashes.
    Forbidden,
    Private,
    /// A file's, from an offset.
    Shared(&'a File, usize),
}

pub fn host_failure(why: io::Error) -> Error {
    error!(CUDA_ERROR_OUT_OF_MEMORY, "the host could not provide the memory: {why}")
}

impl Mapping {
    pub fn new(len: usize, pages: Pages) -> Result<Self> {
        // SAFETY: without an address, nothing is replaced.
        Ok(Self { address: unsafe { map(None, len, pages)? }, len })
    }

    /// Changes what is behind a part of the range.
    pub fn replace(&self, offset: usize, len: usize, pages: Pages) -> Result {
        assert!(offset + len <= self.len);
        // SAFETY: the pages are this mapping's own, and no reference points into them.
        unsafe { map(Some(self.address + offset), len, pages) }.map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are this mapping's own.
        unsafe { libc::munmap(self.address as *mut _, self.len) };
    }
}

/// # Safety
/// Nothing relies on what is at `at`.
unsafe fn map(at: Option<usize>, len: usize, pages: Pages) -> Result<usize> {
    let (protection, flags, file, offset) = match pages {
        Pages::Forbidden => (PROT_NONE, PRIVATE, -1, 0),
        Pages::Private => (PROT_READ | PROT_WRITE, PRIVATE, -1, 0),
        Pages::Shared(file, offset) => {
            (PROT_READ | PROT_WRITE, libc::MAP_SHARED, file.as_raw_fd(), offset)
        }
    };
    let (at, flags) = at.map_or((ptr::null_mut(), flags), |at| (at as *mut _, flags | MAP_FIXED));
    // SAFETY: the caller's promise.
    match unsafe { libc::mmap(at, len, protection, flags, file, offset as _) } {
        libc::MAP_FAILED => Err(host_failure(io::Error::last_os_error())),
        address => Ok(address as usize),
    }
}

/// A file in memory, which can be mapped more than once.
pub fn shared_file(len: usize) -> Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"cuda-fake".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(host_failure(io::Error::last_os_error()));
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    file.set_len(len as u64).map_err(host_failure)?;
    Ok(file)
}
