//! Reserved addresses, and the memory that is mapped into them.

use std::fs::File;

use crate::state::mapping::Mapping;

pub const GRANULE: usize = 2 << 20;

pub struct Reservation {
    pub size: usize,
    pub _addresses: Mapping,
    /// The bytes of what is mapped, at the same offsets.
    pub shadow: Mapping,
}

pub struct Physical {
    pub file: File,
    pub size: usize,
    pub device: usize,
    /// Where it is mapped. It lives until it is both released and unmapped.
    pub mapped_at: Vec<u64>,
    pub released: bool,
}
