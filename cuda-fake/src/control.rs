//! What a test uses to steer and watch the fake.

use std::sync::Arc;

use cuda_sys::driver::{CUDA_SUCCESS, CUresult};

use crate::config::{Config, Failure, SetupError};
use crate::driver::{add_kernel_body, with_driver};
use crate::findings::{Leak, Misuse};
use crate::resolve;
use crate::state::kernel::{Kernel, Launch};
use crate::thread::{PROGRESS, RUNNING, Running};

/// Makes the fake this process's driver: every `cuda_sys::driver` call then goes to it.
///
/// It can be called once in a process. A `#[test]` calls [`test()`](crate::test()) instead.
///
/// # Errors
/// If `config` is bad, or the fake or another driver is already in use.
pub fn install(config: Config) -> Result<(), SetupError> {
    let version = config.driver_version;
    with_driver(|driver| driver.configure(config))?;
    let resolver = move |name: &std::ffi::CStr| resolve::by_symbol(name, version);
    // SAFETY: the compiler has checked each modelled entry point against its binding, and the
    // others read no argument.
    unsafe { cuda_sys::Library::Driver.load_with(resolver) }
        .map(|_| ())
        .map_err(|why| SetupError(format!("the fake cannot become the driver: {why}")))
}

/// Overrides the variable `CUDA_FAKE_{key}`, for a fake that will configure itself.
pub fn set(key: &str, value: &str) -> Result<(), SetupError> {
    Config::default().apply(key, value)?;
    with_driver(|driver| {
        driver.ensure_unconfigured()?;
        driver.overrides.push((key.into(), value.into()));
        Ok(())
    })
}

/// Makes the `n`th call of `function` from now, on any thread, return `code`. 1 is the next.
///
/// `function` is an exported symbol (`cuMemAlloc_v2`), a plain name for all of its forms
/// (`cuMemAlloc`), or `*` for any function. The failed call does nothing, unless it frees,
/// destroys, releases or pops something: that still happens, so that it is no leak.
///
/// # Panics
/// If the driver has no such function, `n` is 0, or `code` is success.
pub fn fail_nth(function: &str, n: u64, code: CUresult) {
    try_fail_nth(function, n, code).unwrap_or_else(|why| panic!("{why}"));
}

/// [`fail_nth`], returning what it would panic with.
pub fn try_fail_nth(function: &str, n: u64, code: CUresult) -> Result<(), SetupError> {
    let failure = Failure::new(function, n, code).map_err(SetupError)?;
    with_driver(|driver| driver.config.failures.push(failure));
    Ok(())
}

/// Acts as if a kernel had faulted with `code`. Queued work is dropped, and calls that need a
/// context return `code` for the rest of the process. In a kernel, use [`Launch::fault`].
///
/// # Panics
/// If `code` is success.
///
/// [`Launch::fault`]: crate::Launch::fault
pub fn raise_fault(code: CUresult) {
    assert!(code != CUDA_SUCCESS, "success is not a fault");
    with_driver(|driver| driver.fault = driver.fault.or(Some(code)));
}

/// Whether this thread is inside the fake. It never allocates, so a global allocator can use it to
/// leave out the fake's own allocations.
pub fn inside_driver() -> bool {
    matches!(RUNNING.get(), Running::Driver | Running::Kernel)
}

/// Holds back all queued work while it lives. See [`pause`].
#[derive(Debug)]
#[must_use = "the pause ends when this is dropped"]
pub struct PauseGuard(());

/// Stops queued work from starting, on every stream. Queries say "not ready", and a call that must
/// wait for work, such as a synchronise or `cuMemFree`, blocks until another thread drops the guard.
pub fn pause() -> PauseGuard {
    with_driver(|driver| driver.queues.pauses += 1);
    PauseGuard(())
}

impl Drop for PauseGuard {
    fn drop(&mut self) {
        with_driver(|driver| driver.queues.pauses -= 1);
        PROGRESS.notify_all();
    }
}

/// The live objects and unreleased primary contexts, and the objects that were still alive when
/// their context was last released or destroyed. What a reset destroyed is not among them.
pub fn leaks() -> Vec<Leak> {
    with_driver(|driver| driver.leaks())
}

/// The misuses so far, up to the first thousand. Each was also printed when it happened.
pub fn misuses() -> Vec<Misuse> {
    with_driver(|driver| driver.findings.misuses.clone())
}

/// Gives the [`misuses`] so far and forgets them, so that they don't fail a test that expects them.
pub fn take_misuses() -> Vec<Misuse> {
    with_driver(|driver| {
        driver.findings.misuse_count = 0;
        driver.races.iter_mut().for_each(|tracker| tracker.forget_reports());
        std::mem::take(&mut driver.findings.misuses)
    })
}

/// How many retains of the device's primary context have not been released.
///
/// # Panics
/// If there is no such device.
pub fn primary_retain_count(device: usize) -> u32 {
    try_primary_retain_count(device).unwrap_or_else(|| panic!("the fake has no device {device}"))
}

/// [`primary_retain_count`], or `None` if there is no such device.
pub fn try_primary_retain_count(device: usize) -> Option<u32> {
    with_driver(|driver| {
        Some(driver.contexts.get(driver.devices.get(device)?.primary).ok()?.retains)
    })
}

/// Makes `run` the body of every kernel called `name`, replacing an earlier one.
///
/// It is called once per launch, not per thread, when the stream gets to it. It must not call the
/// driver or this crate's other functions. A panic in it becomes `CUDA_ERROR_LAUNCH_FAILED`.
pub fn register_kernel(name: &str, run: impl Fn(&Launch) + Send + Sync + 'static) {
    add_kernel_body(name.into(), Arc::new(Kernel { run: Box::new(run), argument_sizes: None }));
}

/// Like [`register_kernel`], with the size of each argument. A kernel in a compressed fatbin or
/// Tile IR needs these, since the fake reads signatures only from PTX and cubins.
pub fn register_kernel_with_sizes(
    name: &str,
    argument_sizes: &[usize],
    run: impl Fn(&Launch) + Send + Sync + 'static,
) {
    let argument_sizes = Some(argument_sizes.into());
    add_kernel_body(name.into(), Arc::new(Kernel { run: Box::new(run), argument_sizes }));
}
