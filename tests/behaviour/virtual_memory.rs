//! Reservations, physical memory and mappings.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::runner::{Process, isolated};

pub const READ_WRITE: Option<Access> = Some(Access::ReadWrite);

/// New memory of one granule, at granule `index` of `range`.
pub fn map_granule(range: &Reservation, index: usize, access: Option<Access>) -> Result<Mapping> {
    let memory = PhysicalMemory::new(range.context(), 1)?;
    range.map(index * memory.size(), &memory, access)
}

/// The first `len` numbers of a mapping, which the test keeps for longer.
pub fn numbers_in(mapping: &Mapping, len: usize) -> Result<Buffer<u32>> {
    // SAFETY: as said above.
    unsafe { Buffer::borrow_raw(mapping.ptr().cast().as_ptr(), len) }
}

pub fn is_mapped(address: DevicePtr<u8>) -> Result<bool> {
    Ok(PointerInfo::of(address.as_ptr())?.location() != Location::Cpu)
}

#[test]
fn sizes_are_rounded_up_to_the_granularity() {
    with_gpu(|gpu| {
        assert!(gpu.device().supports(Feature::VirtualMemory)?);
        let unit = gpu.device().mapping_granularity()?;
        let range = Reservation::new(&gpu.context, 3 * unit + 1)?;
        let memory = PhysicalMemory::new(&gpu.context, unit + 1)?;
        let mapping = range.map(unit, &memory, READ_WRITE)?;
        assert_eq!([range.size(), memory.size(), mapping.size()], [4 * unit, 2 * unit, 2 * unit]);
        assert_eq!(mapping.ptr().raw(), range.ptr().raw() + unit as u64);
        assert_eq!([range.context(), memory.context(), mapping.context()], [&gpu.context; 3]);
        assert!(current().is_null());
        Ok(())
    });
}

#[test]
fn reservation_is_aligned_as_asked() {
    with_gpu(|gpu| {
        let options = ReservationOptions::new().alignment(1 << 30);
        let range = Reservation::with_options(&gpu.context, 1, options)?;
        assert_eq!(range.ptr().raw() % (1 << 30), 0, "{range:?}");
        Ok(())
    });
}

#[test]
fn memory_that_is_mapped_twice_or_later_has_the_same_contents() {
    with_gpu(|gpu| {
        let memory = PhysicalMemory::new(&gpu.context, 1)?;
        let range = Reservation::new(&gpu.context, 2 * memory.size())?;
        let first = range.map(0, &memory, READ_WRITE)?;
        let second = range.map(memory.size(), &memory, READ_WRITE)?;
        numbers_in(&first, 2)?.upload(&gpu.stream, &[1, 2])?;
        gpu.add_on(&gpu.stream, &numbers_in(&second, 2)?, 10)?;
        gpu.stream.synchronize()?;
        first.destroy()?;
        second.destroy()?;
        let again = range.map(0, &memory, READ_WRITE)?;
        assert_eq!(numbers_in(&again, 2)?.to_vec(&gpu.stream)?, [11, 12]);
        Ok(())
    });
}

const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
const MAPPING: usize = 2;

type Release = Option<Box<dyn FnOnce() -> Result<()>>>;

/// The address of a mapping that holds 7, and a `destroy` of its reservation, its memory and itself.
fn three_objects(gpu: &Gpu) -> Result<(DevicePtr<u8>, [Release; 3])> {
    let (range, memory) =
        (Reservation::new(&gpu.context, 1)?, PhysicalMemory::new(&gpu.context, 1)?);
    let mapping = range.map(0, &memory, READ_WRITE)?;
    numbers_in(&mapping, 1)?.upload(&gpu.stream, &[7])?;
    let start = mapping.ptr();
    let releases: [Release; 3] = [
        Some(Box::new(|| range.destroy())),
        Some(Box::new(|| memory.destroy())),
        Some(Box::new(|| mapping.destroy())),
    ];
    Ok((start, releases))
}

#[test]
fn objects_are_dropped_or_destroyed_in_any_order() {
    with_gpu(|gpu| {
        for (order, by_drop) in ORDERS.into_iter().flat_map(|it| [(it, false), (it, true)]) {
            let (start, mut releases) = three_objects(gpu)?;
            for index in order {
                if releases[MAPPING].is_some() {
                    let mut number = 0u32;
                    // SAFETY: the mapping is alive, and both sides have four bytes.
                    unsafe {
                        gpu.stream.download_raw((&raw mut number).cast(), start.cast().as_ptr(), 4)
                    }?;
                    assert_eq!(number, 7, "{order:?}");
                }
                releases[index].take().filter(|_| !by_drop).map_or(Ok(()), |destroy| destroy())?;
                let [reservation, _, mapping] = releases.each_ref().map(Option::is_some);
                let is_reserved = PointerInfo::of(start.as_ptr())?.base().is_some();
                assert_eq!(
                    (is_mapped(start)?, is_reserved),
                    (mapping, mapping || reservation),
                    "{order:?}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn objects_are_released_in_any_order_after_a_reset() {
    isolated(|| {
        for bound in [false, true] {
            let gpu = Gpu::new()?;
            let sets = ORDERS.map(|order| (order, three_objects(&gpu).unwrap()));
            if bound {
                gpu.context.bind()?;
            }
            // SAFETY: this is the only thread, and no slice is alive.
            unsafe { gpu.device().reset() }?;
            for (order, (start, mut releases)) in sets {
                assert!(is_mapped(start)?, "{order:?}, bound: {bound}");
                order.into_iter().try_for_each(|index| releases[index].take().unwrap()())?;
                assert!(!is_mapped(start)?, "{order:?}, bound: {bound}");
            }
        }
        Ok(())
    });
}

#[test]
fn objects_and_their_contents_outlive_a_reset() {
    isolated(|| {
        let old = Gpu::new()?;
        let memory = PhysicalMemory::new(&old.context, 1)?;
        let range = Reservation::new(&old.context, 2 * memory.size())?;
        let before = range.map(0, &memory, READ_WRITE)?;
        numbers_in(&before, 2)?.upload(&old.stream, &[1, 2])?;
        // SAFETY: this is the only thread, and no slice is alive.
        unsafe { old.device().reset() }?;
        refused(Reservation::new(&old.context, 1), ErrorKind::Reset, &["was reset"]);
        refused(PhysicalMemory::new(&old.context, 1), ErrorKind::Reset, &["was reset"]);

        let gpu = Gpu::new()?;
        gpu.add_on(&gpu.stream, &numbers_in(&before, 2)?, 10)?;
        gpu.stream.synchronize()?;
        before.set_access(gpu.device(), Some(Access::ReadOnly))?;
        assert!(numbers_in(&before, 2)?.is_read_only());
        let after = range.map(memory.size(), &memory, READ_WRITE)?;
        assert_eq!(after.context(), &gpu.context);
        assert_eq!(numbers_in(&after, 2)?.to_vec(&gpu.stream)?, [11, 12]);
        Ok(())
    });
}

#[test]
fn mapping_that_is_dropped_in_a_callback_frees_its_place() {
    with_gpu(|gpu| {
        let range = Reservation::new(&gpu.context, 1)?;
        drop_in_callback(&gpu.stream, map_granule(&range, 0, READ_WRITE)?)?;
        let mapping = map_granule(&range, 0, READ_WRITE)?;
        let start = mapping.ptr();
        drop_in_callback(&gpu.stream, (mapping, range))?;
        gpu.stream.synchronize()?;
        assert!(!is_mapped(start)?);
        Ok(())
    });
}

#[test]
fn access_is_given_and_taken_away() {
    with_gpu(|gpu| {
        let range = Reservation::new(&gpu.context, 1)?;
        let mapping = map_granule(&range, 0, None)?;
        let reaches = || PointerInfo::of(mapping.ptr().as_ptr())?.is_accessible_from(gpu.device());
        assert!(!reaches()?);
        mapping.set_access(gpu.device(), READ_WRITE)?;
        numbers_in(&mapping, 1)?.upload(&gpu.stream, &[5])?;
        mapping.set_access(gpu.device(), Some(Access::ReadOnly))?;
        assert!(reaches()?);
        invalid(numbers_in(&mapping, 1)?.upload(&gpu.stream, &[6]), &["read-only"]);
        assert_eq!(numbers_in(&mapping, 1)?.to_vec(&gpu.stream)?, [5]);
        mapping.set_access(gpu.device(), None)?;
        assert!(!reaches()?);
        Ok(())
    });
}

#[test]
fn bad_sizes_and_places_are_named_and_change_nothing() {
    with_gpu(|gpu| {
        let (context, unit) = (&gpu.context, gpu.device().mapping_granularity()?);
        for (size, words) in [(0, "zero"), (usize::MAX, "overflows"), (1 << 63, "overflows")] {
            invalid(Reservation::new(context, size), &[words]);
            invalid(PhysicalMemory::new(context, size), &[words]);
        }
        let with = |options| Reservation::with_options(context, 1, options);
        let plain = ReservationOptions::new();
        invalid(with(plain.alignment(3)), &["is 3", "power of two"]);
        invalid(with(plain.address_hint(DevicePtr::from_raw(0x1001))), &["0x1001", "not aligned"]);
        let error = Reservation::new(context, 1 << 60).unwrap_err();
        assert!(error.message().contains("free addresses"), "{error}");

        let (range, two) =
            (Reservation::new(context, 4 * unit)?, PhysicalMemory::new(context, 2 * unit)?);
        let mapping = map_granule(&range, 1, READ_WRITE)?;
        numbers_in(&mapping, 1)?.upload(&gpu.stream, &[9])?;
        invalid(range.map(4096, &two, None), &["offset 4096", &unit.to_string()]);
        invalid(range.map(3 * unit, &two, None), &["past the end", &(4 * unit).to_string()]);
        invalid(range.map(0usize.wrapping_sub(unit), &two, None), &["past the end"]);
        for offset in [0, unit] {
            invalid(range.map(offset, &two, None), &["overlap", &format!("{unit}..{}", 2 * unit)]);
        }
        range.map(2 * unit, &two, None)?.destroy()?;
        assert_eq!(numbers_in(&mapping, 1)?.to_vec(&gpu.stream)?, [9]);
        Ok(())
    });
}

#[test]
fn running_out_of_memory_gives_both_sizes_and_leaves_a_growing_buffer_as_it_was() {
    // The driver may take all the device's memory before it gives up.
    Process { exclusive: true, ..Default::default() }.run(|| {
        let gpu = Gpu::new()?;
        let (size, kind) =
            (2 * gpu.device().total_memory()?, ErrorKind::Driver(CUDA_ERROR_OUT_OF_MEMORY));
        refused(PhysicalMemory::new(&gpu.context, size), kind, &["asked for", "bytes free"]);
        let mut cache = GrowingBuffer::<u8>::new(&gpu.context, size)?;
        cache.resize(2)?;
        gpu.stream.fill(&mut cache, 3)?;
        let capacity = cache.capacity();
        refused(cache.resize(size), kind, &["asked for", "bytes free"]);
        assert_eq!((cache.to_vec(&gpu.stream)?, cache.capacity()), (vec![3, 3], capacity));
        cache.resize(capacity + 1)
    });
}

#[test]
fn handles_are_given_up_borrowed_and_adopted() {
    with_gpu(|gpu| {
        let unit = gpu.device().mapping_granularity()?;
        let (start, context) = Reservation::new(&gpu.context, unit)?.into_raw();
        let (handle, _) = PhysicalMemory::new(&gpu.context, unit)?.into_raw();
        // SAFETY: both are live and of this size. They are borrowed first, and then adopted once.
        unsafe {
            let range = Reservation::borrow_raw(&context, start, unit);
            let mapping =
                range.map(0, &PhysicalMemory::borrow_raw(&context, handle, unit), READ_WRITE)?;
            numbers_in(&mapping, 1)?.upload(&gpu.stream, &[4])?;
            drop((range, mapping));
            let range = Reservation::from_raw(&context, start, unit);
            let memory = PhysicalMemory::from_raw(&context, handle, unit);
            assert_eq!((range.ptr().raw(), memory.raw()), (start, handle));
            let mapping = range.map(0, &memory, READ_WRITE)?;
            assert_eq!(numbers_in(&mapping, 1)?.to_vec(&gpu.stream)?, [4]);
        }
        Ok(())
    });
}

#[test]
fn threads_map_and_unmap_parts_of_one_reservation() {
    with_gpu(|gpu| {
        let range = &Reservation::new(&gpu.context, 4 * gpu.device().mapping_granularity()?)?;
        std::thread::scope(|scope| {
            for (index, stream) in gpu.streams::<4>().into_iter().enumerate() {
                scope.spawn(move || {
                    for round in 0..5 {
                        let mapping = map_granule(range, index, READ_WRITE).unwrap();
                        let (mut data, value) =
                            (numbers_in(&mapping, 1).unwrap(), 10 * index as u32 + round);
                        data.upload(&stream, &[value]).unwrap();
                        assert_eq!(data.to_vec(&stream).unwrap(), [value]);
                    }
                });
            }
        });
        Ok(())
    });
}
