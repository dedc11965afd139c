//! A library that has been opened and found fit for use.

use std::ffi::{CStr, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use super::description::ToolkitPart;
use super::error::Unfit;
use super::{Description, system};

pub(super) type Resolver = Box<dyn Fn(&CStr) -> *mut c_void + Send + Sync>;

/// The library in use.
pub struct Loaded {
    resolver: Resolver,
    path: Option<PathBuf>,
    origin: Origin,
    version: Option<u32>,
    library: &'static Description,
    /// Kept open for the library, which asks for it by name.
    _companion: Option<system::File>,
}

/// How a library was found, or looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Named by the library's environment variable, such as `CUDA_SYS_DRIVER`.
    Override,
    /// Already loaded by other code in the process.
    Process,
    /// Found by the system's loader, by its versioned name.
    System,
    /// In one of the folders that installers are known to use.
    KnownPlace,
    /// Given to [`Library::load_from`](crate::Library::load_from).
    Path,
    /// Given to [`Library::load_with`](crate::Library::load_with).
    Resolver,
}

// A resolver is only ever called through `&`, and nothing else here can change.
impl std::panic::RefUnwindSafe for Loaded {}

impl Loaded {
    /// The library's file, with links followed. A resolver has none.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// How the library was found.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// The version that the library gave at loading: 12040 for CUDA 12.4.
    pub fn version(&self) -> Option<u32> {
        self.version
    }

    pub(super) fn major(&self) -> Option<u32> {
        self.version.map(|version| version / 1000)
    }

    pub(super) fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        NonNull::new((self.resolver)(name)).or_else(|| {
            let old = (self.library.toolkit.as_ref()?.old_name)(name)?;
            NonNull::new((self.resolver)(CStr::from_bytes_with_nul(&old).ok()?))
        })
    }

    /// Takes `file` if it is fit to be `library`, and closes it if not.
    pub(super) fn from_file(
        library: &'static Description,
        file: system::File,
        origin: Origin,
    ) -> Result<Self, Unfit> {
        let Description { marks, title, .. } = library;
        let mark = marks.iter().map(|name| file.symbol(name)).find(|address| !address.is_null());
        let mark = mark.ok_or_else(|| {
            let name = marks[0].to_string_lossy();
            Unfit::Unusable(format!("it is not the {title}, as it does not export {name}"))
        })?;
        let path = file.path(mark);
        let resolver = Box::new(move |name: &CStr| file.symbol(name));
        let loaded = Self::from_resolver(library, resolver, origin)?;
        let companion = |part: &ToolkitPart| (part.companion)(path.as_ref()?, loaded.version?);
        Ok(Self { _companion: library.toolkit.as_ref().and_then(companion), path, ..loaded })
    }

    pub(super) fn from_resolver(
        library: &'static Description,
        resolver: Resolver,
        origin: Origin,
    ) -> Result<Self, Unfit> {
        let version = (library.version)(&resolver)?;
        match version {
            Some(version) if library.toolkit.is_some() && !(12000..14000).contains(&version) => {
                Err(Unfit::Major(version))
            }
            _ => Ok(Self { resolver, path: None, origin, version, library, _companion: None }),
        }
    }
}

/// Shows 12040 as `12.4`.
pub(super) struct Version(pub u32);

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 1000, self.0 % 1000 / 10)
    }
}

/// The file and the version, such as `/usr/lib64/libcuda.so.580.65.06 (CUDA 13.0)`.
impl fmt::Display for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.path {
            Some(path) => path.display().fmt(f)?,
            None => self.origin.fmt(f)?,
        }
        match self.version {
            Some(version) => write!(f, " (CUDA {})", Version(version)),
            None => f.write_str(" (version unknown)"),
        }
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Loaded")
            .field("path", &self.path)
            .field("origin", &self.origin)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Override => "an override in the environment",
            Self::Process => "a copy in the process",
            Self::System => "the system loader",
            Self::KnownPlace => "a known place",
            Self::Path => "a path from the program",
            Self::Resolver => "a resolver from the program",
        })
    }
}
