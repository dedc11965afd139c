//! The order in which a library is looked for.

use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use super::error::{Attempt, Cause, Unfit};
use super::loaded::Resolver;
use super::{Library, LoadError, Loaded, Origin, places, system};

pub(super) fn search(library: Library) -> Result<Loaded, LoadError> {
    if let Some(path) = env::var_os(library.variable()).filter(|path| !path.is_empty()) {
        return named(library, path.as_ref(), Origin::Override);
    }
    let names = system::names(library);
    let mut attempts = Vec::new();
    let mut attempt = |path: &Path, origin| {
        let failed = |unfit| attempts.push(Attempt { path: path.into(), origin, unfit });
        open(library, path, origin).map_err(failed).ok()
    };
    for origin in [Origin::Process, Origin::System] {
        if let Some(found) = names.iter().find_map(|name| attempt(name.as_ref(), origin)) {
            return Ok(found);
        }
    }
    for folder in places::folders(library) {
        for name in names {
            if let Some(found) = attempt(&folder.join(name), Origin::KnownPlace) {
                return Ok(found);
            }
        }
    }
    Err(LoadError::new(library, Cause::Search(attempts)))
}

/// Opens the one file that the environment or the program chose.
pub(super) fn named(library: Library, path: &Path, origin: Origin) -> Result<Loaded, LoadError> {
    // Given a bare name, the system would search for it and might find another file.
    let path = path::absolute(path).unwrap_or_else(|_| path.into());
    open(library, &path, origin)
        .map_err(|unfit| LoadError::new(library, Cause::Chosen(Attempt { path, origin, unfit })))
}

pub(super) fn resolver(library: Library, resolver: Resolver) -> Result<Loaded, LoadError> {
    let (path, origin) = (PathBuf::new(), Origin::Resolver);
    Loaded::from_resolver(library, resolver, origin)
        .map_err(|unfit| LoadError::new(library, Cause::Chosen(Attempt { path, origin, unfit })))
}

fn open(library: Library, path: &Path, origin: Origin) -> Result<Loaded, Unfit> {
    let file = match origin {
        Origin::Process => system::File::in_process(path).ok_or_else(|| "not loaded".into()),
        Origin::System => system::File::by_name(path),
        _ => ensure_file(path).and_then(|()| system::File::at(path)),
    };
    Loaded::from_file(library, file.map_err(Unfit::Unusable)?, origin)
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
