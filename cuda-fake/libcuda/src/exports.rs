//! Every symbol of the real driver. Each is a jump through a slot, so one definition serves for
//! all signatures.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::system;

#[cfg(target_arch = "x86_64")]
macro_rules! jump_through {
    ($slot:path) => { naked_asm!("jmp qword ptr [rip + {}]", sym $slot) };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump_through {
    ($slot:path) => { naked_asm!("adrp x16, {0}", "ldr x16, [x16, :lo12:{0}]", "br x16", sym $slot) };
}

struct Export {
    name: &'static str,
    /// The driver version that brought it.
    since: u32,
    slot: &'static AtomicPtr<c_void>,
    function: extern "C" fn(),
}

macro_rules! exports {
    ($($name:ident $since:literal,)*) => {
        mod slots {
            use super::{AtomicPtr, c_void};
            $(pub static $name: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());)*
        }

        static EXPORTS: &[Export] = &[$(Export {
            name: stringify!($name),
            since: $since,
            slot: &slots::$name,
            function: $name,
        }),*];

        $(
            // SAFETY: the jump leaves the arguments and the return address to the entry point.
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {
                jump_through!(slots::$name)
            }
        )*
    };
}
cuda_fake::with_driver_symbols!(exports);

/// The loader runs this before any code that can call the library.
#[used]
#[cfg_attr(unix, unsafe(link_section = ".init_array"))]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
static FILL_SLOTS: extern "C" fn() = {
    extern "C" fn fill() {
        system::stay_loaded();
        let version = version_at_load();
        for Export { name, since, slot, function } in EXPORTS {
            slot.store(cuda_fake::library::entry_point(name), Ordering::Relaxed);
            if version.is_some_and(|version| version < *since) {
                // SAFETY: it is an export, and the loader holds its lock while this runs.
                unsafe { system::hide(*function as *const c_void) };
            }
        }
    }
    fill
};

/// The driver version in the environment. A bad value is reported by `cuInit`.
fn version_at_load() -> Option<u32> {
    std::env::var_os("CUDA_FAKE_DRIVER_VERSION").filter(|value| !value.is_empty())?;
    cuda_fake::Config::from_env().ok().map(|config| config.driver_version)
}
