//! A stream's write of a value, or its wait for one.

use cuda_sys::driver::*;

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
