//! Tensor maps. The driver decides what is refused and the shim only explains, so each rule is held at
//! its edge: the driver takes the last value that the rule allows, and refuses the next.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;

const REFUSED: ErrorKind = ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE);
/// Encoding never follows the address.
const ADDRESS: u64 = 1 << 40;

/// A map's parts. Each list is cut to the length that `rank` asks for.
#[derive(Clone, Copy, Debug)]
struct Parts {
    is_im2col: bool,
    address: u64,
    element: TensorElement,
    rank: usize,
    sizes: [u64; 5],
    strides: [u64; 4],
    steps: [u32; 5],
    /// For im2col, the channels and the pixels come first.
    tile: [u32; 5],
    lower: [i32; 3],
    upper: [i32; 3],
    options: TensorMapOptions<'static>,
}

fn tiled() -> Parts {
    Parts {
        is_im2col: false,
        address: ADDRESS,
        element: TensorElement::F32,
        rank: 3,
        sizes: [64; 5],
        strides: [1 << 8, 1 << 14, 1 << 20, 1 << 26],
        steps: [1; 5],
        tile: [8, 1, 1, 1, 1],
        lower: [0; 3],
        upper: [0; 3],
        options: TensorMapOptions::new(),
    }
}

fn im2col() -> Parts {
    Parts { is_im2col: true, ..tiled() }
}

impl Parts {
    fn encode(&self, gpu: &Gpu) -> Result<TensorMap> {
        let Self { element, rank, tile, .. } = *self;
        let (sizes, strides) = (&self.sizes[..rank], &self.strides[..rank - 1]);
        let (layout, address) =
            (TensorLayout { element, sizes, strides }, DevicePtr::<u8>::from_raw(self.address));
        let options = self.options.element_strides(&self.steps[..rank]);
        if !self.is_im2col {
            return TensorMap::tiled(&gpu.context, address, &layout, &tile[..rank], options);
        }
        let (lower_corner, upper_corner) = (&self.lower[..rank - 2], &self.upper[..rank - 2]);
        let gather = Im2colBox { lower_corner, upper_corner, channels: tile[0], pixels: tile[1] };
        TensorMap::im2col(&gpu.context, address, &layout, &gather, options)
    }

    fn interleaved(self, interleave: Interleave) -> Self {
        Self { options: self.options.interleave(interleave).swizzle(Swizzle::Bytes32), ..self }
    }

    /// Holds that the driver takes `good`, and that its refusal of `bad` is explained with `words`.
    #[track_caller]
    fn edge<T>(self, gpu: &Gpu, set: impl Fn(&mut Self, T), [good, bad]: [T; 2], words: &str) {
        let (mut inside, mut outside) = (self, self);
        set(&mut inside, good);
        set(&mut outside, bad);
        let (taken, left) = (inside.encode(gpu), outside.encode(gpu));
        assert!(taken.is_ok(), "{taken:?} for {inside:?}");
        assert!(left.is_err(), "the driver took {outside:?}");
        refused(left, REFUSED, &[words]);
    }
}

fn words(map: Result<TensorMap>) -> Result<[u64; 16]> {
    Ok(map?.0.opaque)
}

#[test]
fn every_part_reaches_the_driver() {
    with_gpu(|gpu| {
        let options = TensorMapOptions::new()
            .swizzle(Swizzle::Bytes64)
            .interleave(Interleave::Bytes16)
            .l2_promotion(L2Promotion::Bytes256)
            .nan_fill();
        let (sizes, steps, tile) = ([8, 20, 30, 40, 0], [1, 2, 3, 4, 0], [8, 5, 6, 7, 0]);
        let (element, lower, upper) = (TensorElement::Bf16, [-1, -2, 0], [3, 4, 0]);
        let parts =
            Parts { element, rank: 4, sizes, steps, tile, lower, upper, options, ..tiled() };
        let ours = [parts.encode(gpu), Parts { is_im2col: true, ..parts }.encode(gpu)];

        let (_current, mut raw) = (gpu.context.push()?, [CUtensorMap::default(); 2]);
        macro_rules! encode {
            ($call:ident, $map:expr, $($unit:expr),+) => {
                // SAFETY: each list is long enough for four dimensions.
                unsafe {
                    check!($call(
                        $map,
                        CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
                        4,
                        ADDRESS as _,
                        sizes.as_ptr(),
                        parts.strides.as_ptr(),
                        $($unit,)+
                        steps.as_ptr(),
                        CU_TENSOR_MAP_INTERLEAVE_16B,
                        CU_TENSOR_MAP_SWIZZLE_64B,
                        CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                        CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                    ))
                }
            };
        }
        encode!(cuTensorMapEncodeTiled, &mut raw[0], tile.as_ptr())?;
        encode!(cuTensorMapEncodeIm2col, &mut raw[1], lower.as_ptr(), upper.as_ptr(), 8, 5)?;
        assert_ne!(raw[0].opaque, raw[1].opaque);
        for (ours, raw) in ours.into_iter().zip(raw) {
            assert_eq!(words(ours)?, raw.opaque);
        }
        Ok(())
    });
}

#[test]
fn strides_that_are_left_out_are_those_of_a_dense_tensor() {
    with_gpu(|gpu| {
        let dense = |sizes: &[u64]| {
            let layout = TensorLayout { element: TensorElement::F32, sizes, strides: &[] };
            let (address, tile) = (DevicePtr::<f32>::from_raw(ADDRESS), tiled().tile);
            let options = TensorMapOptions::new();
            TensorMap::tiled(&gpu.context, address, &layout, &tile[..sizes.len()], options)
        };
        for rank in 1..=5 {
            let given = Parts { rank, ..tiled() };
            assert_eq!(words(dense(&given.sizes[..rank]))?, words(given.encode(gpu))?, "{rank}");
        }
        refused(dense(&[9, 2]), REFUSED, &["stride of dimension 1 is 36 bytes", "pad the tensor"]);
        refused(dense(&[1 << 30; 5]), REFUSED, &["dimension 2", "below 2^40"]);
        Ok(())
    });
}

#[test]
fn list_of_the_wrong_length_never_reaches_the_driver() {
    with_gpu(|gpu| {
        let (address, plain) = (DevicePtr::<f32>::from_raw(ADDRESS), TensorMapOptions::new());
        let layout = |sizes, strides| TensorLayout { element: TensorElement::F32, sizes, strides };
        let tiled =
            |layout, tile, options| TensorMap::tiled(&gpu.context, address, &layout, tile, options);
        let cube = layout(&[8; 3], &[]);
        invalid(tiled(layout(&[], &[]), &[], plain), &["0 dimensions", "1 to 5"]);
        invalid(tiled(layout(&[8; 6], &[]), &[8; 6], plain), &["6 dimensions", "1 to 5"]);
        invalid(tiled(layout(&[8; 2], &[4, 32]), &[8; 2], plain), &["1 strides", "2 were"]);
        invalid(tiled(cube, &[8; 2], plain), &["3 tile sizes", "2 were"]);
        invalid(tiled(cube, &[8; 3], plain.element_strides(&[1])), &["3 element strides"]);
        invalid(tiled(cube, &[8; 3], plain.interleave(Interleave::Bytes16)), &["must be given"]);
        let im2col = |layout, lower_corner, upper_corner| {
            let gather = Im2colBox { lower_corner, upper_corner, channels: 8, pixels: 8 };
            TensorMap::im2col(&gpu.context, address, &layout, &gather, plain)
        };
        invalid(im2col(layout(&[8; 2], &[]), &[], &[]), &["2 dimensions", "3 to 5"]);
        invalid(im2col(cube, &[], &[0]), &["1 lower corner offsets", "0 were"]);
        invalid(im2col(cube, &[0], &[0, 0]), &["1 upper corner offsets", "2 were"]);
        Ok(())
    });
}

#[test]
fn rules_for_a_tensor_are_the_drivers() {
    with_gpu(|gpu| {
        for it in [tiled(), im2col()] {
            let wide = it.interleaved(Interleave::Bytes32);
            let address = |it: &mut Parts, value| it.address = value;
            it.edge(
                gpu,
                address,
                [ADDRESS + 16, ADDRESS + 8],
                "0x10000000008, and must be a multiple of 16",
            );
            wide.edge(gpu, address, [ADDRESS + 32, ADDRESS + 16], "multiple of 32 with a 32-byte");
            it.edge(gpu, address, [(1 << 57) - 16, 1 << 57], "below 2^57");

            it.edge(gpu, |it, n| it.sizes[0] = n, [1, 0], "size of dimension 0 is 0");
            let sizes = [1 << 32, (1 << 32) + 1];
            it.edge(
                gpu,
                |it, n| it.sizes[2] = n,
                sizes,
                "4294967297, and must be from 1 to 4294967296",
            );

            let stride = |it: &mut Parts, value| it.strides[1] = value;
            it.edge(gpu, stride, [16, 8], "dimension 2 is 8 bytes, and must be a multiple of 16");
            wide.edge(gpu, stride, [32, 16], "is 16 bytes, and must be a multiple of 32");
            it.edge(gpu, stride, [(1 << 40) - 16, 1 << 40], "below 2^40");

            for dimension in 0..3 {
                let step = |it: &mut Parts, value| it.steps[dimension] = value;
                it.edge(
                    gpu,
                    step,
                    [1, 0],
                    &format!("element stride of dimension {dimension} is 0"),
                );
                it.edge(gpu, step, [8, 9], "is 9, and must be from 1 to 8");
            }

            let filled = Parts { options: it.options.nan_fill(), ..it };
            let element = |it: &mut Parts, value| it.element = value;
            filled.edge(
                gpu,
                element,
                [TensorElement::F16, TensorElement::I64],
                "NaN, and these are I64",
            );
            filled.edge(
                gpu,
                element,
                [TensorElement::Tf32Ftz, TensorElement::U16],
                "these are U16",
            );
        }
        let interleaved = tiled().interleaved(Interleave::Bytes16);
        interleaved.edge(gpu, |it, n| it.rank = n, [3, 2], "at least 3 dimensions, and this has 2");
        Ok(())
    });
}

#[test]
fn rules_for_a_row_are_the_drivers() {
    use TensorElement::*;
    with_gpu(|gpu| {
        for it in [tiled(), im2col()] {
            let length = |it: &mut Parts, value| it.tile[0] = value;
            for (elements, bytes) in [
                (&[U8][..], 1),
                (&[U16, F16, Bf16], 2),
                (&[U32, I32, F32, F32Ftz, Tf32, Tf32Ftz], 4),
                (&[U64, I64, F64], 8),
            ] {
                for &element in elements {
                    let words =
                        format!("{element:?} elements has 8 bytes, and must have a multiple of 16");
                    Parts { element, ..it }.edge(gpu, length, [16 / bytes, 8 / bytes], &words);
                }
            }
            it.interleaved(Interleave::Bytes16).edge(gpu, length, [64, 2], "has 8 bytes");
            for (swizzle, span) in
                [(Swizzle::Bytes32, 32), (Swizzle::Bytes64, 64), (Swizzle::Bytes128, 128)]
            {
                let words = format!("has {} bytes, and the swizzle spans {span}", span + 16);
                let swizzled = Parts { options: it.options.swizzle(swizzle), ..it };
                swizzled.edge(gpu, length, [span / 4, span / 4 + 4], &words);
            }
        }
        Ok(())
    });
}

#[test]
fn rules_for_what_one_load_moves_are_the_drivers() {
    with_gpu(|gpu| {
        let (rows, channels) =
            (|it: &mut Parts, n| it.tile[1] = n, |it: &mut Parts, n| it.tile[0] = n);
        tiled().edge(gpu, rows, [1, 0], "tile size of dimension 1 is 0");
        tiled().edge(gpu, rows, [256, 257], "is 257, and must be from 1 to 256");
        im2col().edge(gpu, rows, [1, 0], "0 pixels");
        im2col().edge(gpu, rows, [1024, 1025], "1025 pixels, and must be 1 to 1024");
        im2col().edge(gpu, channels, [4, 0], "0 channels");
        im2col().edge(gpu, channels, [256, 260], "260 channels, and must be 1 to 256");

        let shared = CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR;
        let kib = gpu.device().attribute(shared)? as u32 / 1024;
        let words = format!("takes {} bytes of shared memory", (kib + 1) * 1024);
        for it in [tiled(), im2col()] {
            Parts { tile: [256, 1, 1, 1, 1], ..it }.edge(gpu, rows, [kib, kib + 1], &words);
        }
        let strided = Parts { tile: [256, 1, 2, 1, 1], steps: [1, 1, 2, 1, 1], ..tiled() };
        strided.edge(gpu, rows, [kib, kib + 1], &words);
        // The driver overlooks an odd last row.
        let odd = Parts { steps: [1, 2, 1, 1, 1], ..strided };
        odd.edge(gpu, rows, [kib + 1, kib + 2], &format!("takes {} bytes", (kib + 2) * 1024));
        Ok(())
    });
}

#[test]
fn rules_for_an_im2col_box_are_the_drivers() {
    with_gpu(|gpu| {
        for (rank, half) in [(3, 32768), (4, 128), (5, 16)] {
            let (it, last) = (Parts { rank, sizes: [1 << 16; 5], ..im2col() }, rank - 3);
            let range = format!("with {rank} dimensions must be from -{half} to {}", half - 1);
            for offsets in [[-half, -half - 1], [half - 1, half]] {
                let words =
                    format!("offset in dimension {} is {}, and {range}", last + 1, offsets[1]);
                it.edge(
                    gpu,
                    |it, n| it.lower[last] = n,
                    offsets,
                    &format!("lower corner's {words}"),
                );
                it.edge(
                    gpu,
                    |it, n| it.upper[last] = n,
                    offsets,
                    &format!("upper corner's {words}"),
                );
            }
        }
        let it = Parts { rank: 4, sizes: [20, 30, 40, 50, 0], ..im2col() };
        it.edge(gpu, |it, n| it.lower[0] = n, [29, 30], "from 30 to 30 in dimension 1");
        it.edge(gpu, |it, n| it.upper[1] = n, [-39, -40], "from 0 to 0 in dimension 2");
        it.edge(gpu, |it, n| it.sizes[1] = n, [(1 << 31) - 1, 1 << 31], "from 0 to 2147483648");
        let long = Parts { sizes: [20, (1 << 31) - 1, 40, 50, 0], lower: [-5, 0, 0], ..it };
        long.edge(gpu, |it, n| it.upper[0] = n, [0, 1], "from -5 to 2147483648");
        let it = it.interleaved(Interleave::Bytes16);
        it.edge(gpu, |it, n| it.lower[0] = n, [19, 20], "from 20 to 20 in dimension 0");
        Ok(())
    });
}

#[test]
fn blackwells_elements_and_swizzles_are_refused_before_it() {
    with_gpu(|gpu| {
        let is_blackwell = gpu.device().compute_capability()?.0 == 10;
        let it = Parts {
            element: TensorElement::U8,
            sizes: [128; 5],
            tile: [128, 1, 1, 1, 1],
            ..tiled()
        };
        let elements =
            [TensorElement::U4Align8, TensorElement::U4Align16, TensorElement::U6Align16]
                .map(|element| (Parts { element, ..it }, format!("{element:?}")));
        let swizzles =
            [Swizzle::Bytes128Atom32, Swizzle::Bytes128Atom32Flip8, Swizzle::Bytes128Atom64]
                .map(|how| (Parts { options: it.options.swizzle(how), ..it }, format!("{how:?}")));
        for (parts, name) in elements.into_iter().chain(swizzles) {
            match parts.encode(gpu) {
                result if is_blackwell => drop(result?),
                result => drop(refused(result, REFUSED, &[&name, "needs compute capability 10.0"])),
            }
        }
        Ok(())
    });
}

#[test]
fn no_refusal_goes_unexplained() {
    with_gpu(|gpu| {
        let mut random = fastrand::Rng::with_seed(15);
        let (mut taken, mut left) = (0, 0);
        for _ in 0..5000 {
            let is_im2col = random.bool();
            let rank = random.usize(if is_im2col { 3 } else { 1 }..=5);
            let mut it = Parts { is_im2col, rank, ..tiled() };
            for _ in 0..random.usize(1..5) {
                change_one_part(&mut it, &mut random);
            }
            match it.encode(gpu) {
                Ok(_) => taken += 1,
                Err(error) => {
                    // An explanation leaves the driver's own words in brackets.
                    let is_explained = error.message().ends_with(']');
                    assert!(error.kind() == REFUSED && is_explained, "{error} for {it:?}");
                    left += 1;
                }
            }
        }
        assert!(taken > 500 && left > 500, "{taken} were taken, and {left} refused");
        Ok(())
    });
}

/// Moves one part to or past the edge of a rule.
fn change_one_part(it: &mut Parts, random: &mut fastrand::Rng) {
    use TensorElement::*;
    macro_rules! any {
        ($($value:expr),+) => { random.choice([$($value),+]).unwrap() };
    }
    let (dimension, corner) = (random.usize(..it.rank), random.usize(..3));
    match random.usize(..11) {
        0 => it.address = any!(0, 8, 16, 32, (1 << 57) - 32, 1 << 57),
        1 => it.element = any!(U8, U16, I32, U64, F16, F64, Bf16, Tf32),
        2 => it.sizes[dimension] = any!(0, 1, 17, (1 << 31) - 1, 1 << 31, 1 << 32, u64::MAX),
        3 => it.strides[dimension % 4] = any!(0, 8, 16, 48, (1 << 40) - 32, 1 << 40),
        4 => it.steps[dimension] = any!(0, 2, 3, 8, 9),
        5 | 6 => it.tile[dimension] = any!(0, 1, 3, 4, 16, 33, 64, 229, 256, 257, 1024, u32::MAX),
        7 => it.lower[corner] = any!(i32::MIN, -129, -17, -1, 15, 63, 64, 127, i32::MAX),
        8 => it.upper[corner] = any!(i32::MIN, -128, -64, -63, -16, 1, 16, 128, i32::MAX),
        9 => it.options = it.options.interleave(any!(Interleave::Bytes16, Interleave::Bytes32)),
        _ => it.options = it.options.swizzle(any!(Swizzle::Bytes32, Swizzle::Bytes128)),
    }
}

#[test]
fn replaced_address_gives_the_map_of_that_address() {
    with_gpu(|gpu| {
        let (mut map, moved) = (tiled().encode(gpu)?, Parts { address: ADDRESS + 512, ..tiled() });
        let mut replace = |to| map.replace_address(&gpu.context, DevicePtr::<f32>::from_raw(to));
        replace(moved.address)?;
        refused(replace(ADDRESS + 8), REFUSED, &["0x10000000008", "multiple of 16"]);
        refused(replace(0), REFUSED, &["null"]);
        assert_eq!(map.0.opaque, words(moved.encode(gpu))?);
        let address = DevicePtr::<f32>::from_raw(ADDRESS);
        invalid(TensorMap::default().replace_address(&gpu.context, address), &["encode it first"]);
        Ok(())
    });
}
