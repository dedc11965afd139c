//! Why a library or a symbol could not be used, and what to do about it.

use std::ffi::{CStr, CString, c_uint};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loaded::Version;
use super::{Library, Loaded, Origin};

/// Why a library could not be loaded, or a call could not be made.
#[derive(Clone)]
pub struct LoadError(Arc<(Library, Cause)>);

/// The sort of a [`LoadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// The search found no library that can be used.
    NotFound,
    /// All that was found is the toolkit's link stub.
    Stub,
    /// The file named by the environment, or given to [`Library::load_from`], can't be used.
    BadOverride,
    /// The library does not export the symbol, usually because it is older.
    MissingSymbol,
    /// The function is for another major version of the runtime, or the runtime is not 12 or 13.
    WrongMajor,
    /// Another library is in use.
    AlreadyLoaded,
}

/// One place that was tried, and why it failed.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub(super) path: PathBuf,
    pub(super) origin: Origin,
    pub(super) unfit: Unfit,
}

#[derive(Clone, Debug)]
pub(super) enum Unfit {
    Unusable(String),
    Stub,
    /// A runtime of this version.
    Major(u32),
}

pub(super) enum Cause {
    Search(Vec<Attempt>),
    /// The environment or the program chose the library.
    Chosen(Attempt),
    Missing {
        symbol: CString,
        loaded: &'static Loaded,
    },
    NeedsMajor {
        symbol: &'static CStr,
        major: u32,
        loaded: &'static Loaded,
    },
    InUse(&'static Loaded),
}

impl LoadError {
    pub(super) fn new(library: Library, cause: Cause) -> Self {
        Self(Arc::new((library, cause)))
    }

    /// The sort of failure.
    pub fn kind(&self) -> LoadErrorKind {
        let found = self.attempts().iter().find_map(|attempt| match attempt.unfit {
            Unfit::Unusable(_) => None,
            Unfit::Stub => Some(LoadErrorKind::Stub),
            Unfit::Major(_) => Some(LoadErrorKind::WrongMajor),
        });
        found.unwrap_or(match self.0.1 {
            Cause::Search(_) => LoadErrorKind::NotFound,
            Cause::Chosen(_) => LoadErrorKind::BadOverride,
            Cause::Missing { .. } => LoadErrorKind::MissingSymbol,
            Cause::NeedsMajor { .. } => LoadErrorKind::WrongMajor,
            Cause::InUse(_) => LoadErrorKind::AlreadyLoaded,
        })
    }

    /// The status that calls return, which is the same number in both APIs: 34 for a stub, 302 for
    /// a missing symbol or the wrong major version, and otherwise 303.
    pub fn code(&self) -> c_uint {
        self.kind().code()
    }

    /// Each place that was tried, in order. It is empty unless loading failed.
    pub fn attempts(&self) -> &[Attempt] {
        match &self.0.1 {
            Cause::Search(attempts) => attempts,
            Cause::Chosen(attempt) => std::slice::from_ref(attempt),
            _ => &[],
        }
    }
}

impl LoadErrorKind {
    pub(super) fn code(self) -> c_uint {
        use crate::driver::*;
        match self {
            Self::Stub => CUDA_ERROR_STUB_LIBRARY.0,
            Self::MissingSymbol | Self::WrongMajor => CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND.0,
            _ => CUDA_ERROR_SHARED_OBJECT_INIT_FAILED.0,
        }
    }
}

impl Attempt {
    /// The file, or the bare name that the system was asked for. It is empty for a resolver.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The step of the search.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// Why it failed.
    pub fn reason(&self) -> String {
        match &self.unfit {
            Unfit::Unusable(reason) => reason.clone(),
            Unfit::Stub => "it is a stub, which is only for linking".into(),
            Unfit::Major(version) => format!("it is CUDA {}, not 12 or 13", Version(*version)),
        }
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({}): {}", self.path.display(), self.origin, self.reason())
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (library, cause) = &*self.0;
        let variable = library.variable();
        match cause {
            Cause::Search(attempts) => {
                match self.kind() {
                    LoadErrorKind::Stub => write!(f, "only a link stub of the {library} was found"),
                    _ => write!(f, "no usable {library} was found"),
                }?;
                let remedy = match library {
                    Library::Driver => "the NVIDIA driver (in a container, pass the GPU through)",
                    Library::Runtime => "CUDA 12 or 13 (`pip install nvidia-cuda-runtime` will do)",
                };
                write!(f, "; install {remedy}, or set {variable} to the library's path. Tried:")?;
                attempts.iter().try_for_each(|attempt| write!(f, "\n  {attempt}"))
            }
            Cause::Chosen(attempt) => {
                let (path, reason) = (attempt.path.display(), attempt.reason());
                match attempt.origin {
                    Origin::Override => write!(
                        f,
                        "{variable} names {path}, which cannot be used: {reason}; \
                         set it to the file of a {library}, or unset it"
                    ),
                    Origin::Resolver => write!(f, "the resolver is no usable {library}: {reason}"),
                    _ => write!(f, "{path} cannot be used as the {library}: {reason}"),
                }
            }
            Cause::Missing { symbol, loaded } => write!(
                f,
                "the {library} from {loaded} does not export {}; use a newer one, or avoid this call",
                symbol.to_string_lossy()
            ),
            Cause::NeedsMajor { symbol, major, loaded } => write!(
                f,
                "this form of {} is for CUDA {major}, and the {library} is from {loaded}; \
                 use `runtime::v12` or `runtime::v13` to match, or set {variable} to a libcudart {major}",
                symbol.to_string_lossy()
            ),
            Cause::InUse(loaded) => write!(
                f,
                "the {library} from {loaded} is already in use; choose another before the first call"
            ),
        }
    }
}

/// The message, since `unwrap` and `?` in `main` show this form.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for LoadError {}
