//! The lines of the driver's error log.

use std::collections::VecDeque;
use std::ffi::c_uint;
use std::time::SystemTime;

use crate::system::processes::thread_number;

pub const LINES: usize = 100;

#[derive(Default)]
pub struct Log {
    pub lines: VecDeque<String>,
    pub written: c_uint,
}

impl Log {
    pub fn write(&mut self, text: &str) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (s, ms) = (now.as_secs(), now.subsec_millis());
        let time = format!("{:02}:{:02}:{:02}.{ms:03}", s / 3600 % 24, s / 60 % 60, s % 60);
        let thread = thread_number();
        if self.lines.len() == LINES {
            self.lines.pop_front();
        }
        self.lines.push_back(format!("[{time}][{thread}][CUDA][E] {text}\n"));
        self.written = self.written.wrapping_add(1);
    }
}
