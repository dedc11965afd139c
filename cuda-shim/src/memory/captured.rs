//! Memory that is allocated in a capture, and so belongs to a graph.
//!
//! Its address is fixed by the capture, but has memory behind it only from a launch until a free. Once the
//! graph is gone and the address is free, the driver gives it to another graph.

use std::collections::BTreeSet;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use cuda_sys::driver::*;

use crate::error::{Failure, attempt, refuse};
use crate::handle::Owner;
use crate::stream::{Capture, capture_of};
use crate::{CaptureStatus, Result, Status, Stream, process};

/// The captures that have allocated, until the shim ends them or their graphs are gone.
static OPEN: Mutex<Vec<Arc<CapturedMemory>>> = Mutex::new(Vec::new());

/// What the buffers that were allocated in one capture share.
pub(crate) struct CapturedMemory {
    /// The capture's id, which is unique in the process.
    capture: u64,
    /// Whether the graph and its executables have all been destroyed.
    is_gone: Arc<AtomicBool>,
    /// The graph, if the shim ended the capture. Holding it keeps the addresses ours.
    graph: OnceLock<Arc<Owner>>,
    /// The addresses that the graph allocates and does not free, and that no buffer has any more.
    unowned: Mutex<BTreeSet<u64>>,
}

// The graph's owner is only held, and is set once.
impl std::panic::RefUnwindSafe for CapturedMemory {}

/// The graph holds this, and so tells of its end.
struct Watcher(Arc<AtomicBool>);

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Release);
    }
}

/// A buffer's part of that memory, from the start of its drop until its release has been made.
pub(super) struct Leaving {
    pub(super) memory: Arc<CapturedMemory>,
    pub(super) address: u64,
    is_outside_capture: AtomicBool,
}

impl Leaving {
    pub(super) fn new((memory, address): (Arc<CapturedMemory>, u64)) -> Self {
        Self { memory, address, is_outside_capture: AtomicBool::new(false) }
    }

    /// Leaves what later launches allocate here to the executable. That takes effect only after the release,
    /// or the executable's drop could free the memory under the buffer's work, and the release free it again.
    pub(super) fn disown(&self) {
        self.is_outside_capture.store(true, Ordering::Relaxed);
    }
}

impl Drop for Leaving {
    fn drop(&mut self) {
        if *self.is_outside_capture.get_mut() && !process::is_forked() {
            lock(&self.memory.unowned).insert(self.address);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl CapturedMemory {
    /// The memory of the capture that `stream` is in, if it is in one.
    ///
    /// # Safety
    /// The stream is alive, and its context is current.
    #[track_caller]
    pub(super) unsafe fn to_allocate_on(stream: &Stream) -> Result<Option<Arc<Self>>> {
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
        let mut open = lock(&OPEN);
        open.retain(|memory| !memory.is_gone());
        if let Some(known) = open.iter().find(|memory| memory.is_of(capture)) {
            return Ok(Some(Arc::clone(known)));
        }
        let is_gone = Arc::<AtomicBool>::default();
        // SAFETY: the caller's promise, and the stream is capturing.
        unsafe { stream.keep_in_capture(Watcher(Arc::clone(&is_gone))) }?;
        let (graph, unowned) = (OnceLock::new(), Mutex::default());
        open.push(Arc::new(Self { capture, is_gone, graph, unowned }));
        Ok(open.last().cloned())
    }

    /// The memory of the capture that `stream` is in, if that has allocated any.
    ///
    /// # Safety
    /// As [`Self::to_allocate_on`].
    pub(crate) unsafe fn of(stream: &Stream) -> Result<Option<Arc<Self>>, Failure> {
        let open = lock(&OPEN);
        if open.is_empty() {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        let Capture::Active(capture) = (unsafe { capture_of(stream.raw()) })? else {
            return Ok(None);
        };
        Ok(open.iter().find(|memory| memory.is_of(capture)).cloned())
    }

    /// Makes the buffers keep the graph that their capture has made.
    pub(crate) fn end_capture(&self, graph: &Arc<Owner>) {
        lock(&OPEN).retain(|memory| !memory.is_of(self.capture));
        self.graph.get_or_init(|| Arc::clone(graph));
    }

    pub(super) fn is_of(&self, capture: u64) -> bool {
        self.capture == capture
    }

    fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::Acquire)
    }

    /// Whether a launch has allocated `address`, and nothing has freed it since.
    pub(super) fn is_allocated(&self, address: u64) -> Result<bool, Failure> {
        let (mut attribute, mut kind) = (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 0u32);
        let mut result = (&raw mut kind).cast();
        // SAFETY: the call only looks the address up, and the result has the attribute's size.
        unsafe { attempt!(cuPointerGetAttributes(1, &mut attribute, &mut result, address)) }?;
        Ok(kind == CU_MEMORYTYPE_DEVICE.0 && !self.is_gone())
    }

    /// Frees what launches of `exec` have allocated for buffers that were dropped, without waiting for them.
    ///
    /// # Safety
    /// `exec` is the graph's live executable, its context is current, and it is not launched again.
    pub(crate) unsafe fn free_unowned(&self, exec: CUgraphExec) -> Result<(), Failure> {
        let mut left = lock(&self.unowned).clone();
        left.retain(|&address| matches!(self.is_allocated(address), Ok(true)));
        if left.is_empty() {
            return Ok(());
        }
        let mut stream = ptr::null_mut();
        // SAFETY: the caller's promise, and the stream is ours alone. An upload is ordered behind every
        // launch of the executable, and no buffer names this memory.
        unsafe {
            attempt!(cuStreamCreate(&mut stream, CU_STREAM_NON_BLOCKING.0))?;
            let freed = attempt!(cuGraphUpload(exec, stream)).and_then(|()| {
                left.iter().try_for_each(|&it| attempt!(cuMemFreeAsync(it, stream)))
            });
            freed.and(attempt!(cuStreamDestroy(stream)))
        }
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
        if self.is_gone() {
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
