//! What every exported function does on the way in and out: refuse nulls, catch panics, and turn
//! a `Result` into a status.
//!
//! Each entry takes the function's body as a closure, whose type name holds the function's name.

use std::any::type_name;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::ptr::{self, NonNull};
use std::slice;

use cuda_shim::{Context, Error, ErrorKind, Result};

use crate::error::{CUSHIM_SUCCESS, record, record_panic};

/// `T *`, to be written.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;
/// `T **`, which receives a new object, or null on failure.
pub type New<'a, T> = Out<'a, *mut T>;

/// Unwraps an optional argument, or returns an error that names it.
macro_rules! need {
    ($argument:ident) => {
        match $argument {
            Some(value) => value,
            None => return Err($crate::boundary::null(stringify!($argument))),
        }
    };
}
pub(crate) use need;

/// Returns `CUSHIM_ERROR_INVALID_ARGUMENT` with a formatted message.
macro_rules! invalid {
    ($($message:tt)+) => {
        return Err($crate::boundary::refusal(format_args!($($message)+)))
    };
}
pub(crate) use invalid;

#[cold]
#[inline(never)]
pub(crate) fn refusal(message: std::fmt::Arguments<'_>) -> Error {
    Error::new(ErrorKind::InvalidArgument, "", message.to_string())
}

#[cold]
#[inline(never)]
pub(crate) fn null(name: &str) -> Error {
    refusal(format_args!("`{name}` is null"))
}

/// The error for an integer that is none of the constants that start with `prefix`.
#[cold]
pub(crate) fn unknown(name: &str, value: c_int, prefix: &str) -> Error {
    refusal(format_args!("`{name}` is {value}, which is none of the {prefix}_* constants"))
}

#[inline(always)]
fn guard<T>(caller: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T, c_int> {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(record(caller, error)),
        Err(payload) => Err(record_panic(caller, payload)),
    }
}

#[inline(always)]
pub(crate) fn run_as(caller: &'static str, body: impl FnOnce() -> Result<()>) -> c_int {
    guard(caller, body).err().unwrap_or(CUSHIM_SUCCESS)
}

/// A function that gives only a status.
#[inline(always)]
pub(crate) fn run<F: FnOnce() -> Result<()>>(body: F) -> c_int {
    run_as(type_name::<F>(), body)
}

/// A function that writes a value to `out`.
#[inline(always)]
pub(crate) fn answer<T, F: FnOnce() -> Result<T>>(out: Out<T>, body: F) -> c_int {
    run_as(type_name::<F>(), || {
        need!(out).write(body()?);
        Ok(())
    })
}

/// A function that makes an object.
#[inline]
pub(crate) fn make<T, F: FnOnce() -> Result<T>>(out: New<T>, body: F) -> c_int {
    run_as(type_name::<F>(), || {
        let out = need!(out).write(ptr::null_mut());
        *out = Box::into_raw(Box::new(body()?));
        Ok(())
    })
}

/// A function that returns its value, or `fallback` after recording an error.
#[inline(always)]
pub(crate) fn value_or<T, F: FnOnce() -> Result<T>>(fallback: T, body: F) -> T {
    guard(type_name::<F>(), body).unwrap_or(fallback)
}

/// [`value_or`] zero or null.
#[inline(always)]
pub(crate) fn value<T: Default, F: FnOnce() -> Result<T>>(body: F) -> T {
    value_or(T::default(), body)
}

/// Frees `object`, and gives C its handle and the context that the handle needs.
///
/// # Safety
/// `object` is from [`make`], and is not used again after a success.
pub(crate) unsafe fn give_up<T, R>(
    object: NonNull<T>,
    into_raw: impl FnOnce(T) -> (R, Context),
    raw: Out<R>,
) -> Result<Context> {
    let raw = need!(raw);
    // SAFETY: the caller's promise.
    let (handle, context) = into_raw(*unsafe { Box::from_raw(object.as_ptr()) });
    raw.write(handle);
    Ok(context)
}

#[inline(always)]
pub(crate) fn not_null<T>(name: &str, pointer: *mut T) -> Result<*mut T> {
    if pointer.is_null() { Err(null(name)) } else { Ok(pointer) }
}

/// An array, which may be null if it is empty.
///
/// # Safety
/// Unless it is null, `start` points to `len` values that last for `'a`.
#[inline(always)]
pub(crate) unsafe fn array<'a, T>(name: &str, start: *const T, len: usize) -> Result<&'a [T]> {
    if start.is_null() {
        return if len == 0 { Ok(&[]) } else { Err(null(name)) };
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { slice::from_raw_parts(start, len) })
}

/// [`array()`] of bytes, whose number may be a negative one that C has converted.
///
/// # Safety
/// As [`array()`].
#[inline(always)]
pub(crate) unsafe fn bytes<'a>(name: &str, start: *const c_void, size: usize) -> Result<&'a [u8]> {
    #[cold]
    #[inline(never)]
    fn too_large(name: &str, size: usize) -> Error {
        refusal(format_args!("`{name}` can't have {size} bytes; was the size negative?"))
    }
    if size > isize::MAX as usize {
        return Err(too_large(name, size));
    }
    // SAFETY: the caller's promise.
    unsafe { array(name, start.cast(), size) }
}

/// # Safety
/// Unless it is null, `start` points to a string that lasts for `'a`.
pub(crate) unsafe fn text<'a>(name: &str, start: *const c_char) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(not_null(name, start.cast_mut())?) };
    text.to_str().map_err(|_| refusal(format_args!("`{name}` is not UTF-8: {text:?}")))
}

/// A path is any bytes on Unix, and UTF-8 elsewhere.
///
/// # Safety
/// As [`text`].
pub(crate) unsafe fn path_of(start: *const c_char) -> Result<PathBuf> {
    #[cfg(unix)]
    {
        use std::os::unix::ffi::OsStrExt;
        // SAFETY: the caller's promise.
        let path = unsafe { CStr::from_ptr(not_null("path", start.cast_mut())?) };
        Ok(std::ffi::OsStr::from_bytes(path.to_bytes()).into())
    }
    #[cfg(not(unix))]
    // SAFETY: the caller's promise.
    unsafe { text("path", start) }.map(PathBuf::from).map_err(|error| match start.is_null() {
        true => error,
        false => Error::new(
            error.kind(),
            "",
            format!(
                "{}; convert a wide path with WideCharToMultiByte(CP_UTF8, ...)",
                error.message()
            ),
        ),
    })
}
