use std::fmt::Write;
use std::ptr;

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::runner::gpu_only;

const INVALID: ErrorKind = ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE);

/// What the kernel saw of its launch.
fn geometry(gpu: &Gpu, config: LaunchConfig, options: Option<LaunchOptions>) -> Result<Vec<u32>> {
    let (kernel, out) = (gpu.module.kernel("geometry")?.bind()?, gpu.numbers(&[0; 7])?);
    // SAFETY: the kernel writes seven elements, and is correct with any option.
    unsafe {
        match options {
            Some(options) => kernel.launch_with(&gpu.stream, &config, &options, (out.ptr(),)),
            None => kernel.launch(&gpu.stream, &config, (out.ptr(),)),
        }
    }?;
    out.to_vec(&gpu.stream)
}

#[test]
fn typed_and_listed_arguments_give_the_same_result() {
    with_gpu(|gpu| {
        let host: Vec<f32> = (0..1000u16).map(f32::from).collect();
        let (x, y) =
            (Buffer::from_slice(&gpu.stream, &host)?, Buffer::from_slice(&gpu.stream, &host)?);
        let (saxpy, config) = (gpu.module.kernel("saxpy")?, LaunchConfig::for_elements(1000, 256));
        let (mut a, mut x_ptr, mut y_ptr, mut n) = (3.0f32, x.ptr(), y.ptr(), 1000u32);
        let list = [
            (&raw mut a).cast(),
            (&raw mut x_ptr).cast(),
            (&raw mut y_ptr).cast(),
            (&raw mut n).cast(),
        ];
        // SAFETY: these are the kernel's types, and it stays within the buffers.
        unsafe {
            launch!(saxpy.bind()?, &gpu.stream, config, 2.0f32, x.ptr(), y.ptr(), 1000u32)?;
            saxpy.launch_raw(&gpu.stream, &config, &list)?;
            refused(
                saxpy.launch_raw(&gpu.stream, &config, &list[..3]),
                ErrorKind::Signature,
                &["takes 4", "3 were"],
            );
        }
        assert_eq!(y.to_vec(&gpu.stream)?, host.iter().map(|x| 6.0 * x).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn launch_macro_evaluates_each_part_once() {
    with_gpu(|gpu| {
        let count = std::cell::Cell::new(0);
        fn counted<T>(count: &std::cell::Cell<u32>, value: T) -> T {
            count.set(count.get() + 1);
            value
        }
        let config = LaunchConfig::new(1, 1);
        // SAFETY: the kernel touches no memory.
        unsafe {
            launch!(
                counted(&count, &gpu.spin),
                counted(&count, &gpu.stream),
                counted(&count, config),
                counted(&count, 0)
            )
        }?;
        assert_eq!(count.get(), 4);
        Ok(())
    });
}

#[test]
fn binding_checks_the_count_and_each_size() {
    with_gpu(|gpu| {
        let saxpy = gpu.module.kernel("saxpy")?;
        assert_eq!(saxpy.argument_sizes(), Some(&[4, 8, 8, 4][..]));
        refused(
            saxpy.bind::<(f32, u64, u64)>(),
            ErrorKind::Signature,
            &["\"saxpy\" takes 4", "3 were"],
        );
        refused(
            saxpy.bind::<(f32, u64, u64, usize)>(),
            ErrorKind::Signature,
            &["argument 3", "has 4 bytes", "8 were"],
        );
        refused(saxpy.declare(&[8, 8, 8, 4]), ErrorKind::Signature, &["argument 0"]);
        Ok(())
    });
}

#[test]
fn aligned_struct_is_passed_by_value() {
    with_gpu(|gpu| {
        let (ends, out, mut map) =
            (gpu.module.kernel("ends")?.bind()?, gpu.numbers(&[0])?, TensorMap::default());
        let (config, mut batch) = (LaunchConfig::new(1, 1), Batch::new(&gpu.context));
        for round in 0..4 {
            let words: &mut [u32; 32] = bytemuck::cast_mut(&mut map);
            (words[0], words[31]) = (100, 1000 * round);
            // SAFETY: the kernel writes one element.
            unsafe {
                if round == 0 {
                    launch!(ends, &gpu.stream, config, 1u32, map, out.ptr())?;
                } else {
                    batch.launch(&ends, &config, (1, map, out.ptr()))?;
                    batch.submit(&gpu.stream)?;
                }
            }
            assert_eq!(out.to_vec(&gpu.stream)?, [101 + 1000 * round]);
        }
        Ok(())
    });
}

#[test]
fn configuration_reaches_the_kernel_with_every_option() {
    with_gpu(|gpu| {
        let (config, plain) =
            (LaunchConfig::new((2, 3, 4), (5, 6, 7)).with_shared_bytes(64), LaunchOptions::new());
        let mut options =
            vec![None, Some(plain), Some(plain.cooperative()), Some(plain.priority(-1))];
        if gpu.device().supports(Feature::ClusterLaunch)? {
            options.extend([Some(plain.cluster(2)), Some(plain.dependent())]);
        }
        for options in options {
            assert_eq!(geometry(gpu, config, options)?, [2, 3, 4, 5, 6, 7, 64], "{options:?}");
        }
        Ok(())
    });
}

#[test]
fn refused_launch_gives_the_limit_and_the_value() {
    with_gpu(|gpu| {
        let launch = |grid: Dim3, block: Dim3| geometry(gpu, LaunchConfig::new(grid, block), None);
        refused(
            launch(0.into(), 1.into()),
            INVALID,
            &["kernel \"geometry\"", "grid's x is 0", "1 to 2147483647"],
        );
        refused(launch((1, 65536).into(), 1.into()), INVALID, &["grid's y is 65536", "65535"]);
        refused(launch(1.into(), (1, 1, 65).into()), INVALID, &["block's z is 65", "64"]);
        refused(launch(1.into(), (64, 32).into()), INVALID, &["2048 threads", "allows 1024"]);

        let (one, plain) = (LaunchConfig::new(1, 1), LaunchOptions::new());
        let too_large = ErrorKind::Driver(CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
        refused(
            geometry(gpu, LaunchConfig::new(1_000_000, 32), Some(plain.cooperative())),
            too_large,
            &["1000000 blocks", "can hold"],
        );
        if gpu.device().supports(Feature::ClusterLaunch)? {
            let error = geometry(gpu, one, Some(plain.cluster(2))).unwrap_err();
            assert!(
                error.message().contains("(2, 1, 1) does not divide the grid (1, 1, 1)"),
                "{error}"
            );
        }

        let bounded =
            load_ptx(&gpu.context, ".visible .entry empty0() .maxntid 64, 1, 1 { ret; }")?
                .kernel("empty0")?;
        // SAFETY: it is refused.
        let result = unsafe { bounded.launch_raw(&gpu.stream, &LaunchConfig::new(1, 128), &[]) };
        refused(result, INVALID, &["128 threads", "launch bounds allow 64"]);
        Ok(())
    });
}

#[test]
fn refused_launch_on_a_green_contexts_stream_names_the_limit() {
    with_gpu(|gpu| {
        let (mut whole, mut part) = Default::default();
        let (mut description, mut green, mut raw) = Default::default();
        let device = gpu.device().raw();
        // SAFETY: the pointers are to locals.
        let stream = unsafe {
            check!(cuDeviceGetDevResource(device, &mut whole, CU_DEV_RESOURCE_TYPE_SM))?;
            check!(cuDevSmResourceSplitByCount(&mut part, &mut 1, &whole, ptr::null_mut(), 0, 8))?;
            check!(cuDevResourceGenerateDesc(&mut description, &mut part, 1))?;
            check!(cuGreenCtxCreate(
                &mut green,
                description,
                device,
                CU_GREEN_CTX_DEFAULT_STREAM.0
            ))?;
            check!(cuGreenCtxStreamCreate(&mut raw, green, CU_STREAM_NON_BLOCKING.0, 0))?;
            Stream::from_raw(raw)
        }?;
        // SAFETY: the kernel touches no memory.
        let launch =
            |config, options| unsafe { gpu.spin.launch_with(&stream, &config, &options, (0,)) };
        let (one, plain) = (LaunchConfig::new(1, 1), LaunchOptions::new());
        gpu.spin.set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)?;
        launch(one, plain)?;
        for (config, options, words) in [
            (LaunchConfig::new(1, (64, 32)), plain, "has 2048 threads"),
            (LaunchConfig::new((1, 65536), 1), plain, "grid's y is 65536"),
            (one.with_shared_bytes(100_000), plain, "asks for 100000 bytes"),
            (
                LaunchConfig::new(64, 1024),
                plain.cooperative(),
                "64 blocks needs 32 multiprocessors",
            ),
            (LaunchConfig::new(16, 32), plain.cluster(16), "16 blocks, which is not too many"),
        ] {
            let error = launch(config, options).unwrap_err();
            let text = error.message();
            assert!(text.contains(words) && !text.contains("another context"), "{error}");
        }
        stream.synchronize().and(stream.destroy())?;
        // SAFETY: its stream is gone.
        unsafe { check!(cuGreenCtxDestroy(green)) }
    });
}

/// PTX for the kernel `greedy(unsigned *)`, which holds 120 values at once.
pub fn greedy() -> String {
    let mut ptx = ".visible .entry greedy(.param .u64 p) {\n.reg .u64 %p;\n.reg .u32 %r<120>;\nld.param.u64 %p, [p];\n".to_owned();
    (0..120).for_each(|i| writeln!(ptx, "ld.volatile.global.u32 %r{i}, [%p];").unwrap());
    (0..120).for_each(|i| writeln!(ptx, "st.volatile.global.u32 [%p], %r{i};").unwrap());
    ptx + "ret;\n}"
}

#[test]
#[ignore = "needs a GPU"]
fn launch_that_needs_too_many_registers_says_so() {
    gpu_only();
    with_gpu(|gpu| {
        let greedy = load_ptx(&gpu.context, &greedy())?.kernel("greedy")?.bind()?;
        let registers = format!("{} registers each", greedy.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?);
        let data = gpu.numbers(&[0])?;
        // SAFETY: the kernel touches one element.
        let result =
            unsafe { launch!(greedy, &gpu.stream, LaunchConfig::new(1, 1024), data.ptr()) };
        refused(
            result,
            ErrorKind::Driver(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES),
            &["1024 threads", &registers, "65536"],
        );
        Ok(())
    });
}

#[test]
fn large_shared_memory_works_once_it_is_allowed() {
    with_gpu(|gpu| {
        let most =
            gpu.device().attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as u32;
        let launch = |bytes| geometry(gpu, LaunchConfig::new(1, 1).with_shared_bytes(bytes), None);
        let (kernel, numbers) =
            (gpu.module.kernel("geometry")?, [(most + 1).to_string(), most.to_string()]);
        refused(launch(most), INVALID, &[&numbers[1], "limit is 49152", "set_max_shared_bytes"]);
        invalid(kernel.set_max_shared_bytes(most + 1), &[&numbers[0], &numbers[1]]);
        kernel.set_max_shared_bytes(most)?;
        assert_eq!(launch(most)?[6], most);
        refused(launch(most + 1), INVALID, &[&numbers[0], &numbers[1]]);
        Ok(())
    });
}

#[test]
fn occupancy_agrees_with_the_devices_limits() {
    with_gpu(|gpu| {
        let limit = |attribute| gpu.device().attribute(attribute).map(|value| value as u32);
        let threads = limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?;
        assert_eq!(gpu.add.max_active_blocks(256, 0)?, threads / 256);
        assert!(gpu.add.max_active_blocks(256, 48 << 10)? < threads / 256);
        let best = gpu.add.best_occupancy(0)?;
        assert_eq!(
            best.block * best.grid,
            threads * limit(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?
        );
        assert_eq!(gpu.add.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?, 1024);
        Ok(())
    });
}
