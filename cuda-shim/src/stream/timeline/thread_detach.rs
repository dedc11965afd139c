//! The end of a thread on Windows.
//!
//! The driver's DLL hears of it before the program's thread-locals are dropped, so in their destructors
//! the per-thread stream may be a new one. Fiber-local values are released before either. So that is
//! when the thread starts to count as another, whose work is reached through the legacy stream.

use std::ffi::c_void;
use std::ptr;
use std::sync::LazyLock;

use super::PER_THREAD;
use crate::process;

/// `GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS` and `GET_MODULE_HANDLE_EX_FLAG_PIN`.
const PIN_BY_ADDRESS: u32 = 0x4 | 0x1;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn FlsAlloc(release: extern "system" fn(*const c_void)) -> u32;
    fn FlsSetValue(index: u32, value: *const c_void) -> i32;
    fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
}

/// Has this thread's timelines ended in time. It returns false if Windows has no slot left for that.
pub(super) fn watch() -> bool {
    let address = detach as *const c_void;
    // SAFETY: the module is pinned, so `detach` is never unloaded. Its address is not read.
    static INDEX: LazyLock<u32> = LazyLock::new(|| unsafe {
        GetModuleHandleExW(PIN_BY_ADDRESS, detach as *const c_void, &mut ptr::null_mut());
        FlsAlloc(detach)
    });
    // SAFETY: the value is never followed, and an index that is not valid only makes the call fail.
    unsafe { FlsSetValue(*INDEX, address) != 0 }
}

extern "system" fn detach(_: *const c_void) {
    process::renew_thread_id();
    _ = PER_THREAD.try_with(|all| all.try_borrow_mut().map(|mut all| all.clear()));
}
