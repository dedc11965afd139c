//! Records a stream's work into a graph instead of running it.

use std::{ptr, slice};

use cuda_sys::driver::*;

use super::{Graph, Node};
use crate::error::{call, refuse};
use crate::handle::{Kind, Owner};
use crate::memory::CapturedMemory;
use crate::{ErrorKind, Result, Status, Stream};

/// Whether a stream is capturing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CaptureStatus {
    /// It is not.
    None,
    /// It is.
    Active,
    /// It is, but a call has spoiled the capture, which must still be ended.
    Invalidated,
}

/// Whose raw calls spoil a capture when they would silently fall outside it, as `cudaMalloc` does.
///
/// The shim's own creations, drops and waits on other streams never do. Its `query` calls are bare
/// driver calls, and count as raw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CaptureMode {
    /// The capturing thread's.
    #[default]
    ThreadLocal,
    /// Any thread's.
    Global,
    /// Nobody's. The capture may also be ended by another thread.
    Relaxed,
}

impl Stream {
    /// Whether the stream is capturing.
    #[doc(alias = "cuStreamIsCapturing")]
    #[inline]
    #[track_caller]
    pub fn capture_status(&self) -> Result<CaptureStatus> {
        let mut status = CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: `enqueue` checks that the stream is alive, and the pointer is to a local.
        self.enqueue("cuStreamIsCapturing", [], |raw| unsafe {
            cuStreamIsCapturing(raw, &mut status)
        })?;
        Ok(match status {
            CU_STREAM_CAPTURE_STATUS_NONE => CaptureStatus::None,
            CU_STREAM_CAPTURE_STATUS_ACTIVE => CaptureStatus::Active,
            _ => CaptureStatus::Invalidated,
        })
    }

    /// Refuses `what` while the stream is capturing, before it can spoil the capture.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn refuse_capture(&self, call: &'static str, what: &str) -> Result<()> {
        #[cold]
        #[track_caller]
        fn capturing(call: &'static str, what: &str) -> Result<()> {
            refuse!(
                Capturing,
                call,
                "the stream is capturing, and {what} can't be captured; do it before or after, or on another stream"
            )
        }
        if self.capture_status()? == CaptureStatus::None { Ok(()) } else { capturing(call, what) }
    }

    /// Captures the work that `record` queues on this stream, and on streams that wait for it. The
    /// capture is ended however `record` leaves, so the stream stays usable.
    ///
    /// # Safety
    /// As [`Self::begin_capture`].
    #[track_caller]
    pub unsafe fn capture(&self, record: impl FnOnce() -> Result<()>) -> Result<Graph> {
        struct Abandon<'a>(&'a Stream);
        impl Drop for Abandon<'_> {
            fn drop(&mut self) {
                let _ = self.0.end_capture();
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.begin_capture(CaptureMode::default()) }?;
        let abandon = Abandon(self);
        record()?;
        // If this fails before it reaches the driver, the guard still ends the capture.
        let graph = self.end_capture()?;
        std::mem::forget(abandon);
        Ok(graph)
    }

    /// Starts to record this stream's work. Another stream joins by waiting for an event of this
    /// one, and this one must wait for it in turn before the end.
    ///
    /// # Safety
    /// A graph keeps nothing alive. The caller keeps every buffer, host slice, kernel and external event
    /// that the captured work uses for as long as it makes any call on the graph, other than dropping it,
    /// and likewise the green context of a stream that joins. A buffer that is allocated in the capture
    /// is the exception: its memory is the graph's.
    ///
    /// While a stream is in the capture, only one thread at a time uses it. Dropping a buffer that it
    /// allocated in the capture is a use.
    #[doc(alias = "cuStreamBeginCapture")]
    #[track_caller]
    pub unsafe fn begin_capture(&self, mode: CaptureMode) -> Result<()> {
        const CALL: &str = "cuStreamBeginCapture";
        let (_scope, _no_releases) = self.context().enter_to_capture(CALL)?;
        if self.raw().is_null() || self.raw() == CU_STREAM_LEGACY {
            refuse!(
                InvalidArgument,
                CALL,
                "the legacy default stream can't capture; create a stream"
            );
        }
        self.refuse_capture(CALL, "another capture")?;
        let mode = match mode {
            CaptureMode::ThreadLocal => CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
            CaptureMode::Global => CU_STREAM_CAPTURE_MODE_GLOBAL,
            CaptureMode::Relaxed => CU_STREAM_CAPTURE_MODE_RELAXED,
        };
        // SAFETY: the stream is alive and not capturing, the scope holds its context, and the guard
        // keeps other captures from beginning.
        unsafe { self.timeline().begin_capture(|| cuStreamBeginCapture(self.raw(), mode)) }?
            .check(CALL)
    }

    /// Ends the capture, and gives its graph. After a spoiled one, this gives an error and the
    /// stream is usable again.
    #[doc(alias = "cuStreamEndCapture")]
    #[track_caller]
    pub fn end_capture(&self) -> Result<Graph> {
        let _scope = self.enter("cuStreamEndCapture")?;
        let mut raw = ptr::null_mut();
        // SAFETY: the stream is alive, the scope holds its context, and the pointer is to a local.
        let (memory, ended) = unsafe {
            let memory = CapturedMemory::of(self)?;
            if memory.is_some() {
                self.join_frees()?;
            }
            (memory, call!(cuStreamEndCapture(self.raw(), &mut raw)))
        };
        self.timeline().end_capture();
        ended.map_err(|error| match error.kind() {
            ErrorKind::Driver(CUDA_ERROR_ILLEGAL_STATE) => {
                error.because("the stream is not capturing")
            }
            ErrorKind::Driver(CUDA_ERROR_STREAM_CAPTURE_UNJOINED) => {
                error.because("a stream joined the capture, and this one never waited for its work")
            }
            _ => error,
        })?;
        // SAFETY: the new graph is ours alone, and whoever began the capture vouched for it.
        let mut owner = unsafe { Owner::new(self.context(), Kind::Graph, raw as u64) };
        if let Some(green) = self.green() {
            owner = owner.outlived_by(green.clone());
        }
        let mut graph = Graph::assemble(owner);
        graph.0.memory = memory.inspect(|memory| memory.end_capture(&graph.0.owner));
        Ok(graph)
    }

    /// Makes the stream wait for every free in its capture. A branch's buffers are often dropped at the end
    /// of a block, after the branch has been joined, and the driver would then refuse to end the capture.
    ///
    /// # Safety
    /// The stream is alive, its context is current, and nobody else is adding to its capture.
    #[track_caller]
    unsafe fn join_frees(&self) -> Result<()> {
        let (mut frees, add) = (Vec::new(), CU_STREAM_ADD_CAPTURE_DEPENDENCIES.0);
        // SAFETY: the caller's promise, and the nodes are the capture's.
        unsafe {
            let Some((graph, ends)) = self.capture_end()? else { return Ok(()) };
            let ends = ends.to_vec();
            for node in super::nodes_of(graph)? {
                if node.kind()? == CU_GRAPH_NODE_TYPE_MEM_FREE && !ends.contains(&node.raw()) {
                    frees.push(node.raw());
                }
            }
            if frees.is_empty() {
                return Ok(());
            }
            call!(cuStreamUpdateCaptureDependencies_v1(
                self.raw(),
                frees.as_mut_ptr(),
                frees.len(),
                add
            ))
        }
    }

    /// The node that the stream's latest captured call made, to update later.
    #[doc(alias = "cuStreamGetCaptureInfo")]
    #[track_caller]
    pub fn captured_node(&self) -> Result<Node> {
        const CALL: &str = "cuStreamGetCaptureInfo";
        let _scope = self.enter(CALL)?;
        // SAFETY: the scope has checked the stream, and no call on it is made while the nodes are read.
        match unsafe { self.capture_end() }? {
            Some((_, &[node])) => Ok(Node::from_raw(node)),
            Some((_, nodes)) => refuse!(
                InvalidArgument,
                CALL,
                "the stream ends in {} nodes, not one; ask straight after a launch",
                nodes.len()
            ),
            None => refuse!(InvalidArgument, CALL, "the stream has no capture going"),
        }
    }

    /// The graph of the stream's active capture, if it has one, and the nodes that its next work follows.
    ///
    /// # Safety
    /// The stream is alive, and the nodes are not read after the next call on it.
    #[track_caller]
    pub(crate) unsafe fn capture_end(&self) -> Result<Option<(CUgraph, &[CUgraphNode])>> {
        let (mut status, mut graph) = (CU_STREAM_CAPTURE_STATUS_NONE, ptr::null_mut());
        let (mut nodes, mut count, id) = (ptr::null(), 0, ptr::null_mut());
        // SAFETY: the caller's promise, and the pointers are to locals or are optional.
        unsafe {
            call!(cuStreamGetCaptureInfo_v2(
                self.raw(),
                &mut status,
                id,
                &mut graph,
                &mut nodes,
                &mut count
            ))
        }?;
        Ok((status == CU_STREAM_CAPTURE_STATUS_ACTIVE).then(|| match count {
            0 => (graph, &[][..]),
            // SAFETY: the driver's array has `count` nodes, and lasts until the next call on the stream.
            _ => (graph, unsafe { slice::from_raw_parts(nodes, count) }),
        }))
    }
}
