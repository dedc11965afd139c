//! Every symbol of the real driver. Each is a jump through a slot, so one definition serves for
//! all signatures.

use std::arch::naked_asm;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

#[cfg(target_arch = "x86_64")]
macro_rules! jump_through {
    ($slot:path) => { naked_asm!("jmp qword ptr [rip + {}]", sym $slot) };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump_through {
    ($slot:path) => { naked_asm!("adrp x16, {0}", "ldr x16, [x16, :lo12:{0}]", "br x16", sym $slot) };
}

macro_rules! exports {
    ($($name:ident $since:literal,)*) => {
        mod slots {
            use super::{AtomicPtr, c_void};
            $(pub static $name: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());)*
        }

        static SLOTS: &[(&str, &AtomicPtr<c_void>)] = &[$((stringify!($name), &slots::$name)),*];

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
#[unsafe(link_section = ".init_array")]
static FILL_SLOTS: extern "C" fn() = {
    extern "C" fn fill() {
        for (name, slot) in SLOTS {
            slot.store(cuda_fake::library::entry_point(name), Ordering::Relaxed);
        }
    }
    fill
};
