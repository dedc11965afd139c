//! Source text and paths, in the form that the compilers take.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::Result;
use crate::error::{host_room, refuse};

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// `text` without a byte-order mark, which NVRTC refuses, and with LF for CRLF, so that it has one
/// cache entry however it was checked out.
#[track_caller]
pub(super) fn source(call: &'static str, name: &Path, text: &[u8]) -> Result<CString> {
    let end = text.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    if let Some(at) = memchr::memchr(0, &text[..end]) {
        let name = name.display();
        refuse!(
            InvalidArgument,
            call,
            "{name} has a NUL at byte {at}, so it is UTF-16 or not text; save it as UTF-8"
        );
    }
    let text = text[..end].strip_prefix(BYTE_ORDER_MARK).unwrap_or(&text[..end]);
    let (mut clean, mut start) = (Vec::new(), 0);
    host_room(call, clean.try_reserve_exact(text.len() + 1))?;
    for at in memmem::find_iter(text, b"\r\n") {
        clean.extend_from_slice(&text[start..at]);
        start = at + 1;
    }
    clean.extend_from_slice(&text[start..]);
    // SAFETY: these are bytes of `text`, which has no NUL.
    Ok(unsafe { CString::from_vec_unchecked(clean) })
}

pub(super) fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// A path is any bytes on Unix, and UTF-8 elsewhere.
pub(super) fn path_of(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The bytes that `get` writes, given the call that says how many there are.
#[track_caller]
pub(super) fn fetch(
    call: &'static str,
    size: impl FnOnce(&mut usize) -> Result<()>,
    get: impl FnOnce(*mut u8) -> Result<()>,
) -> Result<Vec<u8>> {
    let (mut len, mut bytes) = (0, Vec::new());
    size(&mut len)?;
    if len > 0 {
        // nvJitLink does not count the NUL after a log.
        host_room(call, bytes.try_reserve_exact(len + 1))?;
        bytes.resize(len + 1, 0);
        get(bytes.as_mut_ptr())?;
        bytes.truncate(len);
    }
    Ok(bytes)
}

/// A log quotes the source, which need not be UTF-8.
pub(super) fn log(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').trim_end().to_owned()
}
