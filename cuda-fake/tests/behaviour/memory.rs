use std::ffi::c_void;

use crate::fixture::*;

#[test]
fn the_host_crashes_on_device_memory() {
    let ended = cuda_fake::Test::new().output(|| {
        let _gpu = Gpu::open();
        let (device, pinned) = (allocate(4), number());
        eprintln!("pinned memory holds {}", peek(pinned));
        peek(device);
    });
    let Some((status, output)) = ended else { return };
    assert!(output.contains("pinned memory holds 0"), "{output}");
    #[cfg(unix)]
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGSEGV));
    #[cfg(windows)]
    assert_eq!(status.code(), Some(0xc000_0005_u32.cast_signed()));
}

#[test]
fn directional_copies_refuse_wrong_addresses_and_write_nothing() {
    on_fake(|_| {
        let (device, other, mut host) = (allocate(4), allocate(4), 7_u64);
        let host_address = &raw mut host as u64;
        fails!(cuMemcpyHtoD(host_address, pointer(&0), 4), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemcpyHtoD(device, host_address as _, 5), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemcpyDtoH(other as _, device, 4), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemcpy(host_address, device + 4, 4), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemsetD32(device + 2, 0, 1), CUDA_ERROR_INVALID_VALUE);
        assert_eq!((host, download(device, 4)), (7, vec![0xcd; 4]));
        ok!(cuMemcpy(host_address, pointer(&9_u64) as u64, 8));
        assert_eq!(host, 9);
    });
}

#[test]
fn a_pageable_source_is_read_at_once_and_a_pinned_one_later() {
    racing(|_| {
        let (stream, device, pinned, mut pageable) = (stream(), allocate(2), number(), vec![1_u8]);
        ok!(cuMemcpyHtoDAsync(device, pageable.as_ptr().cast(), 1, stream));
        ok!(cuMemcpyHtoDAsync(device + 1, pinned as _, 1, stream));
        pageable[0] = 2;
        // SAFETY: it is live pinned memory.
        unsafe { (pinned as *mut u8).write(2) };
        assert_eq!(download(device, 2), [1, 2]);
    });
}

#[test]
fn pitched_fills_and_copies_touch_only_their_rows() {
    on_fake(|_| {
        let (stream, device) = (stream(), allocate(12));
        ok!(cuMemsetD8Async(device, 0, 12, stream));
        ok!(cuMemsetD2D16Async(device, 6, 0x0201, 2, 2, stream));
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_HOST,
            srcHost: [7_u8, 0, 8].as_ptr().cast(),
            srcPitch: 2,
            dstMemoryType: CU_MEMORYTYPE_DEVICE,
            dstDevice: device,
            dstXInBytes: 5,
            dstPitch: 6,
            WidthInBytes: 1,
            Height: 2,
            ..Default::default()
        };
        ok!(cuMemcpy2DAsync(&copy, stream));
        assert_eq!(download(device, 12), [1, 2, 1, 2, 0, 7, 1, 2, 1, 2, 0, 8]);
    });
}

#[test]
fn pointer_attributes_tell_the_kinds_apart() {
    on_fake(|gpu| {
        let query = |address| {
            let (mut kind, mut device, mut managed, mut context) = (9_u32, 9_i32, 9_u32, 9_usize);
            let mut names = [
                CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                CU_POINTER_ATTRIBUTE_IS_MANAGED,
                CU_POINTER_ATTRIBUTE_CONTEXT,
            ];
            let mut data: [*mut c_void; 4] = [
                &raw mut kind as _,
                &raw mut device as _,
                &raw mut managed as _,
                &raw mut context as _,
            ];
            ok!(cuPointerGetAttributes(4, names.as_mut_ptr(), data.as_mut_ptr(), address));
            (kind, device, managed, context)
        };
        let (context, device, mut heap) = (gpu.context as usize, allocate(4096), vec![0_u8; 64]);
        assert_eq!(query(device + 4095), (2, 0, 0, context));
        assert_eq!(query(get!(out => cuMemAllocAsync(out, 4, stream()))), (2, 0, 0, 0));
        assert_eq!(query(get!(out => cuMemAllocManaged(out, 4, 1))), (2, 0, 1, context));
        assert_eq!(query(number()), (1, 0, 0, context));
        for unknown in [0, device + 4096, heap.as_ptr() as u64] {
            assert_eq!(query(unknown), (0, -2, 0, 0));
        }
        let heap = heap.as_mut_ptr().cast();
        ok!(cuMemHostRegister(heap, 64, CU_MEMHOSTREGISTER_READ_ONLY));
        fails!(cuMemHostRegister(heap, 64, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
        fails!(cuMemcpy(heap as u64, device, 4), CUDA_ERROR_INVALID_VALUE);
        assert_eq!(query(heap as u64), (1, 0, 0, context));
        ok!(cuMemHostUnregister(heap));
    });
}

#[test]
fn a_device_has_only_the_memory_and_features_that_it_was_given() {
    let small = |config: &mut Config| {
        let device = &mut config.devices[0];
        (device.memory, device.pools, device.managed_memory) = (1000, false, false);
    };
    configured(small, |_| {
        let first = allocate(600);
        assert_eq!(get!(out => cuMemGetInfo(out, &mut 0)), 400_usize);
        fails!(cuMemAlloc(&mut 0, 401), CUDA_ERROR_OUT_OF_MEMORY);
        ok!(cuMemFree(first));
        allocate(1000);
        fails!(cuMemAllocAsync(&mut 0, 4, stream()), CUDA_ERROR_NOT_SUPPORTED);
        fails!(cuMemAllocManaged(&mut 0, 4, 1), CUDA_ERROR_NOT_SUPPORTED);
    });
}

#[test]
fn a_pool_keeps_memory_up_to_its_threshold_and_frees_in_stream_order() {
    on_fake(|gpu| {
        let (stream, pool) = (stream(), get!(out => cuDeviceGetDefaultMemPool(out, 0)));
        let reserved = || {
            let mut bytes = 0_u64;
            let name = CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT;
            ok!(cuMemPoolGetAttribute(pool, name, (&raw mut bytes).cast()));
            bytes
        };
        let after_use = || {
            let address = get!(out => cuMemAllocAsync(out, 4, stream));
            gpu.append(stream, address, 1);
            ok!(cuMemFreeAsync(address, stream));
            ok!(cuStreamSynchronize(stream));
            reserved()
        };
        assert_eq!(after_use(), 0);
        ok!(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, pointer(&u64::MAX)));
        assert_eq!(after_use(), 32 << 20);
        ok!(cuMemPoolTrimTo(pool, 0));
        assert_eq!(reserved(), 0);
    });
}

#[test]
fn advice_and_prefetches_can_be_read_back() {
    on_fake(|_| {
        let address = get!(out => cuMemAllocManaged(out, 4, 1));
        let read = |name| -> i32 {
            let mut value = 9;
            ok!(cuMemRangeGetAttribute((&raw mut value).cast(), 4, name, address, 4));
            value
        };
        assert_eq!(read(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION), CU_DEVICE_INVALID);
        ok!(cuMemAdvise_v1(address, 4, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_DEVICE_CPU));
        ok!(cuMemPrefetchAsync(address, 4, device_location(0), 0, stream()));
        assert_eq!(read(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION), CU_DEVICE_CPU);
        assert_eq!(read(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION), 0);
    });
}

#[test]
fn a_kernel_reaches_another_device_only_with_peer_access() {
    configured(
        |config| config.devices.push(DeviceConfig::default()),
        |gpu| {
            let other = get!(out => cuDevicePrimaryCtxRetain(out, 1));
            ok!(cuCtxPushCurrent(other));
            let theirs = allocate(4);
            ok!(cuCtxPopCurrent(null_mut()));
            ok!(cuCtxEnablePeerAccess(other, 0));
            ok!(cuMemcpyPeer(theirs, other, number(), gpu.context, 4));
            gpu.append(null_mut(), theirs, 5);
            assert_eq!(download(theirs, 4), [5, 0, 0, 0]);
            ok!(cuCtxDisablePeerAccess(other));
            gpu.append(null_mut(), theirs, 5);
            fails!(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
        },
    );
}

#[test]
fn two_mappings_of_one_allocation_share_its_bytes() {
    on_fake(|_| {
        let (location, type_) = (device_location(0), CU_MEM_ALLOCATION_TYPE_PINNED);
        let options = CUmemAllocationProp { type_, location, ..Default::default() };
        let minimum = CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let size: usize = get!(out => cuMemGetAllocationGranularity(out, &options, minimum));
        let before = cuda_fake::leaks();
        let start: u64 = get!(out => cuMemAddressReserve(out, 2 * size, 0, 0, 0));
        let (middle, handle) =
            (start + size as u64, get!(out => cuMemCreate(out, size, &options, 0)));
        ok!(cuMemMap(start, size, 0, handle, 0));
        ok!(cuMemMap(middle, size, 0, handle, 0));
        ok!(cuMemRelease(handle));
        fails!(cuMemcpyDtoD(start, middle, 1), CUDA_ERROR_INVALID_VALUE);
        let access = CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
        ok!(cuMemSetAccess(start, 2 * size, &access, 1));
        ok!(cuMemsetD8(middle - 1, 7, 2));
        assert_eq!(download(start, 2), [7, 0]);
        ok!(cuMemUnmap(start, 2 * size));
        ok!(cuMemAddressFree(start, 2 * size));
        assert_eq!(cuda_fake::leaks(), before);
    });
}

#[test]
fn another_process_shares_exported_memory() {
    let Some(role) = role() else { return assert_passed(&rerun("exporter")) };
    let gpu = Gpu::start(|_| {});
    if role == "exporter" {
        let device = allocate(4);
        ok!(cuMemsetD32(device, 0, 1));
        gpu.append(null_mut(), device, 1);
        ok!(cuCtxSynchronize());
        let handle: CUipcMemHandle = get!(out => cuIpcGetMemHandle(out, device));
        fails!(cuIpcOpenMemHandle(&mut 0, handle, 1), CUDA_ERROR_INVALID_CONTEXT);
        assert_passed(&rerun(&handle.reserved.map(|byte| byte.to_string()).join(" ")));
        assert_eq!(download(device, 4), [12, 0, 0, 0]);
    } else {
        let bytes: Vec<_> = role.split(' ').map(|byte| byte.parse().unwrap()).collect();
        let handle = CUipcMemHandle { reserved: bytes.try_into().unwrap() };
        let device = get!(out => cuIpcOpenMemHandle(out, handle, 1));
        gpu.append(null_mut(), device, 2);
        ok!(cuIpcCloseMemHandle(device));
    }
}

#[test]
fn a_device_can_lack_sharing_virtual_memory_and_wide_values() {
    let lacking = |config: &mut Config| {
        let device = &mut config.devices[0];
        (device.sharing, device.virtual_memory, device.wide_stream_values) = (false, false, false);
    };
    configured(lacking, |_| {
        for attribute in [
            CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
            CU_DEVICE_ATTRIBUTE_MEMPOOL_SUPPORTED_HANDLE_TYPES,
            CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS,
        ] {
            assert_eq!(0, get!(out => cuDeviceGetAttribute(out, attribute, 0)), "{attribute:?}");
        }
        let (kind, location) = (CU_MEM_ALLOCATION_TYPE_PINNED, device_location(0));
        let memory = CUmemAllocationProp { type_: kind, location, ..Default::default() };
        fails!(cuMemCreate(&mut 0, 2 << 20, &memory, 0), CUDA_ERROR_NOT_SUPPORTED);
        let mut pool = CUmemPoolProps { allocType: kind, location, ..Default::default() };
        pool.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
        fails!(cuMemPoolCreate(&mut null_mut(), &pool), CUDA_ERROR_NOT_SUPPORTED);
        ok!(cuStreamWriteValue32(null_mut(), number(), 1, 0));
        fails!(cuStreamWriteValue64(null_mut(), number(), 1, 0), CUDA_ERROR_NOT_SUPPORTED);
    });
}
