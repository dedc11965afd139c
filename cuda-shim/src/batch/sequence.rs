//! Recorded work as two flat arrays, so that comparing two sequences is two `memcmp`s.

use std::collections::{HashMap, TryReserveError};
use std::ffi::c_void;
use std::hash::{BuildHasherDefault, Hasher};

use super::form::Form;
use crate::kernel::Function;
use crate::memory::{Fill, FillStep, RectangleCopy, Row};
use crate::{Event, LaunchConfig, LaunchOptions};

// The tags of a shape's words, and what a word holds above its tag.
/// The kernel's id.
pub(super) const LAUNCH: u64 = 0;
pub(super) const FILL: u64 = 1;
pub(super) const COPY: u64 = 2;
/// The lane.
pub(super) const LANE: u64 = 3;
pub(super) const JOIN: u64 = 4;
/// One field of the next launch's options. All of them come together.
pub(super) const OPTION: u64 = 5;
pub(super) const COPY_2D: u64 = 6;
/// The [`Form`] of what was captured.
pub(super) const LIBRARY: u64 = 7;
/// The event's id, in this and the next. A node is never given another event, since its old one may have
/// been destroyed, and the driver then refuses the change at some times and not at others.
pub(super) const RECORD: u64 = 8;
pub(super) const WAIT: u64 = 9;
/// Which of the sequence's own records is waited for.
pub(super) const WAIT_OWN: u64 = 10;
/// The next launch is a dependent one, with no other option. Whole sequences are, so it takes one word.
pub(super) const DEPENDENT: u64 = 11;
pub(super) const TAG_BITS: u32 = 4;

pub(super) const CONFIG_WORDS: usize = 4;
pub(super) const FILL_WORDS: usize = 6;
pub(super) const COPY_WORDS: usize = 5;
pub(super) const COPY_2D_WORDS: usize = 8;

/// A launch's configuration, padded to whole words.
#[repr(C)]
pub(super) struct Configuration(pub(super) LaunchConfig, u32);

const _: () = assert!(size_of::<Configuration>() == 8 * CONFIG_WORDS);

/// How long a [`Sequence`] was.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Mark([usize; 3]);

#[derive(Default)]
pub(super) struct Sequence {
    /// What a graph can't be patched to change. A word for each step, with its tag in the low bits.
    pub(super) shape: Vec<u64>,
    /// Everything else, each value padded with zeros to whole words. Allocations' ids are among
    /// them, so a new buffer at an old address is a change.
    pub(super) values: Vec<u64>,
    /// The handle of each event that it records, in order.
    records: Vec<u64>,
}

/// The kernels that sequences name, kept loaded.
pub(super) type Kernels = Map<u64, Function>;

/// For keys that the program makes itself, which need no defence against chosen collisions.
pub(super) type Map<K, V> = HashMap<K, V, BuildHasherDefault<IdHasher>>;

#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.write_u64(u64::from_ne_bytes(word)));
        rest.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, id: u64) {
        // A product's high bits are the well mixed ones, and an address has zeros in its low ones.
        self.0 = (self.0 ^ id).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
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
        self.records.clear();
    }

    #[inline(always)]
    pub(super) fn mark(&self) -> Mark {
        Mark([self.shape.len(), self.values.len(), self.records.len()])
    }

    /// Forgets the steps added since `mark`.
    pub(super) fn rewind(&mut self, Mark([steps, words, records]): Mark) {
        self.shape.truncate(steps);
        self.values.truncate(words);
        self.records.truncate(records);
    }

    #[inline(always)]
    fn has_room(&self, steps: usize, words: usize) -> bool {
        self.shape.capacity() - self.shape.len() >= steps
            && self.values.capacity() - self.values.len() >= words
    }

    /// Makes room for `steps` more, with this many values in all. Every push comes after this, so
    /// that none can abort the process.
    #[inline(always)]
    fn reserve(&mut self, steps: usize, words: usize) -> Result<(), TryReserveError> {
        if self.has_room(steps, words) { Ok(()) } else { self.grow(steps, words) }
    }

    #[cold]
    fn grow(&mut self, steps: usize, words: usize) -> Result<(), TryReserveError> {
        self.shape.try_reserve(steps)?;
        self.values.try_reserve(words)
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
    ) -> Result<(), TryReserveError> {
        self.reserve(1, CONFIG_WORDS + argument_words(sizes))?;
        // SAFETY: there is room for every word. The caller vouches for the reads.
        unsafe {
            let mut next = self.begin_launch(config);
            for (&size, &argument) in sizes.iter().zip(args) {
                if size != 0 && !copy_scalar(next, argument, size) {
                    next.add((size - 1) / 8).write(0);
                    next.cast::<u8>().copy_from_nonoverlapping(argument.cast(), size);
                }
                next = next.add(size.div_ceil(8));
            }
            self.end_launch(id, next);
        }
        Ok(())
    }

    /// [`Self::push_launch`] with no call and no sum, for when there is room already and every
    /// argument has four or eight bytes. Otherwise it adds nothing, and returns false.
    ///
    /// # Safety
    /// As [`Self::push_launch`].
    #[inline(always)]
    pub(super) unsafe fn try_push_launch(
        &mut self,
        id: u64,
        config: &LaunchConfig,
        sizes: &[usize],
        args: &[*mut c_void],
    ) -> bool {
        if !self.has_room(1, CONFIG_WORDS + args.len()) {
            return false;
        }
        // SAFETY: there is room for a word for each argument. The caller vouches for the reads.
        unsafe {
            let first = self.begin_launch(config);
            for (index, &argument) in args.iter().enumerate() {
                if !copy_scalar(first.add(index), argument, *sizes.get_unchecked(index)) {
                    return false;
                }
            }
            self.end_launch(id, first.add(args.len()));
        }
        true
    }

    /// Writes `config` past the end of the values, and returns where the arguments go.
    ///
    /// # Safety
    /// There is room for it.
    #[inline(always)]
    unsafe fn begin_launch(&mut self, config: &LaunchConfig) -> *mut u64 {
        // SAFETY: the caller's promise, and `Configuration` fills the words.
        unsafe {
            let start = self.values.as_mut_ptr().add(self.values.len());
            start.cast::<Configuration>().write(Configuration(*config, 0));
            start.add(CONFIG_WORDS)
        }
    }

    /// # Safety
    /// `shape` has room for one more, and the values have been written up to `end`.
    #[inline(always)]
    unsafe fn end_launch(&mut self, id: u64, end: *mut u64) {
        // SAFETY: the caller's promise.
        unsafe {
            // A struct's padding may be uninitialised. As far as the compiler knows, this writes
            // every word, so each has a settled value that can be compared.
            std::arch::asm!("/* {} */", in(reg) end, options(nostack, preserves_flags));
            self.values.set_len(end.offset_from_unsigned(self.values.as_ptr()));
            let steps = self.shape.len();
            self.shape.as_mut_ptr().add(steps).write(id << TAG_BITS | LAUNCH);
            self.shape.set_len(steps + 1);
        }
    }

    /// Adds all the steps of a fill of `allocation`, or none.
    pub(super) fn push_fill(
        &mut self,
        steps: impl Iterator<Item = FillStep> + Clone,
        allocation: u64,
    ) -> Result<(), TryReserveError> {
        let count = steps.clone().count();
        self.reserve(count, count * FILL_WORDS.max(COPY_WORDS))?;
        for step in steps {
            match step {
                FillStep::Copy { to, from, size } => {
                    self.push_copy(to, from, size, [allocation; 2])?
                }
                FillStep::Fill(Fill {
                    first: Row { address, count, unit, value },
                    rows,
                    pitch,
                }) => {
                    let value = u64::from(unit) << 32 | u64::from(value);
                    let words: [u64; FILL_WORDS] =
                        [address, count as u64, value, rows as u64, pitch as u64, allocation];
                    self.push(FILL, &words)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn push_copy(
        &mut self,
        to: u64,
        from: u64,
        size: usize,
        allocations: [u64; 2],
    ) -> Result<(), TryReserveError> {
        let words: [u64; COPY_WORDS] = [to, from, size as u64, allocations[0], allocations[1]];
        self.push(COPY, &words)
    }

    /// Rows without gaps become a plain copy, which a graph can patch.
    pub(super) fn push_rectangle(
        &mut self,
        copy: RectangleCopy,
        allocations: [u64; 2],
    ) -> Result<(), TryReserveError> {
        let RectangleCopy { to, from, shape } = copy;
        if let Some(size) = copy.contiguous_size() {
            return self.push_copy(to, from, size, allocations);
        }
        let [a, b, c, d] =
            [shape.width, shape.height, shape.to_pitch, shape.from_pitch].map(|size| size as u64);
        let words: [u64; COPY_2D_WORDS] = [to, from, a, b, c, d, allocations[0], allocations[1]];
        self.push(COPY_2D, &words)
    }

    /// Gives options to the launch that the caller adds next, or else rewinds.
    #[inline(always)]
    pub(super) fn push_options(&mut self, options: &LaunchOptions) -> Result<(), TryReserveError> {
        match options {
            &LaunchOptions::NONE => Ok(()),
            _ if *options == LaunchOptions::new().dependent() => {
                self.reserve(1, 0)?;
                self.shape.push(DEPENDENT);
                Ok(())
            }
            _ => self.push_all_options(options),
        }
    }

    fn push_all_options(&mut self, options: &LaunchOptions) -> Result<(), TryReserveError> {
        self.reserve(LaunchOptions::FIELDS, 0)?;
        self.shape.extend(options.to_fields().map(|field| u64::from(field) << TAG_BITS | OPTION));
        Ok(())
    }

    #[inline]
    pub(super) fn push_library(&mut self, form: Form, capture: u64) -> Result<(), TryReserveError> {
        self.push(form.0 << TAG_BITS | LIBRARY, &[capture])
    }

    pub(super) fn push_record(&mut self, event: &Event) -> Result<(), TryReserveError> {
        let raw = event.raw().expose_provenance() as u64;
        self.records.try_reserve(1)?;
        self.push(event.id << TAG_BITS | RECORD, &[raw])?;
        self.records.push(raw);
        Ok(())
    }

    pub(super) fn push_wait(&mut self, event: &Event) -> Result<(), TryReserveError> {
        let raw = event.raw().expose_provenance() as u64;
        match self.records.iter().rposition(|&recorded| recorded == raw) {
            Some(index) => self.push((index as u64) << TAG_BITS | WAIT_OWN, &[raw]),
            None => self.push(event.id << TAG_BITS | WAIT, &[raw]),
        }
    }

    #[inline]
    pub(super) fn push_lane(&mut self, lane: u32) -> Result<(), TryReserveError> {
        self.push(u64::from(lane) << TAG_BITS | LANE, &[])
    }

    #[inline]
    pub(super) fn push_join(&mut self) -> Result<(), TryReserveError> {
        self.push(JOIN, &[])
    }

    #[inline]
    fn push(&mut self, step: u64, words: &[u64]) -> Result<(), TryReserveError> {
        self.reserve(1, words.len())?;
        self.shape.push(step);
        self.values.extend_from_slice(words);
        Ok(())
    }
}

/// Makes `to` a copy of `from`, unless the host has no room for it.
#[inline]
pub(super) fn copy_words(to: &mut Vec<u64>, from: &[u64]) -> Result<(), TryReserveError> {
    to.clear();
    to.try_reserve_exact(from.len())?;
    to.extend_from_slice(from);
    Ok(())
}

/// Copies an argument into one word, if it has four or eight bytes.
///
/// # Safety
/// `word` may be written, and `size` bytes may be read at `argument`.
#[inline(always)]
unsafe fn copy_scalar(word: *mut u64, argument: *const c_void, size: usize) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        match size {
            8 => word.cast::<u8>().copy_from_nonoverlapping(argument.cast(), 8),
            4 => {
                word.cast::<u32>().add(1).write(0);
                word.cast::<u8>().copy_from_nonoverlapping(argument.cast(), 4);
            }
            _ => return false,
        }
    }
    true
}

#[inline(always)]
pub(super) fn argument_words(sizes: &[usize]) -> usize {
    sizes.iter().map(|size| size.div_ceil(8)).sum()
}
