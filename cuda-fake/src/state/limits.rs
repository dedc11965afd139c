//! A device's limits, which are an H100's whatever the compute capability.

use std::ffi::c_int;

pub const MULTIPROCESSORS: u32 = 132;

/// The multiprocessors of each group within which a cluster lies. The rest take clusters of up to 2.
pub const CLUSTER_GROUPS: [u32; 8] = [18, 18, 16, 16, 16, 16, 16, 8];

/// The most blocks in a cluster, unless the kernel allows more.
pub const PORTABLE_CLUSTER: u32 = 8;

/// The most blocks of clusters on a multiprocessor.
pub const CLUSTERED_BLOCKS: u32 = 8;

pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];

pub const THREADS_PER_MULTIPROCESSOR: u32 = 2048;

pub const BLOCKS_PER_MULTIPROCESSOR: u32 = 32;

pub const SHARED_PER_BLOCK: u32 = 48 << 10;

pub const SHARED_PER_BLOCK_OPT_IN: u32 = 227 << 10;

pub const SHARED_PER_MULTIPROCESSOR: u32 = 228 << 10;

pub const SHARED_RESERVED: u32 = 1 << 10;

pub const HIGHEST_PRIORITY: c_int = -5;

pub const STACK_SIZE: usize = 1024;

pub const MAX_PERSISTING_L2: u32 = 32_768_000;

/// The size of an array with no depth, and of one with.
pub const MAX_ARRAY: [[u32; 3]; 2] = [[131_072, 65_536, 0], [16_384; 3]];

pub const MAX_LAYERED_ARRAY: [u32; 3] = [32_768, 32_768, 2048];

pub const TEXTURE_ALIGNMENT: u32 = 512;

pub const TEXTURE_PITCH_ALIGNMENT: u32 = 32;
