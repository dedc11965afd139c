//! Keeping a pool's accounts.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure, error};
use crate::findings::MisuseKind;
use crate::state::block::Kind;
use crate::state::pool::Pool;

impl Driver {
    pub fn pool(&mut self, handle: CUmemoryPool) -> Result<&mut Pool> {
        let pool = self.pools.get_mut(handle as usize)?;
        if pool.destroyed {
            let why = error!(CUDA_ERROR_INVALID_HANDLE, "pool {handle:p} was already destroyed");
            return Err(why.misuse(MisuseKind::UseAfterFree));
        }
        Ok(pool)
    }

    /// For the calls that an imported pool refuses.
    pub fn local_pool(&mut self, handle: CUmemoryPool) -> Result<&mut Pool> {
        let pool = self.pool(handle)?;
        ensure!(!pool.is_imported, "pool {handle:p} is an imported one");
        Ok(pool)
    }

    pub fn with_pools(&self, device: usize) -> Result<usize> {
        ensure!(self.spec(device).pools, CUDA_ERROR_NOT_SUPPORTED, "device {device} has no pools");
        Ok(device)
    }

    /// At a synchronisation, pools give back what they hold beyond their thresholds.
    pub fn release_pool_memory(&mut self) {
        self.pools.values_mut().for_each(|pool| pool.trim(pool.threshold as usize));
    }

    /// Marks memory as freed by the program, though queued work may still use it.
    pub fn begin_free(&mut self, address: u64, accepted: fn(Kind) -> bool) -> Result {
        self.memory.to_free(address, accepted)?;
        let block = self.memory.find_mut(address).expect("it was just found");
        block.freeing = true;
        if let Kind::Pool(pool) = block.kind {
            self.pools.get_mut(pool)?.used -= block.size;
            self.retire_pool(pool)?;
        }
        Ok(())
    }

    pub fn retire_pool(&mut self, handle: usize) -> Result {
        if matches!(self.pools.get(handle)?, Pool { destroyed: true, used: 0, .. }) {
            self.pools.remove(handle)?;
        }
        Ok(())
    }
}
