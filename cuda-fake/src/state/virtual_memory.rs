//! Reserved addresses, and the memory that is mapped into them.

use std::fs::File;

use cuda_sys::driver::CUmemAllocationHandleType;

use crate::error::Result;
use crate::state::mapping::{Mapping, Pages};

pub const GRANULE: usize = 2 << 20;

/// Addresses from which reservations are cut, so that one can follow another.
pub struct Arena {
    pub addresses: Mapping,
    /// The bytes of what is mapped, at the same offsets.
    shadow: Mapping,
}

impl Arena {
    pub fn new(len: usize) -> Result<Self> {
        let (addresses, shadow) =
            (Mapping::new(len, Pages::Forbidden)?, Mapping::new(len, Pages::Forbidden)?);
        Ok(Self { addresses, shadow })
    }

    pub fn holds(&self, address: u64, size: usize) -> bool {
        let offset = (address as usize).checked_sub(self.addresses.address);
        offset.is_some_and(|offset| offset.saturating_add(size) <= self.addresses.len)
    }

    /// Changes what is behind some of its addresses, and returns where the bytes are.
    pub fn back(&self, address: u64, size: usize, pages: Pages) -> Result<usize> {
        let offset = address as usize - self.addresses.address;
        self.shadow.replace(offset, size, pages).map(|()| self.shadow.address + offset)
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
