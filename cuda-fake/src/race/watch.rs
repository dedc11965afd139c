//! Seeing that the host has changed memory, which it does with no call.

use std::collections::VecDeque;
use std::ops::Range;
use std::{ptr, slice};

use crate::race::area::Area;
use crate::race::touches::first_difference;
use crate::state::memory::Memory;
use crate::state::work::End;

/// A copy of up to this size is always compared in full.
const SMALL: usize = 1 << 10;
/// Larger ones are until they add up to this. Later ones are sampled, to keep copies fast.
const BUDGET: usize = 64 << 20;
/// A sample has this many bytes from each page, at both ends, and at no more than 256 places.
const STRIPE: usize = 64;

/// The bytes that one end of a copy had at some time.
pub struct Watch {
    pub area: Area,
    block: u64,
    is_sampled: bool,
    /// The tick at which the bytes were taken.
    pub since: u64,
    bytes: Vec<u8>,
}

/// Those of the copies in one item of a queue, each with the address of its end.
#[derive(Default)]
pub struct Watches(VecDeque<(usize, Watch)>);

impl Watches {
    pub fn add(&mut self, end: &End, watch: Watch) {
        self.0.push_back((ptr::from_ref(end).addr(), watch));
    }

    pub fn take(&mut self, end: &End) -> Option<Watch> {
        let index = self.0.iter().position(|(its, _)| *its == ptr::from_ref(end).addr())?;
        self.0.swap_remove_front(index).map(|(_, watch)| watch)
    }
}

/// How many bytes of large copies have been compared in full.
#[derive(Default)]
pub struct Spent(usize);

impl Watch {
    /// `None` unless the area is in one allocation that the host can write to.
    pub fn new(memory: &Memory, area: Area, now: u64, spent: &mut Spent) -> Option<Self> {
        let block = memory.find(area.address).filter(|block| block.kind.host_can_touch())?;
        if area.span() as u64 > block.end() - area.address {
            return None;
        }
        let cost = if area.bytes() > SMALL { area.bytes() } else { 0 };
        let is_sampled = spent.0 + cost > BUDGET;
        spent.0 += if is_sampled { 0 } else { cost };
        let bytes = Vec::with_capacity(if is_sampled { 2 * STRIPE } else { area.bytes() });
        let mut watch = Self { area, block: block.id, is_sampled, since: now, bytes };
        watch.renew(memory, now);
        Some(watch)
    }

    /// The address and present bytes of each compared piece; none once the memory has gone.
    fn pieces<'a>(&self, memory: &'a Memory) -> impl Iterator<Item = (u64, &'a [u8])> + use<'a> {
        let (area, is_sampled) = (self.area, self.is_sampled);
        let count = match memory.find(area.address) {
            Some(block) if block.id != self.block => 0,
            Some(_) if is_sampled => (area.bytes() >> 12).clamp(2, 256),
            Some(_) => area.bytes() / area.width,
            None => 0,
        };
        (0..count).map(move |index| {
            let Range { start, end } = if is_sampled {
                let len = STRIPE.min(area.width);
                let at = (area.bytes() - len) * index / (count - 1);
                let row = area.row(at / area.width);
                let start = row.start + (at % area.width) as u64;
                start..row.end.min(start + len as u64)
            } else {
                area.row(index)
            };
            // SAFETY: the area is inside a live block, whose addresses are the host's own.
            (start, unsafe { slice::from_raw_parts(start as *const u8, (end - start) as usize) })
        })
    }

    /// Takes the bytes as they are now.
    pub fn renew(&mut self, memory: &Memory, now: u64) {
        self.bytes.clear();
        self.pieces(memory).for_each(|(_, piece)| self.bytes.extend_from_slice(piece));
        self.since = now;
    }

    /// Some bytes that have changed.
    pub fn change(&self, memory: &Memory) -> Option<Range<u64>> {
        let mut rest = &self.bytes[..];
        self.pieces(memory).find_map(|(address, now)| {
            let run = first_difference(rest.split_off(..now.len())?, now, 1 << 12)?;
            Some(address + run.start as u64..address + run.end as u64)
        })
    }
}
