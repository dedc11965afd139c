//! Recorded work as two flat arrays, so that comparing two sequences is two `memcmp`s.

use std::collections::HashMap;
use std::ffi::c_void;
use std::hash::{BuildHasherDefault, Hasher};

use crate::kernel::Function;
use crate::memory::Fill;
use crate::{Dim3, LaunchConfig};

const LAUNCH: u64 = 0;
const FILL: u64 = 1;
const COPY: u64 = 2;
const LANE: u64 = 3;
const JOIN: u64 = 4;
const TAG_BITS: u32 = 3;

const CONFIG_WORDS: usize = 4;
const FILL_WORDS: usize = 4;
const COPY_WORDS: usize = 5;

#[derive(Default)]
pub(super) struct Sequence {
    /// What a graph can't be patched to change. A word for each step: its tag, and above that the
    /// kernel's id or the lane.
    pub(super) shape: Vec<u64>,
    /// Everything else, each value padded with zeros to whole words. Allocations' ids are among
    /// them, so a new buffer at an old address is a change.
    pub(super) values: Vec<u64>,
}

#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Launch { kernel: &'a Function, values: &'a [u64] },
    Fill(Fill),
    Copy { to: u64, from: u64, size: usize },
}

pub(super) enum Step<'a> {
    /// Work, and where its values lie.
    Work(Work<'a>, std::ops::Range<usize>),
    Lane(u32),
    Join,
}

/// The kernels that sequences name, kept loaded.
pub(super) type Kernels = HashMap<u64, Function, BuildHasherDefault<IdHasher>>;

#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, id: u64) {
        self.0 = (self.0 ^ id).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

impl Sequence {
    pub(super) fn clear(&mut self) {
        self.shape.clear();
        self.values.clear();
    }

    /// # Safety
    /// There is a pointer for each size, to that many bytes.
    #[inline(always)]
    pub(super) unsafe fn push_launch(
        &mut self,
        id: u64,
        config: &LaunchConfig,
        sizes: &[usize],
        args: &[*mut c_void],
    ) {
        let LaunchConfig { grid, block, shared_bytes } = *config;
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = CONFIG_WORDS + argument_words(sizes);
        self.shape.push(id << TAG_BITS | LAUNCH);
        self.values.reserve(words);
        // SAFETY: there is room for `words` more, every one of which is written. The caller vouches
        // for the reads.
        unsafe {
            let mut next = self.values.as_mut_ptr().add(self.values.len());
            let config = [
                pair(grid.x, grid.y),
                pair(grid.z, block.x),
                pair(block.y, block.z),
                shared_bytes.into(),
            ];
            next.cast::<[u64; CONFIG_WORDS]>().write(config);
            next = next.add(CONFIG_WORDS);
            for (&size, &argument) in sizes.iter().zip(args) {
                match size {
                    8 => next.cast::<u8>().copy_from_nonoverlapping(argument.cast(), 8),
                    4 => {
                        next.cast::<u32>().add(1).write(0);
                        next.cast::<u8>().copy_from_nonoverlapping(argument.cast(), 4);
                    }
                    0 => {}
                    _ => {
                        next.add((size - 1) / 8).write(0);
                        next.cast::<u8>().copy_from_nonoverlapping(argument.cast(), size);
                    }
                }
                next = next.add(size.div_ceil(8));
            }
            // A struct's padding may be uninitialised. As far as the compiler knows, this writes
            // every word, so each has a settled value that can be compared.
            std::arch::asm!("/* {} */", in(reg) next, options(nostack, preserves_flags));
            self.values.set_len(self.values.len() + words);
        }
    }

    pub(super) fn push_fill(&mut self, fill: Fill, allocation: u64) {
        self.shape.push(FILL);
        let words: [u64; FILL_WORDS] = [
            fill.address,
            fill.count as u64,
            (fill.unit as u64) << 32 | u64::from(fill.value),
            allocation,
        ];
        self.values.extend(words);
    }

    pub(super) fn push_copy(&mut self, to: u64, from: u64, size: usize, allocations: [u64; 2]) {
        self.shape.push(COPY);
        let words: [u64; COPY_WORDS] = [to, from, size as u64, allocations[0], allocations[1]];
        self.values.extend(words);
    }

    pub(super) fn push_lane(&mut self, lane: u32) {
        self.shape.push(u64::from(lane) << TAG_BITS | LANE);
    }

    pub(super) fn push_join(&mut self) {
        self.shape.push(JOIN);
    }

    pub(super) fn kernel_ids(shape: &[u64]) -> impl Iterator<Item = u64> {
        shape.iter().filter(|&word| word % (1 << TAG_BITS) == LAUNCH).map(|word| word >> TAG_BITS)
    }

    /// `kernels` has every kernel of the sequence, with the sizes that it was recorded with.
    #[inline]
    pub(super) fn steps<'a>(&'a self, kernels: &'a Kernels) -> impl Iterator<Item = Step<'a>> {
        let mut start = 0;
        self.shape.iter().map(move |&word| {
            let (values, detail) = (&self.values[start..], word >> TAG_BITS);
            let (work, words) = match word % (1 << TAG_BITS) {
                LAUNCH => {
                    let kernel = &kernels[&detail];
                    let words =
                        CONFIG_WORDS + argument_words(kernel.sizes.as_deref().unwrap_or_default());
                    (Work::Launch { kernel, values: &values[..words] }, words)
                }
                FILL => {
                    let (unit, value) = ((values[2] >> 32) as usize, values[2] as u32);
                    (
                        Work::Fill(Fill {
                            address: values[0],
                            count: values[1] as usize,
                            unit,
                            value,
                        }),
                        FILL_WORDS,
                    )
                }
                COPY => (
                    Work::Copy { to: values[0], from: values[1], size: values[2] as usize },
                    COPY_WORDS,
                ),
                LANE => return Step::Lane(detail as u32),
                _ => return Step::Join,
            };
            start += words;
            Step::Work(work, start - words..start)
        })
    }
}

#[inline(always)]
fn argument_words(sizes: &[usize]) -> usize {
    sizes.iter().map(|size| size.div_ceil(8)).sum()
}

/// Gives a recorded launch's configuration, and puts a pointer to each argument in `args`.
#[inline]
pub(super) fn unpack(
    kernel: &Function,
    values: &[u64],
    args: &mut Vec<*mut c_void>,
) -> LaunchConfig {
    let mut next = CONFIG_WORDS;
    args.clear();
    for size in kernel.sizes.as_deref().unwrap_or_default() {
        args.push(values[next..].as_ptr().cast_mut().cast());
        next += size.div_ceil(8);
    }
    let half = |index: usize| (values[index / 2] >> (index % 2 * 32)) as u32;
    let dim = |first| Dim3 { x: half(first), y: half(first + 1), z: half(first + 2) };
    LaunchConfig { grid: dim(0), block: dim(3), shared_bytes: half(6) }
}
