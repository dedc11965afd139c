//! The raw driver: green contexts.

use crate::driver_fixture::*;

const SM: CUdevResourceType = CU_DEV_RESOURCE_TYPE_SM;

fn count(resource: &CUdevResource) -> u32 {
    // SAFETY: every member of the union is plain integers.
    unsafe { resource.__bindgen_anon_1.sm.smCount }
}

/// Two parts of 16 multiprocessors.
fn split() -> [CUdevResource; 2] {
    let (all, mut parts, mut made) =
        (get!(out => cuDeviceGetDevResource(0, out, SM)), [CUdevResource::default(); 2], 2);
    let rest =
        get!(out => cuDevSmResourceSplitByCount(parts.as_mut_ptr(), &mut made, &all, out, 0, 9));
    assert_eq!((made, parts.each_ref().map(count), count(&rest)), (2, [16; 2], count(&all) - 32));
    parts
}

fn green(parts: &mut [CUdevResource]) -> CUgreenCtx {
    let description =
        get!(out => cuDevResourceGenerateDesc(out, parts.as_mut_ptr(), parts.len() as u32));
    fails!(cuGreenCtxCreate(&mut null_mut(), description, 0, 0), CUDA_ERROR_INVALID_VALUE);
    get!(out => cuGreenCtxCreate(out, description, 0, CU_GREEN_CTX_DEFAULT_STREAM.0))
}

#[test]
fn parts_of_any_splits_join_but_are_not_split_again() {
    with_driver(|raw| {
        let mut parts = [split()[0], split()[1]];
        let refusal = CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION;
        fails!(
            cuDevSmResourceSplitByCount(null_mut(), &mut 0, &parts[0], null_mut(), 0, 8),
            refusal
        );
        let green = green(&mut parts);
        let context = get!(out => cuCtxFromGreenCtx(out, green));
        assert_eq!(count(&get!(out => cuGreenCtxGetDevResource(green, out, SM))), 32);
        assert_eq!(count(&get!(out => cuCtxGetDevResource(context, out, SM))), 32);
        assert!(count(&get!(out => cuCtxGetDevResource(raw.context, out, SM))) > 32);
        ok!(cuGreenCtxDestroy(green));
    });
}

#[test]
fn green_stream_takes_the_primary_contexts_kernels_and_memory() {
    with_driver(|raw| {
        let (green, word) = (green(&mut split()[..1]), Words::of(&[1]));
        fails!(cuGreenCtxStreamCreate(&mut null_mut(), green, 0, 0), CUDA_ERROR_INVALID_VALUE);
        let stream = get!(out => cuGreenCtxStreamCreate(out, green, CU_STREAM_NON_BLOCKING.0, 0));
        let context: CUcontext = get!(out => cuCtxFromGreenCtx(out, green));
        assert_ne!(context, raw.context);
        assert_eq!(context, get!(out => cuStreamGetCtx(stream, out)));
        let (mut primary, mut found) = (null_mut(), null_mut());
        ok!(cuStreamGetCtx_v2(stream, &mut primary, &mut found));
        assert_eq!((primary, found), (raw.context, green));
        let of = |stream| -> CUgreenCtx { get!(out => cuStreamGetGreenCtx(stream, out)) };
        assert_eq!((of(stream), of(raw.stream)), (green, null_mut()));
        assert_ne!(0_u64, get!(out => cuGreenCtxGetId(green, out)));

        ok!(add(raw.add, stream, word.0, 2));
        ok!(cuStreamSynchronize(stream));
        assert_eq!(read(word.0), [3]);
        // No multiprocessor holds more than two such blocks.
        let mut args = [pointer(&word.0), pointer(&0_u32), pointer(&0_u32)];
        let mut together = |stream| {
            status!(cuLaunchCooperativeKernel(
                raw.add,
                33,
                1,
                1,
                1024,
                1,
                1,
                0,
                stream,
                args.as_mut_ptr()
            ))
        };
        assert_eq!(
            [together(raw.stream), together(stream)],
            [CUDA_SUCCESS, CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE]
        );
        fails!(cuDevicePrimaryCtxReset(0), CUDA_ERROR_NOT_PERMITTED);
        ok!(cuStreamDestroy(stream));
        ok!(cuGreenCtxDestroy(green));
    });
}
