//! What a tensor map is made from. The numbers of the enums' variants are the driver's.

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TensorElement {
    /// Any one-byte type, 8-bit floats included.
    U8 = 0,
    /// A 16-bit integer.
    U16 = 1,
    /// `u32`.
    U32 = 2,
    /// `i32`.
    I32 = 3,
    /// `u64`.
    U64 = 4,
    /// `i64`.
    I64 = 5,
    /// Half precision.
    F16 = 6,
    /// `f32`.
    F32 = 7,
    /// `f64`.
    F64 = 8,
    /// bfloat16.
    Bf16 = 9,
    /// `f32`, with subnormal values flushed to zero.
    F32Ftz = 10,
    /// TensorFloat-32.
    Tf32 = 11,
    /// TensorFloat-32, with subnormal values flushed to zero.
    Tf32Ftz = 12,
    /// 4-bit values, with no gaps in shared memory. It needs compute capability 10.0.
    U4Align8 = 13,
    /// 4-bit values, of which 16 take 16 bytes of shared memory. It needs compute capability 10.0.
    U4Align16 = 14,
    /// 6-bit values, of which 16 take 16 bytes of shared memory. It needs compute capability 10.0.
    U6Align16 = 15,
}

impl TensorElement {
    /// Its size in global memory.
    pub(super) fn bits(self) -> u64 {
        match self {
            Self::U4Align8 | Self::U4Align16 => 4,
            Self::U6Align16 => 6,
            Self::U8 => 8,
            Self::U16 | Self::F16 | Self::Bf16 => 16,
            Self::U32 | Self::I32 | Self::F32 | Self::F32Ftz | Self::Tf32 | Self::Tf32Ftz => 32,
            Self::U64 | Self::I64 | Self::F64 => 64,
        }
    }

    /// Whether it has gaps in shared memory, where each value then takes a byte.
    pub(super) fn is_padded(self) -> bool {
        matches!(self, Self::U4Align16 | Self::U6Align16)
    }

    pub(super) fn is_float(self) -> bool {
        (Self::F16 as u32..=Self::Tf32Ftz as u32).contains(&(self as u32))
    }
}

/// A tensor in global memory. Dimension 0 is the innermost, so a row-major matrix is `[columns, rows]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorLayout<'a> {
    /// The type of the elements.
    pub element: TensorElement,
    /// The elements along each of 1 to 5 dimensions.
    pub sizes: &'a [u64],
    /// The bytes from one index to the next, for each dimension after the first. Leave it empty for a
    /// tensor with no gaps.
    pub strides: &'a [u64],
}

/// What an im2col load gathers from a tensor whose dimensions are channels, then 1 to 3 spatial ones,
/// then images.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Im2colBox<'a> {
    /// For each spatial dimension, the offset from the tensor's start to the box's.
    pub lower_corner: &'a [i32],
    /// For each spatial dimension, the offset from the tensor's end to the box's.
    pub upper_corner: &'a [i32],
    /// The channels that are loaded of each pixel.
    pub channels: u32,
    /// The pixels that are loaded at once.
    pub pixels: u32,
}

/// How a tile's rows are shuffled over the banks of shared memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Swizzle {
    /// They are not.
    #[default]
    None = 0,
    /// 16-byte pieces, within 32 bytes.
    Bytes32 = 1,
    /// 16-byte pieces, within 64 bytes.
    Bytes64 = 2,
    /// 16-byte pieces, within 128 bytes.
    Bytes128 = 3,
    /// 32-byte pieces, within 128 bytes. It needs compute capability 10.0, as the next two do.
    Bytes128Atom32 = 4,
    /// The same, and every other row swaps the halves of each 16 bytes.
    Bytes128Atom32Flip8 = 5,
    /// 64-byte pieces, within 128 bytes.
    Bytes128Atom64 = 6,
}

impl Swizzle {
    /// The bytes within which it shuffles.
    pub(super) fn span(self) -> Option<u64> {
        (self != Self::None).then(|| 16 << (self as u32).min(Self::Bytes128 as u32))
    }
}

/// How many bytes of channels lie together in a layout such as NC/8HWC8.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interleave {
    /// The layout is not interleaved.
    #[default]
    None = 0,
    /// 16 bytes.
    Bytes16 = 1,
    /// 32 bytes.
    Bytes32 = 2,
}

/// How many bytes the L2 cache fetches at once for a tensor's loads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum L2Promotion {
    /// No more than for any load.
    #[default]
    None = 0,
    /// 64 bytes.
    Bytes64 = 1,
    /// 128 bytes.
    Bytes128 = 2,
    /// 256 bytes.
    Bytes256 = 3,
}

/// The less common parts of a tensor map. All are off unless asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct TensorMapOptions<'a> {
    pub(super) swizzle: Swizzle,
    pub(super) interleave: Interleave,
    pub(super) l2_promotion: L2Promotion,
    pub(super) nan_fill: bool,
    pub(super) element_strides: &'a [u32],
}

impl<'a> TensorMapOptions<'a> {
    /// Every element is copied in order, and those outside the tensor read as zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shuffles the tile in shared memory. A row of it must fit the swizzle's span.
    pub fn swizzle(self, swizzle: Swizzle) -> Self {
        Self { swizzle, ..self }
    }

    /// Says that the tensor's channels are interleaved. Its strides must then be given.
    pub fn interleave(self, interleave: Interleave) -> Self {
        Self { interleave, ..self }
    }

    /// Widens the L2 cache's fetches.
    pub fn l2_promotion(self, l2_promotion: L2Promotion) -> Self {
        Self { l2_promotion, ..self }
    }

    /// Makes floating-point elements outside the tensor read as the NaN that tensor cores take for zero.
    pub fn nan_fill(self) -> Self {
        Self { nan_fill: true, ..self }
    }

    /// Takes every `n`th element along each dimension, from 1 to 8. Dimension 0 has a stride only in
    /// an interleaved layout.
    pub fn element_strides(self, element_strides: &'a [u32]) -> Self {
        Self { element_strides, ..self }
    }
}
