//! Tuples as kernel arguments.

use std::ffi::c_void;

use bytemuck::NoUninit;

mod sealed {
    pub trait Sealed {}
}

/// A tuple of up to 32 kernel arguments.
///
/// Each is a number, a [`DevicePtr`](crate::DevicePtr), a `#[repr(C)]` struct that derives
/// bytemuck's `Pod` or `NoUninit`, or one with padding in a [`ByValue`](crate::ByValue). A reference is
/// none of these, so `&ptr` does not compile.
pub trait KernelArgs: sealed::Sealed {
    #[doc(hidden)]
    const SIZES: &'static [usize];
    #[doc(hidden)]
    type Pointers: AsRef<[*mut c_void]>;
    #[doc(hidden)]
    fn pointers(&self) -> Self::Pointers;
}

macro_rules! tuples {
    ([$($index:tt $name:ident)*] $($next_index:tt $next:ident $($rest:tt)*)?) => {
        impl<$($name: NoUninit),*> sealed::Sealed for ($($name,)*) {}

        impl<$($name: NoUninit),*> KernelArgs for ($($name,)*) {
            const SIZES: &'static [usize] = &[$(size_of::<$name>()),*];
            type Pointers = [*mut c_void; <[usize]>::len(&[$($index),*])];

            #[inline(always)]
            fn pointers(&self) -> Self::Pointers {
                [$((&raw const self.$index).cast_mut().cast()),*]
            }
        }

        tuples!(@more [$($index $name)*] $($next_index $next $($rest)*)?);
    };
    (@more [$($done:tt)*]) => {};
    (@more [$($done:tt)*] $index:tt $name:ident $($rest:tt)*) => {
        tuples!([$($done)* $index $name] $($rest)*);
    };
}

tuples!([]
    0 A0 1 A1 2 A2 3 A3 4 A4 5 A5 6 A6 7 A7 8 A8 9 A9 10 A10 11 A11 12 A12 13 A13 14 A14 15 A15
    16 A16 17 A17 18 A18 19 A19 20 A20 21 A21 22 A22 23 A23 24 A24 25 A25 26 A26 27 A27 28 A28
    29 A29 30 A30 31 A31
);
