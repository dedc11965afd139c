//! Checking a fill.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure};
use crate::state::block::Access;
use crate::state::work::{Fill, Operation, Rows};

impl Driver {
    pub fn plan_fill(&self, request: &CUDA_MEMSET_NODE_PARAMS) -> Result<Operation> {
        let &CUDA_MEMSET_NODE_PARAMS { dst: address, pitch, value, height, .. } = request;
        let element = request.elementSize as usize;
        ensure!([1, 2, 4].contains(&element), "the element size is {element}, not 1, 2 or 4");
        let (to, width) = (Rows { address, pitch }, request.width.saturating_mul(element));
        ensure!(width > 0 && height > 0, "the fill is empty");
        ensure!(address.is_multiple_of(element as u64), "{address:#x} is not aligned to {element}");
        let fits = height == 1 || (width <= pitch && pitch.is_multiple_of(element));
        ensure!(fits, "the pitch {pitch} does not suit {width} bytes in elements of {element}");
        self.memory.holding(address, to.span(width, height))?;
        self.require_open(address, to.span(width, height), Access::Write)?;
        Ok(Operation::Fill(Fill { to, value, element, width, height }))
    }
}
