//! Allocating and freeing.

use crate::call::Call;
use crate::driver::Driver;
use crate::error::{Result, ensure, error};
use crate::state::block::{Block, Kind};

impl Call {
    /// Allocates in the current context.
    pub fn allocate(&mut self, kind: Kind, size: usize) -> Result<&mut Block> {
        let context = self.current()?;
        let device = self.device_of(context)?;
        self.unsafe_during_capture()?;
        ensure!(size > 0, "the size is 0");
        if kind.is_counted() {
            self.check_room(device, size)?;
        }
        self.memory.allocate(kind, size, device, Some(context))
    }

    /// Frees memory once its context's queued work has finished. Pool memory does not wait.
    pub fn free_when_idle(&mut self, address: u64, accepted: fn(Kind) -> bool) -> Result {
        let context = self.memory.to_free(address, accepted)?.context;
        self.unsafe_during_capture()?;
        if let Some(context) = context {
            self.drain(context);
        }
        self.begin_free(address, accepted)?;
        self.free_now(address);
        self.unfaulted()
    }
}

impl Driver {
    pub fn free_bytes(&mut self, device: usize) -> usize {
        let pools = self.pools.iter().filter(|(_, pool)| pool.device == device);
        let pools: usize = pools.map(|(_, pool)| pool.reserved).sum();
        let pools = pools + self.devices[device].graph_pool.reserved;
        self.spec(device).memory.saturating_sub(pools + *self.memory.used(device))
    }

    pub fn check_room(&mut self, device: usize, size: usize) -> Result {
        match self.free_bytes(device) {
            free if size <= free => Ok(()),
            free => Err(error!(
                CUDA_ERROR_OUT_OF_MEMORY,
                "{size} bytes were asked for, and device {device} has {free} free"
            )),
        }
    }
}
