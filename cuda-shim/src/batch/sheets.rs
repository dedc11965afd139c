//! Arguments that the device patches into a graph, at one driver call for many launches.
//!
//! The graph starts with a node of the patcher for each sheet, which is that node's only argument.
//! Every launch of the graph writes every sheet's values into their nodes. So nothing depends on
//! what an earlier launch left there, and the driver's own copy of the argument keeps each
//! submission's values apart from the next one's.
//!
//! A sheet starts with the number of its entries, as a `u32` in 16 bytes. The entries follow, and
//! the values grow down from its end.

use std::ffi::c_void;
use std::ptr;

use cuda_sys::driver::*;

use super::patcher::Patcher;
use super::sequence::arguments;
use super::topology::{Parameters, Topology};
use crate::error::{call, refuse};
use crate::graph::kernel_node;
use crate::kernel::Function;
use crate::{LaunchConfig, Node, Result};

/// The most that a kernel's arguments may have on every device, as in `patcher.ptx`.
const SHEET: usize = 4096;
const ENTRY: usize = 16;
/// The most that one thread copies.
const PIECE: usize = 64;
/// With more bytes of arguments, a launch's share of a sheet costs as much as a patch of its own.
const LARGEST: usize = 384;

/// Whether the device can patch this kernel's arguments at a gain.
pub(super) fn fits(kernel: &Function) -> bool {
    (1..=LARGEST).contains(&kernel.argument_bytes())
}

/// Where one launch's entries and values are.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    sheet: usize,
    entry: u16,
    values: u16,
}

struct Sheet {
    bytes: Box<[u8; SHEET]>,
    entries: usize,
    values: usize,
    /// The patcher's node, once there is one.
    node: Node,
    /// Whether the executable graph holds other bytes.
    stale: bool,
}

pub(super) struct Sheets {
    patcher: Patcher,
    all: Vec<Sheet>,
}

impl Sheets {
    pub(super) fn new(patcher: Patcher) -> Self {
        Self { patcher, all: Vec::new() }
    }

    /// Makes room for a launch of a kernel that [`fits`].
    pub(super) fn reserve(&mut self, kernel: &Function) -> Slot {
        let size = kernel.argument_bytes().next_multiple_of(8);
        let entries = size.div_ceil(PIECE);
        let has_room = |sheet: &Sheet| (1 + sheet.entries + entries) * ENTRY + size <= sheet.values;
        if !self.all.last().is_some_and(has_room) {
            let (bytes, node) = (Box::new([0; SHEET]), Node::from_raw(ptr::null_mut()));
            self.all.push(Sheet { bytes, entries: 0, values: SHEET, node, stale: true });
        }
        let index = self.all.len() - 1;
        let sheet = &mut self.all[index];
        let entry = (1 + sheet.entries) * ENTRY;
        (sheet.entries, sheet.values) = (sheet.entries + entries, sheet.values - size);
        sheet.bytes[..4].copy_from_slice(&(sheet.entries as u32).to_le_bytes());
        Slot { sheet: index, entry: entry as u16, values: sheet.values as u16 }
    }

    /// Starts the graph with the patcher's nodes, once all room has been made.
    ///
    /// # Safety
    /// The patcher's context is alive and current, and is the graph's.
    pub(super) unsafe fn open(&mut self, topology: &mut Topology) -> Result<()> {
        for sheet in &mut self.all {
            let args = [sheet.bytes.as_mut_ptr().cast()];
            let work = Parameters::Kernel(sheet.launch(self.patcher, &args));
            // SAFETY: the caller's promise, and the argument is a whole sheet.
            sheet.node = Node::from_raw(unsafe { topology.add(&work) }?);
        }
        topology.join()
    }

    /// Lets the device patch `node` from `slot`. The host must never patch it afterwards: NVIDIA
    /// leaves that undefined while an earlier launch is running.
    ///
    /// # Safety
    /// `node` is a live kernel node of `kernel`, for which the slot was reserved.
    pub(super) unsafe fn attach(
        &mut self,
        slot: Slot,
        kernel: &Function,
        node: CUgraphNode,
    ) -> Result<()> {
        const ID: CUlaunchAttributeID = CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE;
        let mut value = CUkernelNodeAttrValue::default();
        // SAFETY: the caller's promise. The driver writes the handle, though the pointer is `const`.
        let handle = unsafe {
            value.deviceUpdatableKernelNode.deviceUpdatable = 1;
            call!(cuGraphKernelNodeSetAttribute(node, ID, (&raw mut value).cast_const()))?;
            value.deviceUpdatableKernelNode.devNode.addr() as u64
        };
        if handle == 0 {
            refuse!(Unsupported, "cuGraphKernelNodeSetAttribute", "the driver gave no device node");
        }
        let entries = self.all[slot.sheet].bytes[slot.entry.into()..].chunks_exact_mut(ENTRY);
        let total = kernel.argument_bytes();
        for (entry, offset) in entries.zip((0..total).step_by(PIECE)) {
            entry[..8].copy_from_slice(&handle.to_le_bytes());
            entry[8..10].copy_from_slice(&(offset as u16).to_le_bytes());
            entry[10..12].copy_from_slice(&(PIECE.min(total - offset) as u16).to_le_bytes());
            entry[12..].copy_from_slice(&(u32::from(slot.values) + offset as u32).to_le_bytes());
        }
        Ok(())
    }

    /// Lays a recorded launch's arguments out in its slot, as the kernel takes them.
    #[inline]
    pub(super) fn write(&mut self, slot: Slot, kernel: &Function, values: &[u64]) {
        let sheet = &mut self.all[slot.sheet];
        let block = &mut sheet.bytes[slot.values.into()..];
        for (argument, &offset) in arguments(kernel, values).zip(kernel.offsets()) {
            // A constant length needs no call.
            match argument.len() {
                8 => block[offset..][..8].copy_from_slice(&argument[..8]),
                4 => block[offset..][..4].copy_from_slice(&argument[..4]),
                size => block[offset..][..size].copy_from_slice(argument),
            }
        }
        sheet.stale = true;
    }

    /// Gives `exec` the sheets that have changed.
    ///
    /// # Safety
    /// As [`Self::open`]. `exec` is from that graph, and nobody else is using it.
    pub(super) unsafe fn flush(&mut self, exec: CUgraphExec) -> Result<()> {
        for sheet in self.all.iter_mut().filter(|sheet| sheet.stale) {
            let args = [sheet.bytes.as_mut_ptr().cast()];
            let launch = sheet.launch(self.patcher, &args);
            // SAFETY: the caller's promise, and the argument is a whole sheet.
            unsafe { call!(cuGraphExecKernelNodeSetParams(exec, sheet.node.raw(), &launch)) }?;
            sheet.stale = false;
        }
        Ok(())
    }
}

impl Sheet {
    fn launch(&self, patcher: Patcher, args: &[*mut c_void; 1]) -> CUDA_KERNEL_NODE_PARAMS {
        kernel_node(patcher.raw(), &LaunchConfig::for_elements(self.entries as u32, 32), args)
    }
}
