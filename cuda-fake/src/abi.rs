//! Turns a safe model of a driver function into a C entry point, and has the compiler check its
//! signature against `cuda-sys`.

use std::ffi::c_void;
use std::mem;

use cuda_sys::driver::CUresult;

use crate::call::Call;
use crate::entry::{Class, enter};
use crate::error::Result;
use crate::pointers::{In, Out};

/// A type that is passed exactly as `Raw` is.
pub trait PassedAs<Raw> {}
impl<T> PassedAs<T> for T {}
impl<T> PassedAs<*mut T> for Out<T> {}
impl<T> PassedAs<*const T> for In<T> {}

/// One exported symbol.
pub trait Symbol {
    const NAME: &'static str;
    const CLASS: Class;
}

/// A function that models a driver function whose parameters are `Raw`.
pub trait Model<Args, Raw>: Sized {
    type Binding;

    fn entry_point<S: Symbol>(self) -> Checked<Self::Binding>;
}

/// An entry point that is handed over only in exchange for a binding with its signature.
pub struct Checked<Binding>(*mut c_void, std::marker::PhantomData<Binding>);

impl<Binding> Checked<Binding> {
    pub fn matching(self, _: Binding) -> *mut c_void {
        self.0
    }
}

macro_rules! arities {
    ($([$($value:ident $Arg:ident $Raw:ident),*])*) => {$(
        impl<M, $($Arg: PassedAs<$Raw>, $Raw),*> Model<($($Arg,)*), ($($Raw,)*)> for M
        where
            M: Fn(&mut Call, $($Arg),*) -> Result + Copy,
        {
            type Binding = unsafe fn($($Raw),*) -> CUresult;

            fn entry_point<S: Symbol>(self) -> Checked<Self::Binding> {
                extern "C" fn entry<S: Symbol, M, $($Arg),*>($($value: $Arg),*) -> CUresult
                where
                    M: Fn(&mut Call, $($Arg),*) -> Result + Copy,
                {
                    const { assert!(size_of::<M>() == 0) };
                    // SAFETY: `M` has no bytes and is `Copy`, and `entry_point` was given one.
                    let model: M = unsafe { mem::zeroed() };
                    let mut args = Some(($($value,)*));
                    enter(S::NAME, const { crate::names::since(S::NAME) }, S::CLASS, &mut |call| {
                        let ($($value,)*) = args.take().expect("a model runs once");
                        model(call, $($value),*)
                    })
                }
                Checked(entry::<S, M, $($Arg),*> as *mut c_void, std::marker::PhantomData)
            }
        }
    )*};
}

arities! {
    []
    [a A RA]
    [a A RA, b B RB]
    [a A RA, b B RB, c C RC]
    [a A RA, b B RB, c C RC, d D RD]
    [a A RA, b B RB, c C RC, d D RD, e E RE]
    [a A RA, b B RB, c C RC, d D RD, e E RE, f F RF]
    [a A RA, b B RB, c C RC, d D RD, e E RE, f F RF, g G RG]
    [a A RA, b B RB, c C RC, d D RD, e E RE, f F RF, g G RG, h H RH]
    [a A RA, b B RB, c C RC, d D RD, e E RE, f F RF, g G RG, h H RH, i I RI, j J RJ]
    [a A RA, b B RB, c C RC, d D RD, e E RE, f F RF, g G RG, h H RH, i I RI, j J RJ, k K RK]
    [a A RA, b B RB, c C RC, d D RD, e E RE, f F RF, g G RG, h H RH, i I RI, j J RJ, k K RK, l L RL]
    [a A RA, b B RB, c C RC, d D RD, e E RE, f F RF, g G RG, h H RH, i I RI, j J RJ, k K RK, l L RL, m P RM, n N RN, o O RO]
}

/// `cuda-sys` adds `_v1` to an old symbol whose plain name now means a newer one.
pub const fn exported(binding: &'static str) -> &'static str {
    match binding.as_bytes() {
        [.., b'_', b'v', b'1'] => binding.split_at(binding.len() - 3).0,
        _ => binding,
    }
}

macro_rules! models {
    ($($class:ident { $($($binding:ident)+ => $model:path,)* })*) => {
        /// The entry point of `symbol`, if it is modelled.
        pub fn modelled(symbol: &str) -> Option<*mut std::ffi::c_void> {
            use $crate::abi::{Model, Symbol, exported};
            use $crate::entry::Class;
            type Row = (&'static str, fn() -> *mut std::ffi::c_void);
            const MODELS: &[Row] = &[$($($({
                struct This;
                impl Symbol for This {
                    const NAME: &'static str = exported(stringify!($binding));
                    const CLASS: Class = Class::$class;
                }
                (This::NAME, || $model.entry_point::<This>().matching(cuda_sys::driver::$binding))
            },)+)*)*];
            MODELS.iter().find(|(name, _)| *name == symbol).map(|(_, entry_point)| entry_point())
        }
    };
}
