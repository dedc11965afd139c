//! Contexts.

mod belongings;
mod guard;
mod lifetime;
mod limits;
mod primary;
mod registry;
mod releases;
pub(crate) mod scope;
pub(crate) mod state;

use std::any::Any;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::{fmt, ptr};

use cuda_sys::driver::*;

use self::belongings::Belongings;
pub use self::guard::ContextGuard;
pub(crate) use self::lifetime::Doomed;
use self::lifetime::DoomedHandles;
use self::registry::Retain;
pub(crate) use self::registry::put_off_orphan;
use self::releases::Releases;
pub(crate) use self::releases::Waits;
use self::state::State;
use crate::device::Device;
use crate::error::{Result, call, refuse};
use crate::process;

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
    /// They are released before the retain is.
    belongings: Belongings,
    retain: Option<Retain>,
    releases: Releases,
    doomed: Mutex<DoomedHandles>,
    /// What later layers keep for each stream, so that a call on the whole context can reach it.
    listed: Mutex<Vec<Weak<dyn Any + Send + Sync>>>,
}

impl Shared {
    fn new(state: &'static State, device: Device, retain: Option<Retain>) -> Self {
        let (releases, doomed, listed) = (Releases::new(), Mutex::default(), Mutex::default());
        Self { state, device, belongings: Belongings::of(state), retain, releases, doomed, listed }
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

    /// Whether this is the calling thread's current context.
    #[doc(alias = "cuCtxGetCurrent")]
    #[track_caller]
    pub fn is_current(&self) -> Result<bool> {
        self.state.verify("cuCtxGetCurrent", "context")?;
        Ok(scope::current()? == self.raw())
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

    #[track_caller]
    pub(crate) fn with_id(device: Device, id: u64) -> Result<Option<Self>> {
        registry::with_id(device, id)
    }

    #[inline]
    pub(crate) fn state(&self) -> &'static State {
        self.state
    }

    /// Tells this life of the context from all others that are alive. It is not zero.
    #[inline]
    pub(crate) fn key(&self) -> usize {
        ptr::from_ref(self.state).addr()
    }

    /// Lets [`Self::listed`] find `object` for as long as it lives.
    pub(crate) fn list<T: Any + Send + Sync>(&self, object: &Arc<T>) {
        // In a forked child, a thread that no longer exists may hold the lock.
        if !process::is_forked() {
            let mut all = self.shared.listed.lock().unwrap_or_else(PoisonError::into_inner);
            if all.len() == all.capacity() {
                all.retain(|object| object.strong_count() > 0);
            }
            all.push(Arc::<T>::downgrade(object));
        }
    }

    pub(crate) fn listed<T: Any + Send + Sync>(&self, wanted: impl Fn(&T) -> bool) -> Vec<Arc<T>> {
        let all = self.shared.listed.lock().unwrap_or_else(PoisonError::into_inner);
        let mut live: Vec<Arc<T>> =
            all.iter().filter_map(|it| it.upgrade()?.downcast().ok()).collect();
        // Dropping one of these may call the driver, so that is not done under the lock.
        drop(all);
        live.retain(|object| wanted(object));
        live
    }

    fn from_shared(shared: Arc<Shared>) -> Self {
        Self { state: shared.state, shared }
    }

    pub(crate) fn is_primary_of(&self, device: Device) -> bool {
        self.shared.retain.is_some() && self.device() == device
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
