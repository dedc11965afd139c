use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::fixture::*;

#[test]
fn only_the_nth_call_fails_and_a_failed_free_is_no_leak() {
    on_fake(|_| {
        let before = cuda_fake::leaks();
        cuda_fake::fail_nth("cuMemAlloc", 2, CUDA_ERROR_OUT_OF_MEMORY);
        let first = allocate(4);
        fails!(cuMemAlloc(&mut 0, 4), CUDA_ERROR_OUT_OF_MEMORY);
        let second = allocate(4);
        cuda_fake::fail_nth("*", 2, CUDA_ERROR_UNKNOWN);
        ok!(cuMemFree(first));
        fails!(cuMemFree(second), CUDA_ERROR_UNKNOWN);
        assert_eq!(cuda_fake::leaks(), before);
    });
}

#[test]
#[should_panic(expected = "no function called \"cuMalloc\"")]
fn failing_an_unknown_function_is_refused() {
    cuda_fake::fail_nth("cuMalloc", 1, CUDA_ERROR_UNKNOWN);
}

#[test]
fn a_raised_fault_drops_queued_work_and_sticks() {
    on_fake(|gpu| {
        let (stream, number) = (stream(), number());
        gpu.append(stream, number, 1);
        cuda_fake::raise_fault(CUDA_ERROR_ASSERT);
        fails!(cuStreamSynchronize(stream), CUDA_ERROR_ASSERT);
        fails!(cuMemAlloc(&mut 0, 4), CUDA_ERROR_ASSERT);
        ok!(cuDevicePrimaryCtxGetState(0, &mut 0, &mut 0));
        assert_eq!(peek(number), 0);
        fails!(cuMemFreeHost(number as _), CUDA_ERROR_ASSERT);
    });
}

#[test]
fn a_trace_holds_this_threads_symbols_and_nests() {
    on_fake(|_| {
        let mut inner = Vec::new();
        let outer = cuda_fake::trace(|| {
            allocate(4);
            std::thread::spawn(|| ok!(cuInit(0))).join().unwrap();
            inner = cuda_fake::trace(|| ok!(cuStreamQuery_ptsz(null_mut())));
        });
        let names: Vec<_> = outer.iter().map(|call| call.name).collect();
        assert_eq!(names, ["cuMemAlloc_v2", "cuStreamQuery_ptsz"]);
        assert_eq!(inner, outer[1..]);
    });
}

#[test]
fn a_kernel_runs_inside_the_driver_and_its_panic_is_a_fault() {
    static INSIDE: AtomicBool = AtomicBool::new(false);
    on_fake(|gpu| {
        cuda_fake::register_kernel("append", |_| {
            INSIDE.store(cuda_fake::inside_driver(), Ordering::Relaxed);
            panic!("on purpose");
        });
        gpu.append(null_mut(), 0, 0);
        fails!(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED);
        assert!(INSIDE.load(Ordering::Relaxed) && !cuda_fake::inside_driver());
        assert_eq!(misuse_kinds(), [MisuseKind::BrokenKernel]);
    });
}

#[test]
fn an_unmodelled_function_or_unregistered_kernel_is_named() {
    on_fake(|gpu| {
        fails!(cuMipmappedArrayDestroy(null_mut()), CUDA_ERROR_NOT_SUPPORTED);
        let stranger = function(gpu.module, c"stranger");
        assert_eq!(launch(stranger, null_mut(), &mut []), CUDA_ERROR_NOT_SUPPORTED);
        let misuses = cuda_fake::misuses();
        assert!(misuses[0].to_string().contains("cuMipmappedArrayDestroy is not modelled"));
        assert!(misuses[1].to_string().contains("kernel \"stranger\" has no host function"));
    });
}

#[test]
fn kernels_with_no_host_function_can_do_nothing_and_are_listed_at_exit() {
    if role().is_none() {
        let output = rerun("test");
        assert_passed(&output);
        let line = "kernel \"stranger\" has no host function, and did nothing; launches: 2";
        return assert!(stderr(&output).contains(line), "{}", stderr(&output));
    }
    let gpu = Gpu::start(|config| config.allow_missing_kernels = true);
    let (stranger, number) = (function(gpu.module, c"stranger"), number());
    (0..2).for_each(|_| assert_eq!(launch(stranger, null_mut(), &mut []), CUDA_SUCCESS));
    gpu.append(null_mut(), number, 1);
    ok!(cuCtxSynchronize());
    assert_eq!((peek(number), misuse_kinds()), (1, vec![]));
}

#[test]
fn only_the_private_table_that_nvrtc_does_without_is_no_misuse() {
    on_fake(|_| {
        let ask = |id: u128| {
            let (id, mut table) = (id.to_be_bytes(), std::ptr::null());
            fails!(cuGetExportTable(&mut table, id.as_ptr().cast()), CUDA_ERROR_NOT_SUPPORTED);
            misuse_kinds()
        };
        assert_eq!(ask(0xda9151d3_3ae6_cc41_a5c0_4f26d533e328), []);
        assert_eq!(ask(1), [MisuseKind::Unmodelled]);
    });
}

#[test]
fn an_old_driver_lacks_newer_symbols() {
    configured(
        |config| config.driver_version = 12040,
        |_| {
            let symbol = |name| cuda_sys::Library::Driver.symbol(name).ok().map(|at| at.as_ptr());
            assert!(symbol(c"cuFuncGetParamInfo").is_some());
            assert_eq!(symbol(c"cuEventElapsedTime_v2"), None);
            let lookup = |name: &CStr, version, flags| {
                Some(get!(out => cuGetProcAddress(name.as_ptr(), out, version, flags, null_mut())))
            };
            assert_eq!(lookup(c"cuMemAdvise", 12000, 0), symbol(c"cuMemAdvise"));
            assert_eq!(lookup(c"cuMemAdvise", 12040, 0), symbol(c"cuMemAdvise_v2"));
            assert_eq!(lookup(c"cuMemcpyHtoD", 12040, 2), symbol(c"cuMemcpyHtoD_v2_ptds"));
            assert_eq!(lookup(c"cuLogsCurrent", 12040, 0), Some(null_mut()));
        },
    );
}

#[test]
fn a_second_install_is_refused() {
    on_fake(|_| {
        let why = cuda_fake::install(Config::default()).unwrap_err();
        let why = why.to_string();
        assert!(why.contains("already set up") && why.contains("use cuda_fake::test"), "{why}");
    });
}

#[test]
fn the_log_holds_the_errors_since_a_mark() {
    on_fake(|gpu| {
        fails!(cuMemAlloc(&mut 0, 0), CUDA_ERROR_INVALID_VALUE);
        let mut mark = get!(out => cuLogsCurrent(out, 0));
        let null = null_mut();
        let code =
            status!(cuLaunchKernel(gpu.append, 1, 1, 1, 2048, 1, 1, 0, null_mut(), null, null));
        let (mut text, mut size) = ([0_u8; 1000], 1000);
        ok!(cuLogsDumpToMemory(&mut mark, text.as_mut_ptr().cast(), &mut size, 0));
        let lines: Vec<_> = str::from_utf8(&text[..size]).unwrap().lines().collect();
        assert_eq!((code, lines.len()), (CUDA_ERROR_INVALID_VALUE, 2));
        assert!(lines[0].contains("block dimensions [2048, 1, 1]"));
        assert!(lines[1].ends_with("Returning 1 (CUDA_ERROR_INVALID_VALUE) from cuLaunchKernel"));
    });
}
