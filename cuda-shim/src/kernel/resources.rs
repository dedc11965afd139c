//! A kernel's attributes and occupancy.

use cuda_sys::driver::*;

use super::{Function, Kernel, attribute_log};
use crate::Result;
use crate::error::{call, refuse};

/// What [`Kernel::best_occupancy`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The block size that keeps the most threads resident.
    pub block: u32,
    /// The fewest such blocks that fill the device.
    pub grid: u32,
}

impl<A> Kernel<A> {
    /// Any of the driver's function attributes.
    #[doc(alias = "cuFuncGetAttribute")]
    #[track_caller]
    pub fn attribute(&self, attribute: CUfunction_attribute) -> Result<i32> {
        self.function.attribute(attribute)
    }

    /// Sets a function attribute, for every handle to this kernel. Later launches follow it, and so do
    /// batches, but a graph that has been built does not.
    ///
    /// After a raw `cuFuncSetAttribute`, call this with the same value to tell batches.
    #[doc(alias = "cuFuncSetAttribute")]
    #[track_caller]
    pub fn set_attribute(&self, attribute: CUfunction_attribute, value: i32) -> Result<()> {
        let _scope = self.context().enter("cuFuncSetAttribute", "kernel")?;
        let old = self.attribute(attribute).ok();
        // SAFETY: the kernel is alive.
        unsafe { call!(cuFuncSetAttribute(self.raw(), attribute, value)) }?;
        attribute_log::note(self.raw(), attribute, old, value);
        Ok(())
    }

    /// Allows launches with up to `bytes` of dynamic shared memory, in place of 48 KiB.
    #[track_caller]
    pub fn set_max_shared_bytes(&self, bytes: u32) -> Result<()> {
        let (name, device, most) =
            (self.name(), self.context().device(), self.function.most_shared_bytes()?);
        if bytes > most {
            refuse!(
                InvalidArgument,
                "cuFuncSetAttribute",
                "asked for {bytes} bytes of dynamic shared memory, and {device} can give kernel {name:?} {most}"
            );
        }
        self.set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes as i32)
    }

    /// How many blocks of `block` threads one multiprocessor holds at once.
    #[doc(alias = "cuOccupancyMaxActiveBlocksPerMultiprocessor")]
    #[track_caller]
    pub fn max_active_blocks(&self, block: u32, shared_bytes: u32) -> Result<u32> {
        self.function.max_active_blocks(block, shared_bytes)
    }

    /// The launch shape that keeps the most threads resident, given each block's shared memory.
    #[doc(alias = "cuOccupancyMaxPotentialBlockSize")]
    #[track_caller]
    pub fn best_occupancy(&self, shared_bytes: u32) -> Result<Occupancy> {
        const CALL: &str = "cuOccupancyMaxPotentialBlockSize";
        let _scope = self.context().enter(CALL, "kernel")?;
        let (mut grid, mut block) = (0, 0);
        // SAFETY: the kernel is alive, and the pointers are to locals.
        unsafe {
            call!(cuOccupancyMaxPotentialBlockSize(
                &mut grid,
                &mut block,
                self.raw(),
                None,
                unwrappable(shared_bytes),
                0
            ))
        }?;
        if block == 0 {
            refuse!(
                InvalidArgument,
                CALL,
                "no block of kernel {:?} fits with {shared_bytes} bytes of dynamic shared memory",
                self.name()
            );
        }
        Ok(Occupancy { block: block as u32, grid: grid as u32 })
    }
}

/// The driver adds to this size in 32 bits, so one near the top would wrap and seem to fit.
pub(super) fn unwrappable(shared_bytes: u32) -> usize {
    shared_bytes.min(i32::MAX as u32) as usize
}

impl Function {
    #[track_caller]
    pub(super) fn attribute(&self, attribute: CUfunction_attribute) -> Result<i32> {
        let _scope = self.context().enter("cuFuncGetAttribute", "kernel")?;
        let mut value = 0;
        // SAFETY: the kernel is alive, and the pointer is to a local.
        unsafe { call!(cuFuncGetAttribute(&mut value, attribute, self.raw)) }?;
        Ok(value)
    }

    /// What the device has for a block, less the kernel's static shared memory.
    #[track_caller]
    pub(super) fn most_shared_bytes(&self) -> Result<u32> {
        let total = self
            .context()
            .device()
            .attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        Ok((total - self.attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?) as u32)
    }

    #[track_caller]
    pub(crate) fn max_active_blocks(&self, block: u32, shared_bytes: u32) -> Result<u32> {
        let _scope =
            self.context().enter("cuOccupancyMaxActiveBlocksPerMultiprocessor", "kernel")?;
        let (mut blocks, block) = (0, block.min(i32::MAX as u32) as i32);
        // SAFETY: the kernel is alive, and the pointer is to a local.
        unsafe {
            call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks,
                self.raw,
                block,
                unwrappable(shared_bytes)
            ))
        }?;
        Ok(blocks as u32)
    }
}
