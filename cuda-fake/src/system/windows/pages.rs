//! Addresses, and the pages behind them.

use std::ffi::c_void;
use std::fs::File;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::{io, ptr};

use windows_sys::Win32::System::Memory::*;

use super::processes::succeeded;

/// A range of addresses, unmapped on drop.
pub struct Mapping {
    pub address: usize,
    pub len: usize,
    is_view: bool,
}

impl Mapping {
    /// Addresses with nothing behind them: touching them crashes.
    pub fn forbidden(len: usize) -> io::Result<Self> {
        Self::reserve(0, len)
    }

    pub fn private(len: usize) -> io::Result<Self> {
        let mapping = Self::forbidden(len)?;
        mapping.allow(len).map(|()| mapping)
    }

    pub fn shared(file: &File, offset: usize, len: usize) -> io::Result<Self> {
        Ok(Self { address: view(0, len, file, offset)?, len, is_view: true })
    }

    /// Puts new pages behind the start of forbidden addresses.
    pub fn allow(&self, len: usize) -> io::Result<()> {
        assert!(len <= self.len);
        // SAFETY: the addresses are this mapping's own.
        address(unsafe { VirtualAlloc(self.address as _, len, MEM_COMMIT, PAGE_READWRITE) })
            .map(drop)
    }

    /// Undoes `allow`.
    pub fn forbid(&self) -> io::Result<()> {
        // SAFETY: the pages are this mapping's own, and no reference points into them.
        succeeded(unsafe { VirtualFree(self.address as _, self.len, MEM_DECOMMIT) })
    }

    /// Anywhere, if `at` is 0.
    fn reserve(at: usize, len: usize) -> io::Result<Self> {
        // SAFETY: it takes only addresses that are free.
        let address = address(unsafe { VirtualAlloc(at as _, len, MEM_RESERVE, PAGE_NOACCESS) })?;
        Ok(Self { address, len, is_view: false })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let start = self.address as *mut c_void;
        // SAFETY: the pages are this mapping's own.
        unsafe {
            match self.is_view {
                true => UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: start }),
                false => VirtualFree(start, 0, MEM_RELEASE),
            }
        };
    }
}

/// Addresses in which files are mapped at chosen places.
///
/// A view needs addresses that are free, not reserved. So a window is a free range, far from the two
/// ends at which Windows allocates. It lasts as long as the process, as the driver's state does.
pub struct Window {
    address: usize,
    len: usize,
    /// Reserved addresses just before it, which keep another window away.
    _claim: Mapping,
}

impl Window {
    pub fn new(len: usize) -> io::Result<Self> {
        const TIB: usize = 1 << 40;
        const CLAIM: usize = 64 << 10;
        // Each takes a slot of 4 TiB.
        let mut slots = (32 * TIB..80 * TIB).step_by(4 * TIB).filter(|_| len <= 4 * TIB - CLAIM);
        let window = slots.find_map(|start| {
            let _claim = Mapping::reserve(start, CLAIM).ok()?;
            let free = Mapping::reserve(start + CLAIM, len).ok()?;
            Some(Self { address: free.address, len, _claim })
        });
        window.ok_or_else(|| io::Error::other(format!("no range of {len} addresses is free")))
    }

    /// Maps `len` bytes of `file`, from `from`, at `offset`, and gives their address.
    pub fn map(&self, offset: usize, len: usize, file: &File, from: usize) -> io::Result<usize> {
        assert!(offset + len <= self.len);
        view(self.address + offset, len, file, from)
    }

    /// Undoes one `map`.
    pub fn unmap(&self, offset: usize, len: usize) -> io::Result<()> {
        drop(Mapping { address: self.address + offset, len, is_view: true });
        Ok(())
    }
}

/// Maps a part of `file`: anywhere, if `at` is 0.
fn view(at: usize, len: usize, file: &File, offset: usize) -> io::Result<usize> {
    let (none, high, low) = (ptr::null(), (offset >> 32) as u32, offset as u32);
    // SAFETY: the file is open, the section's handle is new, and a view takes only free addresses.
    unsafe {
        let section =
            CreateFileMappingW(file.as_raw_handle(), none, PAGE_READWRITE, 0, 0, none.cast());
        let _closed_later = OwnedHandle::from_raw_handle(address(section)? as _);
        address(MapViewOfFileEx(section, FILE_MAP_WRITE, high, low, len, at as _).Value)
    }
}

fn address(result: *mut c_void) -> io::Result<usize> {
    succeeded((!result.is_null()).into()).map(|()| result as usize)
}

/// Whether the process has pages at all of these addresses.
pub fn is_mapped(start: usize, len: usize) -> bool {
    let (mut next, mut region) = (start, MEMORY_BASIC_INFORMATION::default());
    while next < start + len {
        // SAFETY: the address is not read, and `region` has the size that is given.
        let written = unsafe { VirtualQuery(next as _, &mut region, size_of_val(&region)) };
        if written == 0 || region.State != MEM_COMMIT {
            return false;
        }
        next = region.BaseAddress as usize + region.RegionSize;
    }
    true
}
