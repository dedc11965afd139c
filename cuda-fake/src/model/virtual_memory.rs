//! Finding reservations and mappings.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure, invalid};
use crate::state::block::Grants;
use crate::state::virtual_memory::{Physical, Reservation};

impl Driver {
    /// `grants` on memory of device `owner`, changed by `list`.
    pub fn granted(
        &self,
        mut grants: Grants,
        owner: usize,
        list: &[CUmemAccessDesc],
    ) -> Result<Grants> {
        for item in list {
            let device = self.located(item.location)?;
            ensure!([0, 1, 3].contains(&item.flags.0), "{} are not access flags", item.flags.0);
            let able = device == owner || self.are_peers(device, owner);
            ensure!(able, CUDA_ERROR_INVALID_DEVICE, "device {device} cannot reach device {owner}");
            grants.set(device, item.flags);
        }
        Ok(grants)
    }

    pub fn reservation(&self, address: u64, size: usize) -> Result<(usize, &Reservation)> {
        let found = self.reservations.range(..=address).next_back();
        let found = found.map(|(start, reservation)| ((address - start) as usize, reservation));
        let found = found.filter(|(offset, found)| offset.saturating_add(size) <= found.size);
        found.ok_or_else(|| invalid!("{size} bytes at {address:#x} are not reserved"))
    }

    /// The starts of the mappings that make up a range exactly.
    pub fn mappings(&self, address: u64, size: usize) -> Result<Vec<u64>> {
        self.reservation(address, size)?;
        let (mut starts, mut next, end) = (Vec::new(), address, address + size as u64);
        while next < end || starts.is_empty() {
            let block = self.memory.find(next).filter(|b| b.address == next && b.end() <= end);
            starts.push(next);
            next = block.ok_or_else(|| invalid!("no whole mapping is at {next:#x}"))?.end();
        }
        Ok(starts)
    }

    pub fn retire_physical(&mut self) -> Result {
        let unused = |physical: &Physical| physical.released && physical.mapped_at.is_empty();
        let unused = self.physical.iter().filter(|(_, physical)| unused(physical));
        for handle in unused.map(|(handle, _)| handle).collect::<Vec<_>>() {
            let physical = self.physical.remove(handle)?;
            *self.memory.used(physical.device) -= physical.size;
        }
        Ok(())
    }
}
