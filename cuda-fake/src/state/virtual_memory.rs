//! Reserved addresses, and the memory that is mapped into them.

use std::fs::File;

use cuda_sys::driver::CUmemAllocationHandleType;

use crate::error::{Result, host_failure};
use crate::system::pages::{Mapping, Window};

pub const GRANULE: usize = 2 << 20;

/// Addresses from which reservations are cut, so that one can follow another.
pub struct Arena {
    pub addresses: Mapping,
    /// The bytes of what is mapped, at the same offsets.
    shadow: Window,
}

impl Arena {
    pub fn new(len: usize) -> Result<Self> {
        let addresses = Mapping::forbidden(len).map_err(host_failure)?;
        Ok(Self { addresses, shadow: Window::new(len).map_err(host_failure)? })
    }

    pub fn holds(&self, address: u64, size: usize) -> bool {
        let offset = (address as usize).checked_sub(self.addresses.address);
        offset.is_some_and(|offset| offset.saturating_add(size) <= self.addresses.len)
    }

    /// Puts `file`, from `from`, behind some of its addresses, and returns where the bytes are.
    pub fn map(&self, address: u64, size: usize, file: &File, from: usize) -> Result<usize> {
        self.shadow.map(self.offset(address), size, file, from).map_err(host_failure)
    }

    /// Undoes one `map`.
    pub fn unmap(&self, address: u64, size: usize) -> Result {
        self.shadow.unmap(self.offset(address), size).map_err(host_failure)
    }

    fn offset(&self, address: u64) -> usize {
        address as usize - self.addresses.address
    }
}

pub struct Reservation {
    pub size: usize,
    /// The index of its arena.
    pub arena: usize,
}

pub struct Physical {
    pub file: File,
    pub size: usize,
    pub device: usize,
    /// How it can be exported.
    pub handle_types: CUmemAllocationHandleType,
    /// It takes none of this process's share of the device.
    pub is_imported: bool,
    /// Where it is mapped. It lives until it is both released and unmapped.
    pub mapped_at: Vec<u64>,
    /// How many releases the program owes.
    pub references: u32,
}
