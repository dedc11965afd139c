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
    #[cfg(unix)]
    pub fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let time =
            |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest) as u64;
        let (changed, modified) =
            (time(file.ctime(), file.ctime_nsec()), time(file.mtime(), file.mtime_nsec()));
        Self([file.dev(), changed, file.ino(), file.len(), modified])
    }

    /// These times can be set, so they show a recent change, and never that there was none.
    #[cfg(not(unix))]
    pub fn of(file: &Metadata) -> Self {
        let [created, modified] =
            [file.created(), file.modified()].map(|time| time.map_or(0, nanoseconds));
        Self([0, created.max(modified), 0, file.len(), modified])
    }

    /// Whether the file last changed before `mark` did.
    pub fn is_before(self, mark: Self) -> bool {
        let slack = if self.0[0] == mark.0[0] { 0 } else { CLOCK_SLACK.as_nanos() as u64 };
        self.0[1].saturating_add(slack) < mark.0[1]
    }

    /// For a folder: whether it last changed by being moved, and not by gaining or losing a file.
    pub fn was_moved(self) -> bool {
        self.0[1] != self.0[4]
    }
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
    Ok((bytes, hash, Stamp::of(&file.metadata()?)))
}

pub(super) enum Verdict {
    Same,
    /// Some files were written again with the same bytes, as by a checkout, and have new stamps.
    Restamped,
    Changed,
}

pub(super) fn compare(found: &mut [Found], now: SystemTime) -> Verdict {
    let mut verdict = Verdict::Same;
    for Found { path, state } in found {
        match (state, look(path)) {
            (State::Missing, Ok(None)) => {}
            (State::Folder, Ok(Some(about))) if about.is_dir() => {}
            (State::File { stamp, .. }, Ok(Some(about)))
                if cfg!(unix) && *stamp == Stamp::of(&about) => {}
            (State::File { hash, stamp }, Ok(Some(about))) if about.is_file() => match read(path) {
                Ok((_, same, new)) if same == *hash => {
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
    verdict
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_with_the_same_bytes_gets_its_new_stamp_once_that_has_aged() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (_, hash, stamp) = read(file.path()).unwrap();
        let state = State::File { hash, stamp: Stamp::default() };
        let mut found = [Found { path: file.path().into(), state }];
        let written = UNIX_EPOCH + Duration::from_nanos(stamp.0[1]);
        assert!(matches!(compare(&mut found, written), Verdict::Same));
        assert!(matches!(compare(&mut found, written + 2 * CLOCK_SLACK), Verdict::Restamped));
        assert_eq!(found[0].state, State::File { hash, stamp });
    }
}
