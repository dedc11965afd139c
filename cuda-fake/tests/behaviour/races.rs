//! Races that the random programs don't make, and the words of reports.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Sender, channel};

use crate::fixture::*;
use crate::graph_fixture::*;
use crate::race_fixture::How::*;
use crate::race_fixture::*;

/// Runs `test` with two streams under several seeds. A report that it does not take fails it.
#[track_caller]
fn on_streams(test: impl FnOnce(Toucher, CUstream, CUstream)) {
    configured_streams(|_| {}, test);
}

#[track_caller]
fn configured_streams(change: fn(&mut Config), test: impl FnOnce(Toucher, CUstream, CUstream)) {
    let on = Test::new().configure(|config| config.report_races = true).configure(change);
    on.seeds(0..8).allow_leaks().run(|| {
        Gpu::open();
        test(Toucher::load(), stream(), stream());
        let _ = status!(cuCtxSynchronize());
    });
}

/// The races so far, once all work has run.
fn races() -> Vec<String> {
    let _ = status!(cuCtxSynchronize());
    let misuses = cuda_fake::take_misuses().into_iter();
    misuses.filter(|it| it.kind == MisuseKind::Race).map(|it| it.to_string()).collect()
}

#[track_caller]
fn assert_one_race(parts: &[&str]) {
    let races = races();
    let has_all = |race: &String| parts.iter().all(|part| race.contains(part));
    assert!(races.len() == 1 && has_all(&races[0]), "{parts:?} are not in one race: {races:#?}");
}

fn buffer(size: usize) -> Range<u64> {
    let start = allocate(size);
    start..start + size as u64
}

fn pinned(size: usize) -> *mut c_void {
    get!(out => cuMemHostAlloc(out, size, 0))
}

fn pooled(stream: CUstream) -> Range<u64> {
    let start = get!(out => cuMemAllocAsync(out, 64, stream));
    start..start + 64
}

fn change(memory: *mut c_void, offset: usize) {
    // SAFETY: the tests pass live host memory.
    unsafe { *memory.cast::<u8>().add(offset) ^= 1 };
}

unsafe extern "C" fn change_first(memory: *mut c_void) {
    change(memory, 0);
}

#[test]
fn a_report_names_both_operations_the_range_and_the_wait_and_is_made_once() {
    on_streams(|touch, a, b| {
        let Range { start, .. } = buffer(100);
        for _ in 0..50 {
            touch.on(a, Read, start + 10..start + 30);
            ok!(cuMemsetD8Async(start + 20, 0, 40, b));
            ok!(cuCtxSynchronize());
        }
        let expected = format!(
            "race in cuMemsetD8Async: nothing orders two uses of bytes 20..30 of device memory \
             {start:#x} (100 bytes)\n  \
             first:  read by kernel \"touch\" (call 12) on stream {a:p}\n  \
             second: written by cuMemsetD8Async (call 13) on stream {b:p}\n  \
             cure:   call cuEventRecord on stream {a:p} after the first, and cuStreamWaitEvent on \
             stream {b:p} before the second"
        );
        assert_eq!(races(), [expected]);
    });
}

#[test]
fn nothing_is_reported_unless_it_is_asked_for() {
    configured_streams(
        |config| config.report_races = Config::default().report_races,
        |touch, a, b| {
            let bytes = buffer(4);
            [a, b].into_iter().for_each(|stream| touch.on(stream, Write, bytes.clone()));
        },
    );
}

#[test]
fn a_query_that_is_not_ready_orders_nothing() {
    on_streams(|touch, a, b| {
        let (bytes, pause) = (buffer(4), cuda_fake::pause());
        touch.on(a, Write, bytes.clone());
        fails!(cuStreamQuery(a), CUDA_ERROR_NOT_READY);
        drop(pause);
        touch.on(b, Read, bytes);
        assert_one_race(&["first:  written", "second: read"]);
    });
}

#[test]
fn rust_kernels_read_write_and_update_atomically() {
    on_streams(|_, a, b| {
        let (count, append) = (allocate(4), function(load(PTX).unwrap(), c"append"));
        cuda_fake::register_kernel("append", |launch| {
            launch.atomic(launch.arg(0), |old: u32| old + launch.arg::<u32>(1));
        });
        let add = function(load(PTX).unwrap(), c"append");
        let both = |kernel| {
            let mut args = [pointer(&count), pointer(&3_u32)];
            [a, b].map(|stream| assert_eq!(launch(kernel, stream, &mut args), CUDA_SUCCESS))
        };
        ok!(cuMemsetD32(count, 0, 1));
        ok!(cuCtxSynchronize());
        both(add);
        assert_eq!((download(count, 4), races()), (6_u32.to_ne_bytes().into(), vec![]));
        cuda_fake::register_kernel("append", |launch| {
            launch.write(launch.arg(0), &launch.read::<u32>(launch.arg(0), 1));
        });
        both(append);
        assert_one_race(&["kernel \"append\"", "written"]);
    });
}

#[test]
fn a_kernel_that_does_not_say_what_it_does_is_blamed_only_for_what_is_sure() {
    on_streams(|touch, a, b| {
        let pairs = [
            (SilentRead, SilentRead, false),
            (SilentRead, Read, false),
            (SilentRead, Atomic, false),
            (SilentFirst, SilentLast, false),
            (SilentFirst, SilentRead, false),
            (SilentRead, Write, true),
            (SilentLast, SilentLast, true),
            (SilentLast, Read, true),
        ];
        for (first, second, is_race) in pairs {
            let bytes = buffer(100_000);
            touch.on(a, first, bytes.clone());
            touch.on(b, second, bytes);
            assert_eq!(races().len(), is_race.into(), "{first:?} and {second:?}");
        }
        // It may use only the first half of what it asks for.
        let bytes = buffer(64);
        touch.on(a, SilentFirst, bytes.clone());
        ok!(cuMemsetD8Async(bytes.start + 32, 0, 32, b));
    });
}

#[test]
fn a_free_that_does_not_wait_races_with_a_use() {
    on_streams(|touch, a, _| {
        let bytes = pooled(a);
        touch.on(a, SilentRead, bytes.clone());
        ok!(cuMemFree(bytes.start));
        assert_one_race(&["freed by cuMemFree (call 13) on the host", "call cuStreamSynchronize"]);
    });
    on_streams(|touch, a, b| {
        let bytes = pooled(a);
        ok!(cuStreamSynchronize(a));
        touch.on(a, Read, bytes.clone());
        ok!(cuMemFreeAsync(bytes.start, b));
        ok!(cuStreamSynchronize(b));
        // This may be given the same address.
        pooled(a);
        assert_one_race(&["first:  read by kernel", "second: freed by cuMemFreeAsync"]);
    });
}

#[test]
fn a_late_use_is_blamed_on_its_own_free_though_the_address_has_been_reused() {
    on_streams(|touch, a, b| {
        let bytes = pooled(b);
        ok!(cuCtxSynchronize());
        touch.on(a, Read, bytes.start + 32..bytes.end);
        // The seed chooses which wait runs the kernel, if any. A late one faults.
        for size in [8, 4] {
            ok!(cuMemFreeAsync(bytes.start, b));
            if status!(cuStreamSynchronize(b)) != CUDA_SUCCESS {
                break;
            }
            assert_eq!(get!(out => cuMemAllocAsync(out, size, b)), bytes.start);
        }
        assert_one_race(&["bytes 32..64 of pool memory", "(64 bytes)", "freed by cuMemFreeAsync"]);
    });
}

#[test]
fn a_free_that_waits_orders_all_before_it() {
    on_streams(|touch, a, b| {
        let (freed, kept) = (buffer(4), buffer(4));
        touch.on(a, Write, freed.clone());
        touch.on(a, Write, kept.clone());
        ok!(cuMemFree(freed.start));
        touch.on(b, Write, kept);
        ok!(cuMemFree(pooled(a).start));
    });
}

#[test]
fn an_unmap_races_with_a_use_that_crosses_into_its_mapping() {
    on_streams(|touch, a, _| {
        const GRANULE: usize = 2 << 20;
        let (location, type_) = (device_location(0), CU_MEM_ALLOCATION_TYPE_PINNED);
        let start = get!(out => cuMemAddressReserve(out, 2 * GRANULE, 0, 0, 0));
        let middle = start + GRANULE as u64;
        for address in [start, middle] {
            let options = CUmemAllocationProp { type_, location, ..Default::default() };
            let physical = get!(out => cuMemCreate(out, GRANULE, &options, 0));
            ok!(cuMemMap(address, GRANULE, 0, physical, 0));
        }
        let access = CUmemAccessDesc { location, flags: CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
        ok!(cuMemSetAccess(start, 2 * GRANULE, &access, 1));
        touch.on(a, Read, middle - 4..middle + 4);
        ok!(cuMemUnmap(middle, GRANULE));
        assert_one_race(&["bytes 0..4 of mapped memory", "freed by cuMemUnmap"]);
    });
}

#[test]
fn a_replay_that_allocates_again_races_with_a_use_of_the_last_one() {
    on_streams(|touch, a, b| {
        let mut bytes = 0..0;
        let graph = capture(a, || bytes = pooled(a)).unwrap();
        let flags = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH.0.into();
        let exec = get!(out => cuGraphInstantiate(out, graph, flags));
        run(exec, a);
        touch.on(b, Read, bytes);
        ok!(cuGraphLaunch(exec, a));
        assert_one_race(&["graph memory", "second: allocated by the allocation at graph node 0"]);
    });
}

#[test]
fn branches_of_a_graph_race_though_a_host_node_lies_between_them() {
    on_streams(|touch, a, _| {
        let (graph, bytes) = (empty_graph(), buffer(4));
        touch.node(graph, &[], Write, bytes.clone());
        let host = CUDA_HOST_NODE_PARAMS { fn_: Some(change_first), userData: pinned(1) };
        let host = get!(out => cuGraphAddHostNode(out, graph, null_mut(), 0, &host));
        touch.node(graph, &[host], Read, bytes);
        run(instantiate(graph), a);
        assert_one_race(&["graph node 0", "graph node 2", "second node depend on the first"]);
    });
}

#[test]
fn a_user_objects_destructor_tells_the_host_that_the_launch_has_ended() {
    unsafe extern "C" fn tell(sender: *mut c_void) {
        // SAFETY: it is the box that was passed with this function.
        unsafe { Box::from_raw(sender.cast::<Sender<()>>()) }.send(()).unwrap();
    }
    on_streams(|touch, a, b| {
        let (graph, bytes, (sender, receiver)) = (empty_graph(), buffer(4), channel::<()>());
        touch.node(graph, &[], Write, bytes.clone());
        let sender = Box::into_raw(Box::new(sender)).cast();
        let object = get!(out => cuUserObjectCreate(out, sender, Some(tell), 1, 1));
        ok!(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE.0));
        let exec = instantiate(graph);
        ok!(cuGraphLaunch(exec, a));
        ok!(cuGraphDestroy(graph));
        ok!(cuGraphExecDestroy(exec));
        receiver.recv().unwrap();
        touch.on(b, Write, bytes);
    });
}

#[test]
fn a_wait_for_a_value_follows_whatever_wrote_it() {
    on_streams(|touch, a, b| {
        let (bytes, flag, on_host) = (buffer(4), allocate(4), number());
        ok!(cuStreamWaitValue32(b, flag, 7, CU_STREAM_WAIT_VALUE_EQ.0));
        touch.on(b, Write, bytes.clone());
        touch.on(a, Write, bytes.clone());
        ok!(cuMemsetD32Async(flag, 7, 1, a));
        ok!(cuStreamWaitValue32(a, on_host, 1, CU_STREAM_WAIT_VALUE_EQ.0));
        touch.on(a, Write, bytes);
        ok!(cuStreamSynchronize(b));
        change(on_host as _, 0);
    });
}

fn spin_until_set(flag: u64) {
    // SAFETY: the tests pass a live, aligned word of host memory.
    let flag = unsafe { AtomicU32::from_ptr(flag as *mut u32) };
    while flag.load(Ordering::Acquire) == 0 {
        std::thread::yield_now();
    }
}

#[test]
fn a_host_that_spins_on_memory_follows_the_write() {
    on_streams(|touch, a, b| {
        let (bytes, flag) = (buffer(4), number());
        touch.on(a, Write, bytes.clone());
        ok!(cuStreamWriteValue32(a, flag, 1, 0));
        spin_until_set(flag);
        touch.on(b, Write, bytes);
    });
    configured_streams(
        |config| config.run_when_idle = Some(std::time::Duration::from_millis(1)),
        |touch, a, b| {
            let (bytes, flag, source) = (buffer(4), number(), pinned(4));
            ok!(cuMemcpyHtoDAsync(bytes.start, source, 4, a));
            touch.on(a, SilentFirst, flag..flag + 1);
            spin_until_set(flag);
            change(source, 0);
            touch.on(b, Write, bytes);
        },
    );
}

/// Lets queued work run, in a way that orders nothing before the host.
fn run_unseen(other: CUstream) {
    for _ in 0..50 {
        ok!(cuEventRecord(event(), other));
        ok!(cuStreamSynchronize(other));
    }
}

#[test]
fn the_host_may_not_change_either_end_of_a_copy_until_it_has_waited() {
    on_streams(|_, a, b| {
        const SIZE: usize = 1 << 20;
        for (is_upload, has_run) in [(true, false), (true, true), (false, false), (false, true)] {
            let (device, host) = (allocate(SIZE), pinned(SIZE));
            let copy = || match is_upload {
                true => ok!(cuMemcpyHtoDAsync(device, host, SIZE, a)),
                false => ok!(cuMemcpyDtoHAsync(host, device, SIZE, a)),
            };
            copy();
            ok!(cuStreamSynchronize(a));
            change(host, 5);
            copy();
            assert_eq!(races(), [""; 0]);
            copy();
            if has_run {
                run_unseen(b);
            }
            change(host, 777_777);
            assert_one_race(&["the host changed bytes 777777..777778 of pinned memory"]);
        }
    });
}

#[test]
fn a_wait_for_one_stream_frees_only_its_own_copies_however_many_have_run() {
    on_streams(|_, a, b| {
        let [first, second] = [a, b].map(|stream| (stream, allocate(8), pinned(8)));
        for (stream, device, host) in [first, second].into_iter().cycle().take(1100) {
            ok!(cuMemcpyHtoDAsync(device, host, 8, stream));
        }
        ok!(cuStreamSynchronize(a));
        change(first.2, 1);
        change(second.2, 2);
        assert_one_race(&["the host changed bytes 2..3", &format!("{b:p}")]);
    });
}

#[test]
fn copies_past_the_budget_are_sampled_and_graphs_are_watched() {
    on_streams(|_, a, _| {
        const SIZE: usize = 33 << 20;
        let (device, host) = (allocate(SIZE), pinned(SIZE));
        let upload = capture(a, || ok!(cuMemcpyHtoDAsync(device, host, SIZE, a)));
        let exec = instantiate(upload.unwrap());
        run(exec, a);
        change(host, 0);
        ok!(cuGraphLaunch(exec, a));
        change(host, SIZE - 1);
        assert_one_race(&["the host changed", "read by the copy at graph node 0"]);
    });
}

#[test]
fn ordered_changes_to_a_copys_memory_are_no_race() {
    on_streams(|touch, a, _| {
        let (device, host, flag) = (allocate(64), pinned(64), number());
        let upload = || ok!(cuMemcpyHtoDAsync(device, host, 32, a));
        // The host writes beside the copy, and its stream writes before and after it.
        ok!(cuMemsetD8Async(host as u64, 1, 32, a));
        upload();
        change(host, 32);
        touch.on(a, SilentLast, host as u64..host as u64 + 32);
        ok!(cuLaunchHostFunc(a, Some(change_first), host));
        upload();
        ok!(cuLaunchHostFunc(a, Some(change_first), host));
        ok!(cuStreamSynchronize(a));
        // The host holds the copy back until it has filled the buffer.
        ok!(cuStreamWaitValue32(a, flag, 1, CU_STREAM_WAIT_VALUE_EQ.0));
        upload();
        change(host, 1);
        change(flag as _, 0);
        // Pageable memory is read before the call returns.
        let mut pageable = [0_u8; 32];
        ok!(cuMemcpyHtoDAsync(device, pageable.as_ptr().cast(), 32, a));
        change(pageable.as_mut_ptr().cast(), 0);
    });
}

#[test]
fn order_outlasts_destroyed_streams_and_events() {
    on_streams(|touch, a, b| {
        let (ordered, racy, early) = (buffer(4), buffer(8), event());
        ok!(cuEventRecord(early, a));
        touch.on(a, Write, racy.clone());
        let mut last = a;
        for _ in 0..500 {
            let (next, done) = (stream(), event());
            touch.on(last, Write, ordered.clone());
            ok!(cuEventRecord(done, last));
            ok!(cuStreamWaitEvent(next, done, 0));
            ok!(cuEventDestroy(done));
            ok!(cuStreamDestroy(std::mem::replace(&mut last, next)));
        }
        ok!(cuStreamWaitEvent(b, early, 0));
        touch.on(b, Read, racy.clone());
        touch.on(last, Read, racy);
        assert_one_race(&["(8 bytes)", &format!("{b:p}")]);
    });
}
