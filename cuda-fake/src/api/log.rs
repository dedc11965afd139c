//! The driver's error log.

use std::collections::VecDeque;
use std::ffi::{c_char, c_uint};
use std::time::SystemTime;

use cuda_sys::driver::CUlogIterator;

use crate::abi::Out;
use crate::call::Call;
use crate::error::{Result, ensure};

const LINES: usize = 100;

#[derive(Default)]
pub struct Log {
    lines: VecDeque<String>,
    written: c_uint,
}

impl Log {
    pub fn write(&mut self, text: &str) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (s, ms) = (now.as_secs(), now.subsec_millis());
        let time = format!("{:02}:{:02}:{:02}.{ms:03}", s / 3600 % 24, s / 60 % 60, s % 60);
        // SAFETY: it has no preconditions.
        let thread = unsafe { libc::pthread_self() };
        if self.lines.len() == LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(format!("[{time}][{thread}][CUDA][E] {text}\n"));
        self.written = self.written.wrapping_add(1);
    }
}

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
