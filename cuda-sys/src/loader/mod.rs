//! Which library is in use, and why a call could not be made.
//!
//! No lock is held while a library loads. Threads that make their first call at once each search,
//! the system counts their handles, and the first to finish decides for all.

mod description;
#[cfg(target_os = "linux")]
mod elf;
mod environment;
mod error;
#[cfg(unix)]
mod fork_gate;
mod loaded;
#[cfg(target_os = "linux")]
mod mapped;
mod places;
mod renamed;
mod search;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod version;

use std::cell::Cell;
use std::ffi::{CStr, c_uint, c_void};
use std::fmt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

pub(crate) use self::description::Description;
pub use self::environment::{is_privileged, trusted_variable};
use self::error::Cause;
pub use self::error::{Attempt, LoadError, LoadErrorKind};
pub use self::loaded::{Loaded, Origin};
pub use self::places::{toolkit_folders, wheel_folders};
use self::search::Major;
use crate::lasting::Lasting;

/// One of the libraries that the bindings call.
///
/// A process uses one copy of each, chosen by the first load that succeeds, and never unloads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Library {
    /// `libcuda.so.1` or `nvcuda.dll`, which comes with the NVIDIA driver.
    Driver,
    /// libcudart 13 or 12, which comes with the CUDA toolkit.
    Runtime,
    /// libnvrtc 13 or 12, the toolkit's compiler of CUDA C++, with its builtins.
    Nvrtc,
    /// libnvJitLink 13 or 12, the toolkit's linker of device code.
    NvJitLink,
}

const COUNT: usize = Library::NvJitLink as usize + 1;

static IN_USE: [Lasting<Loaded>; COUNT] = [const { Lasting::empty() }; COUNT];
static FAILED_SEARCHES: [Lasting<LoadError>; COUNT] = [const { Lasting::empty() }; COUNT];

/// Why a call was not made. It has no destructor, so it can be read while its thread ends.
#[derive(Clone, Copy)]
enum Refused {
    NoLibrary,
    Missing(&'static CStr),
    NeedsMajor(&'static CStr, u32),
}

thread_local! {
    static REFUSED: [Cell<Option<Refused>>; COUNT] = const { [const { Cell::new(None) }; COUNT] };
}

// Those that use a description are inlined, so that naming one library links only that one's.
impl Library {
    /// The library in use, found and loaded now if there is none yet. It never calls `cuInit`.
    ///
    /// A file named by `CUDA_SYS_DRIVER`, `CUDA_SYS_RUNTIME`, `CUDA_SYS_NVRTC` or
    /// `CUDA_SYS_NVJITLINK` is the only one tried. Otherwise it tries a copy that is already in the
    /// process, the system's loader, then the known places. Of two major versions it takes one that
    /// the driver can run, and NVRTC and nvJitLink follow each other. After a failure the raw calls
    /// don't search again, but this does.
    #[inline(always)]
    pub fn load(self) -> Result<&'static Loaded, LoadError> {
        self.description().load_preferring(None)
    }

    /// The library in use, if there is one. It never loads.
    pub fn loaded(self) -> Option<&'static Loaded> {
        IN_USE[self as usize].all().next()
    }

    /// Uses the file at `path`, whatever the environment says. It fails if a library is in use.
    ///
    /// # Safety
    ///
    /// Loading runs the file's initialisers, and they must be sound. Whatever it exports under a
    /// CUDA function's name must have that function's signature and keep its contract.
    #[inline(always)]
    pub unsafe fn load_from(self, path: impl AsRef<Path>) -> Result<&'static Loaded, LoadError> {
        let library = self.description();
        library.ensure_unused()?;
        library.adopt(search::named(library, path.as_ref(), Origin::Path)?)
    }

    /// Takes symbols from `resolver`, which returns null for those that it lacks. It fails if a
    /// library is in use.
    ///
    /// The version is asked for once, now. A runtime that gives none is refused the functions that
    /// differ between major versions.
    ///
    /// # Safety
    ///
    /// Each address that `resolver` returns must stay valid for the life of the process, and be a
    /// function with the signature and contract of the symbol asked for. `resolver` should not
    /// panic: in a raw call that aborts the process.
    pub unsafe fn load_with(
        self,
        resolver: impl Fn(&CStr) -> *mut c_void + Send + Sync + 'static,
    ) -> Result<&'static Loaded, LoadError> {
        let library = self.description();
        library.ensure_unused()?;
        library.adopt(search::resolver(library, Box::new(resolver))?)
    }

    /// The address of the symbol that is exported as exactly `name`, loading the library if need be.
    ///
    /// [`exported_name`](crate::driver::exported_name) gives the symbol behind a plain name.
    #[inline(always)]
    pub fn symbol(self, name: &CStr) -> Result<NonNull<c_void>, LoadError> {
        self.description().symbol(name)
    }

    /// Why this thread's latest refused call to this library could not be made.
    ///
    /// Like `errno`, it is not cleared by a call that is made. It belongs to a status that equals
    /// its [`code`](LoadError::code). It works in thread-local destructors and `atexit` handlers.
    #[inline(always)]
    pub fn last_error(self) -> Option<LoadError> {
        self.description().last_error()
    }

    /// Clears [`last_error`](Self::last_error). It is for the drop-in, and is not API.
    #[doc(hidden)]
    pub fn forget_last_error(self) {
        let _ = REFUSED.try_with(|refused| refused[self as usize].set(None));
    }

    /// The files that other code in the process uses or would use, and that must therefore be
    /// shared: the override, and a copy that is loaded. It is for the drop-in, and is not API.
    #[doc(hidden)]
    #[inline(always)]
    pub fn claimed_files(self) -> impl Iterator<Item = (PathBuf, Origin)> {
        search::claimed_files(self.description())
    }
}

impl Description {
    fn loaded(&self) -> Option<&'static Loaded> {
        self.library.loaded()
    }

    fn symbol(&'static self, name: &CStr) -> Result<NonNull<c_void>, LoadError> {
        let loaded = self.load_once(None)?;
        loaded.symbol(name).ok_or_else(|| self.missing(name, loaded))
    }

    pub(crate) fn last_error(&'static self) -> Option<LoadError> {
        match REFUSED.try_with(|refused| refused[self.library as usize].get()).ok()?? {
            Refused::NoLibrary => self.failed_search().cloned(),
            Refused::Missing(symbol) => Some(self.missing(symbol, self.loaded()?)),
            Refused::NeedsMajor(symbol, major) => {
                let cause = Cause::NeedsMajor { symbol, major, loaded: self.loaded()? };
                Some(LoadError::new(self, cause))
            }
        }
    }

    /// The address for a raw call, or its status, with the cause kept for `last_error`.
    pub(crate) fn resolve(
        &'static self,
        symbol: &'static CStr,
        major: Option<u32>,
    ) -> Result<NonNull<c_void>, c_uint> {
        let refuse = |why, kind: LoadErrorKind| {
            // This fails only on targets that free even plain thread-locals; the status remains.
            let _ = REFUSED.try_with(|refused| refused[self.library as usize].set(Some(why)));
            kind.code()
        };
        let loaded =
            self.load_once(major).map_err(|error| refuse(Refused::NoLibrary, error.kind()))?;
        if let Some(major) = major.filter(|major| loaded.major() != Some(*major)) {
            return Err(refuse(Refused::NeedsMajor(symbol, major), LoadErrorKind::WrongMajor));
        }
        let missing = || refuse(Refused::Missing(symbol), LoadErrorKind::MissingSymbol);
        loaded.symbol(symbol).ok_or_else(missing)
    }

    /// `load`, on behalf of a call that may be for one major version of the runtime.
    fn load_preferring(&'static self, major: Option<u32>) -> Result<&'static Loaded, LoadError> {
        if let Some(loaded) = self.loaded() {
            return Ok(loaded);
        }
        match search::search(self, Major::Preferably(major)) {
            Ok(found) => Ok(self.first_found(found)),
            Err(error) => {
                // A program that keeps asking until there is a driver must not grow.
                if self.failed_search().is_none_or(|last| last.to_string() != error.to_string()) {
                    FAILED_SEARCHES[self.library as usize].push(error.clone());
                }
                self.loaded().ok_or(error)
            }
        }
    }

    /// The same, except that a search that has failed is not repeated.
    fn load_once(&'static self, major: Option<u32>) -> Result<&'static Loaded, LoadError> {
        if let Some(loaded) = self.loaded() {
            return Ok(loaded);
        }
        self.failed_search().cloned().map_or_else(|| self.load_preferring(major), Err)
    }

    fn failed_search(&'static self) -> Option<&'static LoadError> {
        FAILED_SEARCHES[self.library as usize].all().next()
    }

    /// Uses `found`, unless another thread has been quicker.
    fn first_found(&'static self, found: Loaded) -> &'static Loaded {
        IN_USE[self.library as usize].push_first(found).unwrap_or_else(|earlier| earlier)
    }

    fn missing(&'static self, symbol: &CStr, loaded: &'static Loaded) -> LoadError {
        LoadError::new(self, Cause::Missing { symbol: symbol.into(), loaded })
    }

    fn ensure_unused(&'static self) -> Result<(), LoadError> {
        self.loaded().map_or(Ok(()), |loaded| Err(LoadError::new(self, Cause::InUse(loaded))))
    }

    fn adopt(&'static self, found: Loaded) -> Result<&'static Loaded, LoadError> {
        let adopted = IN_USE[self.library as usize].push_first(found);
        adopted.map_err(|earlier| LoadError::new(self, Cause::InUse(earlier)))
    }
}

/// Loads one major version of the runtime. A failure is not remembered, as the other may be there.
pub(crate) fn load_runtime(major: u32) -> Result<&'static Loaded, LoadError> {
    let library = Library::Runtime.description();
    if ![12, 13].contains(&major) {
        return Err(LoadError::new(library, Cause::NoSuchMajor(major)));
    }
    let loaded = match library.loaded() {
        Some(loaded) => loaded,
        None => library.first_found(search::search(library, Major::Only(major))?),
    };
    if loaded.major() != Some(major) {
        return Err(LoadError::new(library, Cause::OtherMajorInUse { major, loaded }));
    }
    Ok(loaded)
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.description().title)
    }
}
