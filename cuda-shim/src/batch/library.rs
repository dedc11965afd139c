//! Library steps: other code's calls, captured and then reused.

use std::hash::{Hash, Hasher};
use std::mem;
use std::ptr::NonNull;

use cuda_sys::driver::{CU_GRAPH_NODE_TYPE_MEMCPY, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED};

use super::form::Form;
use super::nodes::{OwnMemory, copy_of, ends_of, is_cuda_memory};
use super::{Batch, difference};
use crate::error::{host_room, refuse};
use crate::{CaptureStatus, Graph, Node, Result, Stream};

const CALL: &str = "library step";

/// Collects all that a key would be hashed by, so that keys are compared whole.
#[derive(Default)]
pub(super) struct KeyBytes(Vec<u8>);

impl Hasher for KeyBytes {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl Batch {
    /// Adds the work that `calls` queues on `stream` as one step: a cuBLAS call, say, with its handle
    /// bound to that stream.
    ///
    /// The first time that the batch sees `key`, it captures `calls`. From then on it reuses that capture and
    /// does not call the function. So the key holds all that the work depends on: which calls are
    /// made, their pointers, their sizes and their scalars. Keys are compared by the bytes that they
    /// hash. `CUSHIM_STRICT=1` captures every time, and refuses work that is seen to differ from its key's.
    ///
    /// If `calls` fails, panics, queues nothing on `stream` or does what can't be captured, no step is
    /// added; earlier ones stay, and the batch and the stream stay usable. Work that it sends to another stream
    /// runs at once, and is not repeated. An event that `calls` records only orders work inside
    /// the step; use [`Self::record`] and [`Self::wait`] for any other.
    ///
    /// # Safety
    /// As [`Stream::begin_capture`]. The memory that the captured work uses is kept for as long as the
    /// batch is given this key, and until the work has finished. Its kernels stay loaded until the batch is dropped.
    #[inline]
    #[track_caller]
    pub unsafe fn library_step(
        &mut self,
        stream: &Stream,
        key: impl Hash,
        calls: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut bytes = mem::take(&mut self.key);
        bytes.0.clear();
        key.hash(&mut bytes);
        // SAFETY: the caller's promise.
        let added = unsafe { self.add_step(stream, Some(&bytes.0), calls) };
        self.key = bytes;
        added
    }

    /// [`Self::library_step`] with no key: `calls` is captured every time, so the step saves far less on the
    /// host, and costs several launches in a submission that is not a replay.
    ///
    /// # Safety
    /// As [`Stream::begin_capture`]. The memory that the captured work uses is kept until it has finished.
    /// Its kernels stay loaded until the batch is dropped.
    #[track_caller]
    pub unsafe fn library_step_unkeyed(
        &mut self,
        stream: &Stream,
        calls: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.add_step(stream, None, calls) }
    }

    /// # Safety
    /// As [`Self::library_step`].
    #[inline]
    #[track_caller]
    unsafe fn add_step(
        &mut self,
        stream: &Stream,
        key: Option<&[u8]>,
        calls: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if self.reuse(stream, key)? {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        let graph = unsafe { capture(stream, calls) }?;
        self.add_capture(stream, key, graph)
    }

    /// A library step for C, whose function can reach the batch. That is refused.
    ///
    /// # Safety
    /// As [`Self::library_step`]. The batch outlives the call, and nothing but `calls` uses it meanwhile.
    #[doc(hidden)]
    #[track_caller]
    pub unsafe fn __library_step(
        mut batch: NonNull<Self>,
        stream: &Stream,
        key: Option<&[u8]>,
        calls: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        const MISUSE: &str = "its function used the batch; it may only queue work on the stream";
        // SAFETY: the caller's promise, and this reference ends before `calls` runs.
        let this = unsafe { batch.as_mut() };
        if this.is_in_step {
            refuse!(InvalidArgument, CALL, "{MISUSE}");
        }
        if this.reuse(stream, key)? {
            return Ok(());
        }
        let before = this.open.mark();
        this.is_in_step = true;
        // SAFETY: the caller's promise, and `calls` has returned before the batch is borrowed again.
        let (graph, this) = unsafe { (capture(stream, calls), batch.as_mut()) };
        // A discard clears the flag, and leaves no earlier step to go back to.
        let was_discarded = !mem::take(&mut this.is_in_step);
        if was_discarded || this.open.mark() != before {
            this.open.rewind(if was_discarded { Default::default() } else { before });
            refuse!(InvalidArgument, CALL, "{MISUSE}");
        }
        this.add_capture(stream, key, graph?)
    }

    /// Adds what was captured for `key`, and returns whether that was all there is to do.
    #[track_caller]
    fn reuse(&mut self, stream: &Stream, key: Option<&[u8]>) -> Result<bool> {
        self.context.state().check(CALL, "batch")?;
        stream.require_context(CALL, "batch", &self.context)?;
        let Some(key) = key else { return Ok(false) };
        let Some(known) = self.captures.recall(key) else { return Ok(false) };
        if !self.captures.keep_if_suited(stream, key, known)? {
            return Ok(false);
        }
        if known.form.allocates() {
            stream.refuse_capture(CALL, "a library step that allocates")?;
        }
        if stream.state().is_strict() && stream.capture_status()? == CaptureStatus::None {
            return Ok(false);
        }
        host_room(CALL, self.open.push_library(known.form, known.id))?;
        Ok(true)
    }

    #[track_caller]
    fn add_capture(&mut self, stream: &Stream, key: Option<&[u8]>, mut graph: Graph) -> Result<()> {
        let _scope = self.context.enter(CALL, "batch")?;
        self.stats.captures += 1;
        let nodes = graph.nodes()?;
        if nodes.is_empty() {
            refuse!(
                InvalidArgument,
                CALL,
                "its function queued nothing on this stream; bind the library to it, or leave out a step with no \
                 work. If the library is bound to another stream, its work was queued there, and was not undone"
            );
        }
        // SAFETY: the scope holds the context, and the graph is ours alone.
        let (form, own) = unsafe { (Form::of(&graph, &nodes)?, OwnMemory::of(&nodes)?) };
        // SAFETY: as above.
        unsafe { refuse_plain_host_memory(&nodes, &own) }?;
        if key.is_some() && !own.is_all_freed() {
            refuse!(
                InvalidArgument,
                CALL,
                "its function does not free exactly what it allocates, so its work can't be run twice; \
                 allocate outside the step, or give it no key"
            );
        }
        // Only strict mode captures a key that is known.
        let Some(known) = key.and_then(|key| self.captures.recall(key)) else {
            let id = self.captures.insert(stream, key, graph, form)?;
            return host_room(CALL, self.open.push_library(form, id));
        };
        let old = self.captures.graph_mut(known.id).nodes()?;
        // SAFETY: as above, and whoever gives a key keeps its kernels loaded.
        let mut difference = unsafe { difference::between(&old, &nodes, &own) }?;
        if difference.is_none() && known.form.differs_from(form) {
            difference = Some("it has other launch options, or another order".into());
        }
        if let Some(difference) = difference {
            refuse!(
                InvalidArgument,
                CALL,
                "the function's work differs from what it queued for this key before: {difference}; \
                 put all that the work depends on in the key"
            );
        }
        // The first capture runs, as it would without strict mode, so that nothing unseen is hidden.
        host_room(CALL, self.open.push_library(known.form, known.id))
    }
}

/// A stream reads plain host memory during the call, and a graph when it runs. By then a library's own
/// variable may be gone.
///
/// # Safety
/// As [`OwnMemory::of`].
#[track_caller]
unsafe fn refuse_plain_host_memory(nodes: &[Node], own: &OwnMemory) -> Result<()> {
    for &node in nodes {
        // SAFETY: the caller's promise, and only a copy is read as one.
        let ends = unsafe {
            if node.kind()? != CU_GRAPH_NODE_TYPE_MEMCPY {
                continue;
            }
            ends_of(&copy_of(node)?)
        };
        if ends.into_iter().flatten().any(|address| !own.has(address) && !is_cuda_memory(address)) {
            refuse!(
                InvalidArgument,
                CALL,
                "its function copies plain host memory, which graphs and streams read at different times; \
                 use pinned memory and no staged upload, or make that call outside the batch"
            );
        }
    }
    Ok(())
}

/// # Safety
/// As [`Stream::begin_capture`].
#[track_caller]
unsafe fn capture(stream: &Stream, calls: impl FnOnce() -> Result<()>) -> Result<Graph> {
    stream.refuse_capture(CALL, "the first use of a library step's key, or a step with none,")?;
    let mut is_spoiled = false;
    let record = || {
        let (result, status) = (calls(), stream.capture_status());
        is_spoiled = matches!(status, Ok(CaptureStatus::Invalidated));
        result.and(status.map(drop))
    };
    // SAFETY: the caller's promise.
    unsafe { stream.capture(record) }.map_err(|error| {
        match is_spoiled || error.is(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
            true => error.because(
                "a library step's function did something that can't be captured, such as waiting for the \
                 stream or calling cudaMalloc; do that outside the batch",
            ),
            false => error,
        }
    })
}
