//! The files behind memory that is mapped twice or shared, and the names of other files.

use std::ffi::{CStr, OsStr, c_int};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use libloading::os::unix::Library;

/// Whether `export` and `import` work.
pub const HAS_DESCRIPTORS: bool = true;

pub fn path(name: &CStr) -> PathBuf {
    OsStr::from_bytes(name.to_bytes()).into()
}

/// An import that can't be resolved is an error here, and not an exit later.
///
/// # Safety
/// The library's initialisers are sound.
pub unsafe fn open_library(path: &Path) -> Result<Library, libloading::Error> {
    // SAFETY: the caller's promise.
    unsafe { Library::open(Some(path), libc::RTLD_NOW) }
}

/// A file of zeros with no name.
pub fn anonymous(len: usize) -> io::Result<File> {
    // SAFETY: the name is a C string, and the result is a new descriptor.
    let file = unsafe { owned(libc::memfd_create(c"cuda-fake".as_ptr(), libc::MFD_CLOEXEC))? };
    file.set_len(len as u64).map(|()| file)
}

pub fn write_at(file: &File, offset: usize, bytes: &[u8]) -> io::Result<()> {
    file.write_all_at(bytes, offset as u64)
}

/// Gives back the pages of a part that is no longer needed. If it fails, they go with the file.
pub fn discard(file: &File, offset: usize, len: usize) {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: it touches no memory.
    unsafe { libc::fallocate(file.as_raw_fd(), mode, offset as _, len as _) };
}

/// A number that tells it from other files, in any process.
pub fn identity(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.ino())
}

/// What another process gives to `open_in`.
pub fn number(file: &File) -> u64 {
    file.as_raw_fd() as u64
}

/// Opens an `anonymous` file that `process` has open.
pub fn open_in(process: u32, number: u64) -> Option<File> {
    let path = format!("/proc/{process}/fd/{number}");
    // The descriptor may by now be some other file, which must not be opened.
    let is_ours = fs::read_link(&path).ok()?.to_string_lossy().starts_with("/memfd:cuda-fake");
    is_ours.then(|| File::options().read(true).write(true).open(path).ok())?
}

/// A descriptor that the caller closes.
pub fn export(file: &File) -> io::Result<c_int> {
    Ok(file.try_clone()?.into_raw_fd())
}

/// The file behind a caller's descriptor. `start` gets its first bytes, if it has so many.
pub fn import(descriptor: c_int, start: &mut [u8]) -> io::Result<File> {
    // SAFETY: it touches no memory, fails for a number that is not open, and gives a new descriptor.
    let file = unsafe { owned(libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0))? };
    if file.read_exact_at(start, 0).is_err() {
        start.fill(0);
    }
    Ok(file)
}

/// # Safety
/// `result` is -1, or a descriptor that nothing else owns.
unsafe fn owned(result: c_int) -> io::Result<File> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the caller's promise.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}
