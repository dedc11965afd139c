//! What the driver knows about an address.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use cuda_sys::driver::*;

use super::{DevicePtr, Location, MemoryKind};
use crate::error::{call, refuse};
use crate::{Context, Device, Feature, Result, Status, driver};

/// A bit for each device whose kernels are known to reach pinned memory by its host address.
static SAME_ADDRESSES: AtomicU64 = AtomicU64::new(0);

static ATTRIBUTES: [CUpointer_attribute; 10] = [
    CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
    CU_POINTER_ATTRIBUTE_IS_MANAGED,
    CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
    CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    CU_POINTER_ATTRIBUTE_HOST_POINTER,
    CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
    CU_POINTER_ATTRIBUTE_CONTEXT,
    CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
    CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
];
/// All but the mapping's.
const USUAL_ATTRIBUTES: u32 = 8;

#[inline]
fn bit(device: CUdevice) -> u64 {
    1u64.checked_shl(device as u32).unwrap_or(0)
}

/// What lies at an address, as of [`PointerInfo::of`].
#[derive(Clone, Copy, Debug)]
pub struct PointerInfo {
    pub(super) address: u64,
    memory_type: CUmemorytype,
    managed: u32,
    ordinal: CUdevice,
    pub(super) base: u64,
    pub(super) size: usize,
    host: u64,
    device: u64,
    context: usize,
    /// Zero, unless the answer is from [`Self::with_mapping`].
    pub(super) mapping_base: u64,
    pub(super) mapping_size: usize,
}

impl PointerInfo {
    /// Asks about any address, which is not followed. Plain host memory is an answer, not an error;
    /// null and freed pointers get the same answer, as does a graph's memory until it is launched.
    #[doc(alias = "cuPointerGetAttributes")]
    #[inline]
    #[track_caller]
    pub fn of<T>(pointer: *const T) -> Result<Self> {
        Self::query(pointer as u64, USUAL_ATTRIBUTES)
    }

    /// [`Self::of`] with the bounds of the address's mapping, which checking a range needs.
    #[inline]
    #[track_caller]
    pub(super) fn with_mapping<T>(pointer: *const T) -> Result<Self> {
        Self::query(pointer as u64, ATTRIBUTES.len() as u32)
    }

    /// Asks for the first `count` of the attributes.
    #[inline]
    #[track_caller]
    fn query(address: u64, count: u32) -> Result<Self> {
        let mut info = Self {
            address,
            memory_type: CUmemorytype(0),
            managed: 0,
            ordinal: 0,
            base: 0,
            size: 0,
            host: 0,
            device: 0,
            context: 0,
            mapping_base: 0,
            mapping_size: 0,
        };
        let status = info.ask(count);
        if status != CUDA_SUCCESS || !info.has_device_address() {
            info.ask_again(status, count)?;
        }
        Ok(info)
    }

    #[inline]
    fn ask(&mut self, count: u32) -> CUresult {
        let mut values: [*mut c_void; ATTRIBUTES.len()] = [
            (&raw mut self.memory_type).cast(),
            (&raw mut self.managed).cast(),
            (&raw mut self.ordinal).cast(),
            (&raw mut self.base).cast(),
            (&raw mut self.size).cast(),
            (&raw mut self.host).cast(),
            (&raw mut self.device).cast(),
            (&raw mut self.context).cast(),
            (&raw mut self.mapping_base).cast(),
            (&raw mut self.mapping_size).cast(),
        ];
        // SAFETY: each value has its attribute's size, and the driver only reads the attributes.
        unsafe {
            cuPointerGetAttributes(
                count,
                ATTRIBUTES.as_ptr().cast_mut(),
                values.as_mut_ptr(),
                self.address,
            )
        }
    }

    /// Whether pinned memory's device address is known, or can be told without asking again.
    #[inline]
    fn has_device_address(&mut self) -> bool {
        if self.device != 0 || self.memory_type != CU_MEMORYTYPE_HOST {
            return true;
        }
        let same = SAME_ADDRESSES.load(Ordering::Relaxed) & bit(self.ordinal) != 0;
        if same {
            self.device = self.host;
        }
        same
    }

    /// The driver may not be initialised yet, and it gives pinned memory's device address only for
    /// a current context.
    #[cold]
    #[track_caller]
    fn ask_again(&mut self, mut status: CUresult, count: u32) -> Result<()> {
        const CALL: &str = "cuPointerGetAttributes";
        if status == CUDA_ERROR_NOT_INITIALIZED {
            driver::init()?;
            status = self.ask(count);
        }
        status.check(CALL)?;
        if let (Location::Pinned(device), 0) = (self.location(), self.device) {
            if device.attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)? != 0 {
                SAME_ADDRESSES.fetch_or(bit(self.ordinal), Ordering::Relaxed);
            }
            if !self.has_device_address() {
                let context = device.primary_context()?;
                let _scope = context.enter(CALL, "context")?;
                self.ask(count).check(CALL)?;
            }
        }
        Ok(())
    }

    /// The kind of memory, and its device.
    #[inline]
    pub fn location(&self) -> Location {
        let device = Device::from_driver(self.ordinal);
        match self.memory_type {
            CUmemorytype(0) => Location::Cpu,
            _ if self.managed != 0 => Location::Managed(device),
            CU_MEMORYTYPE_HOST => Location::Pinned(device),
            _ => Location::Device(device),
        }
    }

    /// The start of the allocation, or of the reserved range for virtual memory.
    #[inline]
    pub fn base(&self) -> Option<*mut c_void> {
        (self.base != 0).then_some(self.base as *mut c_void)
    }

    /// The allocation's size in bytes, from [`Self::base`].
    #[inline]
    pub fn size(&self) -> Option<usize> {
        (self.base != 0).then_some(self.size)
    }

    /// The address that the host uses, if the host may touch the memory.
    #[inline]
    pub fn host_ptr(&self) -> Option<*mut c_void> {
        (self.location().is_host_accessible() && self.host != 0).then_some(self.host as *mut c_void)
    }

    /// The address that kernels use, if this is CUDA memory.
    #[inline]
    pub fn device_ptr(&self) -> Option<DevicePtr<c_void>> {
        match self.location().kind() {
            MemoryKind::Host => None,
            MemoryKind::Pinned => (self.device != 0).then_some(DevicePtr::from_raw(self.device)),
            MemoryKind::Device | MemoryKind::Managed => Some(DevicePtr::from_raw(self.address)),
        }
    }

    /// Whether kernels in `device`'s primary context may touch the memory.
    #[track_caller]
    pub fn is_accessible_from(&self, device: Device) -> Result<bool> {
        match self.location().device() {
            None => device.supports(Feature::PageableMemoryAccess),
            // Only a mapping, which has no context, can be closed to its own device.
            Some(home) if home == device && (self.has_context() || self.managed != 0) => Ok(true),
            Some(_) => {
                Ok(self.access(&device.primary_context()?)?
                    != CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE)
            }
        }
    }

    /// Retains the primary context of the memory's device. Plain host memory has none.
    #[track_caller]
    pub fn primary_context(&self) -> Result<Context> {
        match self.location().device() {
            Some(device) => device.primary_context(),
            None => refuse!(
                InvalidArgument,
                "cuDevicePrimaryCtxRetain",
                "{:#x} has no device: it is {}",
                self.address,
                super::host_memory::stray(self.address)
            ),
        }
    }

    /// The driver's number for the CUDA allocation, which no later one at the same address has.
    #[cfg(feature = "batch")]
    #[track_caller]
    pub(crate) fn buffer_id(&self) -> Result<u64> {
        // A graph's memory that is yet to be allocated has no number.
        if self.base == 0 {
            return Ok(0);
        }
        let mut id = 0u64;
        let value = (&raw mut id).cast();
        // SAFETY: the value has the attribute's size.
        unsafe {
            call!(cuPointerGetAttribute(value, CU_POINTER_ATTRIBUTE_BUFFER_ID, self.address))
        }?;
        Ok(id)
    }

    /// Whether the driver knows a context for the memory.
    #[inline]
    pub(super) fn has_context(&self) -> bool {
        self.context != 0
    }

    /// The context that allocated the memory. Pool memory has none, and gets the primary one.
    ///
    /// # Safety
    /// As [`Context::borrow_raw`].
    #[track_caller]
    pub(super) unsafe fn context(&self) -> Result<Context> {
        match self.context {
            0 => self.primary_context(),
            // SAFETY: the caller's promise.
            raw => unsafe { Context::borrow_raw(ptr::with_exposed_provenance_mut(raw)) },
        }
    }

    #[track_caller]
    pub(super) fn is_read_only(&self, context: &Context) -> Result<bool> {
        // The driver can't be asked about a graph's memory that is yet to be allocated.
        Ok(self.base != 0 && self.access(context)? == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ)
    }

    #[track_caller]
    fn access(&self, context: &Context) -> Result<CUDA_POINTER_ATTRIBUTE_ACCESS_FLAGS> {
        let _scope = context.enter("cuPointerGetAttribute", "context")?;
        let mut access = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
        let value = (&raw mut access).cast();
        // SAFETY: the value has the attribute's size.
        match unsafe {
            call!(cuPointerGetAttribute(value, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, self.address))
        } {
            Err(error) if !error.is(CUDA_ERROR_INVALID_VALUE) => Err(error),
            _ => Ok(access),
        }
    }

    /// Describes memory that a graph will allocate on `device`, whose bounds the driver doesn't tell.
    pub(super) fn assume_on(&mut self, device: Device) {
        (self.memory_type, self.ordinal) = (CU_MEMORYTYPE_DEVICE, device.raw());
    }
}
