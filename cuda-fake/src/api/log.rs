//! The driver's error log.

use std::ffi::{c_char, c_uint};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::pointers::Out;
use crate::state::log::{LINES, Log};

pub fn current(call: &mut Call, position: Out<CUlogIterator>, flags: c_uint) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    position.set(call.log.written)
}

pub fn dump(
    call: &mut Call,
    position: Out<CUlogIterator>,
    buffer: Out<c_char>,
    size: Out<usize>,
    flags: c_uint,
) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    let (Log { lines, written }, capacity) = (&call.log, size.input().get()?);
    let wanted = position.input().get().map_or(LINES, |from| written.wrapping_sub(from) as usize);
    // When they do not all fit, the newest are kept.
    let mut text = String::new();
    for line in lines.iter().rev().take(wanted) {
        if text.len() + line.len() >= capacity {
            break;
        }
        text.insert_str(0, line);
    }
    size.set(buffer.set_text(capacity, &text)?)?;
    position.set_optional(*written);
    Ok(())
}
