//! A stream's write of a value, or its wait for one.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use cuda_sys::driver::*;

use crate::state::block::Access;
use crate::state::memory::Memory;

#[derive(Clone, Copy)]
pub struct Value {
    pub address: u64,
    /// 4 or 8.
    pub size: usize,
    pub value: u64,
    /// `None` for a write.
    pub wait: Option<CUstreamWaitValue_flags>,
}

impl Value {
    /// What its word holds now, unless the memory has gone.
    pub fn load(&self, memory: &Memory) -> Option<u64> {
        let word = memory.bytes_now(self.address, self.size, Access::Read).ok()?;
        // SAFETY: the word is live and aligned. The host may be writing it, so the load is atomic.
        Some(unsafe {
            match self.size {
                4 => AtomicU32::from_ptr(word.cast()).load(Ordering::Acquire).into(),
                _ => AtomicU64::from_ptr(word.cast()).load(Ordering::Acquire),
            }
        })
    }

    /// Whether a wait ends when memory holds `found`.
    pub fn is_met_by(&self, found: u64) -> bool {
        let shift = 64 - 8 * self.size;
        match self.wait {
            // The comparison is cyclic.
            Some(CU_STREAM_WAIT_VALUE_GEQ) => (found.wrapping_sub(self.value) << shift) as i64 >= 0,
            Some(CU_STREAM_WAIT_VALUE_EQ) => found == self.value,
            Some(CU_STREAM_WAIT_VALUE_AND) => found & self.value != 0,
            Some(_) => !(found | self.value) << shift != 0,
            None => true,
        }
    }
}
