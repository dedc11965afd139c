use std::sync::mpsc::channel;

use crate::fixture::*;
use crate::graph_fixture::*;

/// A green context on each of two parts of 16 multiprocessors.
fn greens() -> [CUgreenCtx; 2] {
    let all = get!(out => cuDeviceGetDevResource(0, out, CU_DEV_RESOURCE_TYPE_SM));
    let mut parts = [CUdevResource::default(); 2];
    ok!(cuDevSmResourceSplitByCount(parts.as_mut_ptr(), &mut 2, &all, null_mut(), 0, 16));
    parts.map(|mut part| {
        let description = get!(out => cuDevResourceGenerateDesc(out, &mut part, 1));
        get!(out => cuGreenCtxCreate(out, description, 0, CU_GREEN_CTX_DEFAULT_STREAM.0))
    })
}

fn stream_of(green: CUgreenCtx) -> CUstream {
    get!(out => cuGreenCtxStreamCreate(out, green, CU_STREAM_NON_BLOCKING.0, 0))
}

#[test]
fn a_kernel_runs_on_its_streams_part_and_a_node_on_the_one_that_it_was_added_in() {
    on_fake(|gpu| {
        let (sender, seen) = channel();
        cuda_fake::register_kernel("append", move |launch| {
            sender.send((launch.multiprocessors()[0], launch.multiprocessors().len())).unwrap();
        });
        let greens = greens();
        let [first, second] = greens.map(stream_of);
        for stream in [first, second, stream()] {
            gpu.append(stream, 0, 0);
            ok!(cuStreamSynchronize(stream));
        }
        assert_eq!(Vec::from_iter(seen.try_iter()), [(0, 16), (16, 16), (0, 132)]);

        run(instantiate(gpu.appending(0, &[0])), first);
        let context = get!(out => cuCtxFromGreenCtx(out, greens[1]));
        ok!(cuCtxSetCurrent(context));
        run(instantiate(gpu.appending(0, &[0])), first);
        assert_eq!(Vec::from_iter(seen.try_iter()), [(0, 132), (16, 16)]);
    });
}

#[test]
fn a_stream_used_after_its_green_context_is_a_misuse() {
    on_fake(|gpu| {
        let [destroyed, leaked] = greens();
        let stream = stream_of(destroyed);
        ok!(cuGreenCtxDestroy(destroyed));
        assert_eq!(gpu.try_append(stream, 0, 0), CUDA_ERROR_CONTEXT_IS_DESTROYED);
        assert_eq!(misuse_kinds(), [MisuseKind::UseAfterFree]);
        let leaks = cuda_fake::leaks().into_iter().filter(|leak| leak.kind == "green context");
        assert_eq!(Vec::from_iter(leaks.map(|leak| leak.handle)), [leaked as u64]);
    });
}
