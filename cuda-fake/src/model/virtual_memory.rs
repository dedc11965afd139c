//! Finding reservations and mappings.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure, invalid};
use crate::state::block::{Grants, Kind};
use crate::state::virtual_memory::{Arena, Physical, Reservation};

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

    pub fn with_virtual_memory(&self, device: usize) -> Result<usize> {
        let supported = self.spec(device).virtual_memory;
        ensure!(supported, CUDA_ERROR_NOT_SUPPORTED, "device {device} has no virtual memory");
        Ok(device)
    }

    /// Refuses ways of exporting that the device lacks.
    pub fn check_handle_types(&self, device: usize, types: CUmemAllocationHandleType) -> Result {
        let supported = types.0 <= self.spec(device).sharing.into();
        ensure!(supported, CUDA_ERROR_NOT_SUPPORTED, "device {device} can't export {types:?}");
        Ok(())
    }

    /// Reserves addresses at `hint` if those are free, or else the first that are.
    pub fn reserve(&mut self, size: usize, alignment: usize, hint: u64) -> Result<u64> {
        // The room for later reservations to follow this one. Some aarch64 kernels give a process
        // only 512 GiB of addresses, and QEMU takes seconds to reserve that many.
        const ARENA: usize = if cfg!(target_arch = "aarch64") { 4 << 30 } else { 256 << 30 };
        let starts = self.arenas.iter().map(|arena| arena.addresses.address as u64);
        let ends = self.reservations.iter().map(|(start, it)| start + it.size as u64);
        let found = [hint].into_iter().chain(starts).chain(ends).find_map(|start| {
            let start = start.checked_next_multiple_of(alignment as u64)?;
            let arena = self.arenas.iter().position(|arena| arena.holds(start, size))?;
            let last = self.reservations.range(..start + size as u64).next_back();
            last.is_none_or(|(at, last)| at + last.size as u64 <= start).then_some((start, arena))
        });
        let (start, arena) = match found {
            Some(found) => found,
            None => {
                let least = size.saturating_add(alignment);
                let arena =
                    Arena::new(least.saturating_add(ARENA)).or_else(|_| Arena::new(least))?;
                let start = arena.addresses.address.next_multiple_of(alignment) as u64;
                self.arenas.push(arena);
                (start, self.arenas.len() - 1)
            }
        };
        self.reservations.insert(start, Reservation { size, arena });
        Ok(start)
    }

    pub fn reservation(&self, address: u64, size: usize) -> Result<(usize, &Reservation)> {
        let found = self.reservations.range(..=address).next_back();
        let found = found.map(|(start, reservation)| ((address - start) as usize, reservation));
        let found = found.filter(|(offset, found)| offset.saturating_add(size) <= found.size);
        found.ok_or_else(|| invalid!("{size} bytes at {address:#x} are not reserved"))
    }

    /// The starts of the mappings that make up a range exactly.
    pub fn mappings(&self, address: u64, size: usize) -> Result<Vec<u64>> {
        self.reservation(address, 1)?;
        let (mut starts, mut next, end) =
            (Vec::new(), address, address.saturating_add(size as u64));
        while next < end || starts.is_empty() {
            let block = self
                .memory
                .find(next)
                .filter(|b| b.kind == Kind::Mapped && b.address == next && b.end() <= end);
            starts.push(next);
            next = block.ok_or_else(|| invalid!("no whole mapping is at {next:#x}"))?.end();
        }
        Ok(starts)
    }

    pub fn retire_physical(&mut self) -> Result {
        let unused =
            |physical: &Physical| physical.references == 0 && physical.mapped_at.is_empty();
        let unused = self.physical.iter().filter(|(_, physical)| unused(physical));
        for handle in unused.map(|(handle, _)| handle).collect::<Vec<_>>() {
            let physical = self.physical.remove(handle)?;
            if !physical.is_imported {
                *self.memory.used(physical.device) -= physical.size;
            }
        }
        Ok(())
    }
}
