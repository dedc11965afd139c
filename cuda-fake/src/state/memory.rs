//! The address space: which addresses are allocated, and where their bytes are.
//!
//! A device address is reserved with no access, so a host that reads it crashes, as it would on a
//! GPU. Its bytes are elsewhere.

use std::collections::BTreeMap;

use crate::error::{Error, Result, ensure, host_failure, invalid};
use crate::findings::MisuseKind;
use crate::state::block::{Access, Advice, Block, Grants, Kind};
use crate::system::pages::Mapping;

/// New memory starts with this byte, so that relying on zeros shows.
const POISON: u8 = 0xcd;
/// Only this much is poisoned, since the host pays for the pages that are written.
const POISONED_BYTES: usize = 1 << 20;

/// Where an allocation used to be.
struct Grave {
    size: usize,
    kind: Kind,
    by_reset: bool,
}

#[derive(Default)]
pub struct Memory {
    blocks: BTreeMap<u64, Block>,
    graves: BTreeMap<u64, Grave>,
    /// Freed address ranges, by length and whether the host could touch them. The last is next.
    spare: BTreeMap<(usize, bool), Vec<Mapping>>,
    /// The bytes in use on each device, outside pools.
    used: BTreeMap<usize, usize>,
    next_id: u64,
}

impl Memory {
    /// Allocates addresses and bytes. `size` is not 0.
    pub fn allocate(
        &mut self,
        kind: Kind,
        size: usize,
        device: usize,
        context: Option<usize>,
    ) -> Result<&mut Block> {
        ensure!(size < 1 << 40, CUDA_ERROR_OUT_OF_MEMORY, "{size} bytes are too many to allocate");
        // The byte past the end belongs to nothing.
        let len = (size + 1).next_power_of_two().max(4096);
        let span = match self.spare.get_mut(&(len, kind.host_can_touch())).and_then(Vec::pop) {
            Some(span) => span,
            None => Mapping::forbidden(len).map_err(host_failure)?,
        };
        let backing = if kind.host_can_touch() {
            span.allow(size).map_err(host_failure)?;
            None
        } else {
            Some(Mapping::private(size).map_err(host_failure)?)
        };
        let data = backing.as_ref().unwrap_or(&span).address;
        // SAFETY: `size` bytes were just mapped there.
        unsafe { (data as *mut u8).write_bytes(POISON, size.min(POISONED_BYTES)) };
        if kind.is_counted() {
            *self.used(device) += size;
        }
        let block = self.adopt(kind, span.address as u64, size, data, device, context);
        (block.span, block.backing) = (Some(span), backing);
        Ok(block)
    }

    /// Records an allocation whose addresses and bytes belong to something else.
    pub fn adopt(
        &mut self,
        kind: Kind,
        address: u64,
        size: usize,
        data: usize,
        device: usize,
        context: Option<usize>,
    ) -> &mut Block {
        self.next_id += 1;
        self.graves.remove(&address);
        self.blocks.entry(address).or_insert(Block {
            address,
            size,
            kind,
            device,
            context,
            id: self.next_id,
            data,
            flags: 0,
            is_variable: false,
            pending: false,
            freeing: false,
            grants: Grants::default(),
            advice: Advice::default(),
            file: None,
            part: None,
            span: None,
            backing: None,
        })
    }

    /// Ids rise in the order of allocation.
    pub fn newest_id(&self) -> u64 {
        self.next_id
    }

    pub fn used(&mut self, device: usize) -> &mut usize {
        self.used.entry(device).or_default()
    }

    pub fn free(&mut self, address: u64) {
        match self.blocks.get_mut(&address) {
            Some(block) if block.kind == Kind::Graph => block.pending = true,
            _ => self.bury(address, false),
        }
    }

    /// Gives up the addresses of graph memory.
    pub fn retire(&mut self, address: u64) {
        self.bury(address, false);
    }

    /// Frees what a context owns, so that the same allocations get the same addresses again.
    pub fn lose(&mut self, context: usize) {
        let owned = self.blocks().filter(|block| block.context == Some(context));
        let owned: BTreeMap<_, _> = owned.map(|block| (block.id, block.address)).collect();
        owned.into_values().rev().for_each(|address| self.bury(address, true));
    }

    fn bury(&mut self, address: u64, by_reset: bool) {
        let Some(Block { size, kind, device, span, .. }) = self.blocks.remove(&address) else {
            return;
        };
        if kind.is_counted() {
            *self.used(device) -= size;
        }
        // If the pages cannot be taken away, the range is dropped, which unmaps it.
        if let Some(span) = span
            && (!kind.host_can_touch() || span.forbid().is_ok())
        {
            self.graves.insert(address, Grave { size, kind, by_reset });
            self.spare.entry((span.len, kind.host_can_touch())).or_default().push(span);
        }
    }

    pub fn mark_allocated(&mut self, address: u64) {
        let Some(block) = self.blocks.get_mut(&address) else { return };
        block.pending = false;
        if block.kind == Kind::Graph {
            // SAFETY: the block's `size` bytes are mapped there while it exists.
            unsafe { (block.data as *mut u8).write_bytes(POISON, block.size.min(POISONED_BYTES)) };
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values()
    }

    pub fn find(&self, address: u64) -> Option<&Block> {
        self.overlapping(address, 1)
    }

    pub fn find_mut(&mut self, address: u64) -> Option<&mut Block> {
        let start = self.find(address)?.address;
        self.blocks.get_mut(&start)
    }

    pub fn overlapping(&self, address: u64, size: usize) -> Option<&Block> {
        let (_, block) = self.blocks.range(..address.saturating_add(size as u64)).next_back()?;
        (block.end() > address).then_some(block)
    }

    /// Whether `address` is in the unused room behind an allocation, where nothing can be.
    pub fn is_past_an_end(&self, address: u64) -> bool {
        let before = self.blocks.range(..=address).next_back();
        before.is_some_and(|(start, block)| {
            address >= block.end()
                && block.span.as_ref().is_some_and(|span| address - start < span.len as u64)
        })
    }

    /// The error for using an address that has been freed, if it has been.
    pub fn freed(&self, address: u64, kind: MisuseKind) -> Option<Error> {
        let (start, grave) = self.graves.range(..=address).next_back()?;
        let (noun, size) = (grave.kind.noun(), grave.size);
        let (kind, fate) = match grave.by_reset {
            true => (MisuseKind::FromBeforeReset, "went with its context, in a reset or destroy"),
            false => (kind, "was already freed"),
        };
        (address - start < size as u64)
            .then(|| invalid!("{noun} {start:#x} of {size} bytes {fate}").misuse(kind))
    }

    fn unknown(&self, address: u64, kind: MisuseKind) -> Error {
        self.freed(address, kind).unwrap_or_else(|| invalid!("{address:#x} is in no allocation"))
    }

    /// The allocation that a call to free `address` means, if it is of an `accepted` kind.
    pub fn to_free(&self, address: u64, accepted: fn(Kind) -> bool) -> Result<&Block> {
        let Some(block) = self.find(address) else {
            return Err(self.unknown(address, MisuseKind::DoubleFree));
        };
        let (noun, start) = (block.kind.noun(), block.address);
        // Its address is still reserved, so the real driver is sure to refuse this.
        ensure!(!block.awaits_launch(), "{noun} {start:#x} is not allocated now");
        if block.freeing {
            let why = invalid!("{noun} {start:#x} was already freed on a stream");
            return Err(why.misuse(MisuseKind::DoubleFree));
        }
        ensure!(start == address, "{address:#x} is inside {noun} {start:#x}, not at its start");
        ensure!(!block.is_variable, "{address:#x} is a module's variable");
        ensure!(accepted(block.kind), "{address:#x} is {noun}, which another function frees");
        Ok(block)
    }

    /// The allocation that holds a whole range. Adjacent `cuMemMap` ranges count as one.
    pub fn holding(&self, address: u64, size: usize) -> Result<&Block> {
        let Some(block) = self.find(address) else {
            return Err(self.unknown(address, MisuseKind::UseAfterFree));
        };
        let (end, mut last) = (address.saturating_add(size as u64), block);
        while last.end() < end {
            let next = self.blocks.get(&last.end()).filter(|next| {
                [last.kind, next.kind] == [Kind::Mapped; 2] && next.data == last.data + last.size
            });
            last = next.ok_or_else(|| {
                let (noun, start, len) = (block.kind.noun(), block.address, block.size);
                invalid!("{size} bytes at {address:#x} pass the end of {noun} {start:#x} of {len}")
            })?;
        }
        Ok(block)
    }

    /// The allocations that a range touches, which `holding` has accepted.
    pub fn pieces(&self, address: u64, size: usize) -> impl Iterator<Item = &Block> {
        let end = address.saturating_add(size as u64);
        let next =
            move |last: &&Block| (last.end() < end).then(|| self.blocks.get(&last.end())).flatten();
        std::iter::successors(self.find(address), next)
    }

    /// Where the bytes of a range are, for work that is running now.
    pub fn bytes_now(&self, address: u64, size: usize, access: Access) -> Result<*mut u8> {
        let block = self.holding(address, size)?;
        let absent = block.pending && block.kind == Kind::Graph;
        ensure!(!absent, "{address:#x} was used before its graph allocated it, or after its free");
        ensure!(!block.pending, "{address:#x} was used before its stream allocated it; add a wait");
        let forbidden = access.writes() && block.is_read_only();
        ensure!(!forbidden, "{address:#x} was registered as read-only");
        Ok((block.data + (address - block.address) as usize) as *mut u8)
    }
}
