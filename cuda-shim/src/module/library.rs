//! Libraries: images that are loaded once for every device.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, mem, ptr};

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::checked::{self, Checked};
use super::options::Log;
use super::{Found, LoadOptions, Module};
use crate::context::scope::Relaxed;
use crate::error::{Failure, attempt, call, refuse};
use crate::handle::Owner;
use crate::{Buffer, Context, Device, Kernel, Result, Status, context, process};

const LOAD: &str = "cuLibraryLoadData";

/// An image that is loaded once, for every device. It belongs to no context, and survives a reset.
///
/// Each context that asks gets a [`Module`] of it, with kernels and variables of its own. Those keep the
/// library loaded.
///
/// ```no_run
/// # use cuda_shim::*;
/// // SAFETY: the file is valid PTX.
/// let library = unsafe { Library::load_file("kernels/kernels.ptx") }?;
/// for device in Device::all()? {
///     let add = library.kernel(&device.primary_context()?, "add")?;
/// }
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "CUlibrary")]
pub struct Library {
    loaded: Arc<Loaded>,
    /// Why the image can't run on each device, by its ordinal.
    mismatches: Vec<Option<String>>,
    /// What the image said, for drivers that can't list a module's kernels.
    names: Option<Vec<String>>,
    /// For each context, the id of its latest life and the kernels found in that.
    found: Mutex<Vec<(usize, u64, Found)>>,
}

/// The handle, which is released after its last use.
struct Loaded {
    raw: CUlibrary,
    is_owned: AtomicBool,
    /// The driver may write to it for as long as the library is loaded.
    log: Option<Log>,
}

// SAFETY: the driver lets any thread use a library.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Library {
    /// Loads what [`Module::load`] does, after the same checks. An image that runs on none of the
    /// devices is refused here. One that runs on only some is refused when another asks for it.
    ///
    /// # Safety
    /// As [`Module::load`].
    #[doc(alias = "cuLibraryLoadData")]
    #[track_caller]
    pub unsafe fn load(image: impl AsRef<[u8]>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::load_bytes(image.as_ref(), LoadOptions::new()) }
    }

    /// [`Self::load`] with options for the JIT compiler.
    ///
    /// # Safety
    /// As [`Module::load`].
    #[track_caller]
    pub unsafe fn load_with(image: impl AsRef<[u8]>, options: LoadOptions) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::load_bytes(image.as_ref(), options) }
    }

    /// [`Self::load`] from a file.
    ///
    /// # Safety
    /// As [`Module::load`].
    #[doc(alias = "cuLibraryLoadFromFile")]
    #[track_caller]
    pub unsafe fn load_file(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::load_file_with(path, LoadOptions::new()) }
    }

    /// [`Self::load_with`] from a file.
    ///
    /// # Safety
    /// As [`Module::load`].
    #[track_caller]
    pub unsafe fn load_file_with(path: impl AsRef<Path>, options: LoadOptions) -> Result<Self> {
        let path = path.as_ref();
        // SAFETY: the caller's promise.
        unsafe { Self::load_bytes(&checked::read(LOAD, path)?, options) }
            .map_err(|error| error.about(path.display()))
    }

    /// # Safety
    /// As [`Module::load`].
    #[track_caller]
    unsafe fn load_bytes(bytes: &[u8], options: LoadOptions) -> Result<Self> {
        let (image, mut mismatches) = (Checked::new(LOAD, bytes)?, Vec::new());
        for device in Device::all()? {
            mismatches.push(image.mismatch(device)?);
        }
        if let Some(Some(first)) = mismatches.first()
            && mismatches.iter().all(Option::is_some)
        {
            refuse!(ImageMismatch, LOAD, "{first}");
        }
        let (names, log, mut raw) = (image.names()?, Log::for_image(bytes), ptr::null_mut());
        let (mut options, mut values) = options.for_driver(LOAD, &log)?;
        let _relaxed = Relaxed::new()?;
        let loadable = image.loadable();
        // SAFETY: the caller's promise and the checks cover the image, which the driver copies. Each
        // option has its value, and the log is kept below.
        let status = unsafe {
            let image = loadable.as_ptr().cast();
            let (count, options, values) =
                (options.len() as u32, options.as_mut_ptr(), values.as_mut_ptr());
            let (no_options, no_values) = (ptr::null_mut(), ptr::null_mut());
            cuLibraryLoadData(&mut raw, image, options, values, count, no_options, no_values, 0)
        };
        status.check(LOAD).map_err(|error| log.explain(error))?;
        let loaded = Loaded { raw, is_owned: AtomicBool::new(true), log: Some(log.clone()) };

        // The driver reports success though its compiler has failed, and any lookup then gives the
        // status. If some device is known not to suit, the log may be about that one alone.
        if log.text().is_some() && mismatches.iter().all(Option::is_none) {
            // SAFETY: the library is alive, and the pointers are to a temporary and a string.
            let status = unsafe { cuLibraryGetKernel(&mut ptr::null_mut(), raw, c"_".as_ptr()) };
            if is_about_image(status) {
                status.check(LOAD).map_err(|error| log.explain(error))?;
            }
        }
        Ok(Self { mismatches, names, ..Self::assemble(loaded) })
    }

    fn assemble(loaded: Loaded) -> Self {
        let (loaded, found) = (Arc::new(loaded), Mutex::default());
        Self { loaded, mismatches: Vec::new(), names: None, found }
    }

    /// Borrows another's library, and never unloads it.
    ///
    /// # Safety
    /// `raw` is a live library, and outlives the result and its modules, kernels and variables.
    pub unsafe fn borrow_raw(raw: CUlibrary) -> Self {
        Self::assemble(Loaded { raw, is_owned: AtomicBool::new(false), log: None })
    }

    /// Adopts another's library, and unloads it after its last use.
    ///
    /// # Safety
    /// `raw` is a live library, which nobody else unloads.
    pub unsafe fn from_raw(raw: CUlibrary) -> Self {
        let log = swap_log_of_given_up(raw, None);
        Self::assemble(Loaded { raw, is_owned: AtomicBool::new(true), log })
    }

    /// The driver's handle, which is also a `cudaLibrary_t`.
    #[inline]
    pub fn raw(&self) -> CUlibrary {
        self.loaded.raw
    }

    /// Gives up the library, which the caller unloads once its modules, kernels and variables are dropped.
    #[must_use = "the handle leaks"]
    pub fn into_raw(self) -> CUlibrary {
        self.loaded.is_owned.store(false, Ordering::Relaxed);
        if let Some(log) = &self.loaded.log {
            swap_log_of_given_up(self.raw(), Some(log.clone()));
        }
        self.raw()
    }

    /// Drops the library, and reports a failure that a drop can't.
    #[doc(alias = "cuLibraryUnload")]
    #[track_caller]
    pub fn destroy(self) -> Result<()> {
        match Arc::into_inner(self.loaded).map(|mut loaded| loaded.unload()) {
            Some(Err(failure)) if failure.status != CUDA_ERROR_DEINITIALIZED => Err(failure.into()),
            _ => Ok(()),
        }
    }

    /// The library's module in `context`, which is loaded there if this is its first use. The module's
    /// handle is the library's to unload, even after [`Module::into_raw`].
    #[doc(alias = "cuLibraryGetModule")]
    #[track_caller]
    pub fn module(&self, context: &Context) -> Result<Module> {
        const CALL: &str = "cuLibraryGetModule";
        let (_scope, device) = (context.enter_to_allocate(CALL)?, context.device());
        if let Some(Some(mismatch)) = self.mismatches.get(device.ordinal()) {
            refuse!(ImageMismatch, CALL, "{device}: {mismatch}");
        }
        let mut raw = ptr::null_mut();
        // SAFETY: the library is alive, and the pointer is to a local.
        unsafe { call!(cuLibraryGetModule(&mut raw, self.raw())) }.map_err(|error| {
            match (&self.loaded.log, is_about_image(CUresult(error.code() as u32))) {
                (Some(log), true) => log.explain(error),
                _ => error,
            }
        })?;
        let mut owner = Owner::borrowed(context, raw as u64);
        owner.keep(Box::new(Arc::clone(&self.loaded)));
        let (names, found) = (self.names.clone(), self.found_in(context));
        Ok(Module { names, found, ..Module::assemble(owner) })
    }

    /// [`Module::kernel`] of the library's module in `context`.
    #[doc(alias = "cuLibraryGetKernel")]
    #[track_caller]
    pub fn kernel(&self, context: &Context, name: &str) -> Result<Kernel> {
        self.module(context)?.kernel(name)
    }

    /// [`Module::global`] of the library's module in `context`. A `__managed__` variable is one for all
    /// contexts, and of any other each context has its own.
    ///
    /// # Safety
    /// As [`Module::global`].
    #[doc(alias = "cuLibraryGetGlobal", alias = "cuLibraryGetManaged")]
    #[track_caller]
    pub unsafe fn global<T: Pod>(
        &self,
        context: &Context,
        name: &str,
        len: usize,
    ) -> Result<Buffer<T>> {
        // SAFETY: the caller's promise.
        unsafe { self.module(context)?.global(name, len) }
    }

    fn found_in(&self, context: &Context) -> Found {
        let (handle, life) = (context.raw().addr(), context.state().id());
        let mut all = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., found)) = all.iter().find(|entry| entry.1 == life) {
            return Arc::clone(found);
        }
        let found = Found::default();
        all.retain(|entry| entry.0 != handle);
        all.push((handle, life, Arc::clone(&found)));
        found
    }
}

/// A library that was given up may still write to its log. So the log is kept here until the handle is
/// adopted, or is given up again as another library's.
fn swap_log_of_given_up(raw: CUlibrary, log: Option<Log>) -> Option<Log> {
    static LOGS: Mutex<Vec<(usize, Log)>> = Mutex::new(Vec::new());
    // In a child nothing writes, and a thread that no longer exists may hold the lock.
    if process::is_forked() {
        return None;
    }
    let mut logs = LOGS.lock().unwrap_or_else(PoisonError::into_inner);
    let old = logs.iter().position(|entry| entry.0 == raw.addr()).map(|at| logs.swap_remove(at).1);
    logs.extend(log.map(|log| (raw.addr(), log)));
    old
}

fn is_about_image(status: CUresult) -> bool {
    matches!(
        status,
        CUDA_ERROR_INVALID_IMAGE
            | CUDA_ERROR_NO_BINARY_FOR_GPU
            | CUDA_ERROR_INVALID_PTX
            | CUDA_ERROR_UNSUPPORTED_PTX_VERSION
            | CUDA_ERROR_JIT_COMPILER_NOT_FOUND
            | CUDA_ERROR_JIT_COMPILATION_DISABLED
            | CUDA_ERROR_INVALID_SOURCE
            | CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND
    )
}

impl Loaded {
    /// Unloads the library, or puts that off. It has no context, so no [`Owner`] can do this.
    fn unload(&mut self) -> Result<(), Failure> {
        let log = self.log.take();
        if !mem::take(self.is_owned.get_mut()) || process::is_forked() {
            return Ok(());
        }
        if !process::in_callback() {
            let _relaxed = Relaxed::new();
            // SAFETY: the library is ours, and nothing uses it any more.
            match unsafe { attempt!(cuLibraryUnload(self.raw)) } {
                // The driver says this inside a callback that other code added.
                Err(Failure { status: CUDA_ERROR_NOT_PERMITTED, .. }) => {}
                result => return result,
            }
        }
        context::put_off_orphan(Self { raw: self.raw, is_owned: AtomicBool::new(true), log });
        Ok(())
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let _ = self.unload();
    }
}

impl fmt::Debug for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Library({:p})", self.raw())
    }
}
