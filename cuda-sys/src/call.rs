//! The way from a Rust function to the library's: a pointer that resolves itself on first use.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::Library;
use crate::driver::CUresult;
use crate::runtime::{cudaChannelFormatDesc, cudaChannelFormatKindNone, cudaError_t};

/// Defines functions, each tied to one exported symbol.
///
/// A function's slot starts at its `first`, so a call never has to test whether it is resolved.
/// Nothing lists the slots, which lets the linker drop those that a program does not use.
macro_rules! functions {
    ($needs:ident: $($symbol:literal fn $name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        pub unsafe fn $name($($arg: $ty),*) -> $result {
            use $crate::call::{Needs, Refusal, Slot};
            static SLOT: Slot = Slot::new(first as _, $symbol, Needs::$needs);

            unsafe extern "C" fn first($($arg: $ty),*) -> $result {
                match SLOT.resolve() {
                    // SAFETY: the caller of the outer function keeps its contract.
                    0 => unsafe { $name($($arg),*) },
                    code => Refusal::refusal(code),
                }
            }

            // SAFETY: the slot holds `first` or the symbol, and both have this signature. The
            // caller keeps the function's contract.
            unsafe {
                std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($ty),*) -> $result>(
                    SLOT.address(),
                )($($arg),*)
            }
        }
    )*};
}

/// The library whose symbol has the signature that a function was generated with.
#[derive(Clone, Copy)]
pub(crate) enum Needs {
    Driver,
    Runtime,
    Runtime12,
    Runtime13,
}

pub(crate) struct Slot {
    address: AtomicPtr<c_void>,
    symbol: &'static CStr,
    needs: Needs,
}

impl Slot {
    pub(crate) const fn new(first: *mut c_void, symbol: &'static CStr, needs: Needs) -> Self {
        Self { address: AtomicPtr::new(first), symbol, needs }
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> *mut c_void {
        // Acquire, so that a thread that sees the address also sees the library initialised.
        self.address.load(Ordering::Acquire)
    }

    /// Points the slot at its symbol and returns 0, or leaves it alone and returns a status.
    ///
    /// `extern "C"` can't unwind, which spares each of a thousand callers a landing pad.
    #[inline(never)]
    pub(crate) extern "C" fn resolve(&self) -> c_uint {
        let (library, major) = match self.needs {
            Needs::Driver => (Library::Driver, None),
            Needs::Runtime => (Library::Runtime, None),
            Needs::Runtime12 => (Library::Runtime, Some(12)),
            Needs::Runtime13 => (Library::Runtime, Some(13)),
        };
        match library.resolve(self.symbol, major) {
            Ok(address) => {
                self.address.store(address.as_ptr(), Ordering::Release);
                0
            }
            Err(code) => code,
        }
    }
}

/// What a function returns when its call could not be made.
pub(crate) trait Refusal {
    fn refusal(code: c_uint) -> Self;
}

impl Refusal for CUresult {
    fn refusal(code: c_uint) -> Self {
        Self(code)
    }
}

impl Refusal for cudaError_t {
    fn refusal(code: c_uint) -> Self {
        Self(code)
    }
}

/// For `cudaGetErrorName` and `cudaGetErrorString`, whose callers never expect null.
impl Refusal for *const c_char {
    fn refusal(_: c_uint) -> Self {
        c"no description: the CUDA runtime could not be called".as_ptr()
    }
}

/// For `cudaCreateChannelDesc`: a format with no channels.
impl Refusal for cudaChannelFormatDesc {
    fn refusal(_: c_uint) -> Self {
        Self { f: cudaChannelFormatKindNone, ..Self::default() }
    }
}
