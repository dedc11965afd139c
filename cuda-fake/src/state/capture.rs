//! A stream capture in progress.

use cuda_sys::driver::*;

pub struct Capture {
    pub context: usize,
    pub graph: usize,
    pub origin: usize,
    pub mode: CUstreamCaptureMode,
    pub thread: u64,
    pub invalid: bool,
    /// Nodes that the program took out of a stream's dependencies, which need not be joined.
    pub detached: Vec<usize>,
}

/// A stream's or event's place in a capture.
#[derive(Clone)]
pub struct Frontier {
    pub capture: u64,
    /// The nodes that the next one depends on.
    pub nodes: Vec<usize>,
}
