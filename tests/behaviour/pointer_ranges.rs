//! How far `borrow_raw` and the calls on bare pointers take mapped memory and a graph's to reach.

use std::ffi::c_void;

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::virtual_memory::{READ_WRITE, map_granule};

/// The address `before` bytes before the end of a mapping.
fn near_end(mapping: &Mapping, before: usize) -> *mut c_void {
    mapping.ptr().as_ptr().wrapping_add(mapping.size() - before).cast()
}

/// Two reservations side by side, of 16 granules each. The driver follows no hint for small ones.
fn neighbours(gpu: &Gpu) -> Result<[Reservation; 2]> {
    let size = 16 * gpu.device().mapping_granularity()?;
    let free = Reservation::new(&gpu.context, 2 * size)?.ptr().raw();
    let at = |address| {
        let options = ReservationOptions::new().address_hint(DevicePtr::from_raw(address));
        let range = Reservation::with_options(&gpu.context, size, options)?;
        assert_eq!(range.ptr().raw(), address, "the driver did not follow the hint");
        Ok::<_, Error>(range)
    };
    Ok([at(free)?, at(free + size as u64)?])
}

#[test]
fn range_may_cross_into_the_next_mapping_and_the_next_reservation() {
    with_gpu(|gpu| {
        let ([low, high], stream) = (neighbours(gpu)?, &gpu.stream);
        let pieces = [(&low, 14), (&low, 15), (&high, 0)];
        let mappings = pieces.map(|(range, index)| map_granule(range, index, READ_WRITE).unwrap());
        let (mut host, mut batch) = ([0u32; 2], Batch::new(&gpu.context));
        for seam in [near_end(&mappings[0], 4), near_end(&mappings[1], 4)] {
            // SAFETY: the eight bytes are mapped, and the downloads wait for all work on them.
            unsafe {
                stream.upload_raw(seam, [1u32, 2].as_ptr().cast(), 8)?;
                let pair = Buffer::borrow_raw(seam.cast::<u32>(), 2)?;
                gpu.add_on(stream, &pair, 10)?;
                stream.download_raw(host.as_mut_ptr().cast(), seam, 8)?;
                assert_eq!(host, [11, 12]);
                stream.fill_raw(seam, 8, &3u32.to_ne_bytes())?;
                assert_eq!(pair.to_vec(stream)?, [3, 3]);
                for value in 4..7u32 {
                    batch.fill_raw(seam, 8, &value.to_ne_bytes())?;
                    batch.submit(stream)?;
                    assert_eq!(pair.to_vec(stream)?, [value; 2]);
                }
            }
        }
        let (start, unit) = (mappings[0].ptr().as_ptr(), mappings[0].size());
        // SAFETY: the three mappings outlive the buffer, and the longer range is refused.
        unsafe {
            assert_eq!(Buffer::borrow_raw(start, 3 * unit)?.len(), 3 * unit);
            invalid(
                Buffer::borrow_raw(start, 3 * unit + 1),
                &[&format!("{} are mapped", 3 * unit)],
            );
        }
        Ok(())
    });
}

#[test]
fn range_that_touches_unmapped_addresses_is_refused_and_nothing_is_written() {
    with_gpu(|gpu| {
        let (unit, stream) = (gpu.device().mapping_granularity()?, &gpu.stream);
        let range = Reservation::new(&gpu.context, 3 * unit)?;
        let mappings = [map_granule(&range, 0, READ_WRITE)?, map_granule(&range, 2, READ_WRITE)?];
        let (mut host, mut batch) = ([1u32, 2], Batch::new(&gpu.context));
        let (host, gap) = (host.as_mut_ptr().cast(), near_end(&mappings[0], 0));
        // The first runs into the gap, and the second out of the reservation.
        for last in mappings.each_ref().map(|mapping| near_end(mapping, 4)) {
            let words = &["past the end of the mapped memory", "8 bytes", "4 are mapped"];
            // SAFETY: four bytes are mapped, and each call with more is refused.
            unsafe {
                stream.fill_raw(last, 4, &[0])?;
                invalid(Buffer::borrow_raw(last.cast::<u32>(), 2), words);
                invalid(stream.upload_raw(last, host, 8), words);
                invalid(stream.download_raw(host, last, 8), words);
                invalid(stream.copy_raw(last, host, 8), words);
                invalid(stream.fill_raw(last, 8, &[1]), words);
                invalid(batch.fill_raw(last, 8, &[1]), words);
                assert_eq!(Buffer::borrow_raw(last.cast::<u32>(), 1)?.to_vec(stream)?, [0]);
            }
        }
        // SAFETY: each of these is refused.
        unsafe {
            invalid(
                Buffer::borrow_raw(range.ptr().as_ptr(), 3 * unit),
                &[&format!("{unit} are mapped")],
            );
            invalid(Buffer::borrow_raw(gap.cast::<u32>(), 1), &["mapped"]);
            invalid(stream.upload_raw(gap, host, 4), &["the destination", "mapped"]);
            invalid(stream.fill_raw(gap, 4, &[1]), &["mapped"]);
        }
        Ok(())
    });
}

#[test]
fn borrowed_range_is_read_only_if_any_of_its_mappings_is() {
    with_gpu(|gpu| {
        let range = Reservation::new(&gpu.context, 2 * gpu.device().mapping_granularity()?)?;
        let first = map_granule(&range, 0, READ_WRITE)?;
        let _second = map_granule(&range, 1, Some(Access::ReadOnly))?;
        for (len, read_only) in [(1, false), (2, true)] {
            // SAFETY: the mappings outlive the buffer.
            let borrowed = unsafe { Buffer::borrow_raw(near_end(&first, 4).cast::<u32>(), len) }?;
            assert_eq!(borrowed.is_read_only(), read_only);
        }
        Ok(())
    });
}

#[test]
fn pool_buffer_ends_with_its_allocation_though_the_pool_goes_on() {
    with_gpu(|gpu| {
        // SAFETY: the buffers are used on this stream only, and the longer ranges are refused.
        unsafe {
            for size in [512, 40 << 20] {
                let buffers = [(); 2].map(|()| Buffer::<u8>::pooled(&gpu.stream, size).unwrap());
                for start in buffers.each_ref().map(|buffer| buffer.ptr().as_ptr()) {
                    assert_eq!(Buffer::borrow_raw(start, size)?.len(), size);
                    invalid(Buffer::borrow_raw(start, size + 1), &[&format!("{size} are left")]);
                }
            }
        }
        Ok(())
    });
}

/// Allocates `size` bytes in the stream's capture, as other code would.
fn allocate_in_capture(stream: &Stream, size: usize) -> Result<*mut c_void> {
    let mut address = 0;
    // SAFETY: the pointer is to a local.
    unsafe { check!(cuMemAllocAsync(&mut address, size, stream.raw())) }?;
    Ok(address as *mut c_void)
}

#[test]
fn graphs_memory_is_borrowed_copied_and_filled_during_its_capture() {
    with_gpu(|gpu| {
        let (stream, mut host) = (&gpu.stream, Buffer::<u32>::pinned(&gpu.context, 2)?);
        let ends = host.as_mut_slice()?.as_mut_ptr().cast::<c_void>();
        for bound in [false, true] {
            let _current = bound.then(|| gpu.context.push()).transpose()?;
            // SAFETY: the graph's memory is used between its allocation and its free, and the host's
            // outlives each launch.
            unsafe {
                stream.begin_capture(CaptureMode::Global)?;
                let scratch = allocate_in_capture(stream, 8)?;
                stream.upload_raw_async(scratch, ends, 4)?;
                stream.fill_raw_async(scratch.byte_add(4), 4, &7u32.to_ne_bytes())?;
                let borrowed = Buffer::borrow_raw(scratch.cast::<u32>(), 2)?;
                assert_eq!(borrowed.location(), Location::Device(gpu.device()));
                assert_eq!(borrowed.context(), &gpu.context);
                gpu.add_on(stream, &borrowed, 10)?;
                stream.download_raw_async(ends, scratch, 8)?;
                check!(cuMemFreeAsync(scratch as u64, stream.raw()))?;
                let mut exec = stream.end_capture()?.instantiate()?;
                for first in [1, 2] {
                    host.as_mut_slice()?[0] = first;
                    exec.launch(stream)?;
                    stream.synchronize()?;
                    assert_eq!(host.as_slice()?, [first + 10, 17]);
                }
            }
        }
        Ok(())
    });
}

#[test]
fn slips_during_a_capture_are_still_named_and_do_not_spoil_it() {
    with_gpu(|gpu| {
        let (stream, mut heap) = (&gpu.stream, vec![0u8; 16]);
        let (host, doomed) = (heap.as_mut_ptr().cast(), gpu.numbers(&[0])?);
        let freed = doomed.ptr().cast().as_ptr();
        // SAFETY: all but the allocation and the free are refused, and the graph is not launched.
        unsafe {
            stream.begin_capture(CaptureMode::Global)?;
            let scratch = allocate_in_capture(stream, 8)?;
            drop(doomed);
            let words = &["past the end", "more than a graph allocates"];
            invalid(Buffer::borrow_raw(scratch.cast::<u8>(), 9), words);
            invalid(stream.fill_raw_async(scratch, 9, &[0]), words);
            invalid(
                stream.upload_raw_async(host, scratch, 8),
                &["the destination", "plain host memory"],
            );
            invalid(stream.fill_raw_async(host, 8, &[0]), &["plain host memory"]);
            invalid(Buffer::borrow_raw(host.cast::<u8>(), 8), &["plain host memory"]);
            invalid(stream.upload_raw_async(freed, host, 4), &["the destination", "freed"]);
            check!(cuMemFreeAsync(scratch as u64, stream.raw()))?;
            invalid(stream.upload_raw_async(scratch, host, 4), &["the destination", "freed"]);
        }
        assert_eq!(stream.end_capture()?.nodes()?.len(), 2);
        Ok(())
    });
}
