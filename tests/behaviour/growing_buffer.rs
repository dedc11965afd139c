//! A buffer that grows without moving.

use cuda_shim::*;

use crate::fixture::*;
use crate::runner::isolated;
use crate::virtual_memory::is_mapped;

/// An empty buffer with room for 16 granules, and the elements in one.
fn empty(gpu: &Gpu) -> Result<(GrowingBuffer<u32>, usize)> {
    let per_granule = gpu.device().mapping_granularity()? / 4;
    Ok((GrowingBuffer::new(&gpu.context, 16 * per_granule)?, per_granule))
}

/// The two elements on either side of `index`.
fn around(gpu: &Gpu, cache: &Buffer<u32>, index: usize) -> Result<[u32; 2]> {
    let mut pair = [0; 2];
    gpu.stream.copy(&mut pair[..], cache.slice(index - 1..=index)?)?;
    Ok(pair)
}

#[test]
fn cache_grows_under_running_work_and_keeps_its_address_and_contents() {
    with_gpu(|gpu| {
        let (mut cache, per_granule) = empty(gpu)?;
        let (start, step) = (cache.ptr(), per_granule / 2 + 1);
        assert_eq!((cache.len(), cache.capacity(), cache.max_len()), (0, 0, 16 * per_granule));
        gpu.delay(&gpu.stream, 20)?;
        for round in 0..4 {
            cache.resize((round + 1) * step)?;
            gpu.stream.fill_on_device(cache.slice_mut(round * step..)?, 100)?;
            gpu.add_on(&gpu.stream, &cache, 1)?;
            assert_eq!(
                (cache.ptr(), cache.capacity()),
                (start, cache.len().next_multiple_of(per_granule))
            );
        }
        let all = cache.to_vec(&gpu.stream)?;
        assert_eq!(all.iter().zip(0..).find(|&(&it, index)| it != 104 - index / step as u32), None);
        assert_eq!(
            (cache.allocator(), cache.location()),
            (Allocator::Virtual, Location::Device(gpu.device()))
        );
        assert!(current().is_null());
        cache.destroy()?;
        assert!(!is_mapped(start.cast())?);
        Ok(())
    });
}

#[test]
fn graph_from_before_the_growth_still_works_and_growing_spoils_no_capture() {
    with_gpu(|gpu| {
        let (mut cache, per_granule) = empty(gpu)?;
        cache.resize(2)?;
        gpu.stream.fill(&mut cache, 1)?;
        // SAFETY: the cache outlives the graph's launch.
        unsafe {
            gpu.stream.begin_capture(CaptureMode::Global)?;
            gpu.add_on(&gpu.stream, &cache, 10)?;
            cache.resize(per_granule + 1)?;
            let mut exec = gpu.stream.end_capture()?.instantiate()?;
            cache.resize(2 * per_granule + 1)?;
            gpu.stream.fill(cache.slice_mut(2..)?, 5)?;
            exec.launch(&gpu.stream)?;
        }
        assert_eq!(around(gpu, &cache, 2)?, [11, 5]);
        Ok(())
    });
}

#[test]
fn shrinking_gives_back_only_the_pieces_with_no_element() {
    with_gpu(|gpu| {
        let ((mut cache, per_granule), [other]) = (empty(gpu)?, gpu.streams());
        for granules in [1, 3, 4] {
            cache.resize(granules * per_granule)?;
        }
        gpu.delay(&other, 20)?;
        other.fill_on_device(&mut cache, 7)?;
        let last = cache.slice(3 * per_granule..)?.ptr().cast();
        cache.resize(per_granule + 1)?;
        assert_eq!((cache.capacity(), is_mapped(last)?), (4 * per_granule, true));
        cache.shrink_to_fit(&gpu.stream)?;
        assert_eq!((cache.capacity(), is_mapped(last)?), (3 * per_granule, false));
        assert_eq!(around(gpu, &cache, per_granule)?, [7, 7]);

        cache.resize(0)?;
        cache.shrink_to_fit(&gpu.stream)?;
        assert_eq!((cache.capacity(), is_mapped(cache.ptr().cast())?), (0, false));
        cache.resize(2)?;
        gpu.stream.fill_on_device(&mut cache, 8)?;
        assert_eq!(cache.to_vec(&gpu.stream)?, [8, 8]);
        Ok(())
    });
}

#[test]
fn batch_writes_the_new_memory_after_a_shrink_and_a_growth() {
    with_gpu(|gpu| {
        let ((mut cache, _), mut batch) = (empty(gpu)?, Batch::new(&gpu.context));
        for round in 0..3 {
            cache.resize(2)?;
            for value in [3 * round, 3 * round + 1, 3 * round + 2] {
                batch.fill(&mut cache, value)?;
                // SAFETY: the next line waits for the batch.
                unsafe { batch.submit(&gpu.stream) }?;
                assert_eq!(cache.to_vec(&gpu.stream)?, [value; 2]);
            }
            cache.resize(0)?;
            cache.shrink_to_fit(&gpu.stream)?;
        }
        Ok(())
    });
}

#[test]
fn drop_waits_for_safe_work_before_it_unmaps() {
    with_gpu(|gpu| {
        let mut copy = gpu.numbers(&[0; 2])?;
        for fixed in [false, true] {
            let (mut cache, _) = empty(gpu)?;
            let (start, value) = (cache.ptr().cast(), 5 + u32::from(fixed));
            cache.resize(2)?;
            gpu.delay(&gpu.stream, 20)?;
            gpu.stream.fill_on_device(&mut cache, value)?;
            gpu.stream.copy_on_device(&mut copy, &cache)?;
            if fixed {
                let mut buffer = cache.into_buffer();
                assert_eq!((buffer.len(), is_mapped(start)?), (2, true));
                invalid(buffer.keep_alive(Box::new(())), &["its own memory"]);
            } else {
                drop(cache);
            }
            assert!(!is_mapped(start)?);
            assert_eq!(copy.to_vec(&gpu.stream)?, [value; 2]);
        }
        Ok(())
    });
}

#[test]
fn buffer_from_before_a_reset_is_refused_and_its_drop_frees_the_memory() {
    isolated(|| {
        let old = Gpu::new()?;
        let (mut cache, per_granule) = empty(&old)?;
        cache.resize(1)?;
        // SAFETY: this is the only thread, and no slice is alive.
        unsafe { old.device().reset() }?;
        let (gpu, start) = (Gpu::new()?, cache.ptr().cast());
        for result in [
            cache.resize(2),
            cache.resize(2 * per_granule),
            cache.shrink_to_fit(&gpu.stream),
            cache.to_vec(&gpu.stream).map(drop),
        ] {
            refused(result, ErrorKind::Reset, &["was reset"]);
        }
        assert!(is_mapped(start)?);
        cache.destroy()?;
        assert!(!is_mapped(start)?);
        Ok(())
    });
}

#[test]
fn what_a_growing_buffer_cannot_do_is_named() {
    with_gpu(|gpu| {
        invalid(GrowingBuffer::<u32>::new(&gpu.context, usize::MAX), &["overflows"]);
        let mut nothing = GrowingBuffer::<u32>::new(&gpu.context, 0)?;
        nothing.resize(0)?;
        invalid(nothing.resize(1), &["4 bytes", "the 0 that"]);
        let mut cache = GrowingBuffer::<u32>::new(&gpu.context, 10)?;
        cache.resize(10)?;
        invalid(cache.resize(11), &["44 bytes", "the 40 that"]);
        assert_eq!((cache.len(), cache.capacity()), (10, 10));
        invalid(cache.set_access(gpu.device(), None), &["the buffer's own"]);
        let parts =
            RawParts::new(cache.ptr().as_ptr(), 10, Allocator::Virtual, gpu.context.clone());
        // SAFETY: both are refused.
        unsafe {
            invalid(cache.export_ipc(), &["growing buffer", "physical memory"]);
            invalid(Buffer::from_raw_parts(parts), &["can't be adopted"]);
        }
        Ok(())
    });
}
