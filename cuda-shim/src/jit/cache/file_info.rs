//! What stable Rust does not tell of a file on Windows: which file it is, and when it was last
//! changed or renamed.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, RawHandle};
use std::path::Path;

const FILE_READ_ATTRIBUTES: u32 = 0x80;
/// Without it, a folder can't be opened.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const FILE_FLAG_OPEN_REPARSE_POINT: u32 = 0x0020_0000;
const FILE_BASIC_INFO: i32 = 0;
const FILE_ID_INFO: i32 = 18;
/// Windows counts in 100 ns from 1601.
const UNIX_EPOCH_IN_TICKS: u64 = 116_444_736_000_000_000;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetFileInformationByHandleEx(file: RawHandle, class: i32, out: *mut u64, size: u32) -> i32;
}

/// The times are in nanoseconds from 1970, and are from one moment, so that they can be compared.
pub(super) struct FileInfo {
    /// It and `id` are zero on a file system that gives none.
    pub volume: u64,
    pub id: u64,
    pub changed: u64,
    pub modified: u64,
}

/// For a link, it describes the link itself.
pub(super) fn of(path: &Path, is_link: bool) -> io::Result<FileInfo> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | if is_link { FILE_FLAG_OPEN_REPARSE_POINT } else { 0 };
    let file = File::options().access_mode(FILE_READ_ATTRIBUTES).custom_flags(flags).open(path)?;
    let [_created, _read, written, changed, _attributes] = query(&file, FILE_BASIC_INFO)?;
    let [volume, low, high] = query(&file, FILE_ID_INFO).unwrap_or_default();
    let time = |ticks: u64| ticks.saturating_sub(UNIX_EPOCH_IN_TICKS).saturating_mul(100);
    Ok(FileInfo {
        volume,
        id: low ^ high.rotate_left(32),
        changed: time(changed),
        modified: time(written),
    })
}

fn query<const WORDS: usize>(file: &File, class: i32) -> io::Result<[u64; WORDS]> {
    let (mut info, size) = ([0; WORDS], size_of::<[u64; WORDS]>() as u32);
    // SAFETY: the handle is open, and the call writes no more than `size` bytes, which `info` has.
    match unsafe {
        GetFileInformationByHandleEx(file.as_raw_handle(), class, info.as_mut_ptr(), size)
    } {
        0 => Err(io::Error::last_os_error()),
        _ => Ok(info),
    }
}
