//! Adding to captures, and what invalidates them.

use std::cell::Cell;

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure, error};
use crate::state::capture::{Capture, Frontier};
use crate::state::queue::Role;
use crate::state::work::Operation;
use crate::thread::thread_id;

thread_local! {
    pub static MODE: Cell<CUstreamCaptureMode> = const { Cell::new(CU_STREAM_CAPTURE_MODE_GLOBAL) };
}

impl Driver {
    /// Invalidates the chosen captures, and fails if there are any.
    pub fn break_captures(&mut self, chosen: impl Fn(&Capture) -> bool) -> Result {
        let mut any = false;
        for capture in self.captures.values_mut().filter(|capture| chosen(capture)) {
            (capture.invalid, any) = (true, true);
        }
        ensure!(!any, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call invalidated a capture");
        Ok(())
    }

    /// For calls, such as `cuMemAlloc`, that the capture modes guard against.
    pub fn unsafe_during_capture(&mut self) -> Result {
        let mode = MODE.get();
        self.break_captures(|capture| match capture.thread == thread_id() {
            true => ![mode, capture.mode].contains(&CU_STREAM_CAPTURE_MODE_RELAXED),
            false => [mode, capture.mode] == [CU_STREAM_CAPTURE_MODE_GLOBAL; 2],
        })
    }

    pub fn invalidate(&mut self, capture: u64) {
        self.captures.entry(capture).and_modify(|capture| capture.invalid = true);
    }

    pub fn refuse_if_capturing(&mut self, stream: usize) -> Result {
        let Some(frontier) = &self.streams.get(stream)?.capture else { return Ok(()) };
        self.invalidate(frontier.capture);
        Err(error!(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call cannot be captured"))
    }

    /// Whether this is a legacy stream, which would wait for a stream that is capturing.
    pub fn would_join_legacy(&self, stream: usize) -> Result<bool> {
        let stream = self.streams.get(stream)?;
        Ok(stream.role == Role::Legacy
            && self.streams.iter().any(|(_, other)| {
                other.context == stream.context
                    && other.role == Role::Blocking
                    && other.capture.is_some()
            }))
    }

    pub fn valid_capture(&self, id: u64) -> Result<&Capture> {
        self.captures.get(&id).filter(|capture| !capture.invalid).ok_or_else(|| {
            error!(
                CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
                "an earlier error invalidated the capture"
            )
        })
    }

    /// Adds a node for a stream that is capturing.
    pub fn capture(&mut self, stream: usize, operation: Result<Operation>) -> Result {
        let frontier = self.streams.get(stream)?.capture.clone().expect("the stream is capturing");
        let graph = self.valid_capture(frontier.capture)?.graph;
        let node = operation.and_then(|operation| self.add_node(graph, &frontier.nodes, operation));
        let node = node.inspect_err(|_| self.invalidate(frontier.capture))?;
        let has_edge_data = self.config.driver_version >= 12030;
        self.graphs.get_mut(graph)?.link_dependent_launch(has_edge_data);
        self.streams.get_mut(stream)?.capture = Some(Frontier { nodes: vec![node], ..frontier });
        Ok(())
    }

    /// Takes every stream out of a capture.
    pub fn close_capture(&mut self, id: u64) -> Option<Capture> {
        for stream in self.streams.values_mut() {
            stream.capture.take_if(|frontier| frontier.capture == id);
        }
        self.captures.remove(&id)
    }

    pub fn discard_capture(&mut self, id: u64) {
        if let Some(capture) = self.close_capture(id) {
            drop(self.remove_graph(capture.graph));
        }
    }

    pub fn abandon_capture_from(&mut self, stream: usize, id: u64) {
        if self.captures.get(&id).is_some_and(|capture| capture.origin == stream) {
            self.discard_capture(id);
        }
    }

    pub fn abandon_captures(&mut self, context: usize) {
        while let Some((&id, _)) = self.captures.iter().find(|(_, c)| c.context == context) {
            self.discard_capture(id);
        }
    }
}
