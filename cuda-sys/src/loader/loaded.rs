//! A library that has been opened and found fit for use.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::ptr::NonNull;
use std::{fmt, fs, mem};

use super::error::Unfit;
use super::{Library, LoadErrorKind, system};

pub(super) type Resolver = Box<dyn Fn(&CStr) -> *mut c_void + Send + Sync>;

/// The library in use.
pub struct Loaded {
    resolver: Resolver,
    path: Option<PathBuf>,
    origin: Origin,
    version: Option<u32>,
}

/// How a library was found, or looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// Named by `CUDA_SYS_DRIVER` or `CUDA_SYS_RUNTIME`.
    Override,
    /// Already loaded by other code in the process.
    Process,
    /// Found by the system's loader, by its versioned name.
    System,
    /// In one of the folders that installers are known to use.
    KnownPlace,
    /// Given to [`Library::load_from`].
    Path,
    /// Given to [`Library::load_with`].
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

    /// What `cuDriverGetVersion` or `cudaRuntimeGetVersion` said at loading: 12040 for CUDA 12.4.
    pub fn version(&self) -> Option<u32> {
        self.version
    }

    pub(super) fn major(&self) -> Option<u32> {
        self.version.map(|version| version / 1000)
    }

    pub(super) fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        NonNull::new((self.resolver)(name))
    }

    /// Takes `file` if it is fit to be `library`, and closes it if not.
    pub(super) fn from_file(
        library: Library,
        file: system::File,
        origin: Origin,
    ) -> Result<Self, Unfit> {
        let marks: &[&CStr] = match library {
            Library::Driver => &[c"cuDriverGetVersion", c"cuInit"],
            Library::Runtime => &[c"cudaRuntimeGetVersion"],
        };
        let mark = marks.iter().map(|name| file.symbol(name)).find(|address| !address.is_null());
        let mark = mark.ok_or_else(|| {
            let name = marks[0].to_string_lossy();
            Unfit::Unusable(format!("it is not the {library}, as it does not export {name}"))
        })?;
        let path = file.path(mark).map(|path| fs::canonicalize(&path).unwrap_or(path));
        let resolver = Box::new(move |name: &CStr| file.symbol(name));
        Ok(Self { path, ..Self::from_resolver(library, resolver, origin)? })
    }

    pub(super) fn from_resolver(
        library: Library,
        resolver: Resolver,
        origin: Origin,
    ) -> Result<Self, Unfit> {
        let version = version(library, &resolver)?;
        match version {
            Some(version) if library == Library::Runtime && !(12000..14000).contains(&version) => {
                Err(Unfit::Major(version))
            }
            _ => Ok(Self { resolver, path: None, origin, version }),
        }
    }
}

/// Asks for the version, which needs no `cuInit`. A link stub gives itself away by its answer.
fn version(library: Library, resolver: &Resolver) -> Result<Option<u32>, Unfit> {
    type GetVersion = unsafe extern "C" fn(*mut c_int) -> c_uint;
    let address = resolver(match library {
        Library::Driver => c"cuDriverGetVersion",
        Library::Runtime => c"cudaRuntimeGetVersion",
    });
    if address.is_null() {
        return Ok(None);
    }
    let mut version = 0;
    // SAFETY: both symbols have this signature, and write one `int`.
    match unsafe { mem::transmute::<*mut c_void, GetVersion>(address)(&mut version) } {
        0 => Ok(u32::try_from(version).ok().filter(|version| *version > 0)),
        code if code == LoadErrorKind::Stub.code() => Err(Unfit::Stub),
        _ => Ok(None),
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
