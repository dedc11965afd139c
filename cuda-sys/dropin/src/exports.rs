//! Defines an exported function as one jump through a slot, which is what a call into a shared
//! library costs too.

#[cfg(target_arch = "x86_64")]
macro_rules! jump_through {
    ($slot:path) => { std::arch::naked_asm!("jmp qword ptr [rip + {}]", sym $slot) };
}

// The load acquires, so that a thread that sees the address also sees the driver initialised.
#[cfg(target_arch = "aarch64")]
macro_rules! jump_through {
    ($slot:path) => {
        std::arch::naked_asm!(
            "adrp x16, {0}", "add x16, x16, :lo12:{0}", "ldar x16, [x16]", "br x16", sym $slot
        )
    };
}

/// A function with an `else` calls that, with the same arguments, while the driver can't be called.
macro_rules! exports {
    ($($symbol:literal fn $name:ident $parameters:tt -> CUresult $(, else $fallback:path)?;)*) => {
        $(exports!(@one $symbol $name $parameters [$($fallback)?]);)*
    };
    (@one $symbol:literal $name:ident ($($arg:ident: $ty:ty),*) $fallback:tt) => {
        const _: () = {
            use cuda_sys::internal::{Slot, needs};
            static SLOT: Slot<needs::Driver> = Slot::new(first as _, $symbol);

            unsafe extern "C" fn first($($arg: $ty),*) -> CUresult {
                // SAFETY: this is the symbol's signature, and the C caller keeps its contract.
                unsafe {
                    exports!(@fall_back $symbol $fallback ($($arg),*));
                    cuda_sys::slow_call!(SLOT($($arg: $ty),*) -> CUresult)
                }
            }

            // SAFETY: a slot starts with an address, which is `first` or the symbol. The jump
            // leaves the arguments and the return address to that function.
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                jump_through!(SLOT)
            }
        };
    };
    (@fall_back $symbol:literal [] $arguments:tt) => {};
    (@fall_back $symbol:literal [$fallback:path] ($($arg:ident),*)) => {
        if let Err(cause) = cuda_sys::Library::Driver.symbol($symbol) {
            return $fallback(&cause, $($arg),*);
        }
    };
}
