//! Paths as NVRTC can open them.
//!
//! On Windows it reads a path in the ANSI code page, and refuses a source whose name is not ASCII.
//! So there each part that is not ASCII goes by its short (8.3) name. Nor can it follow a `/` in a
//! path that starts with `\\?\`, as those from `canonicalize` do, so that prefix is dropped.

use std::borrow::Cow;
use std::ffi::CString;
use std::path::Path;

use super::nvrtc::File;
use super::text::bytes_of;

/// Why NVRTC would pass over `folder`, if it would.
pub(super) fn obstacle(folder: &Path) -> Option<String> {
    (cfg!(windows) && !bytes_of(&path(folder)).is_ascii() && folder.exists()).then(|| {
        format!(
            "NVRTC for Windows can't open {}, which is not ASCII and has no short (8.3) name; move \
             it, or give it one with `fsutil file setshortname`",
            folder.display()
        )
    })
}

/// A part with no short name stays as it is.
pub(super) fn path(path: &Path) -> Cow<'_, Path> {
    #[cfg(windows)]
    if !bytes_of(path).is_ascii() || bytes_of(path).starts_with(br"\\?\") {
        return windows::shortened(path).into();
    }
    path.into()
}

/// An option that ends in `folder`, with that spelt as [`path`] does.
pub(super) fn option(option: &str, folder: &Path) -> Vec<u8> {
    let start = option.as_bytes().strip_suffix(bytes_of(folder)).expect("it was read from there");
    [start, bytes_of(&path(folder))].concat()
}

/// The name to give a source. It is not read, so only its folder has to be the real one.
pub(super) fn source(path: &Path) -> Cow<'_, Path> {
    let path = self::path(path);
    if !cfg!(windows) || bytes_of(&path).is_ascii() {
        return path;
    }
    let escaped = |byte: &u8| match byte.is_ascii() {
        true => char::from(*byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    Cow::Owned(bytes_of(&path).iter().map(escaped).collect::<String>().into())
}

/// Makes messages call `source` by the user's `name` for it.
pub(super) fn restore_name(source: &mut File, name: &Path) {
    if source.name.as_bytes() != bytes_of(name) {
        let line = format!("#line 1 \"{}\"\n", name.to_string_lossy().replace('\\', r"\\"));
        if let Ok(text) = CString::new([line.as_bytes(), source.text.as_bytes()].concat()) {
            source.text = text;
        }
    }
}

#[cfg(windows)]
mod windows {
    use std::ffi::{OsStr, OsString};
    use std::os::windows::ffi::{OsStrExt, OsStringExt};
    use std::path::{Component, Path, PathBuf, Prefix, PrefixComponent};

    const LONGEST_PATH: u32 = 32_768;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetShortPathNameW(long: *const u16, short: *mut u16, capacity: u32) -> u32;
    }

    pub fn shortened(path: &Path) -> PathBuf {
        let mut short = PathBuf::new();
        for part in path.components() {
            if let Component::Prefix(prefix) = part {
                short.push(plain(prefix));
                continue;
            }
            short.push(part);
            if let Some(name) = (!part.as_os_str().is_ascii()).then(|| short_name(&short)).flatten()
            {
                short.set_file_name(name);
            }
        }
        short
    }

    fn plain(prefix: PrefixComponent) -> OsString {
        match prefix.kind() {
            Prefix::VerbatimDisk(letter) => format!("{}:", char::from(letter)).into(),
            Prefix::VerbatimUNC(server, share) => {
                [r"\".as_ref(), server, share].join(r"\".as_ref() as &OsStr)
            }
            _ => prefix.as_os_str().into(),
        }
    }

    fn short_name(path: &Path) -> Option<OsString> {
        let long: Vec<_> = path.as_os_str().encode_wide().chain([0]).collect();
        let mut short = vec![0; LONGEST_PATH as usize];
        // SAFETY: `long` ends in a NUL, and `short` has the stated capacity.
        let length = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), LONGEST_PATH) };
        let short = PathBuf::from(OsString::from_wide(short.get(..length as usize)?));
        short.file_name().map(Into::into)
    }
}
