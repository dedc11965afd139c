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
    /// Each thread's stack size, once it has been set.
    pub stack_size: Option<usize>,
    /// The legacy stream at 0, and the per-thread streams by thread.
    pub default_streams: BTreeMap<u64, usize>,
    /// The contexts whose memory it may reach.
    pub peers: Vec<usize>,
}

impl Context {
    pub fn primary(device: usize) -> Self {
        Self { device, is_primary: true, ..Self::default() }
    }
}
