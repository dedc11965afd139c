//! Submissions that are not replays: why, and what keeps them quick.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::batch_attributes::set_cluster_width;
use crate::batches::{ONE, add_each, submit};
use crate::fixture::*;

#[test]
fn batch_says_why_its_last_submission_was_not_a_replay() {
    with_gpu(|gpu| {
        let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
        assert_eq!(batch.last_miss(), None);
        let mut run = |round, block| {
            for _ in 0..256 {
                batch.launch(&gpu.add, &LaunchConfig::new(1, block), (data.ptr(), round, 1))?;
            }
            let result = submit(gpu, &mut batch);
            submit(gpu, &mut batch).map(|()| (batch.last_miss(), result.is_ok()))
        };
        let misses: Vec<_> = (0..30).map(|round| run(round, 1)).collect::<Result<_>>()?;
        let misses: Vec<_> = misses.into_iter().filter_map(|(miss, _)| miss).collect();
        assert_eq!(misses, [Miss::NewSequence, Miss::FirstRepeat, Miss::MovedToDevice]);
        assert_eq!(run(0, 2)?, (Some(Miss::Unpatchable), true));
        gpu.add.set_max_shared_bytes(50_000)?;
        assert_eq!(run(0, 2)?, (Some(Miss::Outdated), true));
        assert_eq!(run(0, 2048)?, (Some(Miss::GraphRefused), false));
        assert!(Miss::Allocates.to_string().contains("workspace"));
        gpu.stream.synchronize()
    });
}

#[test]
fn copy_that_moves_into_or_out_of_pool_memory_takes_a_new_graph() {
    with_gpu(|gpu| {
        let (mut batch, mut to) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
        let (plain, other) = (gpu.numbers(&[1])?, gpu.numbers(&[2])?);
        let pooled = Buffer::from_slice_staged(&gpu.stream, &[3])?;
        let mut run = |from: &Buffer<u32>| {
            for _ in 0..64 {
                batch.copy(&mut to, from)?;
            }
            submit(gpu, &mut batch)?;
            to.to_vec(&gpu.stream).map(|numbers| (numbers[0], batch.last_miss()))
        };
        (0..3).try_for_each(|_| run(&plain).map(drop))?;
        assert_eq!(run(&other)?, (2, None));
        assert_eq!(run(&pooled)?, (3, Some(Miss::Unpatchable)));
        assert_eq!(run(&plain)?.0, 1);
        Ok(())
    });
}

#[test]
fn graphs_that_never_pay_stop_being_built_and_one_that_would_still_is() {
    with_gpu(|gpu| {
        let (mut batch, data, mut total) = (Batch::new(&gpu.context), gpu.numbers(&[0])?, 0);
        let mut run = |length| {
            total += length as u32;
            add_each(gpu, &mut batch, &data, &vec![1; length])
                .map(|()| (batch.stats(), batch.last_miss()))
        };
        let mut builds = Vec::new();
        for _ in 0..30 {
            let cycle: Result<Vec<_>> = (0..34).map(|index| run(10 + index / 2)).collect();
            builds.push(cycle?[33].0.builds);
        }
        // It would be 17 in each cycle.
        assert!(builds[0] == 17 && builds[29] - builds[9] < 20, "{builds:?}");
        let until_replay: Result<Vec<_>> = (0..2000)
            .map(|_| Ok(run(100)?.1))
            .take_while(|miss| !matches!(miss, Ok(None)))
            .collect();
        let until_replay = until_replay?;
        assert!(until_replay.contains(&Some(Miss::Unprofitable)) && until_replay.len() < 1000);
        assert_eq!(data.to_vec(&gpu.stream)?, [total]);
        Ok(())
    });
}

#[test]
fn short_loop_gets_its_graph_however_much_was_wasted_before() {
    with_gpu(|gpu| {
        let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
        (0..48)
            .try_for_each(|index| add_each(gpu, &mut batch, &data, &vec![0; 200 + index / 2]))?;
        (0..460).try_for_each(|_| add_each(gpu, &mut batch, &data, &[1; 8]))?;
        assert_eq!((data.to_vec(&gpu.stream)?, batch.stats().hits), (vec![3680], 10));
        Ok(())
    });
}

#[test]
fn ninth_stream_gets_a_chain_too() {
    with_gpu(|gpu| {
        let mut batch = Batch::new(&gpu.context);
        for stream in &gpu.streams::<10>() {
            (0..192).try_for_each(|_| batch.launch(&gpu.spin, &ONE, (0,)))?;
            // SAFETY: the kernel touches no memory.
            unsafe { batch.submit(stream) }?;
        }
        assert_eq!(batch.stats().chained_launches, 1920);
        gpu.context.synchronize()
    });
}

#[test]
fn long_first_submission_goes_over_the_chain_and_short_ones_earn_it() {
    with_gpu(|gpu| {
        for (length, expected) in
            [(200, [192, 384, 576]), (70, [0, 0, 64]), (100, [0, 96, 192]), (31, [0; 3])]
        {
            let (mut batch, data) = (Batch::with_capacity(&gpu.context, 0), gpu.numbers(&[0])?);
            for expected in expected {
                add_each(gpu, &mut batch, &data, &vec![1; length])?;
                assert_eq!(batch.stats().chained_launches, expected, "{length} launches");
            }
            assert_eq!(
                (data.to_vec(&gpu.stream)?, batch.stats().plain),
                (vec![3 * length as u32], 3)
            );
        }
        Ok(())
    });
}

#[test]
fn launch_that_the_chain_refuses_gives_its_own_error_after_the_steps_before_it() {
    with_gpu(|gpu| {
        let bad =
            [LaunchConfig::new(0, 1), LaunchConfig::new(1, 2048), ONE.with_shared_bytes(100_000)];
        for (bad, at) in bad.into_iter().flat_map(|bad| [5, 100].map(|at| (bad, at))) {
            let (mut batch, data) = (Batch::with_capacity(&gpu.context, 0), gpu.numbers(&[0])?);
            for index in 0..256 {
                batch.launch(
                    &gpu.add,
                    if index == at { &bad } else { &ONE },
                    (data.ptr(), 1, 1),
                )?;
            }
            refused(
                submit(gpu, &mut batch),
                ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE),
                &["\"add\""],
            );
            add_each(gpu, &mut batch, &data, &[1000; 256])?;
            assert_eq!(data.to_vec(&gpu.stream)?, [256_000 + at]);
        }
        Ok(())
    });
}

#[test]
fn kernel_with_clusters_never_goes_over_the_chain() {
    with_gpu(|gpu| {
        let [plain, clustered] = [(); 2].map(|()| crate::batch_options::cluster_width(gpu));
        let (plain, clustered, out) = (plain?, clustered?, gpu.numbers(&[0; 256])?);
        set_cluster_width(&clustered, 4)?;
        let mut batch = Batch::with_capacity(&gpu.context, 0);
        for odd_one in [3, 40, 255] {
            for index in 0..256 {
                let kernel = if index == odd_one { &clustered } else { &plain };
                batch.launch(kernel, &LaunchConfig::new(4, 1), (out.slice(index..)?.ptr(),))?;
            }
            submit(gpu, &mut batch)?;
            let expected: Vec<_> =
                (0..256).map(|index| if index == odd_one { 4 } else { 1 }).collect();
            assert_eq!(out.to_vec(&gpu.stream)?, expected);
        }
        assert_eq!(batch.stats().chained_launches, 3 * 224);
        Ok(())
    });
}

#[test]
fn chain_outlasts_its_kernels_modules_a_lower_stack_size_and_more_shared_memory() {
    with_gpu(|gpu| {
        let (mut batch, out) = (Batch::with_capacity(&gpu.context, 0), gpu.numbers(&[0; 7])?);
        let _current = gpu.context.push()?;
        for round in 0..24 {
            let geometry = cushim::kernels::load(&gpu.context)?.kernel("geometry")?.bind()?;
            let shared = if round == 20 { 100_000 } else { round };
            if round == 20 {
                geometry.set_max_shared_bytes(shared)?;
            }
            // SAFETY: the context is current.
            unsafe {
                check!(cuCtxSetLimit(CU_LIMIT_STACK_SIZE, if round == 0 { 4096 } else { 1024 }))
            }?;
            for width in 1..=192 {
                let config = LaunchConfig::new((width, 2), round + 1).with_shared_bytes(shared);
                batch.launch(&geometry, &config, (out.ptr(),))?;
            }
            submit(gpu, &mut batch)?;
            assert_eq!(out.to_vec(&gpu.stream)?, [192, 2, 1, round + 1, 1, 1, shared]);
        }
        assert_eq!(batch.stats().chained_launches, 24 * 192);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn writing_over_the_chain_does_not_wait_for_the_stream() {
    crate::runner::gpu_only();
    with_gpu(|gpu| {
        let (mut batch, data) = (Batch::with_capacity(&gpu.context, 0), gpu.numbers(&[0])?);
        add_each(gpu, &mut batch, &data, &[1; 256])?;
        let reached = Event::new(&gpu.context)?;
        gpu.delay(&gpu.stream, 2000)?;
        reached.record(&gpu.stream)?;
        add_each(gpu, &mut batch, &data, &[2; 512])?;
        assert!(!reached.query()?, "the submission waited for the kernel before it");
        assert_eq!((data.to_vec(&gpu.stream)?, batch.stats().chained_launches), (vec![1280], 768));
        Ok(())
    });
}
