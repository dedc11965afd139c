use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use crate::fixture::*;

/// The numbers that many rounds of `submit` spell.
fn outcomes(mut submit: impl FnMut(u64)) -> Vec<u32> {
    let round = |_| {
        let number = number();
        submit(number);
        ok!(cuCtxSynchronize());
        peek(number)
    };
    (0..200).map(round).collect()
}

fn distinct(submit: impl FnMut(u64)) -> Vec<u32> {
    BTreeSet::from_iter(outcomes(submit)).into_iter().collect()
}

#[test]
fn only_real_dependencies_order_work() {
    racing(|gpu| {
        let (a, b, done) = (stream(), stream(), event());
        let blocking = get!(out => cuStreamCreate(out, 0));
        let pair = |first, second| {
            distinct(|number| {
                gpu.append(first, number, 1);
                gpu.append(second, number, 2);
            })
        };
        assert_eq!(pair(a, a), [12]);
        assert_eq!(pair(a, b), [12, 21]);
        assert_eq!(pair(null_mut(), a), [12, 21]);
        assert_eq!(pair(null_mut(), blocking), [12]);
        assert_eq!(pair(blocking, null_mut()), [12]);
        assert_eq!(pair(CU_STREAM_PER_THREAD, CU_STREAM_LEGACY), [12]);
        assert_eq!(pair(CU_STREAM_PER_THREAD, blocking), [12, 21]);
        let waited = distinct(|number| {
            gpu.append(a, number, 1);
            ok!(cuEventRecord(done, a));
            gpu.append(a, number, 3);
            ok!(cuStreamWaitEvent(b, done, 0));
            gpu.append(b, number, 2);
        });
        assert_eq!(waited, [123, 132]);
    });
}

#[test]
fn a_seed_reproduces_its_order() {
    let Some(seed) = role() else {
        let order = |seed| stderr(&rerun(seed)).lines().next().unwrap().to_owned();
        assert_eq!(order("7"), order("7"));
        return assert_ne!(order("7"), order("8"));
    };
    let gpu = Gpu::start(|config| config.seed = seed.parse().unwrap());
    let streams = [stream(), stream(), stream()];
    let race = |number| (1..).zip(streams).for_each(|(digit, on)| gpu.append(on, number, digit));
    eprintln!("{:?}", outcomes(race));
}

#[test]
fn synchronising_one_stream_may_leave_another_undone() {
    on_fake(|gpu| {
        let (a, b) = (stream(), stream());
        let round = |_| {
            let (ours, theirs) = (number(), number());
            gpu.append(b, theirs, 2);
            gpu.append(a, ours, 1);
            ok!(cuStreamSynchronize(a));
            let seen = (peek(ours), peek(theirs));
            ok!(cuStreamSynchronize(b));
            seen
        };
        assert_eq!(BTreeSet::from_iter((0..100).map(round)), [(1, 0), (1, 2)].into());
    });
}

#[test]
fn a_pause_holds_work_and_polling_then_finishes_it() {
    on_fake(|gpu| {
        let (stream, number, start, end) = (stream(), number(), event(), event());
        let pause = cuda_fake::pause();
        ok!(cuEventRecord(start, stream));
        gpu.append(stream, number, 1);
        ok!(cuEventRecord(end, stream));
        for _ in 0..100 {
            fails!(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
            fails!(cuEventElapsedTime(&mut 0.0, start, end), CUDA_ERROR_NOT_READY);
        }
        assert_eq!(peek(number), 0);
        drop(pause);
        assert!((0..100).any(|_| status!(cuEventQuery(end)) == CUDA_SUCCESS));
        assert_eq!(peek(number), 1);
        assert!(get!(out => cuEventElapsedTime(out, start, end)) > 0.0_f32);
    });
}

#[test]
fn unsynchronised_work_does_not_pile_up() {
    on_fake(|_| {
        let (stream, number) = (stream(), number());
        (1..=100_000).for_each(|count| ok!(cuMemsetD32Async(number, count, 1, stream)));
        assert!((80_000..100_000).contains(&peek(number)));
    });
}

#[test]
fn idle_time_runs_work_when_asked_to() {
    configured(
        |config| config.run_when_idle = Some(Duration::from_millis(1)),
        |gpu| {
            let number = number();
            gpu.append(stream(), number, 1);
            let mut naps = (0..30_000).map(|_| std::thread::sleep(Duration::from_millis(1)));
            assert!(naps.any(|()| peek(number) == 1));
        },
    );
}

/// Sends the status that it was given, and that of a driver call.
unsafe extern "C" fn tell(_: CUstream, status: CUresult, sender: *mut c_void) {
    // SAFETY: the tests pass a sender that outlives the callback.
    let sender = unsafe { &*sender.cast::<Sender<[CUresult; 2]>>() }.clone();
    sender.send([status, status!(cuMemAlloc(&mut 0, 4))]).unwrap();
}

#[test]
fn a_callback_fires_with_no_further_call_and_may_not_call_the_driver() {
    on_fake(|gpu| {
        let (stream, number, (sender, told)) =
            (stream(), number(), mpsc::channel::<[CUresult; 2]>());
        gpu.append(stream, number, 1);
        ok!(cuStreamAddCallback(stream, Some(tell), pointer(&sender), 0));
        let told = told.recv_timeout(Duration::from_secs(30));
        assert_eq!(told, Ok([CUDA_SUCCESS, CUDA_ERROR_NOT_PERMITTED]));
        assert_eq!((peek(number), misuse_kinds()), (1, vec![MisuseKind::NotPermitted]));
    });
}

#[test]
fn after_a_fault_a_callback_gets_it_and_a_host_function_never_runs() {
    unsafe extern "C" fn never(_: *mut c_void) {
        std::process::abort();
    }
    on_fake(|gpu| {
        let (stream, (sender, told)) = (stream(), mpsc::channel::<[CUresult; 2]>());
        let pause = cuda_fake::pause();
        gpu.append(stream, 0, 1);
        ok!(cuLaunchHostFunc(stream, Some(never), null_mut()));
        ok!(cuStreamAddCallback(stream, Some(tell), pointer(&sender), 0));
        drop(pause);
        assert_eq!(told.recv().unwrap()[0], CUDA_ERROR_ILLEGAL_ADDRESS);
        fails!(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
        ok!(cuDevicePrimaryCtxReset(0));
        fails!(cuDevicePrimaryCtxRetain(&mut null_mut(), 0), CUDA_ERROR_ILLEGAL_ADDRESS);
    });
}

#[test]
fn threads_that_mix_launches_callbacks_and_frees_get_their_own_results() {
    unsafe extern "C" fn nothing(_: *mut c_void) {}
    on_fake(|gpu| {
        let (context, module, append) =
            (gpu.context as usize, gpu.module as usize, gpu.append as usize);
        let work = move || {
            let gpu = Gpu { context: context as _, module: module as _, append: append as _ };
            ok!(cuCtxSetCurrent(gpu.context));
            for _ in 0..100 {
                let (stream, number) = (stream(), number());
                gpu.append(stream, number, 1);
                ok!(cuLaunchHostFunc(stream, Some(nothing), null_mut()));
                gpu.append(stream, number, 2);
                ok!(cuStreamSynchronize(stream));
                assert_eq!(peek(number), 12);
                ok!(cuMemFreeHost(number as _));
                ok!(cuStreamDestroy(stream));
            }
        };
        [(); 8].map(|()| std::thread::spawn(work)).into_iter().for_each(|t| t.join().unwrap());
        assert_eq!(misuse_kinds(), []);
    });
}
