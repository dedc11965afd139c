//! Writing a word of memory in a stream's order, and making a stream wait for one.

use cuda_sys::driver::*;

use super::Stream;
use crate::error::refuse;
use crate::{DevicePtr, Feature, Result};

/// What a stream waits for a word to be. See [`Stream::wait_u32`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Condition {
    /// `word - value`, taken as signed, is not negative. So a counter may wrap around.
    AtLeast,
    /// `word == value`.
    Equal,
    /// `word & value` is not zero.
    And,
    /// `!(word | value)` is not zero.
    Nor,
}

impl Condition {
    fn flags(self) -> u32 {
        match self {
            Self::AtLeast => CU_STREAM_WAIT_VALUE_GEQ.0,
            Self::Equal => CU_STREAM_WAIT_VALUE_EQ.0,
            Self::And => CU_STREAM_WAIT_VALUE_AND.0,
            Self::Nor => CU_STREAM_WAIT_VALUE_NOR.0,
        }
    }
}

impl Stream {
    /// Queues a write of `value`, which others see only after all that the stream's earlier work wrote.
    /// It needs [`Feature::StreamValues`], and can be captured. The driver refuses pool memory.
    ///
    /// # Safety
    /// `to` is device or pinned memory that stays allocated until the write is done. Meanwhile the host
    /// reaches it only as an atomic.
    #[doc(alias = "cuStreamWriteValue32")]
    #[track_caller]
    pub unsafe fn write_u32(&self, to: DevicePtr<u32>, value: u32) -> Result<()> {
        // SAFETY: the caller's promise, and `on_word` checks that the stream is alive.
        self.on_word("cuStreamWriteValue32", to, &|raw| unsafe {
            cuStreamWriteValue32(raw, to.raw(), value, 0)
        })
    }

    /// [`Self::write_u32`] for 64 bits.
    ///
    /// # Safety
    /// As [`Self::write_u32`].
    #[doc(alias = "cuStreamWriteValue64")]
    #[track_caller]
    pub unsafe fn write_u64(&self, to: DevicePtr<u64>, value: u64) -> Result<()> {
        // SAFETY: as above.
        self.on_word("cuStreamWriteValue64", to, &|raw| unsafe {
            cuStreamWriteValue64(raw, to.raw(), value, 0)
        })
    }

    /// Holds the stream's later work back until the word `at` meets `until` with `value`. It needs
    /// [`Feature::StreamValues`], and can be captured.
    ///
    /// The driver does not know who will write the word, and may put that work behind this wait. So let
    /// the host or another device write it, or queue the write first.
    ///
    /// # Safety
    /// As [`Self::write_u32`], until the wait is over.
    #[doc(alias = "cuStreamWaitValue32")]
    #[track_caller]
    pub unsafe fn wait_u32(&self, at: DevicePtr<u32>, until: Condition, value: u32) -> Result<()> {
        // SAFETY: as above.
        self.on_word("cuStreamWaitValue32", at, &|raw| unsafe {
            cuStreamWaitValue32(raw, at.raw(), value, until.flags())
        })
    }

    /// [`Self::wait_u32`] for 64 bits.
    ///
    /// # Safety
    /// As [`Self::wait_u32`].
    #[doc(alias = "cuStreamWaitValue64")]
    #[track_caller]
    pub unsafe fn wait_u64(&self, at: DevicePtr<u64>, until: Condition, value: u64) -> Result<()> {
        // SAFETY: as above.
        self.on_word("cuStreamWaitValue64", at, &|raw| unsafe {
            cuStreamWaitValue64(raw, at.raw(), value, until.flags())
        })
    }

    #[track_caller]
    fn on_word<T>(
        &self,
        call: &'static str,
        word: DevicePtr<T>,
        work: &dyn Fn(CUstream) -> CUresult,
    ) -> Result<()> {
        let (address, size) = (word.raw(), size_of::<T>());
        if word.is_null() {
            refuse!(InvalidArgument, call, "the pointer is null");
        }
        if !address.is_multiple_of(size as u64) {
            refuse!(
                InvalidArgument,
                call,
                "{address:#x} is not aligned to the word's {size} bytes"
            );
        }
        let Err(error) = self.enqueue_bound(call, [], work) else { return Ok(()) };
        if error.is(CUDA_ERROR_NOT_SUPPORTED) {
            self.context().device().require(Feature::StreamValues, call)?;
        }
        Err(match error.is(CUDA_ERROR_INVALID_VALUE) {
            true => error.because(format_args!(
                "{address:#x} must be device memory that is not from a pool, or the device's address of \
                 pinned memory"
            )),
            false => error,
        })
    }
}
