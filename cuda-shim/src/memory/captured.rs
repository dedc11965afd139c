//! Memory that is allocated in a capture, and so belongs to a graph.
//!
//! Its address is fixed by the capture, but has memory behind it only from a launch until a free. Once the
//! graph is gone and the address is free, the driver gives it to another graph.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};

use cuda_sys::driver::*;

use crate::error::{Failure, attempt, refuse};
use crate::handle::Owner;
use crate::stream::{Capture, capture_of};
use crate::{CaptureStatus, Result, Status, Stream};

/// The captures that have buffers.
static ALL: Mutex<Vec<Weak<CapturedMemory>>> = Mutex::new(Vec::new());

/// What the buffers that were allocated in one capture share.
pub(crate) struct CapturedMemory {
    /// The capture's id, which is unique in the process.
    capture: u64,
    /// Whether the graph and its executables have all been destroyed.
    is_gone: Arc<AtomicBool>,
    /// The graph, if the shim ended the capture. Holding it keeps the addresses ours.
    graph: OnceLock<Arc<Owner>>,
}

/// The graph holds this, and so tells of its end.
struct Watcher(Arc<AtomicBool>);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}

fn all() -> MutexGuard<'static, Vec<Weak<CapturedMemory>>> {
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CapturedMemory {
    /// The memory of the capture that `stream` is in, if it is in one.
    ///
    /// # Safety
    /// The stream is alive, and its context is current.
    #[track_caller]
    pub(super) unsafe fn of(stream: &Stream) -> Result<Option<Arc<Self>>> {
        // SAFETY: the caller's promise.
        let capture = match unsafe { capture_of(stream.raw()) }? {
            Capture::Active(capture) => capture,
            Capture::None | Capture::Implicit => return Ok(None),
            Capture::Spoiled => {
                return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                    .check("cuMemAllocAsync")
                    .map(|()| None);
            }
        };
        if let Some(known) = Self::find(capture) {
            return Ok(Some(known));
        }
        let is_gone = Arc::<AtomicBool>::default();
        // SAFETY: the caller's promise, and the stream is capturing.
        unsafe { stream.keep_in_capture(Watcher(Arc::clone(&is_gone))) }?;
        let memory = Arc::new(Self { capture, is_gone, graph: OnceLock::new() });
        let mut all = all();
        all.retain(|memory| memory.strong_count() > 0);
        all.push(Arc::downgrade(&memory));
        Ok(Some(memory))
    }

    fn find(capture: u64) -> Option<Arc<Self>> {
        Self::all_of(capture).pop()
    }

    /// There are several if two threads, on two streams of the capture, began to allocate at once.
    fn all_of(capture: u64) -> Vec<Arc<Self>> {
        // Dropping one may destroy a graph, so that is not done under the lock.
        let mut live: Vec<_> = all().iter().filter_map(Weak::upgrade).collect();
        live.retain(|memory| memory.capture == capture);
        live
    }

    /// The memory of the buffers that are about to outlive `stream`'s capture.
    ///
    /// # Safety
    /// As [`Self::of`].
    pub(crate) unsafe fn outliving(stream: &Stream) -> Result<Vec<Arc<Self>>, Failure> {
        if all().iter().all(|memory| memory.strong_count() == 0) {
            return Ok(Vec::new());
        }
        // SAFETY: the caller's promise.
        Ok(match unsafe { capture_of(stream.raw()) }? {
            Capture::Active(capture) => Self::all_of(capture),
            Capture::None | Capture::Spoiled | Capture::Implicit => Vec::new(),
        })
    }

    /// Makes the buffers keep the graph that their capture made.
    pub(crate) fn keep(&self, graph: &Arc<Owner>) {
        self.graph.get_or_init(|| Arc::clone(graph));
    }

    pub(super) fn is_of(&self, capture: u64) -> bool {
        self.capture == capture
    }

    /// Whether a launch has allocated `address`, and nothing has freed it since.
    pub(super) fn is_allocated(&self, address: u64) -> Result<bool, Failure> {
        let (mut attribute, mut kind) = (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0u32);
        let mut result = (&raw mut kind).cast();
        // SAFETY: the call only looks the address up, and the result has the attribute's size.
        unsafe { attempt!(cuPointerGetAttributes(1, &mut attribute, &mut result, address)) }?;
        Ok(kind == CU_MEMORYTYPE_DEVICE.0 && !self.is_gone.load(Ordering::Acquire))
    }

    /// Refuses work on `stream` that would run with no memory behind `address`.
    #[cold]
    #[track_caller]
    pub(super) fn require_allocated(
        &self,
        call: &'static str,
        address: u64,
        stream: &Stream,
    ) -> Result<()> {
        if self.is_gone.load(Ordering::Acquire) {
            refuse!(
                InvalidArgument,
                call,
                "the buffer was allocated in a capture that failed, or whose graph other code has \
                 destroyed; keep that graph or its executable for as long as the buffer is used"
            );
        }
        if stream.capture_status()? == CaptureStatus::None && !self.is_allocated(address)? {
            refuse!(
                InvalidArgument,
                call,
                "the buffer was allocated in a capture, and has no memory until that graph is launched; \
                 launch it first, or if the capture is still going on, fork this stream from it"
            );
        }
        Ok(())
    }
}
