//! Shares fixed-width primitive arrays through the Arrow C Device Data Interface.
//!
//! A call that fails takes nothing: the buffers or the array are still the caller's.

mod abi;
mod export;
mod format;
mod import;

use std::sync::Arc;

use bytemuck::Pod;

pub use self::abi::{ArrowDeviceArray, ArrowSchema};
pub use self::export::export;
pub use self::import::{import, import_bytes};
use crate::error::refuse;
use crate::{Buffer, Result, View};

/// A type that Arrow has a format string for.
pub trait Element: Pod {
    /// The format. Its width is the type's size.
    const FORMAT: &'static str;
}

macro_rules! elements {
    ($($element:ty: $format:literal),*) => {$(
        impl Element for $element {
            const FORMAT: &'static str = $format;
        }
    )*};
}
elements!(i8: "c", u8: "C", i16: "s", u16: "S", i32: "i", u32: "I", i64: "l", u64: "L", f32: "f", f64: "g");

/// The values `offset..offset + len` of a buffer, and which of them are null.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Array<T: Pod> {
    /// Arrow's format string for the values, such as `"i"` or `"tsu:UTC"`.
    pub format: String,
    /// The values, with the `offset` that come before the array's first. See [`Self::view`].
    pub values: Arc<Buffer<T>>,
    /// Bit `offset + i`, counted from each byte's lowest, is 0 if value `i` is null. With no
    /// bitmap, none is.
    pub validity: Option<Arc<Buffer<u8>>>,
    /// The values, and the bits of `validity`, to skip.
    pub offset: usize,
    /// The number of values.
    pub len: usize,
    /// How many are null, if that is known.
    pub null_count: Option<usize>,
}

impl<T: Pod> Array<T> {
    /// The first `len` values of `format` in a buffer, with no bitmap.
    pub fn with_format(format: &str, values: Arc<Buffer<T>>, len: usize) -> Self {
        Self { format: format.to_owned(), values, validity: None, offset: 0, len, null_count: None }
    }

    /// The array's own values, without those before its offset. Booleans are refused, being bits.
    #[track_caller]
    pub fn view(&self) -> Result<View<'_, T>> {
        const CALL: &str = "arrow::Array::view";
        let (bits, each) = (format::width(CALL, &self.format)?, 8 * size_of::<T>());
        if bits.checked_rem(each) != Some(0) {
            refuse!(
                InvalidArgument,
                CALL,
                "a {bits}-bit value of format {:?} is not made of {each}-bit elements; use `values` and `offset`",
                self.format
            );
        }
        let element = |value: usize| value.saturating_mul(bits / each);
        self.values.slice(element(self.offset)..element(self.offset.saturating_add(self.len)))
    }
}

impl<T: Element> Array<T> {
    /// A whole buffer, with no bitmap.
    pub fn new(values: Arc<Buffer<T>>) -> Self {
        let len = values.len();
        Self::with_format(T::FORMAT, values, len)
    }
}

/// The bytes that hold `offset + len` values of `bits` each. If this succeeds, both fit an `i64`.
#[track_caller]
fn size_in_bytes(call: &'static str, offset: usize, len: usize, bits: usize) -> Result<usize> {
    match offset.checked_add(len).and_then(|count| count.checked_mul(bits)) {
        Some(total) if total <= isize::MAX as usize => Ok(total.div_ceil(8)),
        _ => refuse!(
            InvalidArgument,
            call,
            "the size of {len} values of {bits} bits, after an offset of {offset}, overflows"
        ),
    }
}

/// The number of nulls, if it is known, unless the length or the bitmap contradicts it.
#[track_caller]
fn checked_nulls<T: Pod>(call: &'static str, array: &Array<T>) -> Result<Option<usize>> {
    match (array.null_count, &array.validity) {
        (Some(0) | None, None) => Ok(Some(0)),
        (Some(nulls), None) => {
            refuse!(InvalidArgument, call, "the array has {nulls} nulls and no validity bitmap")
        }
        (Some(nulls), Some(_)) if nulls > array.len => {
            refuse!(InvalidArgument, call, "the array has {nulls} nulls among {} values", array.len)
        }
        (nulls, Some(_)) => Ok(nulls),
    }
}
