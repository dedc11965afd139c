//! Modules and their functions.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::image::Entry;
use crate::state::limits::{
    BLOCKS_PER_MULTIPROCESSOR, SHARED_PER_MULTIPROCESSOR, SHARED_RESERVED,
    THREADS_PER_MULTIPROCESSOR,
};

#[derive(Default)]
pub struct Module {
    pub context: usize,
    pub variables: BTreeMap<String, u64>,
    pub functions: Vec<usize>,
    /// A cubin or fatbin, which offers the registered kernels.
    pub is_binary: bool,
    /// It holds the kernel that batches load, which is meant to end with its context.
    pub is_patcher: bool,
}

pub const REQUIRED_CLUSTER: [CUfunction_attribute; 3] = [
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
];

pub struct Function {
    pub context: usize,
    pub module: usize,
    pub entry: Arc<Entry>,
    pub max_shared_bytes: u32,
    /// The other attributes that were set or compiled in.
    pub attributes: BTreeMap<c_uint, i32>,
}

impl Entry {
    /// How many blocks fit on a multiprocessor. Registers are never the limit.
    pub fn active_blocks(&self, threads: u32, shared_bytes: usize, max_shared_bytes: u32) -> u32 {
        // The real driver lets this wrap too.
        let shared = (shared_bytes as u32).wrapping_add(SHARED_RESERVED);
        if threads > self.max_threads || shared > max_shared_bytes + SHARED_RESERVED {
            return 0;
        }
        let shared = shared.max(1).next_multiple_of(128);
        let by_threads = THREADS_PER_MULTIPROCESSOR / threads.next_multiple_of(32);
        by_threads.min(SHARED_PER_MULTIPROCESSOR / shared).min(BLOCKS_PER_MULTIPROCESSOR)
    }
}
