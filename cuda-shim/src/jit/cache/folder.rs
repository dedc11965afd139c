//! The cache's folder, which only its user can read or write.

use std::fmt::Write;
use std::fs::{DirBuilder, Metadata, OpenOptions};
use std::io::{self, Read};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::Sha256;
use sha2::digest::Output;
use tempfile::NamedTempFile;

use super::Hash;

const ENTRY: &str = ".entry";
const TEMPORARY: &str = ".cushim-tmp-";

pub(super) struct Folder(PathBuf);

/// The cache removes only files that it names.
pub(super) enum Name {
    Entry,
    Temporary,
    Foreign,
}

impl Name {
    pub fn of(name: &[u8]) -> Self {
        match name.strip_suffix(ENTRY.as_bytes()) {
            Some(hash) if hash.len() == 64 && hash.iter().all(u8::is_ascii_hexdigit) => Self::Entry,
            _ if name.starts_with(TEMPORARY.as_bytes()) => Self::Temporary,
            _ => Self::Foreign,
        }
    }
}

impl Folder {
    /// The user may have named a folder that has other uses, so the cache has one of its own in it.
    pub fn under(parent: PathBuf) -> Self {
        Self(parent.join("kernels"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn entry(&self, key: &Hash) -> PathBuf {
        // A hit takes microseconds, and growing the path piece by piece would show in that.
        let mut path = PathBuf::with_capacity(self.0.as_os_str().len() + 80);
        path.extend([self.path(), "".as_ref()]);
        _ = write!(path.as_mut_os_string(), "{:x}{ENTRY}", Output::<Sha256>::from(*key));
        path
    }

    /// The entry's bytes and its time, unless someone else could have written it.
    pub fn read(&self, key: &Hash) -> Option<(Vec<u8>, SystemTime)> {
        let file = options().read(true).open(self.entry(key)).ok()?;
        let about = file.metadata().ok().filter(|it| it.is_file() && is_private(it))?;
        let (mut bytes, len) = (Vec::new(), usize::try_from(about.len()).ok()?);
        bytes.try_reserve_exact(len).ok()?;
        file.take(about.len()).read_to_end(&mut bytes).ok()?;
        Some((bytes, about.modified().ok()?))
    }

    /// Sets the entry's time. Windows refuses that to a file that is open only for reading.
    pub fn touch(&self, key: &Hash, now: SystemTime) -> io::Result<()> {
        options().write(true).open(self.entry(key))?.set_modified(now)
    }

    /// A new file, which is removed when it is dropped. It makes the folder if need be.
    pub fn temporary(&self) -> io::Result<NamedTempFile> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(true).create(&self.0)?;
        if !is_private(&self.0.metadata()?) {
            return Err(io::Error::other("another user owns it, or can write to it"));
        }
        tempfile::Builder::new().prefix(TEMPORARY).tempfile_in(&self.0)
    }

    pub fn complaint(&self, error: &io::Error) -> String {
        format!("can't write to {}: {error}", self.0.display())
    }
}

/// For the cache's own files: they are private, and no link is followed or pipe waited on.
pub(super) fn options() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    {
        use rustix::fs::OFlags;
        options.mode(0o600).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32);
    }
    options
}

#[cfg(unix)]
fn is_private(file: &Metadata) -> bool {
    file.uid() == rustix::process::geteuid().as_raw() && file.mode() & 0o022 == 0
}

/// Files inherit their folder's access list, and the user's cache folder is private.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    true
}
