//! What the library asks of Linux's loader.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use libc::{Elf64_Sym, PROT_EXEC, PROT_READ, PROT_WRITE};

/// Asks `dladdr1` for the symbol table's entry.
const RTLD_DL_SYMENT: c_int = 1;

/// The linker's `nodelete` has seen to it.
pub fn stay_loaded() {}

/// Takes a function out of the library's own symbol table, so that it is missed as in an older driver.
/// Where the system refuses, the symbol stays, and calling it is reported instead.
///
/// # Safety
/// `function` is one of this library's exports, and no other thread is looking up its symbols.
pub unsafe fn hide(function: *const c_void) {
    // SAFETY: the loader gives a pointer into this library's symbol table, which is written only
    // once its pages allow that. They may hold code too, so they stay executable.
    unsafe {
        let (mut info, mut entry) = (mem::zeroed(), ptr::null_mut());
        if libc::dladdr1(function, &mut info, &mut entry, RTLD_DL_SYMENT) == 0 || entry.is_null() {
            return;
        }
        let offset = entry.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let (pages, size) = (entry.byte_sub(offset), offset + size_of::<Elf64_Sym>());
        if libc::mprotect(pages, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0 {
            let entry = &mut *entry.cast::<Elf64_Sym>();
            (entry.st_value, entry.st_shndx) = (0, 0);
            libc::mprotect(pages, size, PROT_READ | PROT_EXEC);
        }
    }
}
