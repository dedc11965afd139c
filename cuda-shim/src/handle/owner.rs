//! Releases a driver handle exactly once, and only where that is safe.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr};

use cuda_sys::driver::*;

use super::kinds::{AtReset, Kind};
use crate::context::scope::{Relaxed, Scope};
use crate::context::state::Life;
use crate::context::{Context, Doomed, Waits};
use crate::error::{Failure, Result, attempt, twice};
use crate::process;

/// A handle, what to do with it on drop, and the context that it keeps alive.
pub(crate) struct Owner {
    context: Context,
    raw: u64,
    duty: Duty,
    /// Makes the release come after the work that still uses the handle.
    prepare: Option<Prepare>,
    given_up: AtomicBool,
    /// What the handle depends on. It is dropped after the release, however late that is made.
    parent: Option<Arc<dyn Send + Sync>>,
}

type Prepare = Box<dyn Fn(When) -> Result<Ready, Later> + Send + Sync>;

/// When a release that is being prepared will take effect.
#[derive(Clone, Copy)]
pub(crate) enum When {
    Now,
    InOrderOf(CUstream),
    /// At once, and a reset has finished all work.
    AfterReset,
}

/// What preparing a release has found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ready {
    Yes,
    /// The stream is capturing, and the release belongs in that capture.
    InCapture,
    /// There is nothing to release.
    Nothing,
}

enum Duty {
    Nothing,
    Release(Kind),
    /// Free pool memory in this stream's order. If it is the per-thread stream, it is this thread's.
    FreeOn(Arc<Owner>, u64),
    /// Drop a value that keeps the memory alive, which may run a user's code.
    Drop(Box<dyn Send + Sync>),
}

/// Says that a release can't be made now, and is to be put off.
pub(crate) struct Later;

impl Owner {
    /// # Safety
    /// `raw` is a live handle of this kind, belongs to `context`, and is released by nobody else.
    #[inline]
    pub(crate) unsafe fn new(context: &Context, kind: Kind, raw: u64) -> Self {
        let mut owner = Self::borrowed(context, raw);
        owner.duty = Duty::Release(kind);
        if let Some(doomed) = owner.doomed() {
            context.doomed().insert(doomed, kind.row().release);
        }
        owner
    }

    /// Keeps the context alive, and releases nothing.
    #[inline]
    pub(crate) fn borrowed(context: &Context, raw: u64) -> Self {
        let (context, given_up) = (context.clone(), AtomicBool::new(false));
        Self { context, raw, duty: Duty::Nothing, prepare: None, given_up, parent: None }
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    #[inline]
    pub(crate) fn raw(&self) -> u64 {
        self.raw
    }

    /// Whether a drop will release anything.
    pub(crate) fn owns(&self) -> bool {
        !matches!(self.duty, Duty::Nothing) && !self.given_up.load(Ordering::Relaxed)
    }

    /// Makes an owner that releases nothing drop `value` instead.
    pub(crate) fn keep(&mut self, value: Box<dyn Send + Sync>) {
        self.duty = Duty::Drop(value);
    }

    /// Keeps `parent`, which holds no user's value, until the handle has been released.
    pub(crate) fn outlived_by(mut self, parent: Arc<dyn Send + Sync>) -> Self {
        self.parent = Some(parent);
        self
    }

    /// Makes pool memory be freed in the order of `stream`, which is of the same context.
    pub(crate) fn free_on(&mut self, stream: &Arc<Owner>) {
        if let Duty::Release(Kind::PoolMemory) | Duty::FreeOn(..) = self.duty {
            self.duty = Duty::FreeOn(Arc::clone(stream), process::thread_id());
        }
    }

    /// Makes the release call `prepare` first. Unless the context has been reset, it is then current.
    pub(crate) fn prepare_with(
        &mut self,
        prepare: impl Fn(When) -> Result<Ready, Later> + Send + Sync + 'static,
    ) {
        self.prepare = Some(Box::new(prepare));
    }

    fn prepare(&self, when: When) -> Result<Ready, Later> {
        self.prepare.as_ref().map_or(Ok(Ready::Yes), |prepare| prepare(when))
    }

    /// Leaves the release to the caller, who gets the context to keep the handle valid.
    pub(crate) fn give_up(&self) -> Context {
        self.given_up.store(true, Ordering::Relaxed);
        if let Some(doomed) = self.doomed() {
            self.context.doomed().remove(&doomed);
        }
        self.context.clone()
    }

    /// Moves the duty to a new owner, and leaves this one with none.
    pub(crate) fn take(&mut self) -> Self {
        let mut next = Self::borrowed(&self.context, self.raw);
        mem::swap(self, &mut next);
        next
    }

    /// The handle's entry among those that a reset releases first, if it has one.
    fn doomed(&self) -> Option<Doomed> {
        let Duty::Release(kind) = self.duty else { return None };
        match kind.row().at_reset {
            AtReset::ReleaseFirst(rank) if !process::is_forked() => {
                Some(Doomed { rank, raw: self.raw })
            }
            AtReset::ReleaseFirst(_) | AtReset::Destroyed | AtReset::Survives => None,
        }
    }

    /// Does the duty or puts it off. Either way, this owner has none afterwards.
    fn release(&mut self) -> Result<(), Failure> {
        if !self.owns() || process::is_forked() {
            if let Duty::Drop(value) = mem::replace(&mut self.duty, Duty::Nothing) {
                mem::forget(value);
            }
            return Ok(());
        }
        let Ok(result) = self.release_now() else {
            let waits = match self.duty {
                Duty::Release(kind) => kind.row().waits,
                Duty::Nothing | Duty::FreeOn(..) => Waits::Never,
                Duty::Drop(_) => Waits::Maybe,
            };
            let later = self.take();
            self.context.put_off(waits, later);
            return Ok(());
        };
        // Only here, where no lock is held and no context is bound, may a user's `Drop` run.
        if let Duty::Drop(value) = mem::replace(&mut self.duty, Duty::Nothing) {
            let _relaxed = Relaxed::new();
            drop(value);
        }
        result
    }

    /// The driver's part of the duty.
    fn release_now(&self) -> Result<Result<(), Failure>, Later> {
        if process::in_callback() || (matches!(self.duty, Duty::Drop(_)) && Scope::is_open()) {
            return Err(Later);
        }
        let _no_reset = self.context.hold_back_reset().ok_or(Later)?;
        let life = match twice(|| self.context.state().life()) {
            Ok(life) => life,
            // The driver says this inside a callback that other code added.
            Err(Failure { status: CUDA_ERROR_NOT_PERMITTED, .. }) => return Err(Later),
            // At exit it refuses every call, so trying is harmless, and leak checkers count the try.
            Err(Failure { status: CUDA_ERROR_DEINITIALIZED, .. }) => Life::Alive,
            Err(failure) => return Ok(Err(failure)),
        };
        // SAFETY: the handle is ours alone, and the caller gives up the duty unless it is put off.
        unsafe {
            match life {
                Life::Alive => self.release_alive(),
                Life::Reset => self.release_after_reset(),
            }
        }
    }

    /// # Safety
    /// The context is not reset meanwhile. After `Ok`, the handle is not used again.
    unsafe fn release_alive(&self) -> Result<Result<(), Failure>, Later> {
        let stream = match &self.duty {
            Duty::FreeOn(stream, thread) => Some(reach(stream.raw as CUstream, *thread)),
            // The driver has no part in this one, so it needs no context.
            Duty::Drop(_) if self.prepare.is_none() => return Ok(Ok(())),
            Duty::Nothing | Duty::Release(_) | Duty::Drop(_) => None,
        };
        // A framework frees after every operation, so the usual case makes no context current.
        if let (Some(stream), None) = (stream.filter(|&it| !is_default_stream(it)), &self.prepare) {
            let _relaxed = twice(Relaxed::new);
            // SAFETY: the caller's promise, and the stream is alive, since its owner is held.
            match unsafe { self.free_unless_capturing(stream) } {
                // Some other context has been reset, and is still current.
                Ok(Err(Failure { status: CUDA_ERROR_CONTEXT_IS_DESTROYED, .. })) => {}
                result => return result,
            }
        }
        // SAFETY: the context is alive. A release is worth trying even with no scope.
        let _scope = twice(|| unsafe { Scope::new(self.context.raw()) });
        let ready = self.prepare(stream.map_or(When::Now, When::InOrderOf))?;
        if let Some(doomed) = self.doomed() {
            self.context.doomed().remove(&doomed);
        }
        // SAFETY: the handle is as live as its context, and so is the stream, whose owner is held.
        unsafe {
            match (ready, stream, &self.duty) {
                (Ready::Nothing, ..) => Ok(Ok(())),
                (Ready::InCapture, Some(stream), _) => {
                    Ok(attempt!(cuMemFreeAsync(self.raw, stream)))
                }
                (Ready::Yes, Some(stream), _) => self.free_unless_capturing(stream),
                (_, None, Duty::Release(kind)) => Ok(self.call(*kind)),
                (_, None, Duty::Nothing | Duty::FreeOn(..) | Duty::Drop(_)) => Ok(Ok(())),
            }
        }
    }

    /// # Safety
    /// As [`Self::release_alive`]. `stream` is alive, and a default stream's context is current.
    unsafe fn free_unless_capturing(&self, stream: CUstream) -> Result<Result<(), Failure>, Later> {
        let _no_capture = self.context.hold_back_capture();
        // SAFETY: the caller's promise.
        unsafe {
            match twice(|| is_capturing(stream)) {
                Ok(true) => Err(Later),
                Ok(false) | Err(_) => Ok(attempt!(cuMemFreeAsync(self.raw, stream))),
            }
        }
    }

    /// # Safety
    /// The context has been reset. After `Ok`, the handle is not used again.
    unsafe fn release_after_reset(&self) -> Result<Result<(), Failure>, Later> {
        let kind = match self.duty {
            Duty::Release(kind) => kind,
            Duty::FreeOn(..) => Kind::PoolMemory,
            Duty::Nothing | Duty::Drop(_) => return Ok(Ok(())),
        };
        match kind.row().at_reset {
            AtReset::Destroyed | AtReset::ReleaseFirst(_) => Ok(Ok(())),
            AtReset::Survives if self.prepare(When::AfterReset)? == Ready::Nothing => Ok(Ok(())),
            AtReset::Survives => {
                let _relaxed = Relaxed::new();
                // SAFETY: the handle has survived the reset, which finished all work on it.
                match with_no_dead_context(&|| unsafe { self.call(kind) }) {
                    Err(Failure { status: CUDA_ERROR_NOT_PERMITTED, .. }) => Err(Later),
                    result => Ok(result),
                }
            }
        }
    }

    /// # Safety
    /// The handle is live and of this kind, and is not used again.
    unsafe fn call(&self, kind: Kind) -> Result<(), Failure> {
        let row = kind.row();
        // SAFETY: the caller's promise.
        Failure::check(row.call, unsafe { (row.release)(self.raw) })
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

/// A drop that reports its failure.
pub(crate) trait Close {
    #[track_caller]
    fn close(self) -> Result<()>;
}

impl Close for Owner {
    fn close(mut self) -> Result<()> {
        match self.release() {
            Err(Failure { status: CUDA_ERROR_DEINITIALIZED, .. }) => Ok(()),
            result => Ok(result?),
        }
    }
}

/// Only the last reference releases anything.
impl Close for Arc<Owner> {
    fn close(self) -> Result<()> {
        match Arc::into_inner(self) {
            Some(owner) => owner.close(),
            None => Ok(()),
        }
    }
}

/// Whether a handle stands for one of the current context's default streams.
#[inline]
pub(crate) fn is_default_stream(raw: CUstream) -> bool {
    raw.is_null() || raw == CU_STREAM_LEGACY || raw == CU_STREAM_PER_THREAD
}

/// A stream whose work, queued by this thread, follows that which `thread` has queued on `stream`. One thread
/// can't reach another's per-thread stream, but the legacy stream waits for them all.
fn reach(stream: CUstream, thread: u64) -> CUstream {
    if stream == CU_STREAM_PER_THREAD && thread != process::thread_id() {
        CU_STREAM_LEGACY
    } else {
        stream
    }
}

/// # Safety
/// `stream` is alive, and a default stream's context is current.
unsafe fn is_capturing(stream: CUstream) -> Result<bool, Failure> {
    let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
    // SAFETY: the caller's promise, and the pointer is to a local.
    match unsafe { attempt!(cuStreamIsCapturing(stream, &mut status)) } {
        // The legacy stream says this while a blocking stream captures.
        Err(Failure { status: CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, .. }) => Ok(true),
        result => result.map(|()| status != CU_STREAM_CAPTURE_STATUS_NONE),
    }
}

/// The driver frees pool memory with a live context current, or none, but not with one that has been
/// reset. So this takes those off the thread's stack for as long as `release` needs.
fn with_no_dead_context(release: &dyn Fn() -> Result<(), Failure>) -> Result<(), Failure> {
    let result = release();
    let mut dead = ptr::null_mut();
    let in_the_way = result.is_err_and(|it| it.status == CUDA_ERROR_CONTEXT_IS_DESTROYED);
    // SAFETY: the pointer is to a local.
    if !in_the_way || unsafe { cuCtxPopCurrent(&mut dead) } != CUDA_SUCCESS {
        return result;
    }
    let result = with_no_dead_context(release);
    // SAFETY: the handle has just come off the stack.
    result.and(unsafe { attempt!(cuCtxPushCurrent(dead)) })
}
