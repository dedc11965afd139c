//! Addresses, and the pages behind them.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::{io, ptr};

use libc::{
    MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE,
};

/// A range of addresses, unmapped on drop.
pub struct Mapping {
    pub address: usize,
    pub len: usize,
}

/// What is behind some addresses.
#[derive(Clone, Copy)]
enum Pages<'a> {
    Forbidden,
    Private,
    /// A file's, from an offset.
    Shared(&'a File, usize),
}

impl Mapping {
    /// Addresses with nothing behind them: touching them crashes.
    pub fn forbidden(len: usize) -> io::Result<Self> {
        Self::new(len, Pages::Forbidden)
    }

    pub fn private(len: usize) -> io::Result<Self> {
        Self::new(len, Pages::Private)
    }

    pub fn shared(file: &File, offset: usize, len: usize) -> io::Result<Self> {
        Self::new(len, Pages::Shared(file, offset))
    }

    /// Puts new pages behind the start of forbidden addresses.
    pub fn allow(&self, len: usize) -> io::Result<()> {
        self.replace(0, len, Pages::Private)
    }

    /// Undoes `allow`.
    pub fn forbid(&self) -> io::Result<()> {
        self.replace(0, self.len, Pages::Forbidden)
    }

    fn new(len: usize, pages: Pages) -> io::Result<Self> {
        // SAFETY: without an address, nothing is replaced.
        Ok(Self { address: unsafe { map(None, len, pages)? }, len })
    }

    fn replace(&self, offset: usize, len: usize, pages: Pages) -> io::Result<()> {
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

/// Addresses in which files are mapped at chosen places.
pub struct Window(Mapping);

impl Window {
    pub fn new(len: usize) -> io::Result<Self> {
        Mapping::forbidden(len).map(Self)
    }

    /// Maps `len` bytes of `file`, from `from`, at `offset`, and gives their address.
    pub fn map(&self, offset: usize, len: usize, file: &File, from: usize) -> io::Result<usize> {
        self.0.replace(offset, len, Pages::Shared(file, from)).map(|()| self.0.address + offset)
    }

    /// Undoes one `map`.
    pub fn unmap(&self, offset: usize, len: usize) -> io::Result<()> {
        self.0.replace(offset, len, Pages::Forbidden)
    }
}

/// # Safety
/// Nothing relies on what is at `at`.
unsafe fn map(at: Option<usize>, len: usize, pages: Pages) -> io::Result<usize> {
    const PRIVATE: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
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
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        address => Ok(address as usize),
    }
}

/// Whether the process has pages at all of these addresses.
pub fn is_mapped(start: usize, len: usize) -> bool {
    // SAFETY: it has no preconditions.
    let slack = start % unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    // SAFETY: `MS_ASYNC` changes nothing, and fails if a page is not mapped.
    unsafe { libc::msync((start - slack) as *mut _, len + slack, libc::MS_ASYNC) == 0 }
}
