//! The files behind memory that is mapped twice or shared, and the names of other files.

use std::ffi::{CStr, c_int};
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::os::windows::{
    LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, Library,
};
use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle};
use windows_sys::Win32::Storage::FileSystem::GetFileInformationByHandle;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};

use super::processes::succeeded;

/// Whether `export` and `import` work.
pub const HAS_DESCRIPTORS: bool = false;

pub fn path(name: &CStr) -> PathBuf {
    name.to_string_lossy().into_owned().into()
}

/// What it imports is not looked for in the current folder.
///
/// # Safety
/// The library's initialisers are sound.
pub unsafe fn open_library(path: &Path) -> Result<Library, libloading::Error> {
    let folders = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
    // SAFETY: the caller's promise.
    unsafe { Library::load_with_flags(path, folders) }
}

/// A file of zeros, which goes with its last handle and view.
pub fn anonymous(len: usize) -> io::Result<File> {
    let file = tempfile::tempfile()?;
    file.set_len(len as u64).map(|()| file)
}

/// No other process has the file yet, so its position can be moved.
pub fn write_at(mut file: &File, offset: usize, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset as u64))?;
    file.write_all(bytes)
}

/// The pages go with the file.
pub fn discard(_: &File, _offset: usize, _len: usize) {}

/// A number that tells it from other files, in any process.
pub fn identity(file: &File) -> io::Result<u64> {
    let mut about = Default::default();
    // SAFETY: the handle is open, and one struct is written.
    succeeded(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut about) })?;
    Ok(u64::from(about.nFileIndexHigh) << 32 | u64::from(about.nFileIndexLow))
}

/// What another process gives to `open_in`.
pub fn number(file: &File) -> u64 {
    file.as_raw_handle() as u64
}

/// Copies a handle of `process`, which may by now be for something else.
pub fn open_in(process: u32, number: u64) -> Option<File> {
    // SAFETY: each handle is new, and is owned only if its call succeeded.
    unsafe {
        let (theirs, mut copy) = (OpenProcess(PROCESS_DUP_HANDLE, 0, process), ptr::null_mut());
        let _closed_later = (!theirs.is_null()).then(|| OwnedHandle::from_raw_handle(theirs))?;
        let (ours, same) = (GetCurrentProcess(), DUPLICATE_SAME_ACCESS);
        succeeded(DuplicateHandle(theirs, number as _, ours, &mut copy, 0, 0, same)).ok()?;
        Some(File::from_raw_handle(copy))
    }
}

pub fn export(_: &File) -> io::Result<c_int> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn import(_: c_int, _: &mut [u8]) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}
