//! Loads an image into one context.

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

    /// # Safety
    /// As [`Self::load`].
    #[track_caller]
    unsafe fn load_bytes(context: &Context, bytes: &[u8], options: LoadOptions) -> Result<Self> {
        let image = Checked::new(CALL, bytes)?;
        if let Some(mismatch) = image.mismatch(context.device())? {
            refuse!(ImageMismatch, CALL, "{mismatch}");
        }
        let (names, log, mut raw) = (image.names()?, Log::for_image(bytes), ptr::null_mut());
        let (mut options, mut values) = options.for_driver(CALL, &log)?;
        let _scope = context.enter_to_allocate(CALL)?;
        // SAFETY: the caller's promise and the checks cover the image, and each option has its value.
        let status = image.lend(|image| unsafe {
            let count = options.len() as u32;
            cuModuleLoadDataEx(&mut raw, image, count, options.as_mut_ptr(), values.as_mut_ptr())
        });
        status.check(CALL).map_err(|error| log.explain(error))?;
        // SAFETY: the new module is ours alone.
        Ok(Self { names, ..unsafe { Self::from_raw(context, raw) } })
    }
}
