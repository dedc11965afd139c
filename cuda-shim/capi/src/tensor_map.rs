//! Tensor maps, which describe a tensor to the Tensor Memory Accelerator (TMA).

use std::ffi::{c_int, c_void};

use cuda_shim::{
    DevicePtr, Im2colBox, Interleave, L2Promotion, Result, Swizzle, TensorElement, TensorLayout,
    TensorMap, TensorMapOptions,
};

use crate::boundary::{array, need, not_null, run, unknown};
use crate::objects::cushim_context;
use crate::sized::{self, Growing, switch};

/// A `CUtensorMap`, to pass to a kernel by value. It holds the tensor's address, and keeps nothing
/// alive. It is no handle: cuda_shim_macros.h defines it as 128 bytes, which need no freeing.
pub type cushim_tensor_map = cuda_shim::TensorMap;

/// Any one-byte type, 8-bit floats included.
pub const CUSHIM_TENSOR_ELEMENT_U8: c_int = 0;
/// A 16-bit integer.
pub const CUSHIM_TENSOR_ELEMENT_U16: c_int = 1;
/// `uint32_t`.
pub const CUSHIM_TENSOR_ELEMENT_U32: c_int = 2;
/// `int32_t`.
pub const CUSHIM_TENSOR_ELEMENT_I32: c_int = 3;
/// `uint64_t`.
pub const CUSHIM_TENSOR_ELEMENT_U64: c_int = 4;
/// `int64_t`.
pub const CUSHIM_TENSOR_ELEMENT_I64: c_int = 5;
/// Half precision.
pub const CUSHIM_TENSOR_ELEMENT_F16: c_int = 6;
/// `float`.
pub const CUSHIM_TENSOR_ELEMENT_F32: c_int = 7;
/// `double`.
pub const CUSHIM_TENSOR_ELEMENT_F64: c_int = 8;
/// bfloat16.
pub const CUSHIM_TENSOR_ELEMENT_BF16: c_int = 9;
/// `float`, with subnormal values flushed to zero.
pub const CUSHIM_TENSOR_ELEMENT_F32_FTZ: c_int = 10;
/// TensorFloat-32.
pub const CUSHIM_TENSOR_ELEMENT_TF32: c_int = 11;
/// TensorFloat-32, with subnormal values flushed to zero.
pub const CUSHIM_TENSOR_ELEMENT_TF32_FTZ: c_int = 12;
/// 4-bit values, with no gaps in shared memory. It needs compute capability 10.0.
pub const CUSHIM_TENSOR_ELEMENT_U4_ALIGN8: c_int = 13;
/// 4-bit values, of which 16 take 16 bytes of shared memory. It needs compute capability 10.0.
pub const CUSHIM_TENSOR_ELEMENT_U4_ALIGN16: c_int = 14;
/// 6-bit values, of which 16 take 16 bytes of shared memory. It needs compute capability 10.0.
pub const CUSHIM_TENSOR_ELEMENT_U6_ALIGN16: c_int = 15;

/// A tile's rows are not shuffled in shared memory.
pub const CUSHIM_SWIZZLE_NONE: c_int = 0;
/// 16-byte pieces are shuffled within 32 bytes.
pub const CUSHIM_SWIZZLE_BYTES32: c_int = 1;
/// 16-byte pieces are shuffled within 64 bytes.
pub const CUSHIM_SWIZZLE_BYTES64: c_int = 2;
/// 16-byte pieces are shuffled within 128 bytes.
pub const CUSHIM_SWIZZLE_BYTES128: c_int = 3;
/// 32-byte pieces are shuffled within 128 bytes. It needs compute capability 10.0.
pub const CUSHIM_SWIZZLE_BYTES128_ATOM32: c_int = 4;
/// `CUSHIM_SWIZZLE_BYTES128_ATOM32`, and every other row swaps the halves of each 16 bytes.
pub const CUSHIM_SWIZZLE_BYTES128_ATOM32_FLIP8: c_int = 5;
/// 64-byte pieces are shuffled within 128 bytes. It needs compute capability 10.0.
pub const CUSHIM_SWIZZLE_BYTES128_ATOM64: c_int = 6;

/// The channels are not interleaved.
pub const CUSHIM_INTERLEAVE_NONE: c_int = 0;
/// 16 bytes of channels lie together, as in NC/8HWC8.
pub const CUSHIM_INTERLEAVE_BYTES16: c_int = 1;
/// 32 bytes of channels lie together.
pub const CUSHIM_INTERLEAVE_BYTES32: c_int = 2;

/// The L2 cache fetches no more than for any load.
pub const CUSHIM_L2_PROMOTION_NONE: c_int = 0;
/// The L2 cache fetches 64 bytes at once.
pub const CUSHIM_L2_PROMOTION_BYTES64: c_int = 1;
/// The L2 cache fetches 128 bytes at once.
pub const CUSHIM_L2_PROMOTION_BYTES128: c_int = 2;
/// The L2 cache fetches 256 bytes at once.
pub const CUSHIM_L2_PROMOTION_BYTES256: c_int = 3;

// The value of each constant above, at its number.
const ELEMENTS: &[TensorElement] = &[
    TensorElement::U8,
    TensorElement::U16,
    TensorElement::U32,
    TensorElement::I32,
    TensorElement::U64,
    TensorElement::I64,
    TensorElement::F16,
    TensorElement::F32,
    TensorElement::F64,
    TensorElement::Bf16,
    TensorElement::F32Ftz,
    TensorElement::Tf32,
    TensorElement::Tf32Ftz,
    TensorElement::U4Align8,
    TensorElement::U4Align16,
    TensorElement::U6Align16,
];
const SWIZZLES: &[Swizzle] = &[
    Swizzle::None,
    Swizzle::Bytes32,
    Swizzle::Bytes64,
    Swizzle::Bytes128,
    Swizzle::Bytes128Atom32,
    Swizzle::Bytes128Atom32Flip8,
    Swizzle::Bytes128Atom64,
];
const INTERLEAVES: &[Interleave] = &[Interleave::None, Interleave::Bytes16, Interleave::Bytes32];
const PROMOTIONS: &[L2Promotion] =
    &[L2Promotion::None, L2Promotion::Bytes64, L2Promotion::Bytes128, L2Promotion::Bytes256];

/// A tensor in global memory. Dimension 0 is the innermost, so a row-major matrix has the sizes
/// `{columns, rows}`. It will never grow.
#[repr(C)]
pub struct cushim_tensor_layout {
    /// A `CUSHIM_TENSOR_ELEMENT_*`.
    pub element: c_int,
    /// The elements along each dimension.
    pub sizes: *const u64,
    /// How many dimensions there are, from 1 to 5.
    pub size_count: usize,
    /// The bytes from one index to the next, for each dimension after the first.
    pub strides: *const u64,
    /// One less than `size_count`, or zero for a tensor with no gaps.
    pub stride_count: usize,
}

/// What an im2col load gathers from a tensor whose dimensions are channels, then 1 to 3 spatial
/// ones, then images. It will never grow.
#[repr(C)]
pub struct cushim_im2col_box {
    /// For each spatial dimension, the offset from the tensor's start to the box's.
    pub lower_corner: *const i32,
    /// For each spatial dimension, the offset from the tensor's end to the box's.
    pub upper_corner: *const i32,
    /// How many offsets each corner has.
    pub offset_count: usize,
    /// The channels that are loaded of each pixel.
    pub channels: u32,
    /// The pixels that are loaded at once.
    pub pixels: u32,
}

/// The less common parts of a tensor map.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct cushim_tensor_map_options {
    /// Set by the caller, as `CUSHIM_INIT` does.
    pub struct_size: u32,
    /// A `CUSHIM_SWIZZLE_*`. A row of the tile must fit its span.
    pub swizzle: c_int,
    /// A `CUSHIM_INTERLEAVE_*`. An interleaved tensor's strides must be given.
    pub interleave: c_int,
    /// A `CUSHIM_L2_PROMOTION_*`.
    pub l2_promotion: c_int,
    /// Nonzero makes floating-point elements outside the tensor read as a NaN, in place of zero.
    pub nan_fill: u32,
    /// Takes every nth element along each dimension, from 1 to 8. Give one for each dimension and
    /// leave the rest zero, or leave all zero to take every element.
    pub element_strides: [u32; 5],
}

// SAFETY: ten 32-bit integers.
unsafe impl Growing for cushim_tensor_map_options {}

fn choose<T: Copy>(values: &[T], name: &str, number: c_int, prefix: &str) -> Result<T> {
    values.get(number as usize).copied().ok_or_else(|| unknown(name, number, prefix))
}

/// Converts what both kinds of map take, and writes the result of `encode` to `out`.
///
/// # Safety
/// The layout's arrays have their counts, `options` has its size or is null, and `out` may be written.
unsafe fn write_map(
    layout: &cushim_tensor_layout,
    options: *const cushim_tensor_map_options,
    out: *mut TensorMap,
    encode: &dyn Fn(&TensorLayout<'_>, TensorMapOptions<'_>) -> Result<TensorMap>,
) -> Result<()> {
    let element = choose(ELEMENTS, "layout->element", layout.element, "CUSHIM_TENSOR_ELEMENT")?;
    // SAFETY: the caller's promise.
    let (sizes, strides, given) = unsafe {
        (
            array("layout->sizes", layout.sizes, layout.size_count)?,
            array("layout->strides", layout.strides, layout.stride_count)?,
            sized::read("options", options)?,
        )
    };
    let steps =
        given.element_strides.iter().rposition(|&step| step != 0).map_or(0, |last| last + 1);
    let options = TensorMapOptions::new()
        .swizzle(choose(SWIZZLES, "options->swizzle", given.swizzle, "CUSHIM_SWIZZLE")?)
        .interleave(choose(
            INTERLEAVES,
            "options->interleave",
            given.interleave,
            "CUSHIM_INTERLEAVE",
        )?)
        .l2_promotion(choose(
            PROMOTIONS,
            "options->l2_promotion",
            given.l2_promotion,
            "CUSHIM_L2_PROMOTION",
        )?)
        .element_strides(&given.element_strides[..steps]);
    let options = switch(options, given.nan_fill, TensorMapOptions::nan_fill);
    let map = encode(&TensorLayout { element, sizes, strides }, options)?;
    // SAFETY: the caller's promise. C's struct may be less aligned than Rust's.
    unsafe { out.write_unaligned(map) };
    Ok(())
}

fn on_device(address: *const c_void) -> DevicePtr<u8> {
    DevicePtr::from_raw(address as u64)
}

/// Describes the tensor at `address`, to be moved in tiles with `tile[i]` elements along dimension
/// `i`. A refusal names the rule and the values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_tensor_map_tiled(
    context: Option<&cushim_context>,
    address: *const c_void,
    layout: Option<&cushim_tensor_layout>,
    tile: *const u32,
    tile_count: usize,
    options: *const cushim_tensor_map_options,
    out: *mut cushim_tensor_map,
) -> c_int {
    // SAFETY: C passes arrays of their counts, a struct that has its size, and room for a map, or nulls.
    run(|| unsafe {
        let (context, tile) = (need!(context), array("tile", tile, tile_count)?);
        write_map(need!(layout), options, not_null("out", out)?, &|layout, options| {
            TensorMap::tiled(context, on_device(address), layout, tile, options)
        })
    })
}

/// Describes the tensor at `address`, to be gathered into the columns of a convolution. A refusal
/// names the rule and the values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_tensor_map_im2col(
    context: Option<&cushim_context>,
    address: *const c_void,
    layout: Option<&cushim_tensor_layout>,
    gather: Option<&cushim_im2col_box>,
    options: *const cushim_tensor_map_options,
    out: *mut cushim_tensor_map,
) -> c_int {
    // SAFETY: as in `cushim_tensor_map_tiled`.
    run(|| unsafe {
        let (context, layout, given) = (need!(context), need!(layout), need!(gather));
        write_map(layout, options, not_null("out", out)?, &|layout, options| {
            let gather = Im2colBox {
                lower_corner: array(
                    "gather->lower_corner",
                    given.lower_corner,
                    given.offset_count,
                )?,
                upper_corner: array(
                    "gather->upper_corner",
                    given.upper_corner,
                    given.offset_count,
                )?,
                channels: given.channels,
                pixels: given.pixels,
            };
            TensorMap::im2col(context, on_device(address), layout, &gather, options)
        })
    })
}

/// Points the map at another tensor of the same layout. An address that is a multiple of 16 is
/// accepted even where the map needs a multiple of 32, since the map is opaque.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_tensor_map_replace_address(
    map: *mut cushim_tensor_map,
    context: Option<&cushim_context>,
    address: *const c_void,
) -> c_int {
    // SAFETY: C passes a map or null. Its struct may be less aligned than Rust's.
    run(|| unsafe {
        let mut ours = not_null("map", map)?.read_unaligned();
        ours.replace_address(need!(context), on_device(address))?;
        map.write_unaligned(ours);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_value_is_at_the_drivers_number() {
        assert!(ELEMENTS.iter().map(|&it| it as c_int).eq(0..=CUSHIM_TENSOR_ELEMENT_U6_ALIGN16));
        assert!(SWIZZLES.iter().map(|&it| it as c_int).eq(0..=CUSHIM_SWIZZLE_BYTES128_ATOM64));
        assert!(INTERLEAVES.iter().map(|&it| it as c_int).eq(0..=CUSHIM_INTERLEAVE_BYTES32));
        assert!(PROMOTIONS.iter().map(|&it| it as c_int).eq(0..=CUSHIM_L2_PROMOTION_BYTES256));
    }
}
