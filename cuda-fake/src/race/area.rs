//! The bytes that one access touches.

use std::ops::Range;

use crate::state::work::{End, Fill, Transfer};

/// Slices of rows. The gaps between them are not a part of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Area {
    pub address: u64,
    pub width: usize,
    height: usize,
    pitch: usize,
    rows: usize,
    slice_pitch: usize,
}

impl Area {
    pub fn line(address: u64, width: usize) -> Self {
        Self { address, width, height: 1, pitch: 0, rows: 1, slice_pitch: 0 }
    }

    pub fn of_copy(copy: &Transfer, end: &End) -> Self {
        let (&Transfer { width, height, depth, .. }, slice_pitch) = (copy, end.slice_pitch);
        let (address, pitch) = (end.rows.address, end.rows.pitch);
        Self { address, width, height, pitch, rows: height * depth, slice_pitch }.simplified()
    }

    pub fn of_fill(&Fill { to, width, height, .. }: &Fill) -> Self {
        Self { height, pitch: to.pitch, rows: height, ..Self::line(to.address, width) }.simplified()
    }

    fn simplified(self) -> Self {
        let has_gaps = self.span() != self.bytes();
        if has_gaps { self } else { Self::line(self.address, self.bytes()) }
    }

    /// How many bytes it has.
    pub fn bytes(&self) -> usize {
        self.width * self.rows
    }

    /// The distance from its first byte to the end of its last.
    pub fn span(&self) -> usize {
        (self.row(self.rows - 1).end - self.address) as usize
    }

    /// From its first byte to the end of its last.
    pub fn hull(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.span() as u64)
    }

    pub fn row(&self, index: usize) -> Range<u64> {
        let offset = match index {
            0 => 0,
            _ => index / self.height * self.slice_pitch + index % self.height * self.pitch,
        };
        let start = self.address + offset as u64;
        start..start.saturating_add(self.width as u64)
    }

    /// What there is of each row inside `bounds`.
    pub fn rows_in(self, bounds: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let rows = (0..self.rows).map(move |index| overlap(&self.row(index), &bounds));
        rows.filter(|row| !row.is_empty())
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}
