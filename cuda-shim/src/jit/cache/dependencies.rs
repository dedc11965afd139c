//! Lists the files that a compile depended on: those that it read, and those whose absence it
//! relied on.
//!
//! They are read after NVRTC has read them. That gives the same bytes only if they have not changed
//! since the compile began, so a newer one keeps the result out of the cache.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use tempfile::NamedTempFile;

use super::Slot;
use super::files::{self, Found, Stamp, State, changed, unreadable};
use super::preprocessor::{self, Tested};
use super::route::Routes;
use crate::jit::includes::{Includes, SearchPath};
use crate::jit::nvrtc::Request;
use crate::jit::text::bytes_of;

pub(in crate::jit) struct Dependencies {
    /// Where NVRTC lists the headers.
    list: NamedTempFile,
    /// When the compile began, by the file system's own clock.
    start: Stamp,
    current_folder: Option<PathBuf>,
    routes: Routes,
    recorded: HashSet<OsString>,
    found: Vec<Found>,
    tested: HashSet<Tested>,
}

/// Windows takes `a/../b` for `b` whether or not there is an `a`.
fn as_resolved(path: &Path) -> Cow<'_, Path> {
    if !cfg!(windows) {
        return path.into();
    }
    let mut resolved = PathBuf::new();
    for part in path.components() {
        match (part, resolved.file_name()) {
            (Component::ParentDir, Some(_)) => _ = resolved.pop(),
            _ => resolved.push(part),
        }
    }
    resolved.into()
}

impl Dependencies {
    /// Call this before the compile begins.
    pub fn watch(slot: &Slot, search: &SearchPath) -> Result<Self, String> {
        let complain = |error| slot.folder.complaint(&error);
        let list = slot.folder.temporary().map_err(complain)?;
        let start = Stamp::of(list.path(), &list.as_file().metadata().map_err(complain)?);
        Ok(Self {
            start,
            list,
            current_folder: env::current_dir().ok(),
            routes: Routes::watch(start, search.of_source.iter().chain(&search.folders)),
            recorded: HashSet::new(),
            found: Vec::new(),
            tested: HashSet::new(),
        })
    }

    pub fn list(&self) -> &Path {
        self.list.path()
    }

    /// `others` are more paths that the result depends on.
    pub fn finish(
        mut self,
        request: &Request,
        includes: &Includes,
        search: &SearchPath,
        others: Vec<PathBuf>,
    ) -> Result<Vec<Found>, String> {
        if !includes.is_whole {
            return Err("NVRTC's list of the headers that it read is not whole".into());
        }
        // NVRTC trims such a name, so it looks in another folder than the one that would be watched.
        let is_padded = |folder: &&PathBuf| bytes_of(folder).trim_ascii() != bytes_of(folder);
        if let Some(folder) = search.folders.iter().find(is_padded) {
            return Err(format!("the include folder {folder:?} starts or ends with white space"));
        }
        for file in [&request.source].into_iter().chain(&request.headers) {
            self.scan(&file.name.to_string_lossy(), file.text.as_bytes())?;
        }
        for option in &request.options {
            let text = option.to_string_lossy().replacen("--define-macro", "-D", 1);
            let text = text.strip_prefix("-D").unwrap_or(&text).trim_start_matches('=');
            self.scan("an option", format!("#define {text}").as_bytes())?;
        }
        let in_memory: HashSet<_> =
            request.headers.iter().map(|file| file.name.as_bytes()).collect();
        for include in &includes.list {
            if self.record(&include.header)?.is_some()
                && !in_memory.contains(bytes_of(&include.header))
            {
                return Err(changed(&include.header));
            }
        }
        for path in includes.list.iter().flat_map(|include| include.rivals(search)).chain(others) {
            self.record(&path)?;
        }
        self.record_tested(includes, search)?;
        if env::current_dir().ok() != self.current_folder {
            return Err("the current folder changed during the compile".into());
        }
        Ok(self.found)
    }

    fn scan(&mut self, name: &str, text: &[u8]) -> Result<(), String> {
        self.tested.extend(preprocessor::scan(text).map_err(|what| format!("{name} uses {what}"))?);
        Ok(())
    }

    fn record_tested(&mut self, includes: &Includes, search: &SearchPath) -> Result<(), String> {
        let everywhere =
            if self.tested.is_empty() { Vec::new() } else { includes.all_folders(search) };
        for Tested { name, is_quoted } in std::mem::take(&mut self.tested) {
            for folder in if is_quoted { &everywhere } else { &search.folders } {
                // Nothing else would show that a header was there for the test, and has gone.
                if let Some(gap) = self.record(&folder.join(&name))?
                    && let Some(folder) = self.routes.may_have_lost(&gap)?
                {
                    let cause = changed(&folder);
                    return Err(format!("{cause}, and __has_include looked for {name:?} there"));
                }
            }
        }
        Ok(())
    }

    /// Notes what is at `path`. If nothing is, it notes and gives the first missing part, which
    /// stands for every path beneath it. That keeps a hit to about one lookup for each header.
    fn record(&mut self, path: &Path) -> Result<Option<PathBuf>, String> {
        let path = &*as_resolved(path);
        let gap = self.routes.first_gap(path)?;
        let path = gap.as_deref().unwrap_or(path);
        if self.recorded.insert(path.into()) {
            let state = if gap.is_some() { State::Missing } else { self.state_of(path)? };
            self.found.push(Found { path: path.into(), state });
        }
        Ok(gap)
    }

    fn state_of(&mut self, path: &Path) -> Result<State, String> {
        let about = fs::metadata(path).map_err(unreadable(path))?;
        if about.is_dir() {
            return Ok(State::Folder);
        }
        if !about.is_file() {
            return Err(format!("{} is not a regular file", path.display()));
        }
        let (text, hash, stamp) = files::read(path).map_err(unreadable(path))?;
        if !stamp.is_before(self.start) {
            return Err(changed(path));
        }
        self.scan(&path.to_string_lossy(), &text)?;
        Ok(State::File { hash, stamp })
    }
}
