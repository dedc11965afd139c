//! Who may touch which memory.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure};
use crate::state::array::Texels;
use crate::state::block::{Access, Block, Kind};
use crate::state::kernel::{Invocation, Reach};

impl Driver {
    /// Where the bytes of a range are, for work that is running now. Every access to the driver's
    /// memory by a kernel, a copy, a fill or a stream's memory operation comes through here.
    pub fn touch(&self, address: u64, size: usize, access: Access) -> Result<*mut u8> {
        self.memory.bytes_now(address, size, access)
    }

    /// What code that runs in `context`, on `device`, may do with an allocation.
    pub fn reach(&self, context: usize, device: usize, block: &Block) -> CUmemAccess_flags {
        let is_peer = || {
            let peers = self.contexts.get(context).map(|context| &context.peers);
            peers.is_ok_and(|peers| block.context.is_some_and(|owner| peers.contains(&owner)))
        };
        match block.kind {
            Kind::Mapped => block.grants.get(device),
            Kind::Pool(pool) if block.device != device => {
                self.pools.get(pool).map(|pool| pool.grants).unwrap_or_default().get(device)
            }
            Kind::Graph if block.device != device => CU_MEM_ACCESS_FLAGS_PROT_NONE,
            Kind::Device if block.device != device && !is_peer() => CU_MEM_ACCESS_FLAGS_PROT_NONE,
            _ if block.is_read_only() => CU_MEM_ACCESS_FLAGS_PROT_READ,
            _ => CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        }
    }

    /// Refuses a copy or fill of memory that no device may access so.
    pub fn require_open(&self, address: u64, size: usize, access: Access) -> Result {
        for block in self.memory.pieces(address, size) {
            let (at, is_write) = (address.max(block.address), access == Access::Write);
            ensure!(!(is_write && block.is_read_only()), "{at:#x} was registered as read-only");
            let is_open = block.kind != Kind::Mapped || block.grants.allow_any(access);
            let verb = if is_write { "writing" } else { "reading" };
            ensure!(is_open, "{at:#x} is mapped, but cuMemSetAccess has not opened it for {verb}");
        }
        Ok(())
    }

    fn check_reach(&self, by: &Invocation, at: u64, size: usize, access: Access) -> Result {
        let (bit, verb) = if access.writes() { (2, "write") } else { (1, "read") };
        for block in self.memory.pieces(at, size) {
            let (noun, owner, device, at) =
                (block.kind.noun(), block.device, by.device, at.max(block.address));
            ensure!(
                self.reach(by.context, device, block).0 & bit != 0,
                "device {device} was not given access to {verb} {noun} {at:#x} on device {owner}"
            );
        }
        Ok(())
    }
}

impl Reach for Driver {
    fn bytes(&self, by: &Invocation, address: u64, size: usize, access: Access) -> Result<*mut u8> {
        let bytes = self.touch(address, size, access);
        self.note_touch(address, size, access, bytes.as_ref().ok().copied());
        let bytes = bytes?;
        self.check_reach(by, address, size, access)?;
        Ok(bytes)
    }

    fn texels(&self, object: u64) -> Result<Texels> {
        let texture = self.textures.get(object as usize)?;
        texture.array.map_or(Ok(texture.texels), |array| Ok(self.arrays.get(array)?.texels))
    }

    fn size_at(&self, address: u64) -> Option<usize> {
        self.memory.find(address).map(|block| block.size)
    }

    fn variable(&self, by: &Invocation, name: &str) -> Option<u64> {
        self.modules.get(by.module).ok()?.variables.get(name).copied()
    }
}
