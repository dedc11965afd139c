//! Which headers a compile read, and where it looked for them.
//!
//! NVRTC has no call for this. Its front end lists them when asked, at no cost that can be
//! measured. That option is not documented, so a list that does not look as expected is not used.

use std::collections::HashSet;
use std::ffi::CString;
use std::fs;
use std::path::{Path, PathBuf};

use super::spelling;
use super::text::{bytes_of, path_of};

/// NVRTC includes these itself: one before the source, and one after it.
const FIRST: &[u8] = b"__nv_nvrtc_builtin_header.h";
const LAST: &[u8] = b"__nv_name_map";

/// The options that make NVRTC write the list to `file`. Diagnostics still go to the log.
pub(super) fn options(file: &Path) -> Vec<CString> {
    let output =
        CString::new([b"-Xcudafe=--error_output=", bytes_of(&spelling::path(file))].concat());
    output.map_or(Vec::new(), |output| vec![output, c"-Xcudafe=-H".into()])
}

/// Where NVRTC looks for a header.
pub(super) struct SearchPath {
    /// Tried first for what the source includes: its own folder, and the current one for a
    /// pre-include.
    pub of_source: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

/// An `#include` that was reached, even if a guard then made it empty.
pub(super) struct Include {
    /// The folder that the header was found in, then its name as it was written.
    pub header: PathBuf,
    /// The folder of the header that has the `#include`. None for the source.
    from: Option<PathBuf>,
}

#[derive(Default)]
pub(super) struct Includes {
    pub list: Vec<Include>,
    /// False if the compile stopped early, or the list could not be written.
    pub is_whole: bool,
}

pub(super) fn folder_of(file: &Path) -> PathBuf {
    file.parent().unwrap_or(file).to_owned()
}

impl Includes {
    pub fn read(file: &Path) -> Self {
        Self::parse(&fs::read(file).unwrap_or_default())
    }

    /// A line is a path, after a space for each header that is open.
    fn parse(text: &[u8]) -> Self {
        let lines =
            text.split(|byte| *byte == b'\n').map(|it| it.strip_suffix(b"\r").unwrap_or(it));
        let (mut includes, mut open, mut seen) = (Self::default(), Vec::new(), HashSet::new());
        for line in lines.filter(|line| !line.is_empty()) {
            let depth = line.iter().take_while(|byte| **byte == b' ').count();
            if depth > open.len() {
                return Self::default();
            }
            open.truncate(depth);
            let (header, from) = (&line[depth..], open.last().copied());
            open.push(header);
            includes.is_whole = line == LAST;
            let folder =
                from.map(|it: &[u8]| &it[..memchr::memrchr2(b'/', b'\\', it).unwrap_or(0)]);
            if ![FIRST, LAST].contains(&header) && seen.insert((header, folder)) {
                let from = from.map(|from| folder_of(&path_of(from)));
                includes.list.push(Include { header: path_of(header), from });
            }
        }
        includes
    }

    /// Every folder in which a name could have been looked up.
    pub fn all_folders(&self, search: &SearchPath) -> Vec<PathBuf> {
        let own = self.list.iter().map(|include| folder_of(&include.header));
        let mut seen = HashSet::new();
        let all = search.of_source.iter().chain(&search.folders).cloned().chain(own);
        all.filter(|folder| seen.insert(folder.clone())).collect()
    }
}

impl Include {
    /// The folders that may have been tried, in order.
    pub fn folders<'a>(
        &'a self,
        search: &'a SearchPath,
    ) -> impl Iterator<Item = &'a PathBuf> + Clone {
        let first = self.from.as_ref().map_or(&search.of_source[..], std::slice::from_ref);
        first.iter().chain(&search.folders)
    }

    /// The files that would have been read instead, had they been there. The list does not say how
    /// the name was written, so this covers each way in which it could have been.
    pub fn rivals(&self, search: &SearchPath) -> Vec<PathBuf> {
        let (folders, mut rivals) = (self.folders(search), Vec::new());
        for (index, folder) in folders.clone().enumerate() {
            if let Ok(name) = self.header.strip_prefix(folder) {
                rivals.extend(folders.clone().take(index).map(|earlier| earlier.join(name)));
            }
        }
        rivals
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "__nv_nvrtc_builtin_header.h\n/b/x/a.h\n /b/c.h\n /b/c.h\n__nv_name_map\n";

    #[test]
    fn rivals_are_in_the_includers_folder_and_earlier_on_the_path() {
        let search = SearchPath {
            of_source: vec!["src".into()],
            folders: ["/a", "/b", "/c"].map(Into::into).into(),
        };
        let includes = Includes::parse(LIST.as_bytes());
        let rivals: Vec<_> = includes.list.iter().flat_map(|it| it.rivals(&search)).collect();
        assert_eq!(rivals, ["src/x/a.h", "/a/x/a.h", "/b/x/c.h", "/a/c.h"].map(PathBuf::from));
    }

    #[test]
    fn list_that_is_cut_anywhere_is_not_whole() {
        assert!(Includes::parse(LIST.as_bytes()).is_whole);
        for end in 0..LIST.len() - 1 {
            assert!(!Includes::parse(&LIST.as_bytes()[..end]).is_whole, "{end}");
        }
    }
}
