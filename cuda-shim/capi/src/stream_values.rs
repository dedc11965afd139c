//! Writing a word of memory in a stream's order, and making a stream wait for one. These need
//! `CUSHIM_FEATURE_STREAM_VALUES`, and can be captured. The word is aligned to its size, in device or
//! pinned memory, at the address that `cushim_buffer_ptr` gives. Until the work is done it stays
//! allocated, and the host reaches it only as an atomic.

use std::ffi::c_int;

use cuda_shim::{Condition, DevicePtr, Result};

use crate::boundary::{need, not_null, run, unknown};
use crate::objects::cushim_stream;

/// `word - value`, taken as signed, is not negative. So a counter may wrap around.
pub const CUSHIM_CONDITION_AT_LEAST: c_int = 0;
/// `word == value`.
pub const CUSHIM_CONDITION_EQUAL: c_int = 1;
/// `word & value` is not zero.
pub const CUSHIM_CONDITION_AND: c_int = 2;
/// `~(word | value)` is not zero.
pub const CUSHIM_CONDITION_NOR: c_int = 3;

fn condition_of(until: c_int) -> Result<Condition> {
    match until {
        CUSHIM_CONDITION_AT_LEAST => Ok(Condition::AtLeast),
        CUSHIM_CONDITION_EQUAL => Ok(Condition::Equal),
        CUSHIM_CONDITION_AND => Ok(Condition::And),
        CUSHIM_CONDITION_NOR => Ok(Condition::Nor),
        _ => Err(unknown("until", until, "CUSHIM_CONDITION")),
    }
}

fn address_of<T>(word: *const T) -> Result<DevicePtr<T>> {
    Ok(DevicePtr::from_raw(not_null("word", word.cast_mut())? as u64))
}

/// Queues a write of `value`, which others see only after all that the stream's earlier work wrote.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_write_u32(
    stream: Option<&cushim_stream>,
    word: *mut u32,
    value: u32,
) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { need!(stream).write_u32(address_of(word)?, value) })
}

/// `cushim_stream_write_u32` for 64 bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_write_u64(
    stream: Option<&cushim_stream>,
    word: *mut u64,
    value: u64,
) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { need!(stream).write_u64(address_of(word)?, value) })
}

/// Holds the stream's later work back until the word meets a `CUSHIM_CONDITION_*` with `value`.
///
/// The driver does not know who will write the word, and may put that work behind this wait. So let
/// the host or another device write it, or queue the write first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_wait_u32(
    stream: Option<&cushim_stream>,
    word: *const u32,
    until: c_int,
    value: u32,
) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { need!(stream).wait_u32(address_of(word)?, condition_of(until)?, value) })
}

/// `cushim_stream_wait_u32` for 64 bits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_wait_u64(
    stream: Option<&cushim_stream>,
    word: *const u64,
    until: c_int,
    value: u64,
) -> c_int {
    // SAFETY: the contract above.
    run(|| unsafe { need!(stream).wait_u64(address_of(word)?, condition_of(until)?, value) })
}
