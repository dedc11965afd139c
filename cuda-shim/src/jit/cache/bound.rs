//! Keeps the cache within its limit, by removing the entries that were used longest ago.
//!
//! Listing the folder at each store would cost more than a small compile. So a tally file grows by a
//! byte for each block that is stored, which needs no lock, and the folder is listed only when the
//! tally passes the limit. A race can only make the tally too high, and the listing corrects it.

use std::collections::BinaryHeap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::time::{Duration, SystemTime};

use super::folder::{self, Folder, Name};

const BLOCK: u64 = 4096;
const TALLY: &str = ".cushim-tally";
/// No compile takes this long, so its process was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// What a trim leaves, so that the next is many stores away.
fn after_trim(limit: u64) -> u64 {
    limit / BLOCK * 4 / 5
}

pub(super) fn fits(size: u64, limit: u64) -> bool {
    size.div_ceil(BLOCK) <= after_trim(limit)
}

/// Counts an entry that has just been stored.
pub(super) fn count(folder: &Folder, size: u64, limit: u64) -> io::Result<()> {
    let path = folder.path().join(TALLY);
    let tally = folder::options().append(true).create(true).open(&path)?;
    let blocks = size.div_ceil(BLOCK);
    let mut total = add(&tally, blocks)?;
    // A tally that was empty may have been lost, with its entries still there.
    let mut is_unknown = total == blocks;
    while is_unknown || total > limit / BLOCK {
        folder::options().write(true).open(&path)?.set_len(0)?;
        let left = trim(folder, if is_unknown { limit / BLOCK } else { after_trim(limit) })?;
        (total, is_unknown) = (add(&tally, left)?, false);
        if left > limit / BLOCK {
            return Err(io::Error::other("it is full, and its old entries can't be removed"));
        }
    }
    Ok(())
}

fn add(mut tally: &File, blocks: u64) -> io::Result<u64> {
    io::copy(&mut io::repeat(b'.').take(blocks), &mut tally)?;
    Ok(tally.metadata()?.len())
}

/// Removes entries until no more than `room` blocks are left, and gives how many are.
fn trim(folder: &Folder, room: u64) -> io::Result<u64> {
    let (mut by_age, mut total, now) = (BinaryHeap::new(), 0, SystemTime::now());
    for file in fs::read_dir(folder.path())? {
        let file = file?;
        // Another process may be trimming too.
        let Ok(about) = file.metadata() else { continue };
        let age = now.duration_since(about.modified()?).unwrap_or_default();
        match Name::of(file.file_name().as_encoded_bytes()) {
            Name::Entry if about.is_file() => {
                total += about.len().div_ceil(BLOCK);
                by_age.push((age, about.len().div_ceil(BLOCK), file.path()));
            }
            Name::Temporary if age > ABANDONED_AFTER => _ = fs::remove_file(file.path()),
            _ => {}
        }
    }
    while total > room
        && let Some((_, blocks, path)) = by_age.pop()
    {
        if fs::remove_file(path).err().is_none_or(|error| error.kind() == io::ErrorKind::NotFound) {
            total -= blocks;
        }
    }
    Ok(total)
}
