//! An event.

use std::ffi::c_uint;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::state::capture::Frontier;
use crate::state::queue::Point;

pub struct Event {
    pub context: usize,
    pub flags: c_uint,
    /// Another process may be waiting for it.
    pub is_shared: bool,
    pub recorded: Recorded,
}

#[derive(Clone)]
pub enum Recorded {
    Never,
    At(Point, Option<Arc<OnceLock<Instant>>>),
    InCapture(Frontier),
}
