//! Tensor maps. As on a GPU, the first word of one is the tensor's address. The second is a hash
//! of its other parts, so that maps compare as they do there.

use std::ffi::{c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, invalid};
use crate::pointers::{In, Out};
use crate::state::limits::SHARED_PER_MULTIPROCESSOR;

/// What both kinds of map have.
struct Tensor<'a> {
    element: CUtensorMapDataType,
    address: u64,
    sizes: &'a [u64],
    strides: &'a [u64],
    interleave: CUtensorMapInterleave,
    swizzle: CUtensorMapSwizzle,
    promotion: CUtensorMapL2promotion,
    fill: CUtensorMapFloatOOBfill,
}

fn within<T: Copy + Into<i128>>(what: &str, values: &[T], range: RangeInclusive<i128>) -> Result {
    let outlier = values.iter().map(|value| (*value).into()).find(|value| !range.contains(value));
    outlier.map_or(Ok(()), |value| Err(invalid!("{what} is {value}, outside {range:?}")))
}

/// Checks what every call here does, and returns the device's architecture.
fn begin(call: &Call, map: &Out<CUtensorMap>, address: u64) -> Result<u32> {
    let arch = call.arch(call.device_of(call.current()?)?);
    ensure!(arch >= 90, CUDA_ERROR_NOT_SUPPORTED, "the device has no tensor maps");
    ensure!(map.address().is_multiple_of(64), "the map is not aligned to 64 bytes");
    ensure!(
        address.is_multiple_of(16) && address < 1 << 57,
        "the address {address:#x} is not valid"
    );
    Ok(arch)
}

impl Tensor<'_> {
    /// `row` is the elements of a row in shared memory, and `loaded` those of a whole load. `rest`
    /// is every part that only this kind of map has.
    fn encode(
        &self,
        call: &Call,
        map: Out<CUtensorMap>,
        row: u32,
        loaded: u64,
        rest: impl Hash,
    ) -> Result {
        let Self { element, address, interleave, swizzle, .. } = *self;
        let is_newer = begin(call, &map, address)? >= 100 && call.config.driver_version >= 12080;
        within("the element type", &[element.0], 0..=if is_newer { 15 } else { 12 })?;
        within("the swizzle", &[swizzle.0], 0..=if is_newer { 6 } else { 3 })?;
        within("the interleave", &[interleave.0], 0..=2)?;
        within("the promotion", &[self.promotion.0], 0..=3)?;
        let is_float = (CU_TENSOR_MAP_DATA_TYPE_FLOAT16.0..=12).contains(&element.0);
        within("the fill", &[self.fill.0], 0..=is_float.into())?;
        let is_plain = interleave == CU_TENSOR_MAP_INTERLEAVE_NONE;
        ensure!(
            is_plain || self.sizes.len() >= 3,
            "an interleaved tensor has 3 dimensions or more"
        );
        let is_padded = element.0 >= CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B.0;
        let alignment =
            if is_padded || interleave == CU_TENSOR_MAP_INTERLEAVE_32B { 32 } else { 16 };
        let is_aligned =
            self.strides.iter().chain([&address]).all(|it| it.is_multiple_of(alignment));
        ensure!(is_aligned, "the address and the strides must be multiples of {alignment}");
        within("a size", self.sizes, 1..=1 << 32)?;
        within("a stride", self.strides, 0..=(1 << 40) - 1)?;
        // In shared memory, by element type.
        let bits = [8, 16, 32, 32, 64, 64, 16, 32, 64, 16, 32, 32, 32, 4, 8, 8][element.0 as usize];
        let row_bits = u64::from(row) * bits;
        ensure!(row_bits.is_multiple_of(128), "a row of {row} elements is no multiple of 16 bytes");
        let is_swizzled = is_plain && swizzle != CU_TENSOR_MAP_SWIZZLE_NONE;
        let span = 16 << swizzle.0.min(3);
        ensure!(
            !is_swizzled || row_bits / 8 <= span,
            "a row is longer than the swizzle's {span} bytes"
        );
        let fits = loaded * bits / 8 <= SHARED_PER_MULTIPROCESSOR.into();
        ensure!(fits, "a load of {loaded} elements doesn't fit in shared memory");
        self.check_packing(row)?;
        let (mut words, mut hasher) = ([0; 16], DefaultHasher::new());
        let choices = [element.0, interleave.0, swizzle.0, self.promotion.0, self.fill.0];
        (choices, self.sizes, self.strides, rest).hash(&mut hasher);
        (words[0], words[1]) = (address, hasher.finish());
        map.cast().set(words)
    }

    fn check_packing(&self, row: u32) -> Result {
        let (size, swizzle) = (self.sizes[0], self.swizzle);
        let is_whole = size.is_multiple_of(128) && row == 128;
        let is_common = matches!(
            swizzle,
            CU_TENSOR_MAP_SWIZZLE_NONE
                | CU_TENSOR_MAP_SWIZZLE_128B
                | CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B
        );
        let is_valid = match self.element {
            CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B => size.is_multiple_of(2),
            CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B => is_whole && is_common,
            CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B => {
                is_whole
                    && (is_common || swizzle == CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B)
                    && self.interleave == CU_TENSOR_MAP_INTERLEAVE_NONE
            }
            _ => true,
        };
        ensure!(is_valid, "the size, row, swizzle or interleave doesn't suit {:?}", self.element);
        Ok(())
    }
}

#[expect(clippy::too_many_arguments, reason = "the driver's signature")]
pub fn tiled(
    call: &mut Call,
    map: Out<CUtensorMap>,
    element: CUtensorMapDataType,
    rank: u32,
    address: *mut c_void,
    sizes: In<u64>,
    strides: In<u64>,
    tile: In<u32>,
    steps: In<u32>,
    interleave: CUtensorMapInterleave,
    swizzle: CUtensorMapSwizzle,
    promotion: CUtensorMapL2promotion,
    fill: CUtensorMapFloatOOBfill,
) -> Result {
    within("the rank", &[rank], 1..=5)?;
    let (rank, address) = (rank as usize, address as u64);
    let (sizes, strides, steps) =
        (sizes.slice(rank)?, strides.slice(rank - 1)?, steps.slice(rank)?);
    let tensor = Tensor { element, address, sizes, strides, interleave, swizzle, promotion, fill };
    let tile = tile.slice(rank)?;
    within("a tile's size", tile, 1..=256)?;
    within("an element stride", steps, 1..=8)?;
    // The driver rounds down, though a load rounds up.
    let loaded = tile.iter().zip(steps).map(|(size, step)| u64::from(size / step));
    tensor.encode(call, map, tile[0], loaded.product(), (tile, steps))
}

#[expect(clippy::too_many_arguments, reason = "the driver's signature")]
pub fn im2col(
    call: &mut Call,
    map: Out<CUtensorMap>,
    element: CUtensorMapDataType,
    rank: u32,
    address: *mut c_void,
    sizes: In<u64>,
    strides: In<u64>,
    lower: In<c_int>,
    upper: In<c_int>,
    channels: u32,
    pixels: u32,
    steps: In<u32>,
    interleave: CUtensorMapInterleave,
    swizzle: CUtensorMapSwizzle,
    promotion: CUtensorMapL2promotion,
    fill: CUtensorMapFloatOOBfill,
) -> Result {
    within("the rank", &[rank], 3..=5)?;
    let (rank, address) = (rank as usize, address as u64);
    let (sizes, strides, steps) =
        (sizes.slice(rank)?, strides.slice(rank - 1)?, steps.slice(rank)?);
    let tensor = Tensor { element, address, sizes, strides, interleave, swizzle, promotion, fill };
    within("the count of channels", &[channels], 1..=256)?;
    within("the count of pixels", &[pixels], 1..=1024)?;
    within("an element stride", steps, 1..=8)?;
    // The offsets of a corner share 16 bits.
    let half = 1 << (16 / (rank - 2) - 1);
    let spatial = &sizes[usize::from(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE)..];
    let (lower, upper) = (lower.slice(rank - 2)?, upper.slice(rank - 2)?);
    for ((&lower, &upper), &size) in lower.iter().zip(upper).zip(spatial) {
        within("a corner's offset", &[lower, upper], -half..=half - 1)?;
        // The driver adds in 32 bits.
        let end = (size as i32).wrapping_add(upper);
        ensure!(lower < end, "the box from {lower} to {end} is empty");
    }
    tensor.encode(
        call,
        map,
        channels,
        (channels * pixels).into(),
        (lower, upper, channels, pixels, steps),
    )
}

pub fn replace_address(call: &mut Call, map: Out<CUtensorMap>, address: *mut c_void) -> Result {
    begin(call, &map, address as u64)?;
    ensure!(!address.is_null(), "the address is null");
    map.cast().set(address as u64)
}
