//! Opening a library on Windows.

use std::ffi::{CStr, OsString, c_void};
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr;

use libloading::os::windows::{
    self, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR,
};

use super::search::describe;

/// `GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS` and `GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT`.
const BORROW_BY_ADDRESS: u32 = 0x4 | 0x2;
const LONGEST_PATH: u32 = 32_768;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
    fn GetModuleFileNameW(module: *mut c_void, name: *mut u16, capacity: u32) -> u32;
    safe fn GetCurrentProcess() -> *mut c_void;
    fn K32EnumProcessModules(
        process: *mut c_void,
        modules: *mut *mut c_void,
        bytes: u32,
        needed: *mut u32,
    ) -> i32;
}

/// An open library, closed when dropped.
pub(super) struct File(windows::Library);

impl File {
    pub(super) fn in_process(name: &Path) -> Option<Self> {
        windows::Library::open_already_loaded(name).ok().map(Self)
    }

    /// Looks beside the program and in System32. The default order would add the current folder.
    pub(super) fn by_name(name: &Path) -> Result<Self, String> {
        let places = "it looks beside the program and in System32, not in the current folder";
        Self::open(name, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS).map_err(|why| format!("{why}; {places}"))
    }

    pub(super) fn at(path: &Path) -> Result<Self, String> {
        Self::open(path, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR)
    }

    fn open(path: &Path, flags: u32) -> Result<Self, String> {
        // SAFETY: this runs the file's initialisers. The file is NVIDIA's library as installed, or
        // one that the user or an unsafe caller chose, and is trusted as a linked library is.
        unsafe { windows::Library::load_with_flags(path, flags) }.map(Self).map_err(describe)
    }

    pub(super) fn symbol(&self, name: &CStr) -> *mut c_void {
        // SAFETY: only the address is taken.
        let symbol = unsafe { self.0.get::<*mut c_void>(name) };
        symbol.map_or(ptr::null_mut(), windows::Symbol::as_raw_ptr)
    }

    /// The file that holds `symbol`, one of this library's. Following links would add a prefix, `\\?\`,
    /// under which NVRTC could not open the headers beside it.
    pub(super) fn path(&self, symbol: *mut c_void) -> Option<PathBuf> {
        let mut module = ptr::null_mut();
        // SAFETY: with these flags the address is not read, and one handle is written.
        if unsafe { GetModuleHandleExW(BORROW_BY_ADDRESS, symbol, &mut module) } == 0 {
            return None;
        }
        file_of(module)
    }
}

/// The file of each library in the process.
pub(super) fn files_in_process() -> Vec<PathBuf> {
    let mut modules = Vec::new();
    loop {
        let (bytes, mut needed) = (size_of_val(&modules[..]) as u32, 0);
        // SAFETY: `modules` has room for `bytes`, and one number is written.
        let listed = unsafe {
            K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), bytes, &mut needed)
        };
        modules.resize(needed as usize / size_of::<*mut c_void>(), ptr::null_mut());
        if listed == 0 || needed <= bytes {
            return modules.into_iter().filter_map(file_of).collect();
        }
    }
}

fn file_of(module: *mut c_void) -> Option<PathBuf> {
    let mut name = vec![0; LONGEST_PATH as usize];
    // SAFETY: `name` has the stated capacity, and a module that has gone only makes the call fail.
    let length = unsafe { GetModuleFileNameW(module, name.as_mut_ptr(), LONGEST_PATH) };
    (length > 0).then(|| OsString::from_wide(&name[..length as usize]).into())
}
