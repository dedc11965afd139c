//! Devices.

use std::ffi::{CStr, c_char, c_int};
use std::fmt;

use cuda_sys::driver::*;

use crate::driver;
use crate::error::{Result, Status, call, refuse, require_usable};

/// A GPU. Holding one costs nothing and creates no context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Device(CUdevice);

/// Something that not every device can do. See [`Device::supports`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Feature {
    /// Stream-ordered allocation and pools.
    Pools,
    /// Managed memory.
    ManagedMemory,
    /// Host access to managed memory while kernels run, and prefetching.
    ConcurrentManagedAccess,
    /// Registering host memory that the device may only read.
    ReadOnlyRegistration,
    /// Kernels reading and writing plain host memory.
    PageableMemoryAccess,
    /// Cooperative launches.
    CooperativeLaunch,
    /// Thread block clusters.
    ClusterLaunch,
    /// Reserving addresses and mapping memory into them.
    VirtualMemory,
    /// Exporting and importing physical memory by file descriptor.
    MemorySharing,
    /// Exporting and importing pools by file descriptor.
    PoolSharing,
    /// Tensor maps.
    TensorMaps,
    /// Green contexts.
    GreenContexts,
    /// Writing a value from a stream, and waiting for one.
    StreamValues,
}

impl Feature {
    fn attribute_and_name(self) -> (CUdevice_attribute, &'static str) {
        match self {
            Self::Pools => (CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, "memory pools"),
            Self::ManagedMemory => (CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, "managed memory"),
            Self::ConcurrentManagedAccess => {
                (CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS, "concurrent managed access")
            }
            Self::ReadOnlyRegistration => {
                (CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED, "read-only registration")
            }
            Self::PageableMemoryAccess => {
                (CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, "access to pageable memory")
            }
            Self::CooperativeLaunch => {
                (CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH, "cooperative launches")
            }
            Self::ClusterLaunch => (CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH, "cluster launches"),
            Self::VirtualMemory => {
                (CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, "virtual memory")
            }
            Self::MemorySharing => (
                CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED,
                "sharing memory by file descriptor",
            ),
            Self::PoolSharing => (
                CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES,
                "sharing pools by file descriptor",
            ),
            Self::TensorMaps => (CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED, "tensor maps"),
            Self::GreenContexts => (CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, "green contexts"),
            Self::StreamValues => {
                (CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS, "stream memory operations")
            }
        }
    }
}

/// What [`Device::primary_context_state`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContextState {
    /// Whether the context exists now.
    pub active: bool,
    /// The flags that it has, or will be created with.
    pub flags: CUctx_flags,
}

impl Device {
    /// How many devices this process can see. A machine with none gives an error that says why.
    #[doc(alias = "cuDeviceGetCount")]
    #[track_caller]
    pub fn count() -> Result<usize> {
        driver::init()?;
        let mut count = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetCount(&mut count)) }?;
        Ok(count as usize)
    }

    /// The device with this number, counted from zero.
    #[doc(alias = "cuDeviceGet")]
    #[track_caller]
    pub fn get(ordinal: usize) -> Result<Self> {
        let count = Self::count()?;
        if ordinal >= count {
            refuse!(
                InvalidArgument,
                "cuDeviceGet",
                "there is no device {ordinal}: this process sees {count}, numbered from 0"
            );
        }
        Ok(Self(ordinal as CUdevice))
    }

    /// Every device, in order.
    #[track_caller]
    pub fn all() -> Result<Vec<Self>> {
        Ok((0..Self::count()? as CUdevice).map(Self).collect())
    }

    /// A `CUdevice` is the device's number.
    #[inline]
    pub(crate) fn from_driver(raw: CUdevice) -> Self {
        Self(raw)
    }

    /// The device's number.
    #[inline]
    pub fn ordinal(self) -> usize {
        self.0 as usize
    }

    /// The driver's handle.
    #[inline]
    pub fn raw(self) -> CUdevice {
        self.0
    }

    /// The product name.
    #[doc(alias = "cuDeviceGetName")]
    #[track_caller]
    pub fn name(self) -> Result<String> {
        self.text("cuDeviceGetName", cuDeviceGetName)
    }

    /// The PCI address, as `domain:bus:device.function`.
    #[doc(alias = "cuDeviceGetPCIBusId")]
    #[track_caller]
    pub fn pci_bus_id(self) -> Result<String> {
        self.text("cuDeviceGetPCIBusId", cuDeviceGetPCIBusId)
    }

    #[track_caller]
    fn text(
        self,
        call: &'static str,
        get: unsafe fn(*mut c_char, c_int, CUdevice) -> CUresult,
    ) -> Result<String> {
        require_usable(call)?;
        let mut text = [0; 257];
        // SAFETY: the driver writes at most 256 bytes, so a NUL remains.
        unsafe {
            get(text.as_mut_ptr(), 256, self.0).check(call)?;
            Ok(CStr::from_ptr(text.as_ptr()).to_string_lossy().into_owned())
        }
    }

    /// The UUID; under MIG, the instance's.
    #[doc(alias = "cuDeviceGetUuid")]
    #[track_caller]
    pub fn uuid(self) -> Result<[u8; 16]> {
        require_usable("cuDeviceGetUuid")?;
        let mut uuid = CUuuid::default();
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceGetUuid(&mut uuid, self.0)) }?;
        Ok(bytemuck::cast(uuid.bytes))
    }

    /// The compute capability, as major and minor.
    #[track_caller]
    pub fn compute_capability(self) -> Result<(u32, u32)> {
        let major = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        Ok((major as u32, minor as u32))
    }

    /// Any of the driver's device attributes.
    #[doc(alias = "cuDeviceGetAttribute")]
    #[track_caller]
    pub fn attribute(self, attribute: CUdevice_attribute) -> Result<i32> {
        require_usable("cuDeviceGetAttribute")?;
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        match unsafe { call!(cuDeviceGetAttribute(&mut value, attribute, self.0)) } {
            Err(error) if error.is(CUDA_ERROR_INVALID_VALUE) => {
                Err(error
                    .because(format_args!("this driver has no device attribute {}", attribute.0)))
            }
            result => result.map(|()| value),
        }
    }

    /// Whether the device has `feature`.
    #[track_caller]
    pub fn supports(self, feature: Feature) -> Result<bool> {
        let value = self.attribute(feature.attribute_and_name().0)?;
        Ok(match feature {
            Feature::PoolSharing => value as u32 & CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR.0 != 0,
            // No attribute tells, and the calls are from CUDA 12.5.
            Feature::GreenContexts => driver::driver_version()? >= 12050,
            _ => value != 0,
        })
    }

    #[track_caller]
    pub(crate) fn require(self, feature: Feature, call: &'static str) -> Result<()> {
        if feature == Feature::GreenContexts {
            return driver::require_driver(12050, call, "a green context");
        }
        if !self.supports(feature)? {
            refuse!(
                Unsupported,
                call,
                "{self} does not support {}",
                feature.attribute_and_name().1
            );
        }
        Ok(())
    }

    /// Whether this device's kernels can be given access to `peer`'s memory.
    #[doc(alias = "cuDeviceCanAccessPeer")]
    #[track_caller]
    pub fn can_access_peer(self, peer: Device) -> Result<bool> {
        require_usable("cuDeviceCanAccessPeer")?;
        let mut can = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceCanAccessPeer(&mut can, self.0, peer.0)) }?;
        Ok(can != 0)
    }

    /// The device's memory, in bytes.
    #[doc(alias = "cuDeviceTotalMem")]
    #[track_caller]
    pub fn total_memory(self) -> Result<usize> {
        require_usable("cuDeviceTotalMem")?;
        let mut bytes = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(cuDeviceTotalMem(&mut bytes, self.0)) }?;
        Ok(bytes)
    }

    /// Whether the primary context exists, and its flags.
    #[doc(alias = "cuDevicePrimaryCtxGetState")]
    #[track_caller]
    pub fn primary_context_state(self) -> Result<ContextState> {
        require_usable("cuDevicePrimaryCtxGetState")?;
        let (mut flags, mut active) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(cuDevicePrimaryCtxGetState(self.0, &mut flags, &mut active)) }?;
        Ok(ContextState { active: active != 0, flags: CUctx_flags(flags) })
    }

    /// Sets the primary context's flags, for every library in the process.
    #[doc(alias = "cuDevicePrimaryCtxSetFlags")]
    #[track_caller]
    pub fn set_primary_context_flags(self, flags: CUctx_flags) -> Result<()> {
        require_usable("cuDevicePrimaryCtxSetFlags")?;
        // SAFETY: the call takes no pointer.
        unsafe { call!(cuDevicePrimaryCtxSetFlags(self.0, flags.0)) }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "device {}", self.0)
    }
}
