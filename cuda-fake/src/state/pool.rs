//! A memory pool.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use crate::state::block::Grants;

/// A pool takes memory from the device in multiples of this.
pub const CHUNK: usize = 32 << 20;

#[derive(Default)]
pub struct Pool {
    pub device: usize,
    pub grants: Grants,
    pub reserved: usize,
    pub is_default: bool,
    /// Where its exported allocations are, if it can have any.
    pub file: Option<Arc<File>>,
    pub is_exported: bool,
    pub is_imported: bool,
    /// The address and id of each allocation that was imported, by its offset in the file.
    pub imports: BTreeMap<u64, (u64, u64)>,
    /// It was destroyed, and stays until its allocations are freed.
    pub destroyed: bool,
    /// 0 for no limit.
    pub max_size: usize,
    pub threshold: u64,
    pub used: usize,
    pub reserved_high: usize,
    pub used_high: usize,
    /// The three reuse policies, which change nothing here.
    pub no_reuse: [bool; 3],
}

impl Pool {
    pub fn default_of(device: usize) -> Self {
        Self { device, is_default: true, ..Self::default() }
    }

    /// Whether the program has yet to destroy it.
    pub fn is_owned(&self) -> bool {
        !self.is_default && !self.destroyed
    }

    pub fn trim(&mut self, keep: usize) {
        self.reserved =
            self.reserved.min(keep.min(self.reserved).max(self.used).next_multiple_of(CHUNK));
    }
}
