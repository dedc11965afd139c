//! How far the memory at an address reaches.
//!
//! For most memory that is to its allocation's end. Mapped memory reaches as far as one mapping follows
//! another, into the next reservation too. A graph's memory has an extent before it exists.

use std::ffi::c_void;
use std::ptr;

use cuda_sys::driver::*;

use super::host_memory;
use super::{Location, PointerInfo};
use crate::context::scope;
use crate::error::{call, refuse};
use crate::{Context, Device, Feature, Result, Status};

impl PointerInfo {
    /// Refuses `size` bytes at the address if they would run past the allocation's end, or touch
    /// addresses that are reserved but not mapped. The answer is from [`Self::with_mapping`].
    #[inline]
    #[track_caller]
    pub(super) fn require_room(&self, call: &'static str, what: &str, size: usize) -> Result<()> {
        if self.base == 0 || self.is_one_piece(size) {
            return Ok(());
        }
        self.require_room_in_pieces(call, what, size)
    }

    /// Whether `size` bytes at the address lie within both its allocation and its mapping.
    #[inline]
    fn is_one_piece(&self, size: usize) -> bool {
        size.max(1) <= self.left_in_allocation().min(self.left_in_mapping())
    }

    #[inline]
    fn left_in_allocation(&self) -> usize {
        self.size.saturating_sub(self.address.wrapping_sub(self.base) as usize)
    }

    /// Memory with a context of its own is never mapped by hand, so its allocation alone bounds it.
    #[inline]
    fn left_in_mapping(&self) -> usize {
        match self.location() {
            Location::Cpu => 0,
            _ if self.has_context() || self.mapping_base == 0 => usize::MAX,
            _ => self.mapping_size.saturating_sub((self.address - self.mapping_base) as usize),
        }
    }

    #[cold]
    #[track_caller]
    fn require_room_in_pieces(&self, call: &'static str, what: &str, size: usize) -> Result<()> {
        let Self { address, base, size: whole, .. } = *self;
        if self.location() == Location::Cpu {
            refuse!(
                InvalidArgument,
                call,
                "{what} {address:#x} is in the {whole} bytes that are reserved at {base:#x}, but no memory \
                 is mapped there; map some, or check for an earlier unmap or free"
            );
        }
        if self.is_mapped_by_hand()? {
            return self.each_mapping(call, what, size, |_| Ok(()));
        }
        // The driver may describe registered memory by its other address.
        let is_within = address.checked_sub(base).is_some_and(|offset| offset <= whole as u64);
        let left = self.left_in_allocation();
        if is_within && size > left {
            refuse!(
                InvalidArgument,
                call,
                "{what} runs past the end: {size} bytes at {address:#x}, where {left} are left of {whole} bytes of {}; \
                 check the size, and that an offset is in the right unit",
                self.location()
            );
        }
        Ok(())
    }

    /// Whether the memory is from `cuMemMap`. A pool's and a graph's have mappings too, but those are
    /// the driver's own.
    #[track_caller]
    fn is_mapped_by_hand(&self) -> Result<bool> {
        if self.has_context()
            || !matches!(self.location(), Location::Device(_) | Location::Pinned(_))
        {
            return Ok(false);
        }
        let (mut pool, mut handle): (CUmemoryPool, _) = (ptr::null_mut(), 0);
        let (mut attribute, mut value) =
            (CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, (&raw mut pool).cast());
        // SAFETY: the address is not followed, the value has the attribute's size, and what is retained
        // is released.
        unsafe {
            // This call doesn't fail for a pool's memory, so tools that report failed calls stay quiet.
            call!(cuPointerGetAttributes(1, &mut attribute, &mut value, self.address))?;
            if !pool.is_null() {
                return Ok(false);
            }
            match cuMemRetainAllocationHandle(&mut handle, self.address as *mut c_void) {
                CUDA_SUCCESS => call!(cuMemRelease(handle)).map(|()| true),
                CUDA_ERROR_INVALID_VALUE | CUDA_ERROR_NOT_SUPPORTED => Ok(false),
                status => status.check("cuMemRetainAllocationHandle").map(|()| false),
            }
        }
    }

    /// Gives `visit` each allocation or mapping that holds some of `size` bytes at the address, which
    /// [`Self::require_room`] has accepted.
    #[inline]
    #[track_caller]
    pub(crate) fn each_piece(
        &self,
        call: &'static str,
        size: usize,
        mut visit: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        if self.base == 0 || self.is_one_piece(size) || !self.is_mapped_by_hand()? {
            return visit(self);
        }
        self.each_mapping(call, "the range", size, visit)
    }

    /// The same for memory that is mapped by hand. It refuses a range that is not all mapped.
    #[cold]
    #[track_caller]
    fn each_mapping(
        &self,
        call: &'static str,
        what: &str,
        size: usize,
        mut visit: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let (address, mut piece, mut mapped) = (self.address, *self, 0usize);
        loop {
            visit(&piece)?;
            mapped = mapped.saturating_add(piece.left_in_mapping());
            if mapped >= size {
                return Ok(());
            }
            piece = Self::with_mapping((address + mapped as u64) as *const c_void)?;
            // Within one reservation, whatever is there was mapped by hand.
            let goes_on = piece.location() != Location::Cpu
                && piece.left_in_mapping() != 0
                && (piece.base == self.base || piece.is_mapped_by_hand()?);
            if !goes_on {
                refuse!(
                    InvalidArgument,
                    call,
                    "{what} runs past the end of the mapped memory: {size} bytes at {address:#x}, where \
                     {mapped} are mapped; map the rest, or check the size"
                );
            }
        }
    }

    /// Whether the driver knows nothing of the address, as with plain host memory, a freed pointer, and
    /// memory that a graph allocates but that is not allocated now.
    #[inline]
    pub(super) fn is_unknown(&self) -> bool {
        self.location() == Location::Cpu && self.base == 0
    }

    /// Makes an [unknown](Self::is_unknown) address device memory of `context`, if a graph allocates it.
    /// It then refuses `size` bytes that run past that allocation's end.
    #[cold]
    #[track_caller]
    pub(super) fn find_in_graphs(
        &mut self,
        context: &Context,
        call: &'static str,
        what: &str,
        size: usize,
    ) -> Result<()> {
        let (address, device) = (self.address, context.device());
        let _scope = context.enter(call, "context")?;
        let fits = a_graph_can_fill(context, address, size.max(1))?;
        if !fits && !a_graph_can_fill(context, address, 1)? {
            return Ok(());
        }
        // Where kernels reach plain host memory, a graph may be able to fill that too.
        if device.supports(Feature::PageableMemoryAccess)?
            && host_memory::mapping(address).is_ok_and(|range| range.is_some())
        {
            return Ok(());
        }
        if !fits {
            refuse!(
                InvalidArgument,
                call,
                "{what} runs past the end: {size} bytes at {address:#x} are more than a graph allocates \
                 there; check the size, and that an offset is in the right unit"
            );
        }
        self.assume_on(device);
        Ok(())
    }

    /// The context to ask about an [unknown](Self::is_unknown) address that comes with none: the current
    /// one, or else the only primary one that exists.
    ///
    /// # Safety
    /// The current context is as for [`Context::borrow_raw`].
    #[cold]
    #[track_caller]
    pub(super) unsafe fn likely_context() -> Result<Option<Context>> {
        let current = scope::current()?;
        // SAFETY: the pointer is to a temporary. A context that has been reset has no id.
        if !current.is_null() && unsafe { cuCtxGetId(current, &mut 0) } == CUDA_SUCCESS {
            // SAFETY: the caller's promise.
            return unsafe { Context::borrow_raw(current) }.map(Some);
        }
        let mut active = Vec::new();
        for device in Device::all()? {
            if device.primary_context_state()?.active {
                active.push(device);
            }
        }
        match active[..] {
            [only] => only.primary_context().map(Some),
            _ => Ok(None),
        }
    }
}

/// No query knows a graph's memory until the graph is launched. But the driver checks the range of a fill
/// that is added to a graph, so this adds one to a graph that it throws away.
#[track_caller]
fn a_graph_can_fill(context: &Context, address: u64, size: usize) -> Result<bool> {
    let fill = CUDA_MEMSET_NODE_PARAMS {
        dst: address,
        elementSize: 1,
        width: size,
        height: 1,
        ..Default::default()
    };
    let (mut graph, mut node) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the pointers are to locals, the context is alive, and the graph is never launched.
    let status = unsafe {
        call!(cuGraphCreate(&mut graph, 0))?;
        let status = cuGraphAddMemsetNode(&mut node, graph, ptr::null(), 0, &fill, context.raw());
        call!(cuGraphDestroy(graph))?;
        status
    };
    match status {
        CUDA_ERROR_INVALID_VALUE => Ok(false),
        status => status.check("cuGraphAddMemsetNode").map(|()| true),
    }
}
