//! Why a library or a symbol could not be used, and what to do about it.

use std::ffi::{CStr, CString, c_uint};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::environment::is_privileged;
use super::loaded::Version;
use super::{Description, Loaded, Origin};

/// What comes between a failed search's message and its list of places.
const TRIED: &str = ". Tried:";

/// Why a library could not be loaded, or a call could not be made.
#[derive(Clone)]
pub struct LoadError(Arc<(&'static Description, Cause)>);

/// The sort of a [`LoadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// The search found no library that can be used.
    NotFound,
    /// All that was found is the toolkit's link stub.
    Stub,
    /// The file named by the environment, or given to [`load_from`](crate::Library::load_from), can't be used.
    BadOverride,
    /// The library does not export the symbol, usually because it is older.
    MissingSymbol,
    /// The function is for another major version of the runtime, or a library is not 12 or 13.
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
    /// A library of this version.
    Major(u32),
    /// A library other than this major version, which the program asked for.
    NotAskedFor(u32),
}

pub(super) enum Cause {
    Search {
        attempts: Vec<Attempt>,
        /// The major version that the program asked for.
        only: Option<u32>,
    },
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
    /// The program asked for a major version, and another is in use.
    OtherMajorInUse {
        major: u32,
        loaded: &'static Loaded,
    },
    NoSuchMajor(u32),
}

impl LoadError {
    pub(super) fn new(library: &'static Description, cause: Cause) -> Self {
        Self(Arc::new((library, cause)))
    }

    /// The sort of failure.
    pub fn kind(&self) -> LoadErrorKind {
        let found = self.attempts().iter().find_map(|attempt| match attempt.unfit {
            Unfit::Unusable(_) => None,
            Unfit::Stub => Some(LoadErrorKind::Stub),
            Unfit::Major(_) | Unfit::NotAskedFor(_) => Some(LoadErrorKind::WrongMajor),
        });
        found.unwrap_or(match self.0.1 {
            Cause::Search { .. } => LoadErrorKind::NotFound,
            Cause::Chosen(_) => LoadErrorKind::BadOverride,
            Cause::Missing { .. } => LoadErrorKind::MissingSymbol,
            Cause::NeedsMajor { .. } | Cause::OtherMajorInUse { .. } | Cause::NoSuchMajor(_) => {
                LoadErrorKind::WrongMajor
            }
            Cause::InUse(_) => LoadErrorKind::AlreadyLoaded,
        })
    }

    /// The status that calls return, which is the same number in every API: 34 for a stub, 302 for
    /// a missing symbol or the wrong major version, and otherwise 303.
    pub fn code(&self) -> c_uint {
        self.kind().code()
    }

    /// Each place that was tried, in order. It is empty unless loading failed.
    pub fn attempts(&self) -> &[Attempt] {
        match &self.0.1 {
            Cause::Search { attempts, .. } => attempts,
            Cause::Chosen(attempt) => std::slice::from_ref(attempt),
            _ => &[],
        }
    }

    /// The message without the list of places. It is for this project's crates, and is not API.
    #[doc(hidden)]
    pub fn summary(&self) -> String {
        self.to_string().split(TRIED).next().unwrap_or_default().into()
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
            Unfit::NotAskedFor(major) => {
                format!("the program asked for CUDA {major}, and it is not")
            }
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
        let (description, cause) = &*self.0;
        let Description { title: library, variable, .. } = description;
        match cause {
            Cause::Search { attempts, only } => {
                match (self.kind(), only) {
                    (LoadErrorKind::Stub, _) => {
                        write!(f, "only a link stub of the {library} was found")
                    }
                    (_, Some(major)) => write!(f, "no usable {library} {major} was found"),
                    _ => write!(f, "no usable {library} was found"),
                }?;
                let remedy = match &description.toolkit {
                    None => "the NVIDIA driver (in a container, pass the GPU through)".into(),
                    Some(part) => {
                        let (major, suffix) = match only {
                            Some(12) => ("12", "-cu12"),
                            Some(_) => ("13", ""),
                            None => ("12 or 13", ""),
                        };
                        format!("CUDA {major} (`pip install {}{suffix}` will do)", part.wheel)
                    }
                };
                if is_privileged() {
                    write!(
                        f,
                        "; install {remedy} where the system finds it, since a privileged \
                         process ignores {variable} and every search path{TRIED}"
                    )?;
                } else {
                    write!(
                        f,
                        "; install {remedy}, or set {variable} to the library's path{TRIED}"
                    )?;
                }
                attempts.iter().try_for_each(|attempt| write!(f, "\n  {attempt}"))
            }
            Cause::Chosen(attempt) => {
                let (path, reason) = (attempt.path.display(), attempt.reason());
                match attempt.origin {
                    Origin::Override => write!(
                        f,
                        "{variable} names {path}, which cannot be used: {reason}; \
                         set it to the file of the {library}, or unset it"
                    ),
                    Origin::Resolver => write!(f, "the resolver is no usable {library}: {reason}"),
                    _ => write!(f, "{path} cannot be used as the {library}: {reason}"),
                }
            }
            Cause::Missing { symbol, loaded } => {
                let symbol = symbol.to_string_lossy();
                write!(f, "the {library} from {loaded} does not export {symbol}; ")?;
                match since(description, &symbol) {
                    Some(since) if loaded.version() < Some(since) => write!(
                        f,
                        "it needs CUDA {}, so use a newer one, or avoid this call",
                        Version(since)
                    ),
                    Some(since) => write!(
                        f,
                        "it came with CUDA {}, so use a library that has it, or avoid this call",
                        Version(since)
                    ),
                    None => f.write_str("check the name, use a newer one, or avoid this call"),
                }
            }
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
            Cause::OtherMajorInUse { major, loaded } => write!(
                f,
                "the {library} from {loaded} is already in use; ask for {major} before the first call"
            ),
            Cause::NoSuchMajor(major) => {
                write!(f, "{library} {major} was asked for; the major versions are 12 and 13")
            }
        }
    }
}

/// The CUDA version that brought `symbol`, if a header declares it.
fn since(library: &Description, symbol: &str) -> Option<u32> {
    library
        .since
        .lines()
        .find_map(|line| line.strip_prefix(symbol)?.strip_prefix(' ')?.parse().ok())
}

/// The message, since `unwrap` and `?` in `main` show this form.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for LoadError {}
