//! Refuses a library whose file was cut short, which `dlopen` would map and then die of `SIGBUS`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

const LOADED_SEGMENT: u64 = 1;

pub(super) fn ensure_whole(path: &Path) -> Result<(), String> {
    match File::open(path).ok().and_then(|file| lengths(&file)) {
        Some((has, needs)) if has < needs => {
            Err(format!("it is cut short, at {has} bytes of at least {needs}"))
        }
        // Whatever else is wrong with the file, `dlopen` reports.
        _ => Ok(()),
    }
}

/// The length of a 64-bit little-endian ELF file, and where its last loaded segment ends.
fn lengths(file: &File) -> Option<(u64, u64)> {
    let read = |offset: u64, size: usize| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes[..size], offset).ok().map(|()| u64::from_le_bytes(bytes))
    };
    if read(0, 6)?.to_le_bytes() != *b"\x7fELF\x02\x01\0\0" {
        return None;
    }
    let (table, entry_size, entries) = (read(32, 8)?, read(54, 2)?, read(56, 2)?);
    let mut end = 0;
    for index in 0..entries {
        let entry = table.checked_add(index * entry_size)?;
        if read(entry, 4)? == LOADED_SEGMENT {
            let (offset, size) = (read(entry + 8, 8)?, read(entry + 32, 8)?);
            end = offset.saturating_add(size).max(end);
        }
    }
    Some((file.metadata().ok()?.len(), end))
}
