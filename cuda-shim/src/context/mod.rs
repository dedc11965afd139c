//! Contexts.

pub(crate) mod registry;
pub(crate) mod scope;
pub(crate) mod state;

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, mem, ptr};

use cuda_sys::driver::*;

use self::registry::Retain;
use self::scope::{Scope, explained};
use self::state::State;
use crate::error::{call, refuse};
use crate::owner::Mortal;
use crate::{Device, Result, deferred, process};

/// A device's primary context, shared with cudart, cuBLAS and PyTorch, or a borrowed context.
///
/// Clones share one retain, which is released when the last of them, and the last object made
/// from them, is dropped. After a [reset](Device::reset), ask the device for a new one.
#[derive(Clone)]
pub struct Context {
    /// The same as `shared.state`, one load nearer.
    state: &'static State,
    shared: Arc<Shared>,
}

struct Shared {
    state: &'static State,
    device: Device,
    retain: Option<Retain>,
    /// What the shim owns here, and must destroy before a reset.
    mortals: Mutex<BTreeSet<Mortal>>,
}

impl Shared {
    fn mortals(&self) -> MutexGuard<'_, BTreeSet<Mortal>> {
        self.mortals.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_primary_of(&self, device: Device) -> bool {
        self.retain.is_some() && self.device == device
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.state.free();
    }
}

impl Context {
    /// Borrows a context that other code made. A primary context is retained.
    ///
    /// # Safety
    /// `raw` is a live context. Unless it is a primary one, it outlives the result and every object
    /// made from it. An object dropped in a callback lasts until the next synchronise.
    #[track_caller]
    pub unsafe fn borrow_raw(raw: CUcontext) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { registry::borrow(raw) }
    }

    /// The driver's handle.
    #[inline]
    pub fn raw(&self) -> CUcontext {
        self.state.raw()
    }

    /// The device that the context is on.
    #[inline]
    pub fn device(&self) -> Device {
        self.shared.device
    }

    /// Makes this the calling thread's current context, in place of the one that was.
    /// The shim's own calls don't need this; raw calls and other libraries do.
    #[doc(alias = "cuCtxSetCurrent")]
    #[track_caller]
    pub fn bind(&self) -> Result<()> {
        self.state.verify("cuCtxSetCurrent", "context")?;
        // SAFETY: the context is alive.
        unsafe { call!(cuCtxSetCurrent(self.raw())) }
    }

    /// Makes this the calling thread's current context until the guard is dropped.
    #[doc(alias = "cuCtxPushCurrent")]
    #[track_caller]
    pub fn push(&self) -> Result<ContextGuard> {
        self.state.verify("cuCtxPushCurrent", "context")?;
        // SAFETY: the context is alive.
        unsafe { call!(cuCtxPushCurrent(self.raw())) }?;
        Ok(ContextGuard { context: Some(self.clone()), _thread: PhantomData })
    }

    /// Whether this is the calling thread's current context.
    #[doc(alias = "cuCtxGetCurrent")]
    #[track_caller]
    pub fn is_current(&self) -> Result<bool> {
        self.state.verify("cuCtxGetCurrent", "context")?;
        let mut current = ptr::null_mut();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuCtxGetCurrent(&mut current)) }?;
        Ok(current == self.raw())
    }

    /// Waits for all work in the context. This invalidates any capture in it.
    #[doc(alias = "cuCtxSynchronize")]
    #[track_caller]
    pub fn synchronize(&self) -> Result<()> {
        let _scope = self.enter("cuCtxSynchronize", "context")?;
        // SAFETY: the context is current.
        unsafe { call!(cuCtxSynchronize()) }?;
        deferred::run();
        Ok(())
    }

    /// The priorities that a stream may have. The lowest number is the most urgent.
    #[doc(alias = "cuCtxGetStreamPriorityRange")]
    #[track_caller]
    pub fn priority_range(&self) -> Result<RangeInclusive<i32>> {
        let _scope = self.enter("cuCtxGetStreamPriorityRange", "context")?;
        let (mut least, mut greatest) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(cuCtxGetStreamPriorityRange(&mut least, &mut greatest)) }?;
        Ok(greatest..=least)
    }

    /// Lets this context's kernels reach `peer`'s memory. Doing so twice is no error.
    /// Pool memory follows [`Pool::set_access`](crate::Pool::set_access) instead.
    #[doc(alias = "cuCtxEnablePeerAccess")]
    #[track_caller]
    pub fn enable_peer_access(&self, peer: &Context) -> Result<()> {
        const CALL: &str = "cuCtxEnablePeerAccess";
        peer.state.verify(CALL, "peer context")?;
        let _scope = self.enter(CALL, "context")?;
        if !self.device().can_access_peer(peer.device())? {
            let (from, to) = (self.device(), peer.device());
            refuse!(Unsupported, CALL, "{from} has no peer access to {to}; copies work without it");
        }
        // SAFETY: both contexts are alive.
        match unsafe { call!(cuCtxEnablePeerAccess(peer.raw(), 0)) } {
            Err(error) if error.is(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) => Ok(()),
            result => result,
        }
    }

    /// Undoes [`Self::enable_peer_access`].
    #[doc(alias = "cuCtxDisablePeerAccess")]
    #[track_caller]
    pub fn disable_peer_access(&self, peer: &Context) -> Result<()> {
        const CALL: &str = "cuCtxDisablePeerAccess";
        peer.state.verify(CALL, "peer context")?;
        let _scope = self.enter(CALL, "context")?;
        // SAFETY: both contexts are alive.
        unsafe { call!(cuCtxDisablePeerAccess(peer.raw())) }
    }

    #[inline]
    pub(crate) fn state(&self) -> &'static State {
        self.state
    }

    /// Notes whether the shim owns `mortal`, for a reset to destroy.
    pub(crate) fn track(&self, mortal: Mortal, owned: bool) {
        // Another thread may have held the lock at the fork.
        if !process::is_forked() {
            let mut all = self.shared.mortals();
            if owned {
                all.insert(mortal)
            } else {
                all.remove(&mortal)
            };
        }
    }

    /// The error for a `noun` of this context that is used with a `theirs` of another. A reset
    /// between the two is the likeliest cause.
    #[cold]
    #[track_caller]
    pub(crate) fn refuse_other(
        &self,
        call: &'static str,
        noun: &str,
        theirs: &str,
        other: &Context,
    ) -> Result<()> {
        self.state.verify(call, noun)?;
        other.state.verify(call, theirs)?;
        let (here, there) = (self.device(), other.device());
        refuse!(
            InvalidArgument,
            call,
            "the {theirs} ({there}) and the {noun} ({here}) are in different contexts"
        )
    }

    /// Starts a call that is not hot, on a `noun` of this context. While the scope lasts, the
    /// context is known to be alive and is current, and no capture is disturbed.
    #[track_caller]
    pub(crate) fn enter(&self, call: &'static str, noun: &str) -> Result<Scope> {
        self.state.verify(call, noun)?;
        deferred::PROMPT.run();
        // SAFETY: the context is alive.
        explained(unsafe { Scope::new(self.raw()) })
    }

    /// [`Self::enter`] for a call that takes memory. It may block, so it first frees what it can.
    #[track_caller]
    pub(crate) fn enter_to_allocate(&self, call: &'static str) -> Result<Scope> {
        let scope = self.enter(call, "context")?;
        deferred::WAITING.run();
        Ok(scope)
    }
}

/// Equal when they are the same context, with no reset between them.
impl PartialEq for Context {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.state, other.state)
    }
}

impl Eq for Context {}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({:p} on {})", self.raw(), self.device())
    }
}

/// Restores the thread's earlier context when dropped. See [`Context::push`].
#[derive(Debug)]
#[must_use = "the context stops being current when the guard is dropped"]
pub struct ContextGuard {
    context: Option<Context>,
    _thread: PhantomData<*const ()>,
}

impl ContextGuard {
    /// Restores the earlier context now, and reports a failure that a drop can't.
    #[doc(alias = "cuCtxPopCurrent")]
    #[track_caller]
    pub fn pop(mut self) -> Result<()> {
        explained(scope::succeeded("cuCtxPopCurrent", self.pop_once()))
    }

    fn pop_once(&mut self) -> CUresult {
        match mem::take(&mut self.context) {
            // SAFETY: the pointer is to a temporary.
            Some(_alive) if !process::is_forked() => unsafe {
                cuCtxPopCurrent(&mut ptr::null_mut())
            },
            _ => CUDA_SUCCESS,
        }
    }
}

impl Drop for ContextGuard {
    fn drop(&mut self) {
        let _ = self.pop_once();
    }
}
