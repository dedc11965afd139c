//! A green context: some of a device's multiprocessors, used with its primary context's objects.

use std::sync::Arc;

/// The `CUcontext` of a green context is this far past its `CUgreenCtx`, so a cast is caught.
pub const CONTEXT_OFFSET: usize = 8;

/// Some multiprocessors of a device.
#[derive(Clone)]
pub struct Resource {
    pub device: usize,
    /// Their numbers, in order.
    pub multiprocessors: Arc<[u32]>,
    /// Whether it came from a split, and so can't be split.
    pub is_split: bool,
}

pub struct Green {
    pub primary: usize,
    pub id: u64,
    pub resource: Resource,
}

/// The green context that a stream or a kernel is in.
#[derive(Clone, PartialEq, Eq)]
pub struct Partition {
    pub green: usize,
    pub multiprocessors: Arc<[u32]>,
}
