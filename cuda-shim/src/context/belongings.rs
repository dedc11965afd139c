//! What a context holds for later layers, until its last reference goes.
//!
//! An [`Owner`](crate::handle::Owner) keeps its context alive, so a context can't hold one.

use std::any::Any;
use std::mem;
use std::sync::{Mutex, OnceLock, PoisonError, RwLock, TryLockError};

use cuda_sys::driver::*;

use super::scope::Scope;
use super::state::State;
use super::{Context, put_off_orphan};
use crate::error::{Failure, attempt, twice};
use crate::process;

/// Written by the shim's resets. A context that is being dropped can no longer be found and told of one.
pub(super) static RESETTING: RwLock<()> = RwLock::new(());

/// A handle that a reset destroys, and the function that releases it otherwise.
type Handle = (u64, unsafe fn(u64) -> CUresult);

pub(super) struct Belongings {
    /// The context's handle and id.
    context: (usize, u64),
    handles: Mutex<Vec<Handle>>,
    notes: OnceLock<Box<dyn Any + Send + Sync>>,
}

// The notes hold no user's value, and guard their state with locks.
impl std::panic::RefUnwindSafe for Belongings {}

impl Belongings {
    pub(super) fn of(state: &State) -> Self {
        let context = (state.raw().expose_provenance(), state.id());
        Self { context, handles: Mutex::default(), notes: OnceLock::new() }
    }

    /// Releases the handles in the order that they came in, and returns whether it could do that now.
    fn release(&self, handles: &[Handle]) -> bool {
        let _no_reset = match RESETTING.try_read() {
            Err(TryLockError::WouldBlock) => return false,
            guard => guard,
        };
        let raw = std::ptr::with_exposed_provenance_mut(self.context.0);
        // SAFETY: the context's retain, or its lender, keeps the handle valid. The same id shows that there
        // has been no reset, so the handles are alive, and nobody is left to use them.
        unsafe {
            let id = || {
                let mut id = 0;
                attempt!(cuCtxGetId(raw, &mut id)).map(|()| id)
            };
            match twice(id) {
                Err(Failure { status: CUDA_ERROR_NOT_PERMITTED, .. }) => return false,
                Ok(id) if id == self.context.1 => {
                    let _scope = twice(|| Scope::new(raw));
                    handles.iter().for_each(|&(handle, release)| _ = release(handle));
                }
                _ => {}
            }
        }
        true
    }
}

impl Drop for Belongings {
    fn drop(&mut self) {
        let handles = mem::take(self.handles.get_mut().unwrap_or_else(PoisonError::into_inner));
        if handles.is_empty() || process::is_forked() {
            return;
        }
        if process::in_callback() || !self.release(&handles) {
            let (context, handles) = (self.context, Mutex::new(handles));
            put_off_orphan(Self { context, handles, notes: OnceLock::new() });
        }
    }
}

impl Context {
    /// Has the context release `handle` when its last reference goes, unless it has been reset.
    ///
    /// # Safety
    /// `handle` is of this context, a reset destroys it, and nobody else does. `release` suits it.
    pub(crate) unsafe fn hold(&self, handle: u64, release: unsafe fn(u64) -> CUresult) {
        let handles = &self.shared.belongings.handles;
        handles.lock().unwrap_or_else(PoisonError::into_inner).push((handle, release));
    }

    /// What a later layer notes about those handles. There is room for one type.
    #[inline]
    pub(crate) fn notes<T: Any + Default + Send + Sync>(&self) -> &T {
        let notes = self.shared.belongings.notes.get_or_init(|| Box::new(T::default()));
        notes.downcast_ref().expect("a context's notes are of one type")
    }
}
