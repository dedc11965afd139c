use cuda_shim::bytemuck::Pod;
use cuda_shim::*;

use crate::fixture::*;

/// A buffer of some kind, or plain host memory.
enum Side {
    Buffer(Box<Buffer<u32>>),
    Host(Vec<u32>),
}

impl Side {
    fn all(gpu: &Gpu, len: usize) -> Result<Vec<Self>> {
        Ok(gpu
            .every_kind(len)?
            .into_iter()
            .map(|buffer| Self::Buffer(buffer.into()))
            .chain([Self::Host(vec![0; len])])
            .collect())
    }

    fn view(&mut self) -> ViewMut<'_, u32> {
        match self {
            Self::Buffer(buffer) => (&mut **buffer).into(),
            Self::Host(host) => host.into(),
        }
    }
}

fn read<T: Pod>(gpu: &Gpu, view: View<'_, T>) -> Result<Vec<T>> {
    view.to_vec(&gpu.stream)
}

#[test]
fn one_call_copies_between_every_pair_of_kinds() {
    with_gpu(|gpu| {
        let (stream, mut sources, mut targets) =
            (&gpu.stream, Side::all(gpu, 4)?, Side::all(gpu, 4)?);
        let mut value = 0;
        for from in &mut sources {
            for to in &mut targets {
                for way in 0..5 {
                    value += 1;
                    stream.fill(from.view(), value)?;
                    let (from, mut to) = (from.view(), to.view());
                    let (to_ptr, from_ptr) = (to.ptr().cast().as_ptr(), from.ptr().cast().as_ptr());
                    // SAFETY: both sides are left alone until the stream has been waited for.
                    unsafe {
                        match way {
                            0 => stream.copy(to.view_mut(), from.view()),
                            1 => stream.copy_async(to.view_mut(), from.view()),
                            2 => stream.copy_raw(to_ptr, from_ptr, 16),
                            3 => stream.copy_raw_async(to_ptr, from_ptr, 16),
                            _ => stream.copy_2d(
                                to.view_mut(),
                                from.view(),
                                Rectangle { width: 2, height: 2, to_pitch: 2, from_pitch: 2 },
                            ),
                        }
                    }?;
                    stream.synchronize()?;
                    assert_eq!(read(gpu, to.view())?, [value; 4], "way {way}, {from:?} to {to:?}");
                }
            }
        }
        Ok(())
    });
}

#[test]
fn blocking_copy_comes_after_the_streams_earlier_work() {
    with_gpu(|gpu| {
        for mut buffer in gpu.every_kind(1)? {
            buffer.upload(&gpu.stream, &[1])?;
            gpu.delay(&gpu.stream, 5)?;
            gpu.add_on(&gpu.stream, &buffer, 1)?;
            assert_eq!(buffer.to_vec(&gpu.stream)?, [2], "{buffer:?}");
        }
        Ok(())
    });
}

#[test]
fn unequal_lengths_are_refused_and_nothing_is_written() {
    with_gpu(|gpu| {
        let mut buffer = gpu.numbers(&[1, 2])?;
        invalid(buffer.upload(&gpu.stream, &[7, 8, 9]), &["destination has 2", "source has 3"]);
        invalid(buffer.upload(&gpu.stream, &[7]), &["source has 1"]);
        assert_eq!(buffer.to_vec(&gpu.stream)?, [1, 2]);
        Ok(())
    });
}

#[test]
fn safe_queued_calls_take_only_device_memory() {
    with_gpu(|gpu| {
        let (mut from, mut to) = (gpu.numbers(&[0; 2])?, gpu.numbers(&[0; 2])?);
        gpu.delay(&gpu.stream, 10)?;
        gpu.stream.fill_on_device(&mut from, 6)?;
        gpu.stream.copy_on_device(&mut to, &from)?;
        drop(from);
        assert_eq!(to.to_vec(&gpu.stream)?, [6; 2]);
        for side in &mut Side::all(gpu, 2)?[2..] {
            invalid(gpu.stream.fill_on_device(side.view(), 0), &["only device buffers"]);
            invalid(gpu.stream.copy_on_device(side.view(), &to), &["only device buffers"]);
            invalid(
                gpu.stream.copy_on_device(&mut to, side.view().view()),
                &["only device buffers"],
            );
        }
        Ok(())
    });
}

#[test]
fn fill_repeats_any_pattern_at_any_alignment() {
    with_gpu(|gpu| {
        for mut buffer in gpu.every_kind(32)?.into_iter().map(Buffer::into_bytes) {
            for (size, start) in [1, 2, 3, 4, 6, 8, 12]
                .into_iter()
                .flat_map(|size| [0, 1, 2, 4].map(|start| (size, start)))
            {
                let (pattern, range) =
                    ((1..=size as u8).collect::<Vec<_>>(), start..start + 5 * size);
                let mut expected = vec![0xee; 128];
                buffer.upload(&gpu.stream, &expected)?;
                gpu.stream.fill_pattern(buffer.slice_mut(range.clone())?, &pattern)?;
                expected[range].copy_from_slice(&pattern.repeat(5));
                assert_eq!(
                    buffer.to_vec(&gpu.stream)?,
                    expected,
                    "{size} bytes at {start} of {buffer:?}"
                );
            }
            invalid(gpu.stream.fill_pattern(&mut buffer, &[1, 2, 3]), &["128 bytes", "3 bytes"]);
            invalid(gpu.stream.fill_pattern(&mut buffer, &[]), &["0 bytes"]);
        }
        Ok(())
    });
}

#[test]
fn wide_pattern_fills_a_long_range_blocking_queued_batched_and_captured() {
    with_gpu(|gpu| {
        let (stream, mut batch) = (&gpu.stream, Batch::new(&gpu.context));
        for mut buffer in gpu.every_kind(30_000)?.into_iter().map(Buffer::into_bytes) {
            for (size, start, times) in [(8, 0, 14_001), (3, 1, 33_333), (100, 2, 1111), (9, 0, 1)]
            {
                // The batch's three go out plain, as a new graph and as a patched one.
                for way in 0..6 {
                    let pattern: Vec<_> = (way..way + size as u8).collect();
                    let (range, mut expected) = (start..start + size * times, vec![0xee; 120_000]);
                    stream.fill(&mut buffer, 0xee)?;
                    let to = buffer.slice_mut(range.clone())?;
                    // SAFETY: the download waits for the fill.
                    unsafe {
                        match way {
                            0 => stream.fill_pattern(to, &pattern),
                            1 => stream.fill_pattern_async(to, &pattern),
                            2 => (stream.capture(|| stream.fill_pattern_async(to, &pattern))?)
                                .instantiate()?
                                .launch(stream),
                            _ => batch.fill_pattern(to, &pattern).and(batch.submit(stream)),
                        }
                    }?;
                    expected[range].copy_from_slice(&pattern.repeat(times));
                    assert!(
                        buffer.to_vec(stream)? == expected,
                        "{size} bytes, way {way}, {buffer:?}"
                    );
                }
            }
        }
        Ok(())
    });
}

#[test]
fn queued_fill_takes_any_value_and_never_blocks() {
    with_gpu(|gpu| {
        let mut buffer = Buffer::from_slice(&gpu.stream, &[2.0f64; 10_000])?;
        let mut pinned = Buffer::<f64>::pinned(&gpu.context, 10_000)?;
        // Using a 2D fill for the first time may load one of the driver's own kernels, and wait.
        gpu.stream.fill_on_device(&mut buffer, 2.0)?;
        let hold = gpu.hold(&gpu.stream)?;
        gpu.stream.fill_on_device(buffer.slice_mut(1..)?, 1.0)?;
        // SAFETY: the download waits for the fill.
        unsafe { gpu.stream.fill_async(&mut pinned, 3.0) }?;
        drop(hold);
        assert_eq!(buffer.to_vec(&gpu.stream)?, [&[2.0][..], &[1.0; 9999]].concat());
        assert_eq!(pinned.as_slice()?, [3.0; 10_000]);
        // SAFETY: it is refused.
        invalid(unsafe { gpu.stream.fill_async(&mut [0u8], 1) }, &["plain host memory"]);
        Ok(())
    });
}

#[test]
fn size_that_the_driver_would_let_wrap_is_refused_or_does_not_fit() {
    with_gpu(|gpu| {
        invalid(
            Buffer::<u32>::pitched(&gpu.context, 1, (1 << 55) + 1),
            &["overflows", "512 bytes"],
        );
        for bytes in [u32::MAX, u32::MAX - 1023] {
            assert_eq!(gpu.add.max_active_blocks(32, bytes)?, 0);
            invalid(gpu.add.best_occupancy(bytes), &["no block"]);
        }
        Ok(())
    });
}

#[test]
fn rectangle_goes_through_pitched_memory() {
    with_gpu(|gpu| {
        let (mut image, pitch) = Buffer::<u16>::pitched(&gpu.context, 4, 3)?;
        assert!(pitch >= 4 && image.len() == 3 * pitch);
        let shape =
            |width, height, to_pitch, from_pitch| Rectangle { width, height, to_pitch, from_pitch };
        let (stream, host, mut out) = (&gpu.stream, (0..12).collect::<Vec<u16>>(), [99; 6]);
        stream.copy_2d(&mut image, &host, shape(4, 3, pitch, 4))?;
        stream.copy_2d(&mut out, image.slice(pitch + 1..)?, shape(2, 2, 3, pitch))?;
        assert_eq!(out, [5, 6, 99, 9, 10, 99]);
        stream.copy_2d(&mut out, &image, shape(0, 9, 0, 0))?;
        invalid(
            stream.copy_2d(&mut out, &image, shape(3, 2, 2, pitch)),
            &["destination's pitch is 2", "width of 3"],
        );
        invalid(
            stream.copy_2d(&mut out, &image, shape(2, 3, 3, pitch)),
            &["need 8 elements", "has 6"],
        );
        invalid(stream.copy_2d(&mut out, &image, shape(1, usize::MAX, usize::MAX, 1)), &["need"]);
        let within = |to| {
            stream.copy_2d(
                // SAFETY: an overlap is refused, and otherwise the two views share no element that is used.
                unsafe { ViewMut::from_shared(image.slice(to..)?) },
                &image,
                shape(2, 2, pitch, pitch),
            )
        };
        invalid(within(1), &["overlap"]);
        invalid(within(pitch), &["overlap"]);
        within(2)?;
        assert_eq!(read(gpu, image.slice(pitch..pitch + 4)?)?, [4, 5, 4, 5]);
        Ok(())
    });
}
