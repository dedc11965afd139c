//! A stream.

use std::ffi::c_int;

use crate::state::capture::Frontier;
use crate::state::green::Partition;
use crate::state::queue::Role;

pub struct Stream {
    pub context: usize,
    pub partition: Option<Partition>,
    pub role: Role,
    pub is_default: bool,
    pub priority: c_int,
    pub capture: Option<Frontier>,
}
