//! Where memory lives.

use std::fmt;

use cuda_sys::driver::*;

use crate::{Access, Device};

/// A kind of memory, as the driver tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Memory that CUDA knows nothing of: plain host memory, or an address that is not in use.
    Host,
    /// Page-locked host memory: pinned, mapped or registered.
    Pinned,
    /// Device memory, from a pool or not.
    Device,
    /// Managed memory, which moves between the host and devices.
    Managed,
}

/// Where a buffer or view lives: with the CPU, or with a CUDA device as some kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// Plain host memory.
    Cpu,
    /// Host memory that this device's context has page-locked.
    Pinned(Device),
    /// This device's own memory.
    Device(Device),
    /// Managed memory that this device's context allocated.
    Managed(Device),
}

impl Location {
    /// The kind of memory.
    #[inline]
    pub fn kind(self) -> MemoryKind {
        match self {
            Self::Cpu => MemoryKind::Host,
            Self::Pinned(_) => MemoryKind::Pinned,
            Self::Device(_) => MemoryKind::Device,
            Self::Managed(_) => MemoryKind::Managed,
        }
    }

    /// The device, unless this is plain host memory.
    #[inline]
    pub fn device(self) -> Option<Device> {
        match self {
            Self::Cpu => None,
            Self::Pinned(device) | Self::Device(device) | Self::Managed(device) => Some(device),
        }
    }

    /// Whether the CPU may read and write memory here.
    #[inline]
    pub fn is_host_accessible(self) -> bool {
        !matches!(self, Self::Device(_))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "plain host memory"),
            Self::Pinned(device) => write!(f, "pinned host memory of {device}"),
            Self::Device(device) => write!(f, "device memory on {device}"),
            Self::Managed(device) => write!(f, "managed memory of {device}"),
        }
    }
}

impl Device {
    /// The device, as the driver's calls on pools and mappings take it.
    pub(crate) fn as_location(self) -> CUmemLocation {
        let mut location =
            CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, ..Default::default() };
        location.__bindgen_anon_1.id = self.raw();
        location
    }

    /// Says to those calls that the device gets `access`.
    pub(crate) fn with_access(self, access: Option<Access>) -> CUmemAccessDesc {
        let flags = match access {
            None => CU_MEM_ACCESS_FLAGS_PROT_NONE,
            Some(Access::ReadOnly) => CU_MEM_ACCESS_FLAGS_PROT_READ,
            Some(Access::ReadWrite) => CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        CUmemAccessDesc { location: self.as_location(), flags }
    }
}
