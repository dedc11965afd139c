//! Tensor maps, which describe a tensor to the Tensor Memory Accelerator (TMA).

mod description;
mod rules;

use std::fmt;

use bytemuck::{Pod, Zeroable};
use cuda_sys::driver::*;

pub use self::description::{
    Im2colBox, Interleave, L2Promotion, Swizzle, TensorElement, TensorLayout, TensorMapOptions,
};
use crate::error::{call, refuse};
use crate::{Context, DevicePtr, Error, ErrorKind, Feature, Result, Status};

const MOST_DIMENSIONS: usize = 5;

/// A `CUtensorMap` as a kernel argument, with its alignment. It holds the tensor's address, and keeps
/// nothing alive.
///
/// ```no_run
/// # use cuda_shim::*;
/// # let context = Device::get(0)?.primary_context()?;
/// let matrix = Buffer::<f32>::device(&context, 1024 * 512)?;
/// let layout = TensorLayout { element: TensorElement::F32, sizes: &[1024, 512], strides: &[] };
/// let options = TensorMapOptions::new().swizzle(Swizzle::Bytes128);
/// let map = TensorMap::tiled(&context, matrix.ptr(), &layout, &[32, 8], options)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct TensorMap(pub CUtensorMap);

// SAFETY: it is an array of integers that fills its alignment.
unsafe impl Zeroable for TensorMap {}
// SAFETY: as above.
unsafe impl Pod for TensorMap {}

const _: () = assert!(size_of::<TensorMap>() == 128 && align_of::<TensorMap>() >= 64);

/// What one load or store moves.
#[derive(Clone, Copy)]
enum Unit<'a> {
    Tile(&'a [u32]),
    Im2col(&'a Im2colBox<'a>),
}

/// A map's parts, with the defaults filled in, and every list of the length that the driver reads.
struct Request<'a> {
    address: u64,
    layout: TensorLayout<'a>,
    unit: Unit<'a>,
    options: TensorMapOptions<'a>,
}

impl TensorMap {
    /// Describes the tensor at `address`, to be moved in tiles with `tile[i]` elements along dimension
    /// `i`. A refusal names the rule and the values.
    #[doc(alias = "cuTensorMapEncodeTiled")]
    #[track_caller]
    pub fn tiled<T>(
        context: &Context,
        address: DevicePtr<T>,
        layout: &TensorLayout<'_>,
        tile: &[u32],
        options: TensorMapOptions<'_>,
    ) -> Result<Self> {
        encode(context, address.raw(), layout, Unit::Tile(tile), options)
    }

    /// Describes the tensor at `address`, to be gathered into the columns of a convolution. A refusal
    /// names the rule and the values.
    #[doc(alias = "cuTensorMapEncodeIm2col")]
    #[track_caller]
    pub fn im2col<T>(
        context: &Context,
        address: DevicePtr<T>,
        layout: &TensorLayout<'_>,
        gather: &Im2colBox<'_>,
        options: TensorMapOptions<'_>,
    ) -> Result<Self> {
        encode(context, address.raw(), layout, Unit::Im2col(gather), options)
    }

    /// Points the map at another tensor of the same layout. An address that is a multiple of 16 is
    /// accepted even where the map needs a multiple of 32, since the map is opaque.
    #[doc(alias = "cuTensorMapReplaceAddress")]
    #[track_caller]
    pub fn replace_address<T>(&mut self, context: &Context, address: DevicePtr<T>) -> Result<()> {
        const CALL: &str = "cuTensorMapReplaceAddress";
        let (_scope, address) = (context.enter(CALL, "context")?, address.raw());
        // The driver would accept this, and give a map that describes nothing.
        if self.0.opaque == [0; 16] {
            refuse!(InvalidArgument, CALL, "the map is all zeros; encode it first");
        }
        let broken_rule = || match address {
            0 => Ok(Some("the address is null".to_owned())),
            _ => Ok(rules::address(address, 16, "").err()),
        };
        // SAFETY: the map is ours to write, and the driver does not follow the address.
        unsafe { call!(cuTensorMapReplaceAddress(&mut self.0, address as _)) }
            .map_err(|error| explain(error, context, broken_rule))
    }
}

impl fmt::Debug for TensorMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TensorMap({:x?})", self.0.opaque)
    }
}

#[track_caller]
fn encode(
    context: &Context,
    address: u64,
    layout: &TensorLayout<'_>,
    unit: Unit<'_>,
    options: TensorMapOptions<'_>,
) -> Result<TensorMap> {
    let (call, fewest) = match unit {
        Unit::Tile(_) => ("cuTensorMapEncodeTiled", 1),
        Unit::Im2col(_) => ("cuTensorMapEncodeIm2col", 3),
    };
    let rank = layout.sizes.len();
    if !(fewest..=MOST_DIMENSIONS).contains(&rank) {
        refuse!(
            InvalidArgument,
            call,
            "the tensor has {rank} dimensions, and this kind of map takes {fewest} to {MOST_DIMENSIONS}"
        );
    }
    let (mut layout, mut options, dense) = (*layout, options, dense_strides(layout));
    if layout.strides.is_empty() {
        if options.interleave != Interleave::None && rank > 1 {
            refuse!(InvalidArgument, call, "an interleaved tensor's strides must be given");
        }
        layout.strides = &dense[..rank - 1];
    }
    if options.element_strides.is_empty() {
        options.element_strides = &[1; MOST_DIMENSIONS][..rank];
    }
    let request = Request { address, layout, unit, options };
    request.require_lengths(call)?;

    let (_scope, mut map) = (context.enter(call, "context")?, TensorMap::default());
    // SAFETY: the lengths have been checked.
    match unsafe { request.give_to_driver(&mut map) }.check(call) {
        Ok(()) => Ok(map),
        Err(error) => Err(explain(error, context, || request.broken_rule(context.device()))),
    }
}

/// One that overflows becomes one that the driver refuses.
fn dense_strides(layout: &TensorLayout<'_>) -> [u64; MOST_DIMENSIONS] {
    let (mut strides, mut bits) = ([0; MOST_DIMENSIONS], layout.element.bits());
    for (stride, &size) in strides.iter_mut().zip(layout.sizes) {
        bits = bits.saturating_mul(size);
        *stride = bits.div_ceil(8);
    }
    strides
}

impl Request<'_> {
    #[track_caller]
    fn require_lengths(&self, call: &'static str) -> Result<()> {
        let (rank, caller) = (self.layout.sizes.len(), std::panic::Location::caller());
        let require = |what: &str, given: usize, wanted: usize| {
            if given != wanted {
                refuse!(
                    InvalidArgument,
                    call,
                    "a tensor of {rank} dimensions takes {wanted} {what}, and {given} were given"
                );
            }
            Ok(())
        };
        require("strides (dimension 0 has none)", self.layout.strides.len(), rank - 1)
            .and_then(|()| require("element strides", self.options.element_strides.len(), rank))
            .and_then(|()| match self.unit {
                Unit::Tile(tile) => require("tile sizes", tile.len(), rank),
                Unit::Im2col(it) => {
                    require("lower corner offsets", it.lower_corner.len(), rank - 2).and_then(
                        |()| require("upper corner offsets", it.upper_corner.len(), rank - 2),
                    )
                }
            })
            .map_err(|error| error.at(caller))
    }

    /// # Safety
    /// [`Self::require_lengths`] has passed.
    unsafe fn give_to_driver(&self, map: &mut TensorMap) -> CUresult {
        let Self { address, layout, options, .. } = *self;
        let (element, rank) = (CUtensorMapDataType(layout.element as _), layout.sizes.len() as u32);
        let interleave = CUtensorMapInterleave(options.interleave as _);
        let swizzle = CUtensorMapSwizzle(options.swizzle as _);
        let promotion = CUtensorMapL2promotion(options.l2_promotion as _);
        let fill = CUtensorMapFloatOOBfill(options.nan_fill as _);
        // With one dimension there are no strides, but the driver refuses a null list.
        let strides = if rank == 1 { &[0] } else { layout.strides }.as_ptr();
        let (sizes, steps) = (layout.sizes.as_ptr(), options.element_strides.as_ptr());
        // SAFETY: each list is as long as the driver reads, and it does not follow the address.
        unsafe {
            match self.unit {
                Unit::Tile(tile) => cuTensorMapEncodeTiled(
                    &mut map.0,
                    element,
                    rank,
                    address as _,
                    sizes,
                    strides,
                    tile.as_ptr(),
                    steps,
                    interleave,
                    swizzle,
                    promotion,
                    fill,
                ),
                Unit::Im2col(gather) => cuTensorMapEncodeIm2col(
                    &mut map.0,
                    element,
                    rank,
                    address as _,
                    sizes,
                    strides,
                    gather.lower_corner.as_ptr(),
                    gather.upper_corner.as_ptr(),
                    gather.channels,
                    gather.pixels,
                    steps,
                    interleave,
                    swizzle,
                    promotion,
                    fill,
                ),
            }
        }
    }
}

/// Says why the driver refused: the device has no tensor maps, or a rule is broken.
#[cold]
fn explain(
    error: Error,
    context: &Context,
    broken_rule: impl FnOnce() -> Result<Option<String>>,
) -> Error {
    if !error.is(CUDA_ERROR_INVALID_VALUE) && !error.is(CUDA_ERROR_NOT_SUPPORTED) {
        return error;
    }
    match (context.device().require(Feature::TensorMaps, error.call()), broken_rule()) {
        (Err(lack), _) if lack.kind() == ErrorKind::Unsupported => lack.at(error.location()),
        (_, Ok(Some(rule))) => error.because(rule),
        _ => error,
    }
}
