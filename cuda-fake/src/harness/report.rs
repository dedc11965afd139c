//! What a child tells its parent. Each entry is written as it happens, so a crash loses none.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// The kinds of entry.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Entry {
    /// Why the body could not be run.
    Refused = b'R',
    Returned = b'O',
    Erred = b'E',
    Panicked = b'P',
    Leak = b'L',
    Misuse = b'M',
    /// The last entry: how many calls could have been failed.
    Exited = b'X',
}

/// An entry is its kind's byte, its text, and a zero.
pub fn write(mut report: &File, kind: Entry, text: &str) -> io::Result<()> {
    report.write_all(format!("{}{}\0", kind as u8 as char, text.replace('\0', "\\0")).as_bytes())
}

pub struct Report(String);

impl Report {
    /// `None` if no child has got as far as the body.
    pub fn read(path: &Path) -> Option<Self> {
        Some(Self(String::from_utf8_lossy(&fs::read(path).ok()?).into()))
    }

    pub fn all(&self, kind: Entry) -> impl Iterator<Item = &str> {
        self.0.split('\0').filter_map(move |entry| entry.strip_prefix(kind as u8 as char))
    }

    pub fn first(&self, kind: Entry) -> Option<&str> {
        self.all(kind).next()
    }
}
