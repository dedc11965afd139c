//! What the library asks of Windows' loader.

use std::ffi::c_void;
use std::{ptr, slice};

use windows_sys::Win32::System::Diagnostics::Debug::{
    IMAGE_DIRECTORY_ENTRY_EXPORT, IMAGE_NT_HEADERS64,
};
use windows_sys::Win32::System::LibraryLoader::*;
use windows_sys::Win32::System::Memory::{PAGE_EXECUTE_READWRITE, VirtualProtect};
use windows_sys::Win32::System::SystemServices::{IMAGE_DOS_HEADER, IMAGE_EXPORT_DIRECTORY};

/// Its thread outlasts a `FreeLibrary`, and its report belongs at exit.
pub fn stay_loaded() {
    pinned();
}

/// Where this library starts.
fn pinned() -> *mut c_void {
    let (mut start, inside) = (ptr::null_mut(), pinned as *const u16);
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with these flags the address is not read, and one handle is written.
    assert_ne!(unsafe { GetModuleHandleExW(flags, inside, &mut start) }, 0);
    start
}

/// Takes a function out of the library's own table of exports, so that it is missed as in an older
/// driver. Where the system refuses, the symbol stays, and calling it is reported instead.
///
/// # Safety
/// `function` is one of this library's exports, and no other thread is looking up its symbols.
pub unsafe fn hide(function: *const c_void) {
    let start = pinned();
    let at = |offset: u32| start.wrapping_byte_add(offset as usize);
    // SAFETY: these are the headers that the loader has just read, and each gives the next one's
    // offset. The entry is written only once its page allows that, which may hold code too.
    unsafe {
        let headers = at((*start.cast::<IMAGE_DOS_HEADER>()).e_lfanew as u32);
        let tables = (*headers.cast::<IMAGE_NT_HEADERS64>()).OptionalHeader.DataDirectory;
        let exports = at(tables[IMAGE_DIRECTORY_ENTRY_EXPORT as usize].VirtualAddress);
        let exports = exports.cast::<IMAGE_EXPORT_DIRECTORY>().read_unaligned();
        let offsets = at(exports.AddressOfFunctions).cast::<u32>();
        let found = slice::from_raw_parts(offsets, exports.NumberOfFunctions as usize)
            .iter()
            .position(|offset| at(*offset).cast_const() == function);
        let (Some(entry), mut before) = (found.map(|index| offsets.add(index)), 0) else { return };
        if VirtualProtect(entry.cast(), 4, PAGE_EXECUTE_READWRITE, &mut before) != 0 {
            entry.write(0);
            VirtualProtect(entry.cast(), 4, before, &mut before);
        }
    }
}
