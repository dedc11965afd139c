//! The way from a Rust function to the library's: a pointer that resolves itself on first use.

use std::ffi::{CStr, c_char, c_uint, c_void};
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::time::Instant;

use crate::driver::CUresult;
use crate::loader::Description;
use crate::nvjitlink::nvJitLinkResult;
use crate::nvrtc::nvrtcResult;
use crate::runtime::{cudaChannelFormatDesc, cudaChannelFormatKindNone, cudaError_t};
use crate::{Library, trace};

/// Defines functions, each tied to one exported symbol.
///
/// A function's slot starts at its `first`, so a call never has to test whether it is resolved.
/// Nothing lists the slots, which lets the linker drop those that a program does not use.
macro_rules! functions {
    ($needs:ident: $($symbol:literal fn $name:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        #[inline]
        pub unsafe fn $name($($arg: $ty),*) -> $result {
            use $crate::call::{Slot, needs};
            static SLOT: Slot<needs::$needs> = Slot::new(first as _, $symbol);

            unsafe extern "C" fn first($($arg: $ty),*) -> $result {
                // SAFETY: this is the symbol's signature, and the caller keeps its contract.
                unsafe { slow_call!(SLOT($($arg: $ty),*) -> $result) }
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

/// Resolves a slot and makes its call. Every call comes this way while tracing is on.
///
/// It is unsafe: the signature must be the symbol's, and the arguments must keep its contract.
#[doc(hidden)]
#[macro_export]
macro_rules! slow_call {
    ($slot:ident($($arg:ident: $ty:ty),*) -> $result:ty) => {{
        use $crate::internal::{Outcome, SlowCall};
        type Function = unsafe extern "C" fn($($ty),*) -> $result;
        let mut call = SlowCall::NEW;
        let result = match $slot.begin(&mut call) {
            0 => std::mem::transmute::<*mut std::ffi::c_void, Function>(call.address)($($arg),*),
            code => <$result as Outcome>::refusal(code),
        };
        $slot.end(&call, Outcome::code(&result));
        result
    }};
}

/// The library whose symbol has the signature that a function was generated with.
///
/// It is a type and not a value, so that a program links only the loading of the libraries it calls.
pub trait Needs {
    /// The library.
    const LIBRARY: Library;
    /// Its major version, if only one will do.
    const MAJOR: Option<u32>;
}

/// What a function can need.
pub mod needs {
    macro_rules! needs {
        ($($(#[$doc:meta])* $name:ident = $library:ident, $major:expr;)*) => {$(
            $(#[$doc])*
            pub enum $name {}

            impl super::Needs for $name {
                const LIBRARY: crate::Library = crate::Library::$library;
                const MAJOR: Option<u32> = $major;
            }
        )*};
    }

    needs! {
        /// Any driver.
        Driver = Driver, None;
        /// Either major version of the runtime.
        Runtime = Runtime, None;
        /// libcudart 12.
        Runtime12 = Runtime, Some(12);
        /// libcudart 13.
        Runtime13 = Runtime, Some(13);
        /// Either major version of NVRTC.
        Nvrtc = Nvrtc, None;
        /// Either major version of nvJitLink.
        NvJitLink = NvJitLink, None;
    }
}

/// Where one function's calls go. The address comes first, since the drop-in jumps through it.
#[repr(C)]
pub struct Slot<N> {
    address: AtomicPtr<c_void>,
    /// The symbol's address once it is known, which traced calls take from here.
    found: AtomicPtr<c_void>,
    symbol: &'static CStr,
    needs: PhantomData<N>,
}

/// What [`Slot::begin`] found out.
pub struct SlowCall {
    /// The symbol, or null if the call was refused.
    pub address: *mut c_void,
    /// Set only while tracing is on.
    started: Option<Instant>,
}

impl SlowCall {
    /// A call that has not begun.
    pub const NEW: Self = Self { address: ptr::null_mut(), started: None };
}

// `extern "C"` can't unwind, which spares each of a thousand callers a landing pad.
impl<N: Needs> Slot<N> {
    const LIBRARY: &'static Description = N::LIBRARY.description();

    /// A slot whose calls go to `first` until it is resolved.
    pub const fn new(first: *mut c_void, symbol: &'static CStr) -> Self {
        Self {
            address: AtomicPtr::new(first),
            found: AtomicPtr::new(ptr::null_mut()),
            symbol,
            needs: PhantomData,
        }
    }

    #[inline(always)]
    pub(crate) fn address(&self) -> *mut c_void {
        // Acquire, so that a thread that sees the address also sees the library initialised.
        self.address.load(Ordering::Acquire)
    }

    /// Finds the symbol and returns 0, or returns the status of the refusal.
    ///
    /// Later calls go straight to the symbol, unless tracing is on. That is why it is free when off.
    #[inline(never)]
    pub extern "C" fn begin(&self, call: &mut SlowCall) -> c_uint {
        let found = self.resolve();
        if trace::is_on() {
            call.started = Some(Instant::now());
        } else if let Ok(address) = found {
            self.address.store(address, Ordering::Release);
        }
        call.address = found.unwrap_or(ptr::null_mut());
        found.err().unwrap_or(0)
    }

    /// A lookup takes the lock that the system holds while a library starts, so it is made once.
    fn resolve(&self) -> Result<*mut c_void, c_uint> {
        let mut address = self.found.load(Ordering::Acquire);
        if address.is_null() {
            address = Self::LIBRARY.resolve(self.symbol, N::MAJOR)?.as_ptr();
            self.found.store(address, Ordering::Release);
        }
        Ok(address)
    }

    /// Traces the call, which gave the status `code`, if tracing is on.
    #[inline(never)]
    pub extern "C" fn end(&self, call: &SlowCall, code: c_uint) {
        if let Some(started) = call.started {
            trace::report(&trace::Call {
                took: started.elapsed(),
                library: Self::LIBRARY,
                symbol: self.symbol,
                code,
                was_made: !call.address.is_null(),
            });
        }
    }
}

/// What a function returns.
pub trait Outcome {
    /// Its value when the call could not be made.
    fn refusal(code: c_uint) -> Self;

    /// Its status, which is success for the few that are no status.
    #[inline]
    fn code(&self) -> c_uint {
        0
    }
}

macro_rules! statuses {
    ($($status:ty),*) => {$(
        impl Outcome for $status {
            #[inline]
            fn refusal(code: c_uint) -> Self {
                Self(code)
            }

            #[inline]
            fn code(&self) -> c_uint {
                self.0
            }
        }
    )*};
}
statuses!(CUresult, cudaError_t, nvrtcResult, nvJitLinkResult);

/// For `cudaGetErrorString` and its kin, whose callers never expect null.
impl Outcome for *const c_char {
    fn refusal(_: c_uint) -> Self {
        c"no description: the library could not be called".as_ptr()
    }
}

/// For `cudaCreateChannelDesc`: a format with no channels.
impl Outcome for cudaChannelFormatDesc {
    fn refusal(_: c_uint) -> Self {
        Self { f: cudaChannelFormatKindNone, ..Self::default() }
    }
}
