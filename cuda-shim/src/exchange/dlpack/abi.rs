//! The structs of DLPack 1.x, under the names that it gives them.

use std::ffi::c_void;
use std::fmt;

/// The version that a tensor was written for. Another major version has another layout.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLPackVersion {
    /// Changes with the layout.
    pub major: u32,
    /// Changes when constants are added.
    pub minor: u32,
}

/// Where a tensor lives.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DLDevice {
    /// 1 for the CPU; 2, 3 and 13 for CUDA's device, pinned and managed memory.
    pub device_type: i32,
    /// The device's number, or 0 for all but device memory.
    pub device_id: i32,
}

/// The type of a tensor's elements.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DLDataType {
    /// One of this type's constants, or any other code of DLPack's.
    pub code: u8,
    /// The width of one lane.
    pub bits: u8,
    /// 1, unless each element is a vector.
    pub lanes: u16,
}

impl DLDataType {
    /// The code of signed integers.
    pub const INT: u8 = 0;
    /// The code of unsigned integers.
    pub const UINT: u8 = 1;
    /// The code of IEEE floating-point numbers.
    pub const FLOAT: u8 = 2;
    /// The code of bfloat16.
    pub const BFLOAT: u8 = 4;
    /// The code of complex numbers, whose `bits` count both parts.
    pub const COMPLEX: u8 = 5;
    /// The code of booleans.
    pub const BOOL: u8 = 6;

    /// A type of one lane.
    pub const fn scalar(code: u8, bits: u8) -> Self {
        Self { code, bits, lanes: 1 }
    }
}

/// As NumPy writes it: `float32`, or `uint8x4` with lanes.
impl fmt::Display for DLDataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, bits, lanes } = *self;
        match code {
            Self::INT => write!(f, "int{bits}"),
            Self::UINT => write!(f, "uint{bits}"),
            Self::FLOAT => write!(f, "float{bits}"),
            Self::BFLOAT => write!(f, "bfloat{bits}"),
            Self::COMPLEX => write!(f, "complex{bits}"),
            Self::BOOL => write!(f, "bool{bits}"),
            _ => write!(f, "(code {code}, {bits} bits)"),
        }?;
        if lanes == 1 { Ok(()) } else { write!(f, "x{lanes}") }
    }
}

/// A tensor's description, which owns nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct DLTensor {
    /// The elements start `byte_offset` after this. It is null if there are none.
    pub data: *mut c_void,
    /// Where they live.
    pub device: DLDevice,
    /// The length of `shape` and of `strides`.
    pub ndim: i32,
    /// Their type.
    pub dtype: DLDataType,
    /// The extent of each dimension.
    pub shape: *mut i64,
    /// The step in each dimension, in elements. Before DLPack 1.2, null meant contiguous.
    pub strides: *mut i64,
    /// From `data` to the first element.
    pub byte_offset: u64,
}

/// A tensor, and the way to give it back.
#[repr(C)]
#[derive(Debug)]
pub struct DLManagedTensorVersioned {
    /// Unless the major version is 1, the fields after `deleter` can't be read.
    pub version: DLPackVersion,
    /// The producer's own.
    pub manager_ctx: *mut c_void,
    /// Gives the memory back and frees this struct. The consumer calls it once.
    pub deleter: Option<unsafe extern "C" fn(*mut Self)>,
    /// [`Self::READ_ONLY`] and others.
    pub flags: u64,
    /// The tensor.
    pub dl_tensor: DLTensor,
}

impl DLManagedTensorVersioned {
    /// The flag of a tensor that the consumer may not write.
    pub const READ_ONLY: u64 = 1;
    /// The flag of a tensor whose lanes, narrower than a byte, take a byte each.
    pub(super) const PADDED: u64 = 4;
}
