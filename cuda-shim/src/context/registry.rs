//! The contexts that are alive, so that all who ask for one share its state.

use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use cuda_sys::driver::*;

use super::belongings::RESETTING;
use super::releases::{self, PutOff, Releases, Waits};
use super::scope::{Bound, Relaxed};
use super::state::{Life, State};
use super::{Context, Shared};
use crate::device::Device;
use crate::error::{Result, call, refuse, require_usable};
use crate::{driver, process};

static ALIVE: Mutex<Vec<Weak<Shared>>> = Mutex::new(Vec::new());

/// What was dropped in a callback and has no queue of its own, such as the retain of a context.
static ORPHANS: Releases = Releases::new();

/// Held from looking for a context until it has been added, and for a whole reset. [`ALIVE`] has a
/// lock of its own, so that a synchronise on one device never waits for another's reset.
static CHANGING: Mutex<()> = Mutex::new(());

/// Keeps `object`, which has no context to queue it in, for a later call to drop.
pub(crate) fn put_off_orphan(object: impl Send + 'static) {
    ORPHANS.put_off(Waits::Maybe, Box::new(object));
}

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
            put_off_orphan(Self(self.0));
        }
    }
}

#[track_caller]
fn begin_change() -> Result<MutexGuard<'static, ()>> {
    // This refuses a forked child, in which a thread that no longer exists may hold the lock.
    driver::init()?;
    Ok(CHANGING.lock().unwrap_or_else(PoisonError::into_inner))
}

fn alive() -> MutexGuard<'static, Vec<Weak<Shared>>> {
    ALIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first context that is `wanted`, and has not been reset.
#[track_caller]
fn find(wanted: impl Fn(&Context) -> bool) -> Result<Option<Context>> {
    for context in all().into_iter().filter(wanted) {
        if context.state.life()? == Life::Alive {
            return Ok(Some(context));
        }
    }
    Ok(None)
}

fn all() -> Vec<Context> {
    alive().iter().filter_map(Weak::upgrade).map(Context::from_shared).collect()
}

/// # Safety
/// `raw` is a valid handle.
#[track_caller]
unsafe fn insert(raw: CUcontext, device: Device, retain: Option<Retain>) -> Result<Context> {
    let mut id = 0;
    // SAFETY: the caller's promise.
    unsafe { call!(cuCtxGetId(raw, &mut id)) }?;
    let shared = Arc::new(Shared::new(State::take(raw, id)?, device, retain));
    let mut alive = alive();
    alive.retain(|entry| entry.strong_count() > 0);
    alive.push(Arc::downgrade(&shared));
    Ok(Context::from_shared(shared))
}

#[track_caller]
fn retain(_changing: &MutexGuard<'_, ()>, device: Device) -> Result<Context> {
    if let Some(context) = find(|context| context.is_primary_of(device))? {
        return Ok(context);
    }
    let _relaxed = Relaxed::new()?;
    let mut raw = ptr::null_mut();
    // SAFETY: the pointer is to a local, and the handle that it gets is retained.
    unsafe {
        call!(cuDevicePrimaryCtxRetain(&mut raw, device.raw()))?;
        insert(raw, device, Some(Retain(device)))
    }
}

#[track_caller]
pub(super) fn primary(device: Device) -> Result<Context> {
    require_usable("cuDevicePrimaryCtxRetain")?;
    // Put-off releases keep their context alive, and its owner may have nothing else left to call.
    release_on(device);
    retain(&begin_change()?, device)
}

/// The life of a context that has this id, unless it has ended. Other code may still hold a primary one
/// that the shim has let go of.
#[track_caller]
pub(super) fn with_id(device: Device, id: u64) -> Result<Option<Context>> {
    let (changing, is_it) = (begin_change()?, |context: &Context| context.state.id() == id);
    match find(is_it)? {
        None if device.primary_context_state()?.active => {
            Ok(Some(retain(&changing, device)?).filter(is_it))
        }
        found => Ok(found),
    }
}

/// # Safety
/// As [`Context::borrow_raw`].
#[track_caller]
pub(super) unsafe fn borrow(raw: CUcontext) -> Result<Context> {
    if raw.is_null() {
        refuse!(InvalidArgument, "cuCtxGetId", "the context handle is null");
    }
    let changing = begin_change()?;
    if let Some(context) = find(|context| context.raw() == raw)? {
        return Ok(context);
    }
    let (mut device, mut flags, mut active) = (0, 0, 0);
    // SAFETY: the caller vouches for `raw`, and the pointers are to locals.
    unsafe {
        let _bound = Bound::new(raw)?;
        call!(cuCtxGetDevice(&mut device))?;
        call!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut active))?;
    }
    let device = Device::from_driver(device);
    if active != 0 {
        let primary = retain(&changing, device)?;
        if primary.raw() == raw {
            return Ok(primary);
        }
    }
    // SAFETY: the caller's promise.
    unsafe { insert(raw, device, None) }
}

/// # Safety
/// As [`Device::reset`].
#[track_caller]
pub(super) unsafe fn reset(device: Device) -> Result<()> {
    require_usable("cuDevicePrimaryCtxReset")?;
    for context in all().iter().filter(|context| context.is_primary_of(device)) {
        context.shared.releases.wait_and_make(|_| true, |_| true);
    }
    {
        let _changing = begin_change()?;
        let context = find(|context| context.is_primary_of(device))?;
        let _no_releases = context.as_ref().map(|context| context.shared.releases.begin_reset());
        if let Some(context) = &context {
            // SAFETY: the context is alive, nobody uses it, and no release is under way.
            unsafe { context.end_life() }?;
        }
        let _resetting = RESETTING.write().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the caller's promise.
        unsafe { call!(cuDevicePrimaryCtxReset(device.raw())) }?;
    }
    // The reset let callbacks finish, and put off every drop meanwhile.
    release_on(device);
    Ok(())
}

/// Makes the put-off releases of every life of the device's primary context.
pub(super) fn release_on(device: Device) {
    if releases::any_put_off() {
        for context in all().into_iter().filter(|context| context.is_primary_of(device)) {
            context.shared.releases.make(|_| true);
        }
        ORPHANS.make(|_| true);
    }
}

/// Finishes the put-off releases that are due once something in `waited_for` has been synchronised.
///
/// Those are its own, what its callbacks dropped, and all of a borrowed context's, whose lender may
/// destroy it after any synchronise. Another device's are left, since they may wait for its work.
#[cold]
pub(super) fn release_after_waiting(waited_for: &Context) {
    for context in all() {
        let takes_all = context == *waited_for
            || context.shared.retain.is_none()
            || context.state.is_known_reset();
        let is_due = |it: &PutOff| {
            takes_all || it.waits == Waits::Never || it.dropped_by == waited_for.key()
        };
        context.shared.releases.wait_and_make(is_due, is_due);
    }
    ORPHANS.wait_and_make(|_| true, |_| true);
}
