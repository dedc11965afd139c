//! Modules and their functions.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::image::Entry;
use crate::state::limits::{
    BLOCKS_PER_MULTIPROCESSOR, PORTABLE_CLUSTER, SHARED_PER_BLOCK, SHARED_PER_MULTIPROCESSOR,
    SHARED_RESERVED, THREADS_PER_MULTIPROCESSOR,
};

pub struct Module {
    pub context: usize,
    pub library: Option<usize>,
    pub variables: BTreeMap<String, u64>,
    pub functions: Vec<usize>,
    /// Its image could not be read, so it offers the registered kernels.
    pub is_unread: bool,
    /// It holds the kernel that batches load, which is meant to end with its context.
    pub is_patcher: bool,
}

pub const REQUIRED_CLUSTER: [CUfunction_attribute; 3] = [
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH,
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
    CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
];

#[derive(Clone)]
pub struct Function {
    pub context: usize,
    pub module: usize,
    pub entry: Arc<Entry>,
    /// The library's kernel that it stands for, and the attributes that were set on that.
    pub kernel: Option<usize>,
    pub inherited: BTreeMap<c_uint, i32>,
    /// Those that were set on the function itself.
    pub attributes: BTreeMap<c_uint, i32>,
}

impl Function {
    /// The attribute's value, if it has been set.
    pub fn setting(&self, attribute: CUfunction_attribute) -> Option<i32> {
        self.attributes.get(&attribute.0).or(self.inherited.get(&attribute.0)).copied()
    }

    pub fn max_shared_bytes(&self) -> u32 {
        self.setting(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
            .map_or(SHARED_PER_BLOCK, |it| it as u32)
    }

    /// The cluster size that was compiled in or set, or all zeros.
    pub fn required_cluster(&self) -> [u32; 3] {
        std::array::from_fn(|axis| {
            self.setting(REQUIRED_CLUSTER[axis]).map_or(self.entry.cluster[axis], |it| it as u32)
        })
    }

    /// The cluster size of a launch that asks for `given`, where all zeros ask for nothing.
    pub fn cluster_for(&self, given: [u32; 3]) -> [u32; 3] {
        if given == [0; 3] { self.required_cluster() } else { given }
    }

    /// The most blocks that the device lets one of its clusters have.
    pub fn device_cluster_limit(&self) -> u32 {
        if self.setting(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) == Some(1) {
            16
        } else {
            PORTABLE_CLUSTER
        }
    }

    pub fn cluster_limit(&self) -> u32 {
        self.entry.max_cluster.unwrap_or(u32::MAX).min(self.device_cluster_limit())
    }

    /// How many blocks fit on a multiprocessor. Registers are never the limit.
    pub fn active_blocks(&self, threads: u32, shared_bytes: usize) -> u32 {
        // The real driver lets this wrap too.
        let shared = (shared_bytes as u32).wrapping_add(SHARED_RESERVED);
        if threads > self.entry.thread_limit() || shared > self.max_shared_bytes() + SHARED_RESERVED
        {
            return 0;
        }
        let shared = shared.max(1).next_multiple_of(128);
        let by_threads = THREADS_PER_MULTIPROCESSOR / threads.next_multiple_of(32);
        by_threads.min(SHARED_PER_MULTIPROCESSOR / shared).min(BLOCKS_PER_MULTIPROCESSOR)
    }
}
