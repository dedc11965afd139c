//! What the running kernel has touched.

use std::ops::Range;
use std::slice;

use crate::race::record::Use;

/// A range that a kernel may have changed is compared in at most so many parts.
const PARTS: usize = 16;
/// The least that a part covers, and the most of it that is compared.
const PART: Range<usize> = 4 << 10..64 << 10;
/// The most that is compared for one launch.
const COMPARED: usize = 16 << 20;
/// The most that counts as written in one part.
const RUN: usize = 64;

/// A kernel may go through so many arrays an element at a time, and each is still one range.
const RECENT: usize = 8;

#[derive(Default)]
pub struct Touches {
    ranges: Vec<(Use, Range<u64>)>,
    /// The device address, host address and length of each part, whose old bytes are in `before`.
    parts: Vec<(u64, usize, usize)>,
    before: Vec<u8>,
}

impl Touches {
    /// Notes an access, and returns whether it has bytes that no recent one had.
    pub fn add(&mut self, kind: Use, address: u64, size: usize) -> bool {
        let end = address.saturating_add(size as u64);
        // A write races with all that a read of the same bytes does.
        let recent = self.ranges.len().saturating_sub(RECENT);
        let is_covered = |(its, range): &(Use, Range<u64>)| {
            *its == Use::Read && address <= range.start && range.end <= end
        };
        if kind == Use::Write
            && let Some(index) = self.ranges[recent..].iter().rposition(is_covered)
        {
            self.ranges.remove(recent + index);
        }
        let continues = |(its, range): &&mut (Use, Range<u64>)| {
            *its == kind && (range.start..=range.end).contains(&address)
        };
        match self.ranges[recent..].iter_mut().rfind(continues) {
            Some((_, range)) if end <= range.end => return false,
            Some((_, range)) => range.end = end,
            None => self.ranges.push((kind, address..end)),
        }
        true
    }

    /// Keeps bytes that the kernel may change without saying so.
    ///
    /// # Safety
    /// `size` bytes at `bytes` stay readable until [`Self::finish`].
    pub unsafe fn keep(&mut self, address: u64, bytes: *const u8, size: usize) {
        let step = size.div_ceil(PARTS).max(PART.start);
        for offset in (0..size).step_by(step) {
            let len = step.min(size - offset).min(PART.end).min(COMPARED - self.before.len());
            if len > 0 {
                // SAFETY: the part is inside the caller's range.
                let part = unsafe { slice::from_raw_parts(bytes.add(offset), len) };
                self.before.extend_from_slice(part);
                self.parts.push((address + offset as u64, part.as_ptr() as usize, len));
            }
        }
    }

    /// Takes the accesses of a kernel that has returned. Bytes that differ were surely written.
    pub fn finish(&mut self) -> impl Iterator<Item = (Use, Range<u64>)> {
        let mut offset = 0;
        for index in 0..self.parts.len() {
            let (address, bytes, len) = self.parts[index];
            // SAFETY: the caller of `keep` promised this.
            let now = unsafe { slice::from_raw_parts(bytes as *const u8, len) };
            if let Some(run) = first_difference(&self.before[offset..][..len], now, RUN) {
                self.add(Use::Write, address + run.start as u64, run.len());
            }
            offset += len;
        }
        self.parts.clear();
        self.before.clear();
        self.ranges.drain(..)
    }
}

/// The first run of bytes that all differ, cut to `most`.
pub fn first_difference(old: &[u8], new: &[u8], most: usize) -> Option<Range<usize>> {
    if old == new {
        return None;
    }
    // Halving leaves the work to `memcmp`, which is fast in a debug build too.
    let (mut start, mut end) = (0, old.len());
    while end - start > 1 && old[start] == new[start] {
        let middle = start.midpoint(end);
        if old[start..middle] == new[start..middle] { start = middle } else { end = middle }
    }
    let len = (start..old.len()).take(most).take_while(|at| old[*at] != new[*at]).count();
    Some(start..start + len.max(1))
}
