//! A context.

use std::collections::BTreeMap;
use std::ffi::c_uint;

#[derive(Default)]
pub struct Context {
    pub device: usize,
    pub is_primary: bool,
    pub retains: u32,
    /// `None` for a primary context that is not active.
    pub id: Option<u64>,
    pub flags: c_uint,
    /// The limits that have been set.
    pub limits: BTreeMap<c_uint, usize>,
    pub cache_config: c_uint,
    /// The legacy stream at 0, the per-thread streams by thread, and green contexts' by handle.
    pub default_streams: BTreeMap<u64, usize>,
    /// The contexts whose memory it may reach.
    pub peers: Vec<usize>,
}

impl Context {
    pub fn primary(device: usize) -> Self {
        Self { device, is_primary: true, ..Self::default() }
    }
}
