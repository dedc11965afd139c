use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;

#[test]
fn kernel_reaches_every_kind_and_the_host_only_some() {
    with_gpu(|gpu| {
        let device = gpu.device();
        let (on_device, pinned) = (Location::Device(device), Location::Pinned(device));
        let locations =
            [on_device, on_device, pinned, pinned, pinned, pinned, Location::Managed(device)];
        for (mut buffer, location) in gpu.every_kind(3)?.into_iter().zip(locations) {
            assert_eq!((buffer.location(), buffer.slice(1..)?.location()), (location, location));
            let reachable = location != on_device;
            assert_eq!(buffer.host_data(), reachable.then_some(&[0; 3][..]));
            match reachable {
                true => buffer.as_mut_slice()?.copy_from_slice(&[1, 2, 3]),
                false => buffer.upload(&gpu.stream, &[1, 2, 3])?,
            }
            gpu.add_on(&gpu.stream, &buffer, 10)?;
            assert_eq!(buffer.to_vec(&gpu.stream)?, [11, 12, 13]);
            assert_eq!(buffer.view_mut().host_data().is_some(), reachable);
        }
        invalid(gpu.numbers(&[1])?.as_slice(), &["can't reach device memory"]);
        assert_eq!(View::from(&[1u8]).location(), Location::Cpu);
        Ok(())
    });
}

#[test]
fn reused_host_visible_memory_starts_zeroed() {
    with_gpu(|gpu| {
        for allocate in [Buffer::<u32>::pinned, Buffer::managed] {
            let _keeps_the_block = allocate(&gpu.context, 1)?;
            allocate(&gpu.context, 100)?.as_mut_slice()?.fill(7);
            assert_eq!(allocate(&gpu.context, 100)?.as_slice()?, [0; 100]);
        }
        Ok(())
    });
}

#[test]
fn views_cover_their_range_and_no_more() {
    with_gpu(|gpu| {
        let mut buffer = gpu.numbers(&[0, 1, 2, 3, 4, 5])?;
        let (left, right) = buffer.view_mut().split_at(4)?;
        gpu.stream.copy(left.slice(1..=2)?, right.view())?;
        assert_eq!(buffer.to_vec(&gpu.stream)?, [0, 4, 5, 3, 4, 5]);
        assert_eq!(buffer.slice(2..)?.ptr().raw(), buffer.ptr().raw() + 8);
        assert!(buffer.slice(6..)?.is_empty());
        invalid(buffer.slice(..7), &["0..7", "length of 6"]);
        invalid(buffer.slice(7..), &["7..6"]);
        invalid(buffer.slice(..=usize::MAX), &["18446744073709551616"]);
        Ok(())
    });
}

#[test]
fn zero_length_works_for_every_kind() {
    with_gpu(|gpu| {
        for mut buffer in gpu.every_kind(0)? {
            buffer.upload(&gpu.stream, &[])?;
            gpu.stream.fill(&mut buffer, 1)?;
            assert_eq!((buffer.to_vec(&gpu.stream)?, buffer.ptr()), (vec![], DevicePtr::NULL));
            assert_eq!(buffer.host_data().is_some(), buffer.location().is_host_accessible());
            // SAFETY: the parts are untouched.
            assert!(unsafe { Buffer::from_raw_parts(buffer.into_raw_parts()) }?.is_empty());
        }
        let mut units = Buffer::from_slice(&gpu.stream, &[(); 3])?;
        gpu.stream.fill(&mut units, ())?;
        assert_eq!(units.to_vec(&gpu.stream)?.len(), 3);
        assert!(Buffer::<u32>::pitched(&gpu.context, 5, 0)?.0.is_empty());
        Ok(())
    });
}

#[test]
fn length_that_overflows_is_refused() {
    with_gpu(|gpu| {
        let (context, len) = (&gpu.context, usize::MAX / 4 + 2);
        for allocate in [Buffer::<u32>::device, Buffer::pinned, Buffer::managed] {
            invalid(allocate(context, len), &["overflows", &len.to_string()]);
        }
        invalid(Buffer::<u32>::pitched(context, 1 << 40, 1 << 40), &["overflows"]);
        // SAFETY: each is refused.
        unsafe {
            invalid(Buffer::<u32>::pooled(&gpu.stream, len), &["overflows"]);
            invalid(Buffer::register(context, &mut 0u32, len, Access::ReadWrite), &["overflows"]);
        }
        Ok(())
    });
}

#[test]
fn out_of_memory_gives_both_sizes_and_later_calls_work() {
    // A pool may take all the device's memory before it gives up.
    crate::runner::Process { exclusive: true, ..Default::default() }.run(|| {
        let gpu = Gpu::new()?;
        let size = 2 * gpu.device().total_memory()?;
        for result in
            // SAFETY: it is refused.
            [Buffer::<u8>::device(&gpu.context, size), unsafe {
                Buffer::pooled(&gpu.stream, size)
            }]
        {
            refused(
                result,
                ErrorKind::Driver(CUDA_ERROR_OUT_OF_MEMORY),
                &[&format!("asked for {size} bytes"), "bytes free"],
            );
        }
        assert_eq!(gpu.numbers(&[1])?.to_vec(&gpu.stream)?, [1]);
        Ok(())
    });
}

#[test]
fn pool_keeps_up_to_its_threshold_until_trimmed() {
    with_gpu(|gpu| {
        let (pool, size) = (Pool::new(&gpu.context)?, 1 << 20);
        assert_eq!(pool.release_threshold()?, 0);
        pool.set_release_threshold(u64::MAX)?;
        // SAFETY: no work uses it.
        let buffer = unsafe { Buffer::<u8>::pooled_in(&pool, &gpu.stream, size as usize) }?;
        assert_eq!(
            (pool.usage()?.used, Pool::device_default(&gpu.context)?.usage()?.used),
            (size, 0)
        );
        drop(buffer);
        gpu.stream.synchronize()?;
        let usage = pool.usage()?;
        assert!(usage.used == 0 && usage.used_peak == size && usage.reserved >= size, "{usage:?}");
        pool.trim(0)?;
        assert_eq!(pool.usage()?.reserved, 0);
        Ok(())
    });
}

#[test]
fn pool_buffer_is_freed_in_its_streams_order_and_outlives_stream_and_pool() {
    with_gpu(|gpu| {
        let (pool, [stream, other], result) =
            (Pool::new(&gpu.context)?, gpu.streams(), gpu.numbers(&[0])?);
        // SAFETY: all work on the first is on its stream, and there is none on the second.
        let [mut first, mut second] = unsafe {
            [Buffer::pooled_in(&pool, &stream, 1)?, Buffer::pooled_in(&pool, &stream, 1)?]
        };
        first.upload(&stream, &[9])?;
        gpu.delay(&stream, 10)?;
        gpu.mix_on(&stream, &result, &first)?;
        drop(first);
        assert_eq!(result.to_vec(&stream)?, [9]);
        // SAFETY: its allocation has finished.
        unsafe {
            second.free_on(&other)?;
            invalid(gpu.numbers(&[1])?.free_on(&other), &["only pool memory"]);
        }
        drop((pool, stream, other));
        second.destroy()
    });
}

#[test]
fn read_only_registration_is_read_and_never_written() {
    with_gpu(|gpu| {
        let source = vec![3u32; 1024];
        // SAFETY: the vector outlives the buffer.
        let mut buffer = unsafe {
            Buffer::register(&gpu.context, source.as_ptr().cast_mut(), 1024, Access::ReadOnly)
        }?;
        let sum = gpu.numbers(&[0])?;
        gpu.mix_on(&gpu.stream, &sum, &buffer)?;
        assert_eq!(sum.to_vec(&gpu.stream)?, [3]);
        invalid(buffer.upload(&gpu.stream, &[0; 1024]), &["read-only"]);
        invalid(gpu.stream.fill(&mut buffer, 0), &["read-only"]);
        invalid(buffer.as_mut_slice(), &["read-only"]);
        // SAFETY: the registration outlives the borrowed buffer.
        assert!(unsafe { Buffer::borrow_raw(source.as_ptr().cast_mut(), 1) }?.is_read_only());
        Ok(())
    });
}

#[test]
fn managed_memory_takes_prefetch_and_advice() {
    with_gpu(|gpu| {
        let (buffer, here) =
            (Buffer::<u32>::managed(&gpu.context, 4096)?, Processor::Device(gpu.device()));
        let attribute = |attribute| {
            let (mut value, _current) = (i32::MIN, gpu.context.push().unwrap());
            // SAFETY: each attribute asked for has four bytes.
            unsafe {
                check!(cuMemRangeGetAttribute(
                    (&raw mut value).cast(),
                    4,
                    attribute,
                    buffer.ptr().raw(),
                    4 * 4096
                ))
            }
            .unwrap();
            value
        };
        for (advice, asked, answer) in [
            (Advice::ReadMostly, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, 1),
            (Advice::UnsetReadMostly, CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, 0),
            (
                Advice::PreferredLocation(Processor::Cpu),
                CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
                CU_DEVICE_CPU,
            ),
            (
                Advice::UnsetPreferredLocation,
                CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION,
                CU_DEVICE_INVALID,
            ),
            (Advice::AccessedBy(here), CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, 0),
            (Advice::UnsetAccessedBy(here), CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY, CU_DEVICE_INVALID),
        ] {
            buffer.view().advise(advice)?;
            assert_eq!(attribute(asked), answer, "{advice:?}");
        }
        for (to, answer) in [(here, 0), (Processor::Cpu, CU_DEVICE_CPU)] {
            gpu.stream.prefetch(&buffer, to)?;
            gpu.stream.synchronize()?;
            assert_eq!(attribute(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION), answer);
        }
        invalid(
            gpu.stream.prefetch(&gpu.numbers(&[1])?, here),
            &["needs managed memory", "device memory"],
        );
        Ok(())
    });
}

#[test]
fn every_kind_survives_raw_parts_and_is_then_freed() {
    with_gpu(|gpu| {
        for mut buffer in gpu.every_kind(2)? {
            buffer.upload(&gpu.stream, &[8, 9])?;
            let (location, address, parts) =
                (buffer.location(), buffer.ptr(), buffer.into_raw_parts());
            let like =
                |start, len, allocator| RawParts::new(start, len, allocator, gpu.context.clone());
            let wrong = if location.kind() == MemoryKind::Pinned {
                Allocator::Device
            } else {
                Allocator::Pinned
            };
            // SAFETY: false parts are refused, and the true ones are adopted once.
            let buffer = unsafe {
                invalid(
                    Buffer::from_raw_parts(like(parts.start, 2, wrong)),
                    &["can't be released as"],
                );
                invalid(
                    Buffer::from_raw_parts(like(parts.start.wrapping_add(1), 1, parts.allocator)),
                    &["inside the allocation"],
                );
                invalid(
                    Buffer::from_raw_parts(like(parts.start, 3, parts.allocator)),
                    &["past the end"],
                );
                assert_eq!(
                    Buffer::borrow_raw(parts.start.wrapping_add(1), 1)?.to_vec(&gpu.stream)?,
                    [9]
                );
                Buffer::from_raw_parts(parts)?
            };
            assert_eq!(
                (buffer.location(), buffer.ptr(), buffer.to_vec(&gpu.stream)?),
                (location, address, vec![8, 9])
            );
            buffer.destroy()?;
            assert_eq!(PointerInfo::of(address.as_ptr())?.location(), Location::Cpu);
        }
        // SAFETY: each is refused, or adopts true parts.
        unsafe {
            invalid(Buffer::borrow_raw(&mut 0u32, 1), &["not CUDA memory"]);
            let parts = gpu.numbers(&[0])?.into_read_only().into_raw_parts();
            invalid(Buffer::from_raw_parts(parts)?.upload(&gpu.stream, &[1]), &["read-only"]);
            invalid(
                Buffer::borrow_raw(gpu.numbers(&[0; 2])?.ptr().as_ptr().wrapping_byte_add(1), 1),
                &["not aligned"],
            );
        }
        Ok(())
    });
}
