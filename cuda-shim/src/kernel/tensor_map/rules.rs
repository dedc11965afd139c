//! Finds the rule that a refused tensor map broke. The driver says only "invalid value".
//!
//! These are the rules that driver 580 applies. Where NVIDIA's reference is stricter, its rule comes last.

use cuda_sys::driver::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR;

use super::{Im2colBox, Interleave, Request, Swizzle, TensorElement, Unit};
use crate::{Device, Result, driver_version};

/// `Err` says which rule is broken.
type Verdict = Result<(), String>;

macro_rules! rule {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

pub(super) fn address(address: u64, alignment: u64, reason: &str) -> Verdict {
    rule!(
        address.is_multiple_of(alignment),
        "the address is {address:#x}, and must be a multiple of {alignment}{reason}"
    );
    rule!(address < 1 << 57, "the address is {address:#x}, and must be below 2^57");
    Ok(())
}

/// The rule for each value of a list.
fn each_within(what: &str, values: impl Iterator<Item = u64>, most: u64) -> Verdict {
    for (dimension, value) in values.enumerate() {
        rule!(
            (1..=most).contains(&value),
            "the {what} of dimension {dimension} is {value}, and must be from 1 to {most}"
        );
    }
    Ok(())
}

impl Request<'_> {
    pub(super) fn broken_rule(&self, device: Device) -> Result<Option<String>> {
        let (capability, driver) = (device.compute_capability()?, driver_version()?);
        let shared = device.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR)?;
        let verdict = (|| {
            self.generation(device, capability, driver)?;
            self.tensor()?;
            match self.unit {
                Unit::Tile(tile) => each_within("tile size", tile.iter().map(|&n| n.into()), 256),
                Unit::Im2col(gather) => self.im2col(gather),
            }?;
            self.row()?;
            self.fits(device, shared as u64)?;
            self.packed()?;
            self.reference_only()
        })();
        Ok(verdict.err())
    }

    fn generation(&self, device: Device, (major, minor): (u32, u32), driver: u32) -> Verdict {
        let (element, swizzle) = (self.layout.element, self.options.swizzle);
        let what = if element.bits() < 8 {
            format!("the element type {element:?}")
        } else if swizzle as u32 > Swizzle::Bytes128 as u32 {
            format!("the swizzle {swizzle:?}")
        } else {
            return Ok(());
        };
        rule!(
            major >= 10,
            "{what} needs compute capability 10.0, and {device} has {major}.{minor}"
        );
        rule!(driver >= 12080, "{what} needs a CUDA 12.8 driver; upgrade the driver");
        Ok(())
    }

    fn tensor(&self) -> Verdict {
        let (element, rank) = (self.layout.element, self.layout.sizes.len());
        rule!(
            self.options.interleave == Interleave::None || rank >= 3,
            "an interleaved tensor has at least 3 dimensions, and this has {rank}"
        );
        let (alignment, reason) = match self.options.interleave {
            Interleave::Bytes32 => (32, " with a 32-byte interleave"),
            _ if element.is_padded() => (32, " with this element type"),
            _ => (16, ""),
        };
        address(self.address, alignment, reason)?;
        each_within("size", self.layout.sizes.iter().copied(), 1 << 32)?;
        for (dimension, &stride) in (1..).zip(self.layout.strides) {
            rule!(
                stride < 1 << 40,
                "the stride of dimension {dimension} is {stride} bytes, and must be below 2^40"
            );
            rule!(
                stride.is_multiple_of(alignment),
                "the stride of dimension {dimension} is {stride} bytes, and must be a multiple of \
                 {alignment}{reason}; pad the tensor"
            );
        }
        each_within("element stride", self.options.element_strides.iter().map(|&n| n.into()), 8)?;
        rule!(
            !self.options.nan_fill || element.is_float(),
            "only floating-point elements can be filled with NaN, and these are {element:?}"
        );
        Ok(())
    }

    fn im2col(&self, gather: &Im2colBox<'_>) -> Verdict {
        let Im2colBox { lower_corner, upper_corner, channels, pixels } = *gather;
        rule!((1..=256).contains(&channels), "there are {channels} channels, and must be 1 to 256");
        rule!((1..=1024).contains(&pixels), "there are {pixels} pixels, and must be 1 to 1024");
        // The offsets of a corner share 16 bits.
        let (rank, half) = (self.layout.sizes.len(), 1 << (16 / lower_corner.len() - 1));
        let first = usize::from(self.options.interleave == Interleave::None);
        for (dimension, (&lower, &upper)) in (first..).zip(lower_corner.iter().zip(upper_corner)) {
            for (corner, offset) in [("lower", lower), ("upper", upper)] {
                rule!(
                    (-half..half).contains(&offset),
                    "the {corner} corner's offset in dimension {dimension} is {offset}, and with \
                     {rank} dimensions must be from -{half} to {}",
                    half - 1
                );
            }
            let size = self.layout.sizes[dimension];
            let end = size as i64 + i64::from(upper);
            // The driver adds in 32 bits.
            rule!(
                lower < end as i32,
                "with the size {size} and the corner offsets {lower} and {upper}, the box runs from \
                 {lower} to {end} in dimension {dimension}; it must not be empty, and must end below 2^31"
            );
        }
        Ok(())
    }

    /// What the elements of one row in shared memory are called, and their number.
    fn row_length(&self) -> (&'static str, u64) {
        match self.unit {
            Unit::Tile(tile) => ("a tile's row", tile[0].into()),
            Unit::Im2col(gather) => ("a pixel", gather.channels.into()),
        }
    }

    fn shared_bits(&self) -> u64 {
        if self.layout.element.is_padded() { 8 } else { self.layout.element.bits() }
    }

    fn row(&self) -> Verdict {
        let ((row, length), element) = (self.row_length(), self.layout.element);
        let bits = length * self.shared_bits();
        let has = format!("{row} of {length} {element:?} elements has {} bytes", bits.div_ceil(8));
        rule!(bits.is_multiple_of(128), "{has}, and must have a multiple of 16");
        if let (Interleave::None, Some(span)) =
            (self.options.interleave, self.options.swizzle.span())
        {
            rule!(
                bits / 8 <= span,
                "{has}, and the swizzle spans {span}; shorten it, or widen the swizzle"
            );
        }
        Ok(())
    }

    /// The driver rounds the steps down, so it lets some such tiles through.
    fn fits(&self, device: Device, shared: u64) -> Verdict {
        let elements: u64 = match self.unit {
            Unit::Tile(tile) => {
                let steps = tile.iter().zip(self.options.element_strides);
                steps.map(|(size, step)| u64::from(size.div_ceil(*step))).product()
            }
            Unit::Im2col(gather) => u64::from(gather.channels * gather.pixels),
        };
        let bytes = elements * self.shared_bits() / 8;
        rule!(
            bytes <= shared,
            "one load of {elements} elements takes {bytes} bytes of shared memory, and a \
             multiprocessor of {device} has {shared}"
        );
        Ok(())
    }

    fn packed(&self) -> Verdict {
        let (element, size, swizzle) =
            (self.layout.element, self.layout.sizes[0], self.options.swizzle);
        let multiple = match element {
            TensorElement::U4Align8 => 2,
            _ if element.is_padded() => 128,
            _ => return Ok(()),
        };
        rule!(
            size.is_multiple_of(multiple),
            "the size of dimension 0 is {size}, and with {element:?} must be a multiple of {multiple}"
        );
        if element.is_padded() {
            let ((row, length), is_six) = (self.row_length(), element == TensorElement::U6Align16);
            rule!(length == 128, "{row} has {length} elements, and with {element:?} must have 128");
            rule!(
                matches!(swizzle, Swizzle::None | Swizzle::Bytes128 | Swizzle::Bytes128Atom32)
                    || (is_six && swizzle == Swizzle::Bytes128Atom64),
                "{element:?} elements can't have the swizzle {swizzle:?}; use Bytes128, or none"
            );
            rule!(
                !is_six || self.options.interleave == Interleave::None,
                "{element:?} elements can't be interleaved"
            );
        }
        Ok(())
    }

    fn reference_only(&self) -> Verdict {
        let swizzle = self.options.swizzle;
        rule!(
            self.options.interleave != Interleave::Bytes32 || swizzle == Swizzle::Bytes32,
            "a 32-byte interleave needs the swizzle Bytes32, and this is {swizzle:?}"
        );
        each_within("size", self.layout.sizes.iter().copied(), 1 << 31)
    }
}
