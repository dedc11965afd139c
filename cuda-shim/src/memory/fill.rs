//! Fills.

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::{Location, ViewMut};
use crate::error::call;
use crate::stream::Way;
use crate::{Error, ErrorKind, Result, Status, Stream};

const CALL: &str = "cuMemsetAsync";

/// A fill as the driver takes it: `count` units of 1, 2 or 4 bytes.
#[derive(Clone, Copy)]
pub(crate) struct Fill {
    pub(crate) address: u64,
    pub(crate) unit: usize,
    pub(crate) value: u32,
    pub(crate) count: usize,
}

/// The widest unit that divides the pattern and that the address is aligned to.
#[inline]
fn unit_of(address: u64, pattern: &[u8]) -> usize {
    1 << (address | pattern.len() as u64 | 4).trailing_zeros()
}

#[inline]
fn value_of(unit: &[u8]) -> u32 {
    match *unit {
        [a] => a.into(),
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
        _ => 0,
    }
}

#[inline]
fn repeats(pattern: &[u8], unit: usize) -> bool {
    pattern.len() <= unit || pattern[unit..] == pattern[..pattern.len() - unit]
}

/// [`repeats`] for whole words, without a call to `memcmp`.
#[inline(always)]
fn repeats_word(pattern: &[u8]) -> bool {
    let (words, _) = pattern.as_chunks::<4>();
    words.iter().all(|word| *word == words[0])
}

#[inline]
#[track_caller]
fn require_whole_patterns(size: usize, pattern: usize) -> Result<()> {
    #[cold]
    #[track_caller]
    fn ragged(size: usize, pattern: usize) -> Error {
        let message =
            format!("{size} bytes can't be filled with whole patterns of {pattern} bytes");
        Error::new(ErrorKind::InvalidArgument, CALL, message)
    }
    let whole = if pattern.is_power_of_two() {
        size & (pattern - 1) == 0
    } else {
        size.is_multiple_of(pattern)
    };
    if whole { Ok(()) } else { Err(ragged(size, pattern)) }
}

impl Fill {
    /// The one driver call that fills `to` with `pattern`, if there is one.
    #[inline]
    #[track_caller]
    pub(crate) fn plan<T: Pod>(to: &ViewMut<'_, T>, pattern: &[u8]) -> Result<Self> {
        #[cold]
        #[track_caller]
        fn refused(location: Location, pattern: usize, unit: usize) -> Error {
            let cause = match location {
                Location::Cpu => "the driver can't fill plain host memory".to_owned(),
                _ => format!(
                    "the driver repeats {unit} bytes here, and this {pattern}-byte value is not such a repetition"
                ),
            };
            Error::new(ErrorKind::InvalidArgument, CALL, cause + "; the blocking fill can do it")
        }
        let (address, size) = (to.ptr().raw(), to.view.size());
        to.require_writable(CALL)?;
        require_whole_patterns(size, pattern.len())?;
        let unit = unit_of(address, pattern);
        if size != 0 && (to.location() == Location::Cpu || !repeats(pattern, unit)) {
            return Err(refused(to.location(), pattern.len(), unit));
        }
        let value = value_of(pattern.get(..unit).unwrap_or_default());
        Ok(Self { address, unit, value, count: size >> unit.trailing_zeros() })
    }

    /// Queues what [`Self::plan`] would give, for the patterns whose unit needs no working out.
    /// `DEFAULT` is whether the way is [`Way::Default`].
    ///
    /// # Safety
    /// As [`Self::enqueue`].
    #[inline(always)]
    unsafe fn try_usual<T: Pod, const DEFAULT: bool>(
        to: &ViewMut<'_, T>,
        pattern: &[u8],
        stream: &Stream,
    ) -> Option<CUresult> {
        // SAFETY: the caller's promise.
        unsafe {
            match pattern.len() {
                1 => Self::try_aligned::<T, 1, DEFAULT>(to, pattern, stream),
                2 => Self::try_aligned::<T, 2, DEFAULT>(to, pattern, stream),
                4 => Self::try_aligned::<T, 4, DEFAULT>(to, pattern, stream),
                len if len.is_power_of_two()
                    && to.view.size() & (len - 1) == 0
                    && repeats_word(pattern) =>
                {
                    Self::try_aligned::<T, 4, DEFAULT>(to, pattern, stream)
                }
                _ => None,
            }
        }
    }

    /// The same for a pattern that repeats its first `N` bytes.
    ///
    /// # Safety
    /// As [`Self::enqueue`].
    #[inline(always)]
    unsafe fn try_aligned<T: Pod, const N: usize, const DEFAULT: bool>(
        to: &ViewMut<'_, T>,
        pattern: &[u8],
        stream: &Stream,
    ) -> Option<CUresult> {
        let (address, size) = (to.ptr().raw(), to.view.size());
        if to.view.origin.read_only || to.location() == Location::Cpu {
            return None;
        }
        if !(address | size as u64).is_multiple_of(N as u64) {
            return None;
        }
        let (value, count) = (value_of(pattern.get(..N)?), size / N);
        // SAFETY: the caller's promise.
        let fill = |address, value, count, raw| unsafe {
            Self { address, unit: N, value, count }.enqueue(raw)
        };
        Some(match DEFAULT {
            true => Stream::on_default(address, value, count, stream, fill),
            false => fill(address, value, count, stream.raw()),
        })
    }

    /// # Safety
    /// The stream is alive, and the memory may be written until the fill has finished.
    #[inline(always)]
    pub(crate) unsafe fn enqueue(self, stream: CUstream) -> CUresult {
        let Self { address, unit, value, count } = self;
        // SAFETY: the caller's promise.
        unsafe {
            match unit {
                1 => cuMemsetD8Async(address, value as u8, count, stream),
                2 => cuMemsetD16Async(address, value as u16, count, stream),
                _ => cuMemsetD32Async(address, value, count, stream),
            }
        }
    }
}

impl Stream {
    /// Sets every element of any kind of memory to `value`, after the work queued so far, and waits.
    #[doc(alias = "cuMemsetD8", alias = "cuMemsetD32")]
    #[track_caller]
    pub fn fill<'a, T: Pod>(&self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        self.fill_pattern(to, bytemuck::bytes_of(&value))
    }

    /// [`Self::fill`] with bytes to repeat, whose number divides the size of `to`.
    #[track_caller]
    pub fn fill_pattern<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        pattern: &[u8],
    ) -> Result<()> {
        let to = to.into();
        let (address, size) = (to.ptr().raw(), to.view.size());
        let blocking = self.begin_blocking(CALL, &[to.view.bytes()])?;
        to.require_writable(CALL)?;
        require_whole_patterns(size, pattern.len())?;
        let unit = unit_of(address, pattern);
        if size != 0 && to.location() == Location::Cpu {
            blocking.finish()?;
            let start = to.view.start.cast::<u8>();
            for offset in (0..size).step_by(pattern.len()) {
                // SAFETY: the view is ours to write, and holds a whole number of patterns.
                unsafe { start.add(offset).copy_from(pattern.as_ptr(), pattern.len()) };
            }
            return Ok(());
        }
        // SAFETY: the view stays borrowed until the stream has been waited for, even after a failure.
        let queued = unsafe {
            match size == 0 || repeats(pattern, unit) {
                true => self.fill_pattern_async(to, pattern),
                false => self.fill_columns(address, size / pattern.len(), pattern, unit),
            }
        };
        queued.and(blocking.finish())
    }

    /// Treats each repetition as a row, and fills one column of units at a time.
    ///
    /// # Safety
    /// As [`Fill::enqueue`], and a default stream's context is current.
    #[track_caller]
    unsafe fn fill_columns(
        &self,
        address: u64,
        rows: usize,
        pattern: &[u8],
        unit: usize,
    ) -> Result<()> {
        let (pitch, stream) = (pattern.len(), self.raw());
        for (column, part) in pattern.chunks(unit).enumerate() {
            let (start, value) = (address + (column * unit) as u64, value_of(part));
            // SAFETY: the caller's promise.
            unsafe {
                match unit {
                    1 => call!(cuMemsetD2D8Async(start, pitch, value as u8, 1, rows, stream))?,
                    2 => call!(cuMemsetD2D16Async(start, pitch, value as u16, 1, rows, stream))?,
                    _ => call!(cuMemsetD2D32Async(start, pitch, value, 1, rows, stream))?,
                }
            }
        }
        Ok(())
    }

    /// Queues a fill of CUDA memory. It is one driver call, so a value of more than four bytes must
    /// repeat its first four, as zero does; [`Self::fill`] takes any.
    ///
    /// # Safety
    /// Until the fill has finished, `to` stays allocated and the host does not touch it.
    #[doc(alias = "cuMemsetD8Async", alias = "cuMemsetD32Async")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fill_async<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        value: T,
    ) -> Result<()> {
        let (to, pattern) = (to.into(), bytemuck::bytes_of(&value));
        // SAFETY: the caller keeps the memory alive, and these two ways mean that all is alive now.
        unsafe {
            let status = match self.way([to.view.used()]) {
                Way::Straight => Fill::try_usual::<T, false>(&to, pattern, self),
                Way::Default => Fill::try_usual::<T, true>(&to, pattern, self),
                Way::Careful => None,
            };
            match status {
                Some(status) => status.check(CALL),
                None => self.fill_with_care((to, pattern)),
            }
        }
    }

    /// [`Self::fill_async`] with bytes to repeat, whose number divides the size of `to`.
    ///
    /// # Safety
    /// As [`Self::fill_async`].
    #[inline(always)]
    #[track_caller]
    pub unsafe fn fill_pattern_async<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        pattern: &[u8],
    ) -> Result<()> {
        let to = to.into();
        // With a length that is not constant, a second way here would slow the first.
        if self.way([to.view.used()]) == Way::Straight
            // SAFETY: the stream and the memory are alive, and the caller keeps the memory so.
            && let Some(status) = unsafe { Fill::try_usual::<T, false>(&to, pattern, self) }
        {
            return status.check(CALL);
        }
        // SAFETY: the caller's promise.
        unsafe { self.fill_with_care((to, pattern)) }
    }

    /// # Safety
    /// As [`Self::fill_async`].
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn fill_with_care<T: Pod>(&self, (to, pattern): (ViewMut<'_, T>, &[u8])) -> Result<()> {
        let fill = Fill::plan(&to, pattern)?;
        // SAFETY: `enqueue` checks the stream, and the caller keeps the memory.
        self.enqueue(CALL, [to.view.used()], move |raw| unsafe { fill.enqueue(raw) })
    }

    /// [`Self::fill_async`] where it is safe: on a [`Buffer::device`](super::Buffer::device) buffer
    /// of this stream's context, whose drop waits for the fill. Others are refused.
    #[inline(always)]
    #[track_caller]
    pub fn fill_on_device<'a, T: Pod>(
        &self,
        to: impl Into<ViewMut<'a, T>>,
        value: T,
    ) -> Result<()> {
        let to = to.into();
        let pattern = bytemuck::bytes_of(&value);
        if self.guards([&to.view])
            // SAFETY: both are alive. The host can't reach the memory, and freeing it waits.
            && let Some(status) = unsafe { Fill::try_usual::<T, false>(&to, pattern, self) }
        {
            return status.check(CALL);
        }
        self.fill_on_device_with_care((to, value))
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn fill_on_device_with_care<T: Pod>(&self, (to, value): (ViewMut<'_, T>, T)) -> Result<()> {
        self.require_guarded(CALL, &to.view)?;
        // SAFETY: the host can't reach the memory, and freeing it waits for the fill.
        unsafe { self.fill_async(to, value) }
    }
}
