//! The order in which a library is looked for.

use std::path::{self, Path, PathBuf};
use std::{fs, io, iter};

use super::error::{Attempt, Cause, Unfit};
use super::loaded::Resolver;
use super::{Description, Library, LoadError, Loaded, Origin, renamed, system, trusted_variable};

/// Which major version of a toolkit's library a search is for.
#[derive(Clone, Copy)]
pub(super) enum Major {
    /// Any, but this one if there is a choice and the driver can run it.
    Preferably(Option<u32>),
    Only(u32),
}

pub(super) fn search(library: &'static Description, major: Major) -> Result<Loaded, LoadError> {
    let (only, preferred) = match major {
        Major::Only(major) => (Some(major), Some(major)),
        Major::Preferably(major) => (None, major),
    };
    let mut search = Search { library, only, attempts: Vec::new() };
    if let Some(path) = trusted_variable(library.variable) {
        return search.named(path.as_ref(), Origin::Override);
    }
    let toolkit = library.toolkit.as_ref().filter(|_| only.is_none());
    let preferred = toolkit.and_then(|part| (part.suitable)()).or(preferred);
    let is_preferred = |name: &&str| preferred.is_none_or(|it| name.contains(&it.to_string()));
    let (first, mut second): (Vec<_>, Vec<_>) =
        library.names.iter().copied().partition(is_preferred);
    second.retain(|_| only.is_none());

    let found = search.in_process(&[&first[..], &second].concat(), preferred);
    let found = found.or_else(|| search.installed(&first)).or_else(|| search.installed(&second));
    found.ok_or_else(|| LoadError::new(library, Cause::Search { attempts: search.attempts, only }))
}

/// 12 if the driver is older than 13, since it runs only what is of its own major version or older.
/// A driver that is not yet in use is closed again, so the program can still choose another.
pub(super) fn major_for_driver() -> Option<u32> {
    let major = match Library::Driver.loaded() {
        Some(driver) => driver.major(),
        None => search(Library::Driver.description(), Major::Preferably(None))
            .ok()
            .and_then(|it| it.major()),
    };
    major.is_some_and(|major| major < 13).then_some(12)
}

/// Opens the one file that the program chose.
pub(super) fn named(
    library: &'static Description,
    path: &Path,
    origin: Origin,
) -> Result<Loaded, LoadError> {
    Search { library, only: None, attempts: Vec::new() }.named(path, origin)
}

/// The file that the override names, and that of a copy in the process.
pub(super) fn claimed_files(
    library: &'static Description,
) -> impl Iterator<Item = (PathBuf, Origin)> {
    let named = trusted_variable(library.variable).map(|path| (path.into(), Origin::Override));
    let mut search = Search { library, only: None, attempts: Vec::new() };
    let copy = search.in_process(library.names, None);
    named.into_iter().chain(copy.and_then(|copy| Some((copy.path()?.into(), Origin::Process))))
}

struct Search {
    library: &'static Description,
    /// The one major version that will do.
    only: Option<u32>,
    attempts: Vec<Attempt>,
}

impl Search {
    fn named(&self, path: &Path, origin: Origin) -> Result<Loaded, LoadError> {
        // Given a bare name, the system would search for it and might find another file.
        let path = path::absolute(path).unwrap_or_else(|_| path.into());
        self.open(&path, origin).map_err(|unfit| {
            LoadError::new(self.library, Cause::Chosen(Attempt { path, origin, unfit }))
        })
    }

    /// A copy that other code has loaded, under its own name or another.
    fn in_process(&mut self, names: &[&str], preferred: Option<u32>) -> Option<Loaded> {
        let (mut other, library) = (None, self.library);
        // Looking for these reads every library's symbols, so it waits until the names have failed.
        let renamed = iter::once_with(|| renamed::copies(library)).flatten();
        for path in names.iter().map(PathBuf::from).chain(renamed) {
            match self.attempt(&path, Origin::Process) {
                Some(found) if preferred.is_none() || found.major() == preferred => {
                    return Some(found);
                }
                found => other = other.or(found),
            }
        }
        other
    }

    fn installed(&mut self, names: &[&str]) -> Option<Loaded> {
        names.iter().find_map(|name| self.attempt(name.as_ref(), Origin::System)).or_else(|| {
            let folders = (self.library.folders)();
            let mut paths = folders.iter().flat_map(|it| names.iter().map(|name| it.join(name)));
            paths.find_map(|path| self.attempt(&path, Origin::KnownPlace))
        })
    }

    fn attempt(&mut self, path: &Path, origin: Origin) -> Option<Loaded> {
        let opened = self.open(path, origin);
        opened
            .map_err(|unfit| self.attempts.push(Attempt { path: path.into(), origin, unfit }))
            .ok()
    }

    fn open(&self, path: &Path, origin: Origin) -> Result<Loaded, Unfit> {
        let file = match origin {
            Origin::Process => system::File::in_process(path).ok_or_else(|| "not loaded".into()),
            Origin::System => system::File::by_name(path),
            _ => ensure_file(path).and_then(|()| system::File::at(path)),
        };
        let found = Loaded::from_file(self.library, file.map_err(Unfit::Unusable)?, origin)?;
        match self.only {
            Some(wanted) if found.major() != Some(wanted) => Err(Unfit::NotAskedFor(wanted)),
            _ => Ok(found),
        }
    }
}

pub(super) fn resolver(
    library: &'static Description,
    resolver: Resolver,
) -> Result<Loaded, LoadError> {
    let (path, origin) = (PathBuf::new(), Origin::Resolver);
    Loaded::from_resolver(library, resolver, origin)
        .map_err(|unfit| LoadError::new(library, Cause::Chosen(Attempt { path, origin, unfit })))
}

fn ensure_file(path: &Path) -> Result<(), String> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(()),
        Ok(found) if found.is_dir() => Err("it is a folder, not the library's file".into()),
        Ok(_) => Err("it is not a regular file".into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err("no such file".into()),
        Err(error) => Err(error.to_string()),
    }
}

/// The system's own words, which libloading keeps in the error's source.
pub(super) fn describe(error: libloading::Error) -> String {
    std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
}
