//! Virtual memory with failures on demand, a second device, and a device that lacks it.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::{on_default_fake, on_fake};

#[test]
fn failure_while_growing_changes_nothing_and_the_next_try_works() {
    on_default_fake(|gpu| {
        let unit = gpu.device().mapping_granularity()?;
        let mut cache = GrowingBuffer::<u8>::new(&gpu.context, 2 * unit)?;
        cache.resize(1)?;
        gpu.stream.fill(&mut cache, 7)?;
        let free = gpu.device().free_memory()?;
        for call in ["cuMemCreate", "cuMemMap", "cuMemSetAccess"] {
            cuda_fake::fail_nth(call, 1, CUDA_ERROR_UNKNOWN);
            refused(cache.resize(unit + 1), ErrorKind::Driver(CUDA_ERROR_UNKNOWN), &[]);
            assert_eq!((cache.capacity(), gpu.device().free_memory()?), (unit, free), "{call}");
            assert_eq!(cache.to_vec(&gpu.stream)?, [7]);
        }
        cache.resize(unit + 1)?;
        assert_eq!(gpu.device().free_memory()?, free - unit);
        Ok(())
    });
}

#[test]
fn resize_within_the_capacity_calls_no_driver_and_allocates_nothing() {
    on_default_fake(|gpu| {
        let mut cache = GrowingBuffer::<u8>::new(&gpu.context, 1 << 30)?;
        cache.resize(1)?;
        let calls = cuda_fake::trace(|| {
            let before = crate::allocations::count();
            for len in [cache.capacity(), 0, 100] {
                cache.resize(len).unwrap();
            }
            assert_eq!(crate::allocations::count(), before);
        });
        assert_eq!((calls.len(), cache.len()), (0, 100));
        Ok(())
    });
}

#[test]
fn checking_a_good_range_makes_no_call_that_fails() {
    on_default_fake(|gpu| {
        const SIZE: usize = 40 << 20;
        let mut cache = GrowingBuffer::<u8>::new(&gpu.context, SIZE)?;
        [1, SIZE].into_iter().try_for_each(|len| cache.resize(len))?;
        // SAFETY: the memory outlives each borrow, nothing touches it, and the graph is not launched.
        unsafe {
            let pooled = Buffer::<u8>::pooled(&gpu.stream, SIZE)?;
            let mut in_graph = 0;
            gpu.stream.begin_capture(CaptureMode::Global)?;
            check!(cuMemAllocAsync(&mut in_graph, SIZE, gpu.stream.raw()))?;
            let mut calls = cuda_fake::trace(|| {
                for start in [cache.ptr().raw(), pooled.ptr().raw(), in_graph] {
                    Buffer::borrow_raw(start as *mut u8, SIZE).unwrap();
                }
            });
            gpu.stream.end_capture()?;
            calls.retain(|call| call.status != CUDA_SUCCESS);
            assert!(calls.is_empty(), "{calls:?}");
        }
        Ok(())
    });
}

#[test]
fn peer_reaches_what_a_growing_buffer_has_and_what_it_adds() {
    on_fake(
        |config| config.devices.push(Default::default()),
        || {
            let (home, peer) = (Gpu::on(0)?, Gpu::on(1)?);
            let per_granule = home.device().mapping_granularity()? / 4;
            let mut cache = GrowingBuffer::<u32>::new(&home.context, 3 * per_granule)?;
            cache.resize(1)?;
            cache.set_access(peer.device(), Some(Access::ReadWrite))?;
            cache.resize(per_granule + 1)?;
            home.stream.fill(&mut cache, 1)?;
            peer.add_on(&peer.stream, &cache, 10)?;
            peer.stream.synchronize()?;
            assert!(cache.to_vec(&home.stream)?.iter().all(|&number| number == 11));

            cache.set_access(peer.device(), None)?;
            cache.resize(3 * per_granule)?;
            for granule in 0..3 {
                let info = PointerInfo::of(cache.slice(granule * per_granule..)?.ptr().as_ptr())?;
                assert!(!info.is_accessible_from(peer.device())?, "granule {granule}");
            }
            Ok(())
        },
    );
}

#[test]
fn device_with_no_peer_access_is_named() {
    let add_a_stranger = |config: &mut cuda_fake::Config| {
        config.devices.push(Default::default());
        config.devices[1].peer_access = false;
    };
    on_fake(add_a_stranger, || {
        let (home, stranger) = (Gpu::on(0)?, Gpu::on(1)?);
        let memory = PhysicalMemory::new(&home.context, 1)?;
        let (range, access) = (Reservation::new(&stranger.context, 1)?, Some(Access::ReadOnly));
        for result in [
            range.map(0, &memory, access).map(drop),
            range.map(0, &memory, None)?.set_access(stranger.device(), access),
            GrowingBuffer::<u8>::new(&home.context, 1)?.set_access(stranger.device(), access),
        ] {
            refused(result, ErrorKind::Unsupported, &["device 1 has no peer access to device 0"]);
        }
        Ok(())
    });
}

#[test]
fn missing_virtual_memory_is_told_beforehand_and_named() {
    on_fake(
        |config| config.devices[0].virtual_memory = false,
        || {
            let gpu = Gpu::new()?;
            assert!(!gpu.device().supports(Feature::VirtualMemory)?);
            for result in [
                gpu.device().mapping_granularity().map(drop),
                Reservation::new(&gpu.context, 1).map(drop),
                PhysicalMemory::new(&gpu.context, 1).map(drop),
                GrowingBuffer::<u8>::new(&gpu.context, 0).map(drop),
            ] {
                refused(result, ErrorKind::Unsupported, &["device 0", "virtual memory"]);
            }
            Ok(())
        },
    );
}

#[test]
#[cfg(unix)]
fn missing_sharing_is_told_beforehand_and_named() {
    on_fake(
        |config| config.devices[0].sharing = false,
        || {
            let (gpu, fd) = (Gpu::new()?, std::io::stdin());
            let (context, kind) = (&gpu.context, ErrorKind::Unsupported);
            assert!(!gpu.device().supports(Feature::MemorySharing)?);
            assert!(!gpu.device().supports(Feature::PoolSharing)?);
            let shareable = PhysicalMemoryOptions::new().shareable();
            for result in [
                PhysicalMemory::with_options(context, 1, shareable).map(drop),
                PhysicalMemory::new(context, 1)?.export_fd().map(drop),
                // SAFETY: it is refused.
                unsafe { PhysicalMemory::import_fd(context, &fd, 1) }.map(drop),
            ] {
                refused(result, kind, &["device 0", "sharing memory by file descriptor"]);
            }
            for result in [
                Pool::with_options(context, PoolOptions::new().shareable()).map(drop),
                Pool::new(context)?.export_fd().map(drop),
                // SAFETY: it is refused.
                unsafe { Pool::import_fd(context, &fd) }.map(drop),
            ] {
                refused(result, kind, &["device 0", "sharing pools by file descriptor"]);
            }
            Ok(())
        },
    );
}
