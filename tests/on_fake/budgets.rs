use cuda_shim::*;

use crate::on_default_fake;

/// The driver calls that `call` makes once warm, and its allocations.
fn cost<T>(mut call: impl FnMut() -> Result<T>) -> (Vec<&'static str>, usize) {
    (0..3).for_each(|_| drop(call().unwrap()));
    let mut allocations = 0;
    let calls = cuda_fake::trace(|| {
        let before = crate::allocations::count();
        call().unwrap();
        allocations = crate::allocations::count() - before;
    });
    (calls.iter().map(|call| call.name).collect(), allocations)
}

#[track_caller]
pub fn costs<T>(calls: &[&'static str], call: impl FnMut() -> Result<T>) {
    assert_eq!(cost(call), (calls.to_vec(), 0));
}

#[test]
fn each_hot_call_is_one_driver_call_and_no_allocation() {
    on_default_fake(|gpu| {
        assert!(cost(|| Stream::new(&gpu.context)).1 > 0, "the counter works");
        let (event, config) = (Event::new(&gpu.context)?, LaunchConfig::new(1, 1));
        let (mut a, b, mut pinned) =
            (gpu.numbers(&[0])?, gpu.numbers(&[0])?, Buffer::pinned(&gpu.context, 1)?);
        // SAFETY: the stream outlives the borrowed one, and is waited for before anything is dropped.
        unsafe {
            let mut exec = gpu.stream.capture(|| gpu.delay(&gpu.stream, 0))?.instantiate()?;
            for stream in [&gpu.stream, &Stream::borrow_raw(gpu.stream.raw())?] {
                let list = [(&raw const config.shared_bytes).cast_mut().cast(); 16];
                let sixteen = gpu.module.kernel("empty16")?;
                costs(&["cuLaunchKernel"], || gpu.add_on(stream, &a, 1));
                costs(&["cuLaunchKernel"], || sixteen.launch_raw(stream, &config, &list));
                costs(&["cuLaunchKernelEx"], || {
                    gpu.spin.launch_with(stream, &config, &LaunchOptions::new().priority(-1), (0,))
                });
                costs(&["cuGraphLaunch"], || exec.launch(stream));
                costs(&["cuEventRecord"], || event.record(stream));
                costs(&["cuStreamWaitEvent"], || stream.wait(&event));
                let paused = cuda_fake::pause();
                costs(&["cuStreamQuery"], || stream.query());
                costs(&["cuEventQuery"], || event.query());
                drop(paused);
                costs(&["cuStreamIsCapturing"], || stream.capture_status());
                costs(&["cuMemcpyAsync"], || stream.copy_on_device(&mut a, &b));
                costs(&["cuMemcpyAsync"], || stream.copy_async(&mut pinned, &a));
                costs(&["cuMemsetD32Async"], || stream.fill_on_device(&mut a, 7));
                for buffer in [&a, &pinned] {
                    costs(&["cuPointerGetAttributes"], || PointerInfo::of(buffer.ptr().as_ptr()));
                }
            }
        }
        gpu.stream.synchronize()
    });
}

#[test]
fn pool_copy_binds_its_context_only_with_the_host_and_no_capture_leaves_a_cost() {
    on_default_fake(|old| {
        // SAFETY: nothing is captured, this is the only thread, and no slice is alive.
        unsafe {
            Stream::new(&old.context)?.begin_capture(CaptureMode::Relaxed)?;
            old.stream.begin_capture(CaptureMode::Relaxed).and(old.device().reset())?;
        }
        let gpu = crate::fixture::Gpu::new()?;
        let (stream, _current) = (&gpu.stream, gpu.context.push()?);
        let (mut plain, mut pinned) = (gpu.numbers(&[0])?, Buffer::pinned(&gpu.context, 1)?);
        // SAFETY: all work is on one stream, which is waited for.
        unsafe {
            let pooled = Buffer::pooled(stream, 1)?;
            costs(&["cuMemcpyAsync"], || stream.copy_async(&mut pinned, &plain));
            costs(&["cuMemcpyAsync"], || stream.copy_async(&mut plain, &pooled));
            costs(&["cuCtxGetCurrent", "cuMemcpyAsync"], || {
                stream.copy_async(&mut pinned, &pooled)
            });
        }
        stream.synchronize()
    });
}

#[test]
fn default_stream_binds_its_context_only_when_it_differs() {
    on_default_fake(|gpu| {
        let (event, config) = (Event::new(&gpu.context)?, LaunchConfig::new(1, 1));
        let (options, zero) = (LaunchOptions::new().priority(-1), 0u64);
        let list = [(&raw const zero).cast_mut().cast()];
        let (mut a, b) = (gpu.numbers(&[0])?, gpu.numbers(&[0])?);
        // SAFETY: the kernel outlives the graph.
        let mut exec =
            unsafe { gpu.stream.capture(|| gpu.delay(&gpu.stream, 0)) }?.instantiate()?;
        for stream in &[Stream::legacy(&gpu.context), Stream::per_thread(&gpu.context)] {
            for is_current in [false, true] {
                let _current = is_current.then(|| gpu.context.push().unwrap());
                let calls = |call| match is_current {
                    true => vec!["cuCtxGetCurrent", call],
                    false => {
                        vec!["cuCtxGetCurrent", "cuCtxPushCurrent_v2", call, "cuCtxPopCurrent_v2"]
                    }
                };
                costs(&calls("cuLaunchKernel"), || gpu.delay(stream, 0));
                costs(&calls("cuEventRecord"), || event.record(stream));
                costs(&calls("cuStreamWaitEvent"), || stream.wait(&event));
                costs(&calls("cuStreamQuery"), || stream.query());
                costs(&calls("cuMemcpyAsync"), || stream.copy_on_device(&mut a, &b));
                costs(&calls("cuMemsetD32Async"), || stream.fill_on_device(&mut a, 7));
                // SAFETY: the kernel touches no memory, and the stream is waited for.
                unsafe {
                    let extended = calls("cuLaunchKernelEx");
                    costs(&extended, || gpu.spin.launch_with(stream, &config, &options, (0,)));
                    costs(&extended, || gpu.spin.launch_raw_with(stream, &config, &options, &list));
                    costs(&calls("cuGraphLaunch"), || exec.launch(stream));
                    costs(&calls("cuMemsetD8Async"), || stream.fill_pattern_async(&mut a, &[7]));
                }
                stream.synchronize()?;
            }
        }
        Ok(())
    });
}

#[test]
fn warm_barrier_is_linear_and_creates_nothing() {
    on_default_fake(|gpu| {
        let (mut barrier, producers, consumers) =
            (Barrier::new(&gpu.context)?, gpu.streams::<20>(), gpu.streams::<30>());
        for (n, m, expected) in [(1, 30, 31), (20, 1, 40), (20, 30, 71)] {
            let (calls, allocations) = cost(|| barrier.wait(&consumers[..m], &producers[..n], []));
            assert_eq!((calls.len(), allocations), (expected, 0));
            assert!(
                calls.iter().all(|call| matches!(*call, "cuEventRecord" | "cuStreamWaitEvent"))
            );
        }
        Ok(())
    });
}

#[test]
fn warm_batch_is_one_launch_and_a_call_for_each_changed_node_or_table() {
    on_default_fake(|gpu| {
        let _current = gpu.context.push()?;
        for (patching, length, changed, patches) in [
            (Patching::Automatic, 256, 0, 0),
            (Patching::Automatic, 2560, 0, 0),
            (Patching::Automatic, 256, 16, 16),
            (Patching::Host, 256, 256, 256),
            (Patching::Device, 256, 0, 0),
            (Patching::Device, 256, 16, 1),
            (Patching::Device, 256, 256, 2),
            (Patching::Device, 2560, 2560, 16),
        ] {
            let (mut batch, mut round) = (gpu.batch(patching)?, 0);
            let (calls, allocations) = cost(|| {
                round += 1;
                for index in 0..length {
                    let value = if index < changed { round } else { 0 };
                    batch.launch(&gpu.spin, &LaunchConfig::new(1, 1), (value,))?;
                }
                // SAFETY: the kernel touches no memory.
                unsafe { batch.submit(&gpu.stream) }
            });
            let count = |name| calls.iter().filter(|call| **call == name).count();
            assert_eq!(
                (count("cuGraphLaunch"), count("cuGraphExecKernelNodeSetParams_v2")),
                (1, patches)
            );
            assert_eq!((calls.len() - patches, allocations), (7, 0), "{calls:?}");
        }
        Ok(())
    });
}

#[test]
fn reset_first_destroys_the_shims_graphs_that_would_not_survive_it() {
    on_default_fake(|gpu| {
        // SAFETY: the kernel outlives the graph. This is the only thread, and no slice is alive.
        let calls = unsafe {
            let mut graph = gpu.stream.capture(|| gpu.delay(&gpu.stream, 0))?;
            let (_kept, _given_up) = (graph.instantiate()?, graph.instantiate()?.into_raw());
            drop(graph.instantiate()?);
            let mut batch = gpu.batch(Patching::Device)?;
            for _ in 0..2 {
                batch.launch(&gpu.spin, &LaunchConfig::new(1, 1), (0,))?;
                batch.submit(&gpu.stream)?;
            }
            cuda_fake::trace(|| gpu.device().reset().unwrap())
        };
        let count = |name| calls.iter().filter(|call| call.name == name).count();
        assert_eq!((count("cuGraphExecDestroy"), count("cuGraphDestroy")), (2, 1));
        Ok(())
    });
}
