//! Which multiprocessors a call means.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::Result;
use crate::state::context_stack::top;
use crate::state::green::{CONTEXT_OFFSET, Green, Partition};
use crate::state::limits::MULTIPROCESSORS;

impl Driver {
    pub fn green(&self, handle: usize) -> Result<&Green> {
        self.greens.get(handle).map_err(|error| error.with_code(CUDA_ERROR_INVALID_CONTEXT))
    }

    /// The live green context that a `CUcontext` stands for, if it stands for one.
    pub fn green_behind(&self, context: usize) -> Option<(usize, &Green)> {
        let handle = context.wrapping_sub(CONTEXT_OFFSET);
        self.greens.find(handle).map(|green| (handle, green))
    }

    pub fn partition(&self, green: usize) -> Result<Partition> {
        let multiprocessors = self.green(green)?.resource.multiprocessors.clone();
        Ok(Partition { green, multiprocessors })
    }

    /// The current context's, if that is a green one.
    pub fn current_partition(&self) -> Option<Partition> {
        self.partition(self.green_behind(top())?.0).ok()
    }
}

pub fn multiprocessor_count(partition: Option<&Partition>) -> u32 {
    partition.map_or(MULTIPROCESSORS, |partition| partition.multiprocessors.len() as u32)
}
