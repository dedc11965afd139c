//! Opening a library on Linux.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{env, ptr};

use libloading::os::unix::{self, RTLD_LOCAL, RTLD_NOW};

use super::fork_gate::without_forks;
use super::search::describe;

const RTLD_NOLOAD: c_int = if cfg!(target_os = "linux") { 0x4 } else { 0x10 };

#[repr(C)]
struct DlInfo {
    file_name: *const c_char,
    rest: [*const c_void; 3],
}

unsafe extern "C" {
    fn dladdr(address: *const c_void, info: *mut DlInfo) -> c_int;
}

/// An open library, closed when dropped.
pub(super) struct File(ManuallyDrop<unix::Library>);

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        without_forks(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

impl File {
    pub(super) fn in_process(name: &Path) -> Option<Self> {
        Self::open(name, RTLD_NOLOAD).ok()
    }

    pub(super) fn by_name(name: &Path) -> Result<Self, String> {
        // `LD_LIBRARY_PATH=$LD_LIBRARY_PATH:...` leaves an empty entry, which means `.`.
        let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let is_here = |entry: &[u8]| {
            Path::new(OsStr::from_bytes(entry)).components().all(|part| part == Component::CurDir)
        };
        let mut entries = search_path.as_bytes().split(|byte| b":;".contains(byte));
        if !search_path.is_empty() && entries.any(is_here) && name.exists() {
            return Err(
                "passed over, as LD_LIBRARY_PATH would find it in the current folder".into()
            );
        }
        Self::open(name, 0)
    }

    pub(super) fn at(path: &Path) -> Result<Self, String> {
        #[cfg(target_os = "linux")]
        super::elf::ensure_whole(path)?;
        Self::open(path, 0)
    }

    fn open(path: &Path, flags: c_int) -> Result<Self, String> {
        // SAFETY: this runs the file's initialisers. The file is NVIDIA's library as installed, or
        // one that the user or an unsafe caller chose, and is trusted as a linked library is.
        // `RTLD_NOW` makes an unresolved import an error here, and not an exit at a later call.
        let open = || unsafe { unix::Library::open(Some(path), flags | RTLD_NOW | RTLD_LOCAL) };
        without_forks(open).map(|library| Self(ManuallyDrop::new(library))).map_err(describe)
    }

    pub(super) fn symbol(&self, name: &CStr) -> *mut c_void {
        // SAFETY: only the address is taken.
        unsafe { self.0.get::<*mut c_void>(name) }.map_or(ptr::null_mut(), unix::Symbol::into_raw)
    }

    /// The file that holds `symbol`, one of this library's, with links followed.
    pub(super) fn path(&self, symbol: *mut c_void) -> Option<PathBuf> {
        let mut info = DlInfo { file_name: ptr::null(), rest: [ptr::null(); 3] };
        // SAFETY: `info` has the layout of `Dl_info`, and `symbol` is not read.
        if unsafe { dladdr(symbol, &mut info) } == 0 || info.file_name.is_null() {
            return None;
        }
        // SAFETY: the name is a C string that lives while the library is open.
        let name = unsafe { CStr::from_ptr(info.file_name) };
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        Some(path.canonicalize().unwrap_or_else(|_| path.into()))
    }
}
