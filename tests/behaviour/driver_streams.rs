//! The raw driver: limits, values in a stream's order, and attaching memory.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crate::driver_fixture::*;

#[test]
fn context_keeps_its_limits_and_cache_configuration() {
    with_driver(|raw| {
        assert_eq!(get!(out => cuCtxGetApiVersion(raw.context, out)), 3020_u32);
        let limit = |limit| -> usize { get!(out => cuCtxGetLimit(out, limit)) };
        for (which, default, asked, given) in [
            (CU_LIMIT_STACK_SIZE, 1024, 5000, 5008),
            (CU_LIMIT_MAX_L2_FETCH_GRANULARITY, 64, 33, 33),
            (CU_LIMIT_MALLOC_HEAP_SIZE, 8 << 20, 40 << 20, 40 << 20),
            (CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT, 2048, 5000, 5000),
        ] {
            assert_eq!(limit(which), default, "{which:?}");
            ok!(cuCtxSetLimit(which, asked));
            assert_eq!(limit(which), given, "{which:?}");
        }
        fails!(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, 1 << 40), CUDA_ERROR_INVALID_VALUE);
        fails!(
            cuCtxGetLimit(&mut 0, CU_LIMIT_DEV_RUNTIME_SYNC_DEPTH),
            CUDA_ERROR_UNSUPPORTED_LIMIT
        );

        fails!(cuCtxSetCacheConfig(CUfunc_cache_enum(4)), CUDA_ERROR_INVALID_VALUE);
        ok!(cuCtxSetCacheConfig(CU_FUNC_CACHE_PREFER_L1));
        assert_eq!(CU_FUNC_CACHE_PREFER_L1, get!(out => cuCtxGetCacheConfig(out)));
        ok!(cuFuncSetCacheConfig(raw.add, CU_FUNC_CACHE_PREFER_SHARED));
    });
}

#[test]
fn stream_waits_for_a_value_that_another_writes() {
    with_driver(|raw| {
        let other = new_stream();
        // Each value starts as one that does not end the wait.
        for (condition, before, awaited, written) in [
            (CU_STREAM_WAIT_VALUE_EQ, 6, 5, 5),
            (CU_STREAM_WAIT_VALUE_GEQ, u32::MAX - 1, u32::MAX, 1),
            (CU_STREAM_WAIT_VALUE_AND, 1, 6, 3),
            (CU_STREAM_WAIT_VALUE_NOR, 2, !2, 1),
        ] {
            let words = Words::of(&[before, 0]);
            ok!(cuStreamWaitValue32(raw.stream, words.0, awaited, condition.0));
            ok!(cuStreamWriteValue32(raw.stream, words.0 + 4, 9, 0));
            (0..20).for_each(|_| fails!(cuStreamQuery(raw.stream), CUDA_ERROR_NOT_READY));
            ok!(cuStreamWriteValue32(other, words.0, written, 0));
            ok!(cuStreamSynchronize(raw.stream));
            assert_eq!(read(words.0), [written, 9], "{condition:?}");
        }
        ok!(cuStreamDestroy(other));
    });
}

#[test]
fn host_and_stream_signal_each_other_with_no_call() {
    with_driver(|raw| {
        let host = get!(out => cuMemHostAlloc(out, 8, CU_MEMHOSTALLOC_DEVICEMAP));
        // SAFETY: the memory is aligned, and lives until the end.
        let [go, done] = unsafe { &*host.cast::<[AtomicU32; 2]>() };
        [go, done].iter().for_each(|flag| flag.store(0, Ordering::SeqCst));
        ok!(cuStreamWaitValue32(raw.stream, host as u64, 1, CU_STREAM_WAIT_VALUE_EQ.0));
        ok!(cuStreamWriteValue32(raw.stream, host as u64 + 4, 7, 0));
        std::thread::sleep(Duration::from_millis(5));
        assert_eq!(done.load(Ordering::SeqCst), 0);
        go.store(1, Ordering::SeqCst);
        while done.load(Ordering::SeqCst) != 7 {
            std::thread::yield_now();
        }
        ok!(cuMemFreeHost(host));
    });
}

#[test]
fn values_are_checked_and_can_be_captured() {
    with_driver(|Raw { stream, .. }| {
        let words = Words::of(&[0; 4]);
        fails!(cuStreamWriteValue32(stream, words.0 + 2, 1, 0), CUDA_ERROR_INVALID_VALUE);
        fails!(cuStreamWriteValue64(stream, words.0 + 4, 1, 0), CUDA_ERROR_INVALID_VALUE);
        fails!(cuStreamWriteValue32(stream, 0, 1, 0), CUDA_ERROR_INVALID_VALUE);
        fails!(cuStreamWaitValue32(stream, words.0, 0, 4), CUDA_ERROR_INVALID_VALUE);
        let pooled = get!(out => cuMemAllocAsync(out, 4, stream));
        fails!(cuStreamWriteValue32(stream, pooled, 1, 0), CUDA_ERROR_INVALID_VALUE);
        ok!(cuMemFreeAsync(pooled, stream));
        let graph = Nodes::capture(stream, || {
            ok!(cuStreamWriteValue64(stream, words.0, 2 << 32 | 1, 0));
            ok!(cuStreamWaitValue64(stream, words.0, 1 << 33, CU_STREAM_WAIT_VALUE_GEQ.0));
        });
        assert_eq!(
            (graph.types(), read(words.0)),
            (vec![CU_GRAPH_NODE_TYPE_BATCH_MEM_OP; 2], [0; 3])
        );
        graph.instantiate().run(stream);
        assert_eq!(read(words.0), [1, 2, 0]);
    });
}

#[test]
fn only_a_whole_managed_allocation_is_attached() {
    with_driver(|Raw { stream, .. }| {
        let (single, global) = (CU_MEM_ATTACH_SINGLE.0, CU_MEM_ATTACH_GLOBAL.0);
        let (managed, plain) =
            (Words(get!(out => cuMemAllocManaged(out, 8192, global))), Words::of(&[0]));
        ok!(cuStreamAttachMemAsync(stream, managed.0, 0, single));
        ok!(cuStreamAttachMemAsync(stream, managed.0, 8192, global));
        for (stream, address, size, flags) in [
            (stream, managed.0, 4096, global),
            (stream, managed.0, 0, 3),
            (stream, plain.0, 0, global),
            (null_mut(), managed.0, 0, single),
        ] {
            fails!(cuStreamAttachMemAsync(stream, address, size, flags), CUDA_ERROR_INVALID_VALUE);
        }
    });
}
