//! What was at a path when an entry was made, and whether it still is.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::{Digest, Sha256};

use super::Hash;

/// The coarsest file times, and the room that is left for two file systems' clocks to differ.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq)]
pub(in crate::jit) struct Found {
    pub(super) path: PathBuf,
    pub(super) state: State,
}

#[derive(Debug, PartialEq)]
pub(super) enum State {
    Missing,
    Folder,
    File { hash: Hash, stamp: Stamp },
}

/// A file's device, change time, inode, size and modification time. No program can set the change
/// time, so while the stamp stays the same the file need not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Stamp(pub [u64; 5]);

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as u64)
}

impl Stamp {
    /// `file` is what is at the path.
    #[cfg(unix)]
    pub fn of(_: &Path, file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let time =
            |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest) as u64;
        let (changed, modified) =
            (time(file.ctime(), file.ctime_nsec()), time(file.mtime(), file.mtime_nsec()));
        Self([file.dev(), changed, file.ino(), file.len(), modified])
    }

    /// Here a program can set every time, so they show a recent change, and never that there was none.
    #[cfg(windows)]
    pub fn of(path: &Path, file: &Metadata) -> Self {
        match super::file_info::of(path, file.is_symlink()) {
            Ok(it) => {
                Self([it.volume, it.changed.max(it.modified), it.id, file.len(), it.modified])
            }
            Err(_) => Self([0, u64::MAX, 0, file.len(), 0]),
        }
    }

    /// Whether the file last changed before `mark` did.
    pub fn is_before(self, mark: Self) -> bool {
        let slack = if self.0[0] == mark.0[0] { 0 } else { CLOCK_SLACK.as_nanos() as u64 };
        self.0[1].saturating_add(slack) < mark.0[1]
    }

    /// False if the file system does not number its files.
    pub fn is_same_file(self, other: Self) -> bool {
        self.0[2] != 0 && (self.0[0], self.0[2]) == (other.0[0], other.0[2])
    }

    /// A folder's two times agree after it gains or loses a file, and differ after it is moved. They
    /// also differ for the moment in which the system has set one and not yet the other.
    pub fn may_have_moved(self) -> bool {
        self.0[1] != self.0[4]
    }
}

pub(super) fn changed(path: &Path) -> String {
    format!("{} changed during the compile, or just before it", path.display())
}

pub(super) fn unreadable(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("can't read {}: {error}", path.display())
}

/// None if nothing is there.
pub(super) fn look(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => found.map(Some),
    }
}

/// A regular file's bytes, their hash, and its stamp once they have been read.
pub(super) fn read(path: &Path) -> io::Result<(Vec<u8>, Hash, Stamp)> {
    let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
    file.read_to_end(&mut bytes)?;
    let hash = Sha256::digest(&bytes).into();
    Ok((bytes, hash, Stamp::of(path, &file.metadata()?)))
}

pub(super) enum Verdict {
    Same,
    /// Some files were written again with the same bytes, as by a checkout, and have new stamps.
    Restamped,
    Changed,
}

pub(super) fn compare(found: &mut [Found], now: SystemTime) -> Verdict {
    let (mut verdict, mut then_and_now) = (Verdict::Same, Vec::new());
    for Found { path, state } in found {
        match (state, look(path)) {
            (State::Missing, Ok(None)) => {}
            (State::Folder, Ok(Some(about))) if about.is_dir() => {}
            (State::File { stamp, .. }, Ok(Some(about)))
                if cfg!(unix) && *stamp == Stamp::of(path, &about) =>
            {
                then_and_now.push((*stamp, *stamp));
            }
            (State::File { hash, stamp }, Ok(Some(about))) if about.is_file() => match read(path) {
                Ok((_, same, new)) if same == *hash => {
                    then_and_now.push((*stamp, new));
                    // A second change within one tick of the clock would leave the stamp as it is.
                    if new != *stamp && new.0[1] < nanoseconds(now - CLOCK_SLACK) {
                        (*stamp, verdict) = (new, Verdict::Restamped);
                    }
                }
                _ => return Verdict::Changed,
            },
            _ => return Verdict::Changed,
        }
    }
    if are_linked_alike(&then_and_now) { verdict } else { Verdict::Changed }
}

/// `#pragma once` reads two copies of a header, but only one of two links to it. So the paths that
/// led to one file must still do so, and no others.
fn are_linked_alike(then_and_now: &[(Stamp, Stamp)]) -> bool {
    then_and_now.iter().filter(|(then, now)| then != now).all(|(then, now)| {
        then_and_now.iter().all(|other| then.is_same_file(other.0) == now.is_same_file(other.1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_with_the_same_bytes_gets_its_new_stamp_once_that_has_aged() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (_, hash, stamp) = read(file.path()).unwrap();
        let older = Stamp([stamp.0[0], 0, stamp.0[2], 0, 0]);
        let state = State::File { hash, stamp: older };
        let mut found = [Found { path: file.path().into(), state }];
        let written = UNIX_EPOCH + Duration::from_nanos(stamp.0[1]);
        assert!(matches!(compare(&mut found, written), Verdict::Same));
        assert!(matches!(compare(&mut found, written + 2 * CLOCK_SLACK), Verdict::Restamped));
        assert_eq!(found[0].state, State::File { hash, stamp });
    }
}
