//! The contexts that are alive, so that all who ask for one share its state.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::{mem, ptr};

use cuda_sys::driver::*;

use super::scope::{Bound, Relaxed, explained};
use super::state::State;
use super::{Context, Shared};
use crate::error::{call, refuse};
use crate::{Device, Result, deferred, process};

static ALIVE: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

type Registry = MutexGuard<'static, Vec<Weak<Shared>>>;

/// One retain of a device's primary context.
pub(super) struct Retain(Device);

impl Drop for Retain {
    fn drop(&mut self) {
        if process::is_forked() {
            return;
        }
        let release = || {
            let _relaxed = Relaxed::new();
            // SAFETY: this balances one retain, and every object of the context is gone.
            unsafe { cuDevicePrimaryCtxRelease(self.0.raw()) }
        };
        if process::in_callback() || release() == CUDA_ERROR_NOT_PERMITTED {
            deferred::WAITING.push(Box::new(Self(self.0)));
        }
    }
}

#[track_caller]
fn lock() -> Result<Registry> {
    // This refuses a forked child, in which a thread that no longer exists may hold the lock.
    process::init()?;
    Ok(ALIVE.lock().unwrap_or_else(PoisonError::into_inner))
}

#[track_caller]
fn find(registry: &Registry, wanted: impl Fn(&Shared) -> bool) -> Result<Option<Context>> {
    for shared in registry.iter().filter_map(Weak::upgrade).filter(|shared| wanted(shared)) {
        match shared.state.probe() {
            CUDA_SUCCESS => return Ok(Some(Context { state: shared.state, shared })),
            CUDA_ERROR_CONTEXT_IS_DESTROYED => {}
            status => return explained(Err(("cuCtxGetId", status))),
        }
    }
    Ok(None)
}

/// # Safety
/// `raw` is a valid handle.
#[track_caller]
unsafe fn insert(
    registry: &mut Registry,
    raw: CUcontext,
    device: Device,
    retain: Option<Retain>,
) -> Result<Context> {
    let mut id = 0;
    // SAFETY: the caller's promise.
    unsafe { call!(cuCtxGetId(raw, &mut id)) }?;
    let state = State::take(raw, id)?;
    let shared = Arc::new(Shared { state, device, retain, mortals: Mutex::default() });
    registry.retain(|entry| entry.strong_count() > 0);
    registry.push(Arc::downgrade(&shared));
    Ok(Context { state, shared })
}

#[track_caller]
fn retain(registry: &mut Registry, device: Device) -> Result<Context> {
    if let Some(context) = find(registry, |shared| shared.is_primary_of(device))? {
        return Ok(context);
    }
    let _relaxed = explained(Relaxed::new())?;
    let mut raw = ptr::null_mut();
    // SAFETY: the pointer is to a local, and the handle that it gets is retained.
    unsafe {
        call!(cuDevicePrimaryCtxRetain(&mut raw, device.raw()))?;
        insert(registry, raw, device, Some(Retain(device)))
    }
}

#[track_caller]
pub(crate) fn primary(device: Device) -> Result<Context> {
    process::usable("cuDevicePrimaryCtxRetain")?;
    deferred::run();
    retain(&mut lock()?, device)
}

/// # Safety
/// As [`Context::borrow_raw`].
#[track_caller]
pub(super) unsafe fn borrow(raw: CUcontext) -> Result<Context> {
    if raw.is_null() {
        refuse!(InvalidArgument, "cuCtxGetId", "the context handle is null");
    }
    let mut registry = lock()?;
    if let Some(context) = find(&registry, |shared| shared.state.raw() == raw)? {
        return Ok(context);
    }
    let (mut device, mut flags, mut active) = (0, 0, 0);
    // SAFETY: the caller vouches for `raw`, and the pointers are to locals.
    unsafe {
        let _bound = explained(Bound::new(raw))?;
        call!(cuCtxGetDevice(&mut device))?;
        call!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut active))?;
    }
    let device = Device::from_driver(device);
    if active != 0 {
        let primary = retain(&mut registry, device)?;
        if primary.raw() == raw {
            return Ok(primary);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { insert(&mut registry, raw, device, None) }
}

/// # Safety
/// As [`Device::reset`].
#[track_caller]
pub(crate) unsafe fn reset(device: Device) -> Result<()> {
    process::usable("cuDevicePrimaryCtxReset")?;
    deferred::run();
    let registry = lock()?;
    for shared in registry.iter().filter_map(Weak::upgrade) {
        if shared.is_primary_of(device) && shared.state.probe() == CUDA_SUCCESS {
            // SAFETY: the context is alive.
            let _bound = explained(unsafe { Bound::new(shared.state.raw()) })?;
            shared.state.mark_reset();
            // A destroy may wait for a callback, whose drops need the lock.
            let mortals = mem::take(&mut *shared.mortals());
            for mortal in mortals {
                // SAFETY: it is alive, and its owner now sees a reset and leaves it alone. If this
                // fails, the reset ends it anyway.
                let _ = unsafe { mortal.destroy() };
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { call!(cuDevicePrimaryCtxReset(device.raw())) }
}
