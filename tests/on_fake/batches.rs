//! What batches ask of the driver, and what they do when it refuses.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::{allocations, on_default_fake, on_fake};

#[test]
fn batch_rebuilds_when_a_patch_is_refused() {
    on_fake(
        |_| (),
        || {
            let gpu = Gpu::new()?;
            let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
            cuda_fake::fail_nth("cuGraphExecKernelNodeSetParams_v2", 2, CUDA_ERROR_INVALID_VALUE);
            for value in [1, 10, 100, 1000] {
                (0..3).try_for_each(|_| {
                    batch.launch(&gpu.add, &LaunchConfig::new(1, 1), (data.ptr(), value, 1))
                })?;
                // SAFETY: the kernel stays within the buffer.
                unsafe { batch.submit(&gpu.stream) }?;
            }
            let stats = batch.stats();
            assert_eq!(
                (data.to_vec(&gpu.stream)?, stats.builds, stats.rebuilds, stats.hits),
                (vec![3333], 1, 1, 1)
            );
            Ok(())
        },
    );
}

#[test]
fn batch_tries_ever_more_rarely_to_build_a_graph_that_is_refused() {
    on_fake(
        |_| (),
        || {
            let gpu = Gpu::new()?;
            let mut batch = Batch::new(&gpu.context);
            let calls = cuda_fake::trace(|| {
                for _ in 0..100 {
                    batch.launch(&gpu.spin, &LaunchConfig::new(0, 1), (0,)).unwrap();
                    // SAFETY: it is refused.
                    assert!(unsafe { batch.submit(&gpu.stream) }.is_err());
                }
            });
            assert_eq!(calls.iter().filter(|call| call.name == "cuGraphCreate").count(), 8);
            Ok(())
        },
    );
}

/// Submits 200 launches in one lane `rounds` times, with new arguments each time.
fn churn(gpu: &Gpu, batch: &mut Batch, rounds: u32) -> Result<BatchStats> {
    churn_in([5, 5], gpu, batch, rounds)
}

fn churn_in(lanes: [u32; 2], gpu: &Gpu, batch: &mut Batch, rounds: u32) -> Result<BatchStats> {
    let data = [gpu.numbers(&[0])?, gpu.numbers(&[0])?];
    for round in 1..=rounds {
        for (lane, data) in lanes.into_iter().zip(&data).cycle().take(200) {
            batch.lane(lane);
            batch.launch(&gpu.add, &LaunchConfig::new(1, 1), (data.ptr(), round, 1))?;
        }
        // SAFETY: each lane stays within its own buffer.
        unsafe { batch.submit(&gpu.stream) }?;
    }
    for data in &data {
        assert_eq!(data.to_vec(&gpu.stream)?, [50 * rounds * (rounds + 1)]);
    }
    Ok(batch.stats())
}

fn host_patches_instead(change: fn(&mut cuda_fake::Config), words: &[&str]) {
    on_fake(change, || {
        let gpu = Gpu::new()?;
        refused(gpu.batch(Patching::Device), ErrorKind::Unsupported, words);
        let stats = churn(&gpu, &mut Batch::new(&gpu.context), 30)?;
        assert_eq!((stats.hits, stats.device_patched_nodes), (28, 0));
        Ok(())
    });
}

#[test]
fn host_patches_on_an_old_driver() {
    let words = ["patching on the device", "12.4", "12.3"];
    host_patches_instead(|config| config.driver_version = 12030, &words);
}

#[test]
fn host_patches_on_an_old_device() {
    host_patches_instead(
        |config| config.devices[0].compute_capability = (6, 1),
        &["patching on the device", "7.0", "device 0 has 6.1"],
    );
}

#[test]
fn host_patches_if_the_patcher_fails_its_trial() {
    on_default_fake(|gpu| {
        cuda_fake::register_kernel("cushim_patch_arguments", |_| ());
        refused(gpu.batch(Patching::Device), ErrorKind::Unsupported, &["did not work", "tried"]);
        let stats = churn(gpu, &mut Batch::new(&gpu.context), 30)?;
        assert_eq!((stats.hits, stats.device_patched_nodes), (28, 0));
        Ok(())
    });
}

#[test]
fn host_patches_a_sequence_whose_lanes_run_side_by_side() {
    on_default_fake(|gpu| {
        for patching in [Patching::Automatic, Patching::Device] {
            let mut batch = gpu.batch(patching)?;
            let calls = cuda_fake::trace(|| _ = churn_in([0, 1], gpu, &mut batch, 30).unwrap());
            let stats = batch.stats();
            assert_eq!((stats.hits, stats.device_patched_nodes), (28, 0));
            assert!(calls.iter().all(|call| call.name != "cuGraphUpload"));
        }
        Ok(())
    });
}

#[test]
fn patcher_has_nothing_to_write_in_a_graphs_first_launch() {
    on_default_fake(|gpu| {
        let (mut batch, (sender, entries)) =
            (gpu.batch(Patching::Device)?, std::sync::mpsc::channel());
        cuda_fake::register_kernel("cushim_patch_arguments", move |launch| {
            sender.send(launch.arg::<[u32; 1024]>(0)[0]).unwrap();
        });
        for time in 0..3 {
            batch.launch(&gpu.spin, &LaunchConfig::new(1, 1), (time,))?;
            // SAFETY: the kernel touches no memory.
            unsafe { batch.submit(&gpu.stream) }?;
        }
        gpu.stream.synchronize()?;
        assert_eq!(entries.try_iter().collect::<Vec<_>>(), [0, 1]);
        Ok(())
    });
}

#[test]
fn step_with_no_room_on_the_host_is_an_error_and_the_batch_goes_on() {
    on_default_fake(|gpu| {
        let (mut batch, mut data) = (Batch::new(&gpu.context), gpu.numbers(&[0; 2])?);
        let (config, pointer) = (LaunchConfig::new(1, 1), data.ptr());
        let source = gpu.numbers(&[0; 2])?;
        let _limit = allocations::refuse_from(4096);
        for kind in 0..4 {
            let mut add = || match kind {
                0 => batch.launch(&gpu.add, &config, (pointer, 1, 1)),
                1 => batch.fill_pattern(&mut data, b"12345678"),
                2 => batch.copy(&mut data, &source),
                _ => {
                    (0..1000).for_each(|lane| batch.lane(lane));
                    // SAFETY: it is refused.
                    unsafe { batch.submit(&gpu.stream) }
                }
            };
            refused((0..1000).try_for_each(|_| add()), ErrorKind::OutOfHostMemory, &["memory"]);
            batch.discard();
        }
        batch.launch(&gpu.add, &config, (pointer, 1, 1))?;
        // SAFETY: the kernel stays within the buffer.
        unsafe { batch.submit(&gpu.stream) }?;
        assert_eq!(data.to_vec(&gpu.stream)?, [1, 0]);
        Ok(())
    });
}

#[test]
fn submission_with_no_room_for_its_graph_gives_the_same_results() {
    on_default_fake(|gpu| {
        let data = gpu.numbers(&[0; 600])?;
        let mut submissions = 0;
        // Each large allocation of a sequence's first three submissions is refused in turn.
        for (lanes, nth) in [1, 600].into_iter().flat_map(|lanes| (0..24).map(move |n| (lanes, n)))
        {
            let mut batch = gpu.batch(Patching::Device)?;
            let mut allowed = nth;
            for _ in 0..3 {
                for index in 0..600 {
                    batch.lane(index % lanes);
                    let cell = data.slice(index as usize..)?.ptr();
                    batch.launch(&gpu.add, &LaunchConfig::new(1, 1), (cell, 1, 1))?;
                }
                let limit = allocations::refuse_from(512).after(allowed);
                // SAFETY: each launch has an element of its own.
                unsafe { batch.submit(&gpu.stream) }?;
                (allowed, submissions) = (limit.still_allowed(), submissions + 1);
            }
            let graphs = batch.stats().builds;
            assert!((nth != 0 || graphs == 0) && (nth != 23 || (graphs, allowed > 0) == (1, true)));
        }
        assert_eq!(data.to_vec(&gpu.stream)?, [submissions; 600]);
        Ok(())
    });
}

#[test]
fn refused_extras_give_way_to_a_plain_graph() {
    on_fake(
        |_| (),
        || {
            let gpu = Gpu::new()?;
            for call in
                ["cuGraphKernelNodeSetAttribute", "cuGraphInstantiateWithFlags", "cuGraphUpload"]
            {
                let mut batch = gpu.batch(Patching::Device)?;
                churn(&gpu, &mut batch, 1)?;
                cuda_fake::fail_nth(call, 1, CUDA_ERROR_NOT_SUPPORTED);
                let stats = churn(&gpu, &mut batch, 29)?;
                assert_eq!((stats.hits, stats.device_patched_nodes), (28, 0), "{call}");
            }
            cuda_fake::fail_nth("cuGraphAddDependencies_v2", 1, CUDA_ERROR_NOT_SUPPORTED);
            assert_eq!(churn_in([0, 1], &gpu, &mut gpu.batch(Patching::Host)?, 3)?.hits, 1);
            Ok(())
        },
    );
}

#[test]
fn table_that_is_refused_is_never_launched() {
    on_fake(
        |_| (),
        || {
            let gpu = Gpu::new()?;
            let mut batch = gpu.batch(Patching::Device)?;
            churn(&gpu, &mut batch, 1)?;
            // This is the second table of the first patch.
            cuda_fake::fail_nth("cuGraphExecKernelNodeSetParams_v2", 2, CUDA_ERROR_INVALID_VALUE);
            let stats = churn(&gpu, &mut batch, 4)?;
            assert_eq!((stats.rebuilds, stats.device_patched_nodes), (1, 400));
            Ok(())
        },
    );
}

#[test]
fn each_life_of_a_context_loads_the_patcher_once_and_never_unloads_it() {
    on_fake(
        |_| (),
        || {
            let device = Device::get(0)?;
            // The driver calls for modules in a whole life of the shim's `Context`.
            let module_calls = |patching| {
                let calls = cuda_fake::trace(|| {
                    let options = BatchOptions::new().patching(patching);
                    Batch::with_options(&device.primary_context().unwrap(), options).unwrap();
                });
                calls.iter().filter(|call| call.name.starts_with("cuModule")).count()
            };
            // SAFETY: the pointer is to a temporary.
            unsafe { check!(cuDevicePrimaryCtxRetain(&mut std::ptr::null_mut(), 0)) }?;
            let all = [Patching::Host, Patching::Automatic, Patching::Device];
            assert_eq!(all.map(module_calls), [0, 3, 0]);
            // SAFETY: this balances the retain, and nothing uses the context.
            unsafe { check!(cuDevicePrimaryCtxRelease(0)) }?;
            assert_eq!(all.map(module_calls), [0, 3, 3]);
            Ok(())
        },
    );
}

#[test]
fn batch_lets_go_of_the_modules_of_sequences_that_it_has_forgotten() {
    on_default_fake(|gpu| {
        let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
        let mut add_from_new_module = || {
            let add = cushim::kernels::load(&gpu.context)?.kernel("add")?.bind()?;
            batch.launch(&add, &LaunchConfig::new(1, 1), (data.ptr(), 1, 1u32))?;
            // SAFETY: the kernel stays within the buffer.
            unsafe { batch.submit(&gpu.stream) }?;
            gpu.stream.synchronize()
        };
        let calls = cuda_fake::trace(|| (0..600).for_each(|_| add_from_new_module().unwrap()));
        let unloaded = calls.iter().filter(|call| call.name == "cuModuleUnload").count();
        assert!((400..600).contains(&unloaded), "{unloaded}");
        assert_eq!(data.to_vec(&gpu.stream)?, [600]);
        Ok(())
    });
}

#[test]
fn threads_that_race_load_one_patcher() {
    on_fake(
        |_| (),
        || {
            let (context, start) = (Device::get(0)?.primary_context()?, std::sync::Barrier::new(8));
            let loads = || {
                start.wait();
                let calls = cuda_fake::trace(|| drop(Batch::new(&context)));
                calls.iter().filter(|call| call.name == "cuModuleLoadData").count()
            };
            let all = std::thread::scope(|scope| {
                [(); 8].map(|()| scope.spawn(loads)).map(|thread| thread.join().unwrap())
            });
            assert_eq!(all.iter().sum::<usize>(), 1);
            Ok(())
        },
    );
}

#[test]
fn sequence_that_is_refused_again_and_again_leaves_the_device_to_others() {
    on_fake(
        |_| (),
        || {
            let gpu = Gpu::new()?;
            let (mut batch, mut to) = (gpu.batch(Patching::Device)?, gpu.numbers(&[0])?);
            // The driver won't move an end of a copy into or out of a pool.
            let sources = [gpu.numbers(&[1])?, Buffer::zeros(&gpu.stream, 1)?];
            let calls = cuda_fake::trace(|| {
                for from in sources.iter().cycle().take(40) {
                    batch.launch(&gpu.spin, &LaunchConfig::new(1, 1), (0,)).unwrap();
                    batch.copy(&mut to, from).unwrap();
                    // SAFETY: the buffers outlive the work.
                    unsafe { batch.submit(&gpu.stream) }.unwrap();
                }
            });
            let uploads = calls.iter().filter(|call| call.name == "cuGraphUpload").count();
            assert_eq!((batch.stats().rebuilds, uploads), (38, 3));
            assert_eq!(churn(&gpu, &mut batch, 3)?.device_patched_nodes, 200);
            Ok(())
        },
    );
}

#[test]
fn lanes_are_tied_only_in_a_graph_of_small_kernels_on_a_device_where_they_still_overlap() {
    let devices = |config: &mut cuda_fake::Config| {
        config.devices.push(config.devices[0].clone());
        config.devices[1].compute_capability = (8, 9);
    };
    on_fake(devices, || {
        for (device, blocks, filled, expected) in
            [(0, 1, 0, 6), (0, 100_000, 0, 0), (0, 1, 1, 0), (1, 1, 0, 0)]
        {
            let gpu = Gpu::on(device)?;
            let (mut batch, config) = (Batch::new(&gpu.context), LaunchConfig::new(blocks, 1));
            let mut data = gpu.numbers(&[0])?;
            let calls = cuda_fake::trace(|| {
                for stage in 0..4 {
                    for lane in (0..4).chain(0..4) {
                        batch.lane(lane);
                        batch.launch(&gpu.spin, &config, (0,)).unwrap();
                    }
                    batch.join();
                    if stage % 2 == 1 {
                        batch.fill(data.slice_mut(..filled).unwrap(), 1).unwrap();
                        // SAFETY: the kernel touches no memory, and the stream is waited for.
                        unsafe { batch.submit(&gpu.stream) }.unwrap();
                    }
                }
            });
            let ties = calls.iter().filter(|call| call.name == "cuGraphAddDependencies_v2");
            assert_eq!((ties.count(), batch.stats().builds), (expected, 1));
            gpu.stream.synchronize()?;
        }
        Ok(())
    });
}
