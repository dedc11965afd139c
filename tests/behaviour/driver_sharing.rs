//! The raw driver: virtual memory, and sharing by file descriptor within one process.

#[cfg(unix)]
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use crate::driver_fixture::*;

const GRANULE: usize = 2 << 20;
#[cfg(unix)]
const DESCRIPTOR: CUmemAllocationHandleType = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

fn device() -> CUmemLocation {
    CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, ..Default::default() }
}

fn create(types: CUmemAllocationHandleType) -> CUmemGenericAllocationHandle {
    let (type_, location) = (CU_MEM_ALLOCATION_TYPE_PINNED, device());
    let properties =
        CUmemAllocationProp { type_, requestedHandleTypes: types, location, ..Default::default() };
    get!(out => cuMemCreate(out, GRANULE, &properties, 0))
}

/// Maps an allocation for reading and writing, and releases it.
fn map(address: CUdeviceptr, allocation: CUmemGenericAllocationHandle) {
    let access = CUmemAccessDesc { location: device(), flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    ok!(cuMemMap(address, GRANULE, 0, allocation, 0));
    ok!(cuMemSetAccess(address, GRANULE, &access, 1));
    ok!(cuMemRelease(allocation));
}

#[cfg(unix)]
fn exported(export: impl FnOnce(*mut c_void) -> CUresult) -> Result<OwnedFd, CUresult> {
    let mut raw = -1;
    match export((&raw mut raw).cast()) {
        // SAFETY: the driver has opened it for the caller.
        CUDA_SUCCESS => Ok(unsafe { OwnedFd::from_raw_fd(raw) }),
        status => Err(status),
    }
}

#[test]
fn mapping_is_found_from_an_address_within_its_reservation() {
    with_driver(|_| {
        let (start, allocation): (u64, _) = (
            get!(out => cuMemAddressReserve(out, 4 * GRANULE, 0, 0, 0)),
            create(CU_MEM_HANDLE_TYPE_NONE),
        );
        let (mapped, plain) = (start + GRANULE as u64, Words::of(&[0]));
        map(mapped, allocation);
        let ask = |attribute| -> u64 {
            get!(out => cuPointerGetAttribute(<*mut u64>::cast(out), attribute, mapped + 8))
        };
        let whole = [CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE];
        let part = [CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, CU_POINTER_ATTRIBUTE_MAPPING_SIZE];
        assert_eq!(
            (whole.map(ask), part.map(ask)),
            ([start, 4 * GRANULE as u64], [mapped, GRANULE as u64])
        );
        assert_eq!(3_u64, get!(out => cuMemGetAccess(out, &device(), mapped)));
        let access = CUmemAccessDesc { location: device(), flags: CU_MEM_ACCESS_FLAGS_PROT_READ };
        ok!(cuMemSetAccess(mapped, GRANULE, &access, 1));
        fails!(cuMemsetD8Async(mapped, 1, 8, null_mut()), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemcpyAsync(mapped, plain.0, 4, null_mut()), CUDA_ERROR_INVALID_VALUE);
        for elsewhere in [start, plain.0] {
            fails!(cuMemRetainAllocationHandle(&mut 0, elsewhere as _), CUDA_ERROR_INVALID_VALUE);
        }
        assert_eq!(allocation, get!(out => cuMemRetainAllocationHandle(out, (mapped + 8) as _)));
        ok!(cuMemUnmap(mapped, GRANULE));
        ok!(cuMemRelease(allocation));
        ok!(cuMemAddressFree(start, 4 * GRANULE));
    });
}

#[test]
#[cfg(unix)]
fn imported_allocation_has_the_exporters_bytes() {
    with_driver(|_| {
        let export = |allocation| {
            exported(|out| status!(cuMemExportToShareableHandle(out, allocation, DESCRIPTOR, 0)))
        };
        let (private, shared) = (create(CU_MEM_HANDLE_TYPE_NONE), create(DESCRIPTOR));
        assert_eq!(export(private).unwrap_err(), CUDA_ERROR_INVALID_VALUE);
        ok!(cuMemRelease(private));
        let descriptor = export(shared).unwrap();
        let imported = get!(out => cuMemImportFromShareableHandle(out, descriptor.as_raw_fd() as _, DESCRIPTOR));
        drop(descriptor);
        let found: CUmemAllocationProp =
            get!(out => cuMemGetAllocationPropertiesFromHandle(out, imported));
        assert_eq!(found.location.type_, CU_MEM_LOCATION_TYPE_DEVICE);

        let first: u64 = get!(out => cuMemAddressReserve(out, 2 * GRANULE, 0, 0, 0));
        let second = first + GRANULE as u64;
        map(first, shared);
        map(second, imported);
        ok!(cuMemsetD32(second - 4, 1, 1));
        ok!(cuMemsetD32(second, 2, 1));
        assert_eq!((read(first), read(second - 4)), ([2], [1, 2]));
        [first, second].into_iter().for_each(|address| ok!(cuMemUnmap(address, GRANULE)));
        ok!(cuMemAddressFree(first, 2 * GRANULE));
    });
}

#[test]
#[cfg(unix)]
fn imported_pool_gives_the_exporters_allocations_and_no_others() {
    with_driver(|Raw { stream, .. }| {
        let (kind, location) = (CU_MEM_ALLOCATION_TYPE_PINNED, device());
        let properties = CUmemPoolProps {
            allocType: kind,
            handleTypes: DESCRIPTOR,
            location,
            ..Default::default()
        };
        let pool = get!(out => cuMemPoolCreate(out, &properties));
        let descriptor =
            exported(|out| status!(cuMemPoolExportToShareableHandle(out, pool, DESCRIPTOR, 0)))
                .unwrap();
        let imported = get!(out => cuMemPoolImportFromShareableHandle(out, descriptor.as_raw_fd() as _, DESCRIPTOR, 0));
        fails!(cuMemAllocFromPoolAsync(&mut 0, 8, imported, stream), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemPoolTrimTo(imported, 0), CUDA_ERROR_INVALID_VALUE);
        let import =
            |raw: i32| status!(cuMemImportFromShareableHandle(&mut 0, raw as _, DESCRIPTOR));
        assert_eq!(
            [descriptor.as_raw_fd(), 999].map(import),
            [CUDA_ERROR_NOT_SUPPORTED, CUDA_ERROR_UNKNOWN]
        );

        let own = Words(get!(out => cuMemAllocFromPoolAsync(out, 8, pool, stream)));
        ok!(cuMemsetD32Async(own.0, 1, 2, stream));
        ok!(cuStreamSynchronize(stream));
        let mut data = get!(out => cuMemPoolExportPointer(out, own.0));
        let other = Words(get!(out => cuMemPoolImportPointer(out, imported, &mut data)));
        assert_eq!(other.0, get!(out => cuMemPoolImportPointer(out, imported, &mut data)));
        fails!(cuMemPoolExportPointer(&mut data, own.0 + 4), CUDA_ERROR_INVALID_VALUE);
        ok!(cuMemsetD32Async(other.0, 2, 1, stream));
        assert_eq!([own.0, other.0].map(read), [[2, 1]; 2]);
        drop((other, own));
        [imported, pool].into_iter().for_each(|pool| ok!(cuMemPoolDestroy(pool)));
    });
}
