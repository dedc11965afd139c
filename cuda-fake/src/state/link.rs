//! A link in progress.

use crate::image::{Image, Machine};
use crate::state::jit::JitOptions;

pub struct Link {
    pub machine: Machine,
    pub options: JitOptions,
    pub inputs: Vec<Image>,
    /// The results, which the program borrows until it destroys the link.
    pub outputs: Vec<String>,
}
