//! Gets NVRTC past headers on disk that start with a byte-order mark, which it refuses.
//!
//! A header in memory wins over a file when an `#include` spells its name. So a marked file is given
//! in memory under its real path, which keeps its neighbours and its messages right, and each way
//! of spelling it becomes a header that includes that one.

use std::fs;
use std::path::{Path, PathBuf};

use super::includes::{Includes, SearchPath};
use super::nvrtc::{CALL, File, Request};
use super::text::{self, BYTE_ORDER_MARK, bytes_of, path_of};
use crate::Result;
use crate::error::{c_string, refuse};

/// Whether a failed compile's log could be about a mark.
pub(super) fn are_suspected(log: &str) -> bool {
    log.lines().any(|line| line.contains("(1): error") && line.contains("unrecognized token"))
}

/// Each spelling that has been taken over, and the file that it stands for.
#[derive(Default)]
pub(super) struct StandIns(Vec<(PathBuf, PathBuf)>);

impl StandIns {
    /// Adds headers to `request` for the marked ones in `includes`, and says whether any was new.
    #[track_caller]
    pub fn add(
        &mut self,
        request: &mut Request,
        includes: &Includes,
        search: &SearchPath,
    ) -> Result<bool> {
        let before = request.headers.len();
        let has =
            |headers: &[File], name: &[u8]| headers.iter().any(|it| it.name.as_bytes() == name);
        for include in &includes.list {
            let written = bytes_of(&include.header);
            if has(&request.headers[..before], written) || !include.header.is_file() {
                continue;
            }
            let Some(real) = real_path(&include.header) else { continue };
            let Some(marked) = fs::read(&real).ok().filter(|it| it.starts_with(BYTE_ORDER_MARK))
            else {
                continue;
            };
            let mut add = |name: &[u8], text: &[u8]| -> Result<bool> {
                let is_new = !has(&request.headers, name);
                if is_new {
                    let text = text::source(CALL, &real, text)?;
                    request.headers.push(File { name: c_string(CALL, "a path", name)?, text });
                }
                Ok(is_new)
            };
            add(bytes_of(&real), &marked)?;
            let forward = [b"#include \"", bytes_of(&real), b"\"\n"].concat();
            let names = include.folders(search).filter_map(|folder| within(written, folder));
            for name in names.chain(include.header.is_absolute().then_some(written)) {
                if add(name, &forward)? {
                    self.0.push((path_of(name), real.clone()));
                }
            }
        }
        Ok(request.headers.len() > before)
    }

    /// Every file that a spelling could have meant. It fails if one is not the file that was given.
    #[track_caller]
    pub fn meanings(&self, includes: &Includes, search: &SearchPath) -> Result<Vec<PathBuf>> {
        let mut meanings = Vec::new();
        for (name, real) in &self.0 {
            for folder in includes.all_folders(search) {
                let path = folder.join(name);
                if path.is_file() && real_path(&path).is_some_and(|other| other != *real) {
                    let (real, path) = (real.display(), path.display());
                    refuse!(
                        InvalidArgument,
                        CALL,
                        "{real} starts with a byte-order mark, which NVRTC can't read, and can't be \
                         given without it since {path} goes by the same name; save it with no mark"
                    );
                }
                meanings.push(path);
            }
        }
        Ok(meanings)
    }
}

/// A link to the file itself is not followed, since its neighbours are those of the link.
fn real_path(file: &Path) -> Option<PathBuf> {
    Some(std::path::absolute(file).ok()?.parent()?.canonicalize().ok()?.join(file.file_name()?))
}

/// What follows `folder` in `path`, exactly as it was written.
fn within<'a>(path: &'a [u8], folder: &Path) -> Option<&'a [u8]> {
    let rest = path.strip_prefix(bytes_of(folder))?;
    let is_separator = |byte: &u8| std::path::is_separator(char::from(*byte));
    match bytes_of(folder).last() {
        Some(last) if !is_separator(last) => {
            rest.first().is_some_and(is_separator).then(|| &rest[1..])
        }
        _ => Some(rest),
    }
}
