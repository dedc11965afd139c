use MisuseKind::*;

use crate::fixture::*;

#[test]
fn stale_memory_and_handles_are_reported_by_name() {
    on_fake(|gpu| {
        let (stream, device) = (stream(), allocate(4));
        ok!(cuStreamDestroy(stream));
        ok!(cuMemFree(device));
        fails!(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
        fails!(cuStreamDestroy(stream), CUDA_ERROR_INVALID_HANDLE);
        fails!(cuStreamQuery(event().cast()), CUDA_ERROR_INVALID_HANDLE);
        fails!(cuMemsetD8(device, 0, 1), CUDA_ERROR_INVALID_VALUE);
        fails!(cuMemFree(device), CUDA_ERROR_INVALID_VALUE);
        gpu.append(null_mut(), device, 1);
        fails!(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
        let expected =
            [UseAfterFree, DoubleFree, InvalidHandle, UseAfterFree, DoubleFree, UseAfterFree];
        assert_eq!(misuse_kinds(), expected);
        let text = format!("device memory {device:#x} of 4 bytes was already freed");
        let last = cuda_fake::misuses()[5].to_string();
        assert_eq!(last, format!("use after free in kernel \"append\": {text}"));
    });
}

#[test]
fn a_reset_destroys_all_but_pool_memory_and_addresses_come_back() {
    on_fake(|gpu| {
        let (stream, first, second) = (stream(), allocate(64), allocate(64));
        let pooled = get!(out => cuMemAllocAsync(out, 4, stream));
        let id: u64 = get!(out => cuCtxGetId(gpu.context, out));
        ok!(cuMemsetD32Async(pooled, 3, 1, stream));
        ok!(cuDevicePrimaryCtxReset(0));
        fails!(cuCtxGetId(gpu.context, &mut 0), CUDA_ERROR_CONTEXT_IS_DESTROYED);
        assert_eq!(cuda_fake::primary_retain_count(0), 1);
        assert_eq!(gpu.context, get!(out => cuDevicePrimaryCtxRetain(out, 0)));
        assert_ne!(id, get!(out => cuCtxGetId(gpu.context, out)));
        fails!(cuStreamQuery(stream), CUDA_ERROR_INVALID_HANDLE);
        fails!(cuMemFree(first), CUDA_ERROR_INVALID_VALUE);
        assert_eq!(misuse_kinds(), [FromBeforeReset; 2]);
        assert_eq!((allocate(64), allocate(64)), (first, second));
        assert_eq!(download(pooled, 4), [3, 0, 0, 0]);
    });
}

#[test]
fn created_streams_need_no_current_context_and_default_ones_do() {
    on_fake(|gpu| {
        let (stream, number) = (stream(), number());
        ok!(cuCtxPopCurrent(null_mut()));
        gpu.append(stream, number, 1);
        assert_eq!(gpu.try_append(null_mut(), number, 2), CUDA_ERROR_INVALID_CONTEXT);
        fails!(cuMemAlloc(&mut 0, 4), CUDA_ERROR_INVALID_CONTEXT);
        let foreign = get!(out => cuCtxCreate_v2(out, 0, 0));
        gpu.append(stream, number, 3);
        assert_eq!(gpu.try_append(CU_STREAM_PER_THREAD, number, 4), CUDA_ERROR_INVALID_HANDLE);
        ok!(cuCtxDestroy(foreign));
        ok!(cuStreamSynchronize(stream));
        assert_eq!(peek(number), 13);
    });
}

#[test]
fn leaks_are_listed_even_after_their_context_is_released() {
    on_fake(|gpu| {
        let kinds = || cuda_fake::leaks().iter().map(|leak| leak.kind).collect::<Vec<_>>();
        ok!(cuModuleUnload(gpu.module));
        allocate(4);
        assert_eq!(kinds(), ["primary context", "device memory"]);
        ok!(cuDevicePrimaryCtxRelease(0));
        assert_eq!(kinds(), ["device memory"]);
        fails!(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_INVALID_CONTEXT);
    });
}

#[test]
fn a_leak_at_exit_fails_the_run_only_when_asked_to() {
    let Some(role) = role() else {
        let (failed, reported) = (rerun("asked"), rerun("default"));
        assert_eq!((failed.status.code(), reported.status.code()), (Some(42), Some(0)));
        return assert!(stderr(&reported).contains("cuda-fake: leaked module"));
    };
    Gpu::start(|config| config.exit_code = (role == "asked").then_some(42));
}

#[test]
#[cfg(unix)]
fn a_child_forked_beside_a_busy_thread_is_refused_and_does_not_hang() {
    on_fake(|_| {
        std::thread::spawn(|| {
            while status!(cuDeviceGetCount(&mut 0)) == CUDA_SUCCESS {
                std::thread::yield_now();
            }
        });
        for _ in 0..50 {
            assert_eq!(forked(|| status!(cuInit(0)) == CUDA_ERROR_NOT_INITIALIZED), 0);
        }
    });
}

#[test]
#[cfg(unix)]
fn a_child_forked_before_initialisation_can_initialise() {
    if role().is_none() {
        return assert_passed(&rerun("test"));
    }
    cuda_fake::install(Config::default()).unwrap();
    ok!(cuDriverGetVersion(&mut 0));
    fails!(cuDeviceGetCount(&mut 0), CUDA_ERROR_NOT_INITIALIZED);
    assert_eq!(forked(|| status!(cuInit(0)) == CUDA_SUCCESS), 0);
}

#[test]
#[cfg(unix)]
fn a_thread_that_ends_with_work_on_its_own_stream_hangs_once_pools_are_in_use() {
    on_fake(|gpu| {
        let (context, number) = (gpu.context as usize, number());
        let on_thread = |allocates: bool, works: bool, waits: bool| {
            let thread = std::thread::spawn(move || {
                ok!(cuCtxSetCurrent(context as CUcontext));
                if allocates {
                    let address = get!(out => cuMemAllocAsync(out, 4, CU_STREAM_PER_THREAD));
                    ok!(cuMemFreeAsync(address, CU_STREAM_PER_THREAD));
                }
                if works {
                    ok!(cuMemsetD32Async(number, 1, 1, CU_STREAM_PER_THREAD));
                }
                if waits {
                    ok!(cuStreamSynchronize(CU_STREAM_PER_THREAD));
                }
            });
            thread.join().unwrap();
            misuse_kinds()
        };
        assert_eq!(on_thread(false, true, false), []);
        assert_eq!(on_thread(true, false, false), []);
        assert_eq!(on_thread(true, true, true), []);
        assert_eq!(on_thread(false, true, false), [MisuseKind::Hang]);
    });
}
