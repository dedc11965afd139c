//! Structs with padding as kernel arguments.
//!
//! Rust leaves padding uninitialised, and no copy of a struct need keep it. So the fields are copied
//! one by one into zeroed bytes, and it is those that launches and batches read.

use std::fmt;

use bytemuck::{Pod, Zeroable};

/// A `#[repr(C)]` struct that [`ByValue`] can hold. [`kernel_struct!`](crate::kernel_struct) implements it.
///
/// # Safety
/// Only that macro implements it.
pub unsafe trait KernelStruct: Copy + 'static {
    /// `[u8; size_of::<Self>()]`.
    #[doc(hidden)]
    type Bytes: Pod;

    /// Writes each field at its offset in `to`.
    #[doc(hidden)]
    fn write_fields(&self, to: &mut [u8]);
}

/// A [`KernelStruct`] as a kernel takes it: its bytes, with zeros for its padding. Make one with `from`
/// or `into`. It is `Pod`, so a buffer can hold it too.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ByValue<T: KernelStruct> {
    _alignment: [T; 0],
    bytes: T::Bytes,
}

// SAFETY: it is bytes that fill its alignment, since they have a `T`'s size. They never become a `T`.
unsafe impl<T: KernelStruct> Zeroable for ByValue<T> {}
// SAFETY: as above.
unsafe impl<T: KernelStruct> Pod for ByValue<T> {}
// SAFETY: as above, even if a `T` has raw pointers.
unsafe impl<T: KernelStruct> Send for ByValue<T> {}
// SAFETY: as above.
unsafe impl<T: KernelStruct> Sync for ByValue<T> {}

impl<T: KernelStruct> From<T> for ByValue<T> {
    #[inline(always)]
    fn from(value: T) -> Self {
        let mut bytes = T::Bytes::zeroed();
        value.write_fields(bytemuck::bytes_of_mut(&mut bytes));
        Self { _alignment: [], bytes }
    }
}

impl<T: KernelStruct> fmt::Debug for ByValue<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ByValue({:02x?})", bytemuck::bytes_of(self))
    }
}

/// Lets a `#[repr(C)]` struct be a kernel argument, as a [`ByValue`], whatever padding it has.
///
/// List all its fields, in order. Each is a number, a `bool`, a [`DevicePtr`](crate::DevicePtr), a raw
/// pointer, another such struct, an array of these, or any type that is bytemuck's `NoUninit`. For a
/// generic struct, name each instance.
///
/// ```
/// use cuda_shim::{ByValue, DevicePtr, kernel_struct};
///
/// #[derive(Clone, Copy)]
/// #[repr(C)]
/// struct Span<T> {
///     data: DevicePtr<T>,
///     len: u32,
/// }
/// kernel_struct!(Span<f32> { data, len });
///
/// let argument = ByValue::from(Span::<f32> { data: DevicePtr::NULL, len: 3 });
/// assert_eq!(cuda_shim::bytemuck::bytes_of(&argument)[8..], [3, 0, 0, 0, 0, 0, 0, 0]);
/// ```
///
/// A field that is left out does not compile:
///
/// ```compile_fail
/// # #[derive(Clone, Copy)] #[repr(C)]
/// struct Span { data: u64, len: u32 }
/// cuda_shim::kernel_struct!(Span { data });
/// ```
///
/// Nor does a layout that is not C's:
///
/// ```compile_fail,E0080
/// # #[derive(Clone, Copy)]
/// struct Reordered { a: u8, b: u64, c: u8 }
/// cuda_shim::kernel_struct!(Reordered { a, b, c });
/// ```
///
/// Nor a reference, which a kernel could not follow:
///
/// ```compile_fail,E0599
/// # #[derive(Clone, Copy)] #[repr(C)]
/// struct Borrowed { data: &'static u32 }
/// cuda_shim::kernel_struct!(Borrowed { data });
/// ```
#[macro_export]
macro_rules! kernel_struct {
    ($Struct:ty { $($field:tt),+ $(,)? }) => {
        // SAFETY: `Bytes` has the struct's size.
        unsafe impl $crate::KernelStruct for $Struct {
            type Bytes = [u8; ::core::mem::size_of::<$Struct>()];

            #[inline(always)]
            fn write_fields(&self, to: &mut [u8]) {
                #[allow(unused_imports)]
                use $crate::__fields::WritePart as _;
                let Self { $($field: _),+ } = self;
                $($crate::__fields::Field(&self.$field).write(&mut to[::core::mem::offset_of!(Self, $field)..]);)+
            }
        }

        const _: () = ::core::assert!(
            $crate::__fields::is_c_layout(&[$((
                ::core::mem::offset_of!($Struct, $field),
                $crate::__fields::layout_of(|it: &$Struct| &it.$field),
            )),+]),
            "a kernel's struct must be #[repr(C)], and its fields listed in order",
        );
    };
}

/// What [`kernel_struct!`](crate::kernel_struct) expands to.
#[doc(hidden)]
pub mod __fields {
    use std::alloc::Layout;

    use bytemuck::NoUninit;

    use super::KernelStruct;

    /// A field. One trait can't cover both `NoUninit` types and [`Part`]s, so the first have an inherent
    /// `write`, and method lookup falls back to [`WritePart`]'s for the others.
    pub struct Field<'a, T>(pub &'a T);

    impl<T: NoUninit> Field<'_, T> {
        #[inline(always)]
        pub fn write(self, to: &mut [u8]) {
            to[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(self.0));
        }
    }

    pub trait WritePart {
        fn write(self, to: &mut [u8]);
    }

    impl<T: Part> WritePart for Field<'_, T> {
        #[inline(always)]
        fn write(self, to: &mut [u8]) {
            self.0.write_part(to);
        }
    }

    pub trait Part {
        fn write_part(&self, to: &mut [u8]);
    }

    impl<T: KernelStruct> Part for T {
        #[inline(always)]
        fn write_part(&self, to: &mut [u8]) {
            self.write_fields(to);
        }
    }

    impl<T: Part, const N: usize> Part for [T; N] {
        #[inline(always)]
        fn write_part(&self, to: &mut [u8]) {
            for (index, element) in self.iter().enumerate() {
                element.write_part(&mut to[index * size_of::<T>()..]);
            }
        }
    }

    impl<T> Part for *const T {
        #[inline(always)]
        fn write_part(&self, to: &mut [u8]) {
            Field(&self.expose_provenance()).write(to);
        }
    }

    impl<T> Part for *mut T {
        #[inline(always)]
        fn write_part(&self, to: &mut [u8]) {
            self.cast_const().write_part(to);
        }
    }

    /// For arrays of them, which are not `NoUninit`.
    impl Part for bool {
        #[inline(always)]
        fn write_part(&self, to: &mut [u8]) {
            to[0] = u8::from(*self);
        }
    }

    pub const fn layout_of<S, F>(_field: fn(&S) -> &F) -> Layout {
        Layout::new::<F>()
    }

    /// Whether fields with these offsets lie where C would put them.
    pub const fn is_c_layout(mut fields: &[(usize, Layout)]) -> bool {
        let mut end = 0usize;
        while let [(offset, field), rest @ ..] = fields {
            if *offset != end.next_multiple_of(field.align()) {
                return false;
            }
            (end, fields) = (*offset + field.size(), rest);
        }
        true
    }
}
