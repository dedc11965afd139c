//! Writing a value in a stream's order, and waiting for one.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::driver::Driver;
use crate::error::Result;
use crate::state::block::Access;
use crate::state::memory::Memory;
use crate::state::value::Value;

/// Whether the operation can run now. One on memory that has gone can, and faults.
pub fn can_run(memory: &Memory, value: &Value) -> bool {
    value.load(memory).is_none_or(|found| value.is_met_by(found))
}

impl Driver {
    pub fn run_value(&self, value: &Value) -> Result {
        if value.wait.is_some() {
            return self.touch(value.address, value.size, Access::Read).map(drop);
        }
        let word = self.touch(value.address, value.size, Access::Write)?;
        // SAFETY: the word is live and aligned. The host may be reading it, so the store is atomic.
        unsafe {
            match value.size {
                4 => AtomicU32::from_ptr(word.cast()).store(value.value as u32, Ordering::Release),
                _ => AtomicU64::from_ptr(word.cast()).store(value.value, Ordering::Release),
            }
        }
        Ok(())
    }
}
