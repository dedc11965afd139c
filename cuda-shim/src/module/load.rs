//! Loads an image into one context.

use std::ffi::c_void;
use std::path::Path;
use std::ptr;

use cuda_sys::driver::*;

use super::checked::{self, Checked};
use super::options::Log;
use super::{LoadOptions, Module};
use crate::error::refuse;
use crate::{Context, Result, Status};

const CALL: &str = "cuModuleLoadDataEx";

impl Module {
    /// Loads PTX, a cubin, a fatbin or, from CUDA 13.1 on, Tile IR. An image that is cut short, or
    /// that holds no code for this device and driver, is refused here with the cause; a PTX error
    /// carries the compiler's log.
    ///
    /// # Safety
    /// The image is a compiler's output or valid PTX. Its structure is checked, but the driver
    /// trusts the rest. Without the `image` feature nothing is checked, so it must be whole too.
    #[doc(alias = "cuModuleLoadData", alias = "cuModuleLoadDataEx")]
    #[track_caller]
    pub unsafe fn load(context: &Context, image: impl AsRef<[u8]>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::load_bytes(context, image.as_ref(), LoadOptions::new()) }
    }

    /// [`Self::load`] with options for the JIT compiler.
    ///
    /// # Safety
    /// As [`Self::load`].
    #[track_caller]
    pub unsafe fn load_with(
        context: &Context,
        image: impl AsRef<[u8]>,
        options: LoadOptions,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::load_bytes(context, image.as_ref(), options) }
    }

    /// [`Self::load`] from a file.
    ///
    /// # Safety
    /// As [`Self::load`].
    #[doc(alias = "cuModuleLoad")]
    #[track_caller]
    pub unsafe fn load_file(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::load_file_with(context, path, LoadOptions::new()) }
    }

    /// [`Self::load_with`] from a file.
    ///
    /// # Safety
    /// As [`Self::load`].
    #[track_caller]
    pub unsafe fn load_file_with(
        context: &Context,
        path: impl AsRef<Path>,
        options: LoadOptions,
    ) -> Result<Self> {
        let path = path.as_ref();
        // SAFETY: the caller's promise.
        unsafe { Self::load_bytes(context, &checked::read(CALL, path)?, options) }
            .map_err(|error| error.about(path.display()))
    }

    /// [`Self::load`], which reads a cubin only to explain why the driver refused it.
    ///
    /// # Safety
    /// The image is a compiler's whole output.
    #[cfg(feature = "jit")]
    #[track_caller]
    pub(crate) unsafe fn load_whole(context: &Context, bytes: &[u8]) -> Result<Self> {
        let is_loadable =
            bytes.starts_with(b"\x7fELF") && bytes.as_ptr().cast::<u64>().is_aligned();
        if !is_loadable || !checked::driver_lists_kernels()? {
            // SAFETY: the caller's promise.
            return unsafe { Self::load(context, bytes) };
        }
        let log = Log::for_image(bytes);
        // SAFETY: the caller's promise, and the cubin is aligned.
        let loaded =
            unsafe { Self::load_raw(context, bytes.as_ptr().cast(), LoadOptions::new(), &log) };
        if loaded.is_err() {
            Self::check(context, bytes)?;
        }
        loaded
    }

    /// # Safety
    /// As [`Self::load`].
    #[track_caller]
    unsafe fn load_bytes(context: &Context, bytes: &[u8], options: LoadOptions) -> Result<Self> {
        let (image, log) = (Self::check(context, bytes)?, Log::for_image(bytes));
        let names = image.names()?;
        // SAFETY: the caller's promise and the checks cover the image.
        Ok(Self {
            names,
            ..unsafe { Self::load_raw(context, image.loadable().as_ptr().cast(), options, &log) }?
        })
    }

    #[track_caller]
    fn check<'a>(context: &Context, bytes: &'a [u8]) -> Result<Checked<'a>> {
        let image = Checked::new(CALL, bytes)?;
        match image.mismatch(context.device())? {
            Some(mismatch) => refuse!(ImageMismatch, CALL, "{mismatch}"),
            None => Ok(image),
        }
    }

    /// # Safety
    /// `image` is whole, valid and aligned, with a NUL after any text.
    #[track_caller]
    unsafe fn load_raw(
        context: &Context,
        image: *const c_void,
        options: LoadOptions,
        log: &Log,
    ) -> Result<Self> {
        let ((mut options, mut values), mut raw) =
            (options.for_driver(CALL, log)?, ptr::null_mut());
        let (_scope, count) = (context.enter_to_allocate(CALL)?, options.len() as u32);
        // SAFETY: the caller's promise covers the image, and each option has its value.
        unsafe {
            cuModuleLoadDataEx(&mut raw, image, count, options.as_mut_ptr(), values.as_mut_ptr())
        }
        .check(CALL)
        .map_err(|error| log.explain(error))?;
        // SAFETY: the new module is ours alone.
        Ok(unsafe { Self::from_raw(context, raw) })
    }
}
