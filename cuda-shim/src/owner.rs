//! Releases a driver object exactly once, and only where that is safe.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{mem, ptr};

use cuda_sys::driver::*;

use crate::context::scope::{Bound, Relaxed, explained, succeeded};
use crate::{Context, Result, Stream, deferred, process};

/// Something to release, by the call that releases it.
pub(crate) enum Handle {
    Borrowed,
    Stream(CUstream),
    Event(CUevent),
    Module(CUmodule),
    Graph(CUgraph),
    /// One with nodes that the device updates, which does not survive a reset.
    #[cfg_attr(not(feature = "batch"), allow(dead_code))]
    DeviceGraph(CUgraph),
    GraphExec(CUgraphExec),
    Memory(CUdeviceptr),
    Pinned(*mut c_void),
    Registered(*mut c_void),
    Ipc(CUdeviceptr),
    Pool(CUmemoryPool),
    /// Freed in the stream's order, or at once if there is none.
    Pooled(CUdeviceptr, Option<Stream>),
    /// Memory that lives for as long as this value does.
    Kept(#[allow(dead_code, reason = "held for its drop")] Box<dyn Send + Sync>),
}

/// A handle that a reset would leak, and whose release afterwards would crash or hang. They sort
/// in the order that drops destroy them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mortal {
    GraphExec(usize),
    Graph(usize),
}

impl Mortal {
    fn of(handle: &Handle) -> Option<Self> {
        match handle {
            Handle::DeviceGraph(raw) => Some(Self::Graph(raw.expose_provenance())),
            Handle::GraphExec(raw) => Some(Self::GraphExec(raw.expose_provenance())),
            _ => None,
        }
    }

    /// # Safety
    /// It is alive, and is not used again.
    pub(crate) unsafe fn destroy(self) -> CUresult {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Graph(raw) => cuGraphDestroy(ptr::with_exposed_provenance_mut(raw)),
                Self::GraphExec(raw) => cuGraphExecDestroy(ptr::with_exposed_provenance_mut(raw)),
            }
        }
    }
}

/// A handle, and the context that it keeps alive.
pub(crate) struct Owner {
    pub(crate) context: Context,
    handle: Handle,
    given_up: AtomicBool,
}

// SAFETY: the driver lets any thread release a handle, and nothing else is done with it here.
unsafe impl Send for Owner {}
// SAFETY: a shared reference only reads the handle.
unsafe impl Sync for Owner {}

type Failure = (&'static str, CUresult);

impl Owner {
    /// # Safety
    /// `handle` is live, belongs to `context`, and is released by nobody else.
    pub(crate) unsafe fn new(context: &Context, handle: Handle) -> Self {
        if let Some(mortal) = Mortal::of(&handle) {
            context.track(mortal, true);
        }
        Self { context: context.clone(), handle, given_up: AtomicBool::new(false) }
    }

    /// Keeps the context alive and releases nothing.
    pub(crate) fn borrowed(context: &Context) -> Self {
        // SAFETY: there is no handle.
        unsafe { Self::new(context, Handle::Borrowed) }
    }

    pub(crate) fn handle_mut(&mut self) -> &mut Handle {
        &mut self.handle
    }

    /// Leaves the release to the caller, who gets the context to keep the handle valid.
    pub(crate) fn give_up(&self) -> Context {
        self.given_up.store(true, Ordering::Relaxed);
        self.context.clone()
    }

    /// A drop that reports its failure.
    #[track_caller]
    pub(crate) fn close(mut self) -> Result<()> {
        match self.release() {
            Err((_, CUDA_ERROR_DEINITIALIZED)) => Ok(()),
            result => explained(result),
        }
    }

    /// [`Self::close`], if this is the last reference.
    #[track_caller]
    pub(crate) fn close_shared(self: Arc<Self>) -> Result<()> {
        match Arc::into_inner(self) {
            Some(owner) => owner.close(),
            None => Ok(()),
        }
    }

    fn release(&mut self) -> Result<(), Failure> {
        let handle = mem::replace(&mut self.handle, Handle::Borrowed);
        let given_up = *self.given_up.get_mut();
        if let Some(mortal) = Mortal::of(&handle) {
            self.context.track(mortal, false);
        }
        match handle {
            Handle::Borrowed => return Ok(()),
            Handle::Kept(keeper) if given_up || process::is_forked() => {
                mem::forget(keeper);
                return Ok(());
            }
            _ if given_up || process::is_forked() => return Ok(()),
            _ => {}
        }
        let result = match process::in_callback() {
            true => Err(("", CUDA_ERROR_NOT_PERMITTED)),
            // SAFETY: `handle` was ours alone, and has been taken out.
            false => unsafe { release(&self.context, &handle) },
        };
        // The driver also says this inside a callback that other code enqueued.
        if let Err((_, CUDA_ERROR_NOT_PERMITTED)) = result {
            let queue = match handle {
                Handle::Stream(_) | Handle::Event(_) | Handle::Pooled(_, Some(_)) => {
                    &deferred::PROMPT
                }
                _ => &deferred::WAITING,
            };
            // SAFETY: the handle has not been released, and moves to its new owner.
            queue.push(Box::new(unsafe { Self::new(&self.context, handle) }));
            return Ok(());
        }
        result
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.release();
    }
}

macro_rules! attempt {
    ($function:ident($($argument:expr),*)) => {
        succeeded(stringify!($function), $function($($argument),*))
    };
}

/// Gives `CUDA_ERROR_NOT_PERMITTED` for "not now".
///
/// # Safety
/// As [`Owner::new`]. The handle is not used again, unless the answer is "not now".
unsafe fn release(context: &Context, handle: &Handle) -> Result<(), Failure> {
    match context.state().probe() {
        CUDA_ERROR_CONTEXT_IS_DESTROYED => {
            // SAFETY: the caller's promise.
            return unsafe { release_after_reset(handle) };
        }
        status => succeeded("cuCtxGetId", status)?,
    }
    // SAFETY: the context has not been reset, so the handle is as live as the caller says.
    unsafe {
        // A release is worth trying without these.
        let _scope = (Relaxed::new(), Bound::new(context.raw()));
        match *handle {
            Handle::Borrowed | Handle::Kept(_) => Ok(()),
            Handle::Stream(raw) => attempt!(cuStreamDestroy(raw)),
            Handle::Event(raw) => attempt!(cuEventDestroy(raw)),
            Handle::Module(raw) => attempt!(cuModuleUnload(raw)),
            Handle::Graph(raw) | Handle::DeviceGraph(raw) => attempt!(cuGraphDestroy(raw)),
            Handle::GraphExec(raw) => attempt!(cuGraphExecDestroy(raw)),
            Handle::Memory(raw) | Handle::Pooled(raw, None) => attempt!(cuMemFree(raw)),
            Handle::Pinned(raw) => attempt!(cuMemFreeHost(raw)),
            Handle::Registered(raw) => attempt!(cuMemHostUnregister(raw)),
            Handle::Ipc(raw) => attempt!(cuIpcCloseMemHandle(raw)),
            Handle::Pool(raw) => attempt!(cuMemPoolDestroy(raw)),
            Handle::Pooled(raw, Some(ref stream)) => {
                let mut capture = CU_STREAM_CAPTURE_STATUS_NONE;
                let asked = attempt!(cuStreamIsCapturing(stream.raw(), &mut capture));
                // The legacy stream says this while a blocking stream captures.
                let implicit = matches!(asked, Err((_, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)));
                if implicit || asked.map(|()| capture != CU_STREAM_CAPTURE_STATUS_NONE)? {
                    return Err(("", CUDA_ERROR_NOT_PERMITTED));
                }
                attempt!(cuMemFreeAsync(raw, stream.raw()))
            }
        }
    }
}

/// A reset has destroyed all but pools, their memory and plain graphs. Touching any other handle would
/// crash, hang, or free whatever has its address now.
///
/// # Safety
/// As [`release`].
unsafe fn release_after_reset(handle: &Handle) -> Result<(), Failure> {
    let _relaxed = Relaxed::new();
    // SAFETY: these survive a reset, which has also finished all work on them.
    unsafe {
        match *handle {
            Handle::Pooled(raw, _) => past_dead_contexts(&|| attempt!(cuMemFree(raw))),
            Handle::Pool(raw) => past_dead_contexts(&|| attempt!(cuMemPoolDestroy(raw))),
            Handle::Graph(raw) => attempt!(cuGraphDestroy(raw)),
            _ => Ok(()),
        }
    }
}

/// The driver frees pool memory with a live context current, or none, but not with one that has been
/// reset. So this takes those off the thread's stack for as long as `release` needs.
fn past_dead_contexts(release: &dyn Fn() -> Result<(), Failure>) -> Result<(), Failure> {
    let result = release();
    let mut dead = ptr::null_mut();
    let in_the_way = matches!(result, Err((_, CUDA_ERROR_CONTEXT_IS_DESTROYED)));
    // SAFETY: the pointer is to a local.
    if !in_the_way || unsafe { cuCtxPopCurrent(&mut dead) } != CUDA_SUCCESS {
        return result;
    }
    let result = past_dead_contexts(release);
    // SAFETY: the handle has just come off the stack.
    result.and(unsafe { attempt!(cuCtxPushCurrent(dead)) })
}
