//! What holds for the whole process or thread: initialisation, fork, and being inside a callback.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use cuda_sys::driver::{CUresult, exported_name};
use cuda_sys::{Library, LoadError};

use crate::error::{call, refuse};
use crate::{Error, ErrorKind, Result};

static INITIALIZED: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    // It has no destructor, so it can be read while the thread is torn down.
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Loads and initialises the driver. Calls that need it do this themselves.
///
/// A child that is forked afterwards can't use CUDA.
#[doc(alias = "cuInit")]
#[track_caller]
pub fn init() -> Result<()> {
    usable("cuInit")?;
    if INITIALIZED.load(Ordering::Acquire) {
        return Ok(());
    }
    require_driver(12000, "cuInit", "cuda-shim")?;
    // SAFETY: `cuInit` takes no pointer.
    unsafe { call!(cuInit(0)) }?;
    watch_for_fork()?;
    INITIALIZED.store(true, Ordering::Release);
    Ok(())
}

/// The newest CUDA version that the driver supports, as `1000 * major + 10 * minor`.
///
/// This loads the driver but does not initialise it, so it is harmless before a fork.
#[doc(alias = "cuDriverGetVersion")]
#[track_caller]
pub fn driver_version() -> Result<u32> {
    let mut version = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(cuDriverGetVersion(&mut version)) }?;
    Ok(version as u32)
}

/// The address of a driver function, for calls that the shim does not wrap.
///
/// An exported name (`cuMemAlloc_v2`) gives that symbol. A plain name (`cuMemAlloc`) gives the
/// symbol that CUDA 13's `cuda.h` means by it, and `NAME_v1` the unversioned symbol that it replaced.
#[track_caller]
pub fn driver_symbol(name: &str) -> Result<NonNull<c_void>> {
    const CALL: &str = "driver_symbol";
    let name =
        c_string(CALL, "the symbol's name", name).map(|given| match exported_name(name) {
            Some(exported) => exported.to_owned(),
            None => given,
        })?;
    match Library::Driver.symbol(&name) {
        Ok(address) => Ok(address),
        Err(error) => Err(not_loaded(CALL, &error)),
    }
}

#[track_caller]
fn not_loaded(call: &'static str, error: &LoadError) -> Error {
    Error::new(ErrorKind::Driver(CUresult(error.code())), call, error.to_string())
}

/// `text` for the driver, which would stop reading at a NUL.
#[track_caller]
pub(crate) fn c_string(
    call: &'static str,
    what: &str,
    text: impl Into<Vec<u8>>,
) -> Result<CString> {
    match CString::new(text) {
        Ok(text) => Ok(text),
        Err(error) => {
            refuse!(InvalidArgument, call, "{what} has a NUL at byte {}", error.nul_position())
        }
    }
}

#[track_caller]
pub(crate) fn require_driver(needed: u32, call: &'static str, feature: &str) -> Result<()> {
    let found = driver_version()?;
    if found < needed {
        let [needed, found] = [needed, found].map(|v| format!("{}.{}", v / 1000, v % 1000 / 10));
        refuse!(
            Unsupported,
            call,
            "{feature} needs a CUDA {needed} driver, and this one is {found}; upgrade the driver"
        );
    }
    Ok(())
}

/// Refuses `call` where the driver must not be called at all.
#[inline]
#[track_caller]
pub(crate) fn usable(call: &'static str) -> Result<()> {
    if is_forked() {
        return Err(forked(call));
    }
    if in_callback() {
        refuse!(
            InCallback,
            call,
            "CUDA can't be called inside a stream callback; hand the work to another thread"
        );
    }
    Ok(())
}

#[inline]
pub(crate) fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

#[cold]
#[track_caller]
pub(crate) fn forked(call: &'static str) -> Error {
    let message = "this process is a fork of one that had initialised CUDA, so it can't use the GPU; \
                   fork before the first CUDA call, or exec a new program";
    Error::new(ErrorKind::Forked, call, message)
}

#[inline]
pub(crate) fn in_callback() -> bool {
    IN_CALLBACK.get()
}

/// Runs `body`, which must not unwind, as a stream callback.
pub(crate) fn as_callback(body: impl FnOnce()) {
    let before = IN_CALLBACK.replace(true);
    body();
    IN_CALLBACK.set(before);
}

/// A number above zero that is never given out again. Addresses and handles are.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Threads that race to initialise may each register the handler, which does no harm.
#[cfg(unix)]
#[track_caller]
fn watch_for_fork() -> Result<()> {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        safe fn pthread_atfork(
            prepare: Handler,
            parent: Handler,
            child: Handler,
        ) -> std::ffi::c_int;
    }
    extern "C" fn in_child() {
        FORKED.store(true, Ordering::Relaxed);
        crate::context::state::mark_all_forked();
    }
    match pthread_atfork(None, None, Some(in_child)) {
        0 => Ok(()),
        code => refuse!(Io, "pthread_atfork", "{}", std::io::Error::from_raw_os_error(code)),
    }
}

#[cfg(not(unix))]
fn watch_for_fork() -> Result<()> {
    Ok(())
}
