use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;

/// Captures one addition for each value.
fn additions(gpu: &Gpu, data: &Buffer<u32>, values: &[u32]) -> Result<Graph> {
    // SAFETY: tests keep the buffer and the kernel for as long as they use the graph.
    unsafe {
        gpu.stream
            .capture(|| values.iter().try_for_each(|&value| gpu.add_on(&gpu.stream, data, value)))
    }
}

fn launch(gpu: &Gpu, exec: &mut GraphExec) -> Result<()> {
    // SAFETY: as above.
    unsafe { exec.launch(&gpu.stream) }
}

#[test]
fn captured_work_runs_only_when_launched() {
    with_gpu(|gpu| {
        let data = gpu.numbers(&[0])?;
        let mut exec = additions(gpu, &data, &[1, 10])?.instantiate()?;
        exec.upload(&gpu.stream)?;
        assert_eq!(data.to_vec(&gpu.stream)?, [0]);
        launch(gpu, &mut exec).and(launch(gpu, &mut exec))?;
        exec.destroy()?;
        assert_eq!(data.to_vec(&gpu.stream)?, [22]);
        Ok(())
    });
}

#[test]
fn refused_update_is_a_value_and_changes_nothing() {
    with_gpu(|gpu| {
        let data = gpu.numbers(&[0])?;
        let mut exec = additions(gpu, &data, &[1, 1])?.instantiate()?;
        assert_eq!(exec.update(&mut additions(gpu, &data, &[10, 20])?)?, Update::Applied);
        let mut longer = additions(gpu, &data, &[100, 200, 300])?;
        assert_eq!(exec.update(&mut longer)?, Update::Refused(Refusal::Topology));
        launch(gpu, &mut exec).and(launch(gpu, &mut longer.instantiate()?))?;
        assert_eq!(data.to_vec(&gpu.stream)?, [630]);
        Ok(())
    });
}

#[test]
fn node_is_updated_while_earlier_launches_run() {
    with_gpu(|gpu| {
        let (mut data, config) = (gpu.numbers(&[0, 0])?, LaunchConfig::new(1, 1));
        let mut other = additions(gpu, &data, &[1])?;
        let stranger = other.nodes()?[0];
        // SAFETY: the buffer and the kernel outlive the graph's work.
        unsafe {
            gpu.stream.begin_capture(CaptureMode::ThreadLocal)?;
            invalid(gpu.stream.captured_node(), &["0 nodes"]);
            gpu.stream.fill_on_device(data.slice_mut(1..)?, 0)?;
            let fill = gpu.stream.captured_node()?;
            gpu.add_on(&gpu.stream, &data, 1)?;
            let node = gpu.stream.captured_node()?;
            let mut exec = gpu.stream.end_capture()?.instantiate()?;
            let mut update =
                |node, config| exec.update_kernel(node, &gpu.add, &config, (data.ptr(), 5, 1));
            invalid(update(stranger, config), &["not from the graph"]);
            assert_eq!(update(fill, config)?, Update::Refused(Refusal::NodeType));
            assert_eq!(
                update(node, LaunchConfig::new(1, 2048))?,
                Update::Refused(Refusal::Parameters)
            );
            gpu.delay(&gpu.stream, 10)?;
            for value in [10, 100, 1000] {
                exec.launch(&gpu.stream)?;
                assert_eq!(
                    exec.update_kernel(node, &gpu.add, &config, (data.ptr(), value, 1))?,
                    Update::Applied
                );
            }
        }
        assert_eq!(data.to_vec(&gpu.stream)?, [111, 0]);
        Ok(())
    });
}

#[test]
fn graph_is_written_as_dot() {
    with_gpu(|gpu| {
        let (folder, data) = (tempfile::tempdir().unwrap(), gpu.numbers(&[0])?);
        let (mut graph, path) = (additions(gpu, &data, &[1, 2])?, folder.path().join("graph.dot"));
        graph.write_dot(&path)?;
        let dot = std::fs::read_to_string(path).unwrap();
        assert!(dot.contains("digraph") && dot.contains("add") && dot.contains("->"), "{dot}");
        assert!(
            graph
                .write_dot("no/such/folder.dot")
                .unwrap_err()
                .message()
                .contains("no/such/folder.dot")
        );
        Ok(())
    });
}

#[test]
fn failed_capture_leaves_the_stream_usable() {
    with_gpu(|gpu| {
        let (stream, data, [other], event) =
            (&gpu.stream, gpu.numbers(&[0])?, gpu.streams(), Event::new(&gpu.context)?);
        let spoil = || {
            assert!(stream.synchronize().is_err());
            assert_eq!(stream.capture_status()?, CaptureStatus::Invalidated);
            Ok(())
        };
        let leave_unjoined =
            || event.record(stream).and(other.wait(&event)).and(gpu.add_on(&other, &data, 1));
        // SAFETY: no graph comes of these.
        unsafe {
            refused(
                stream.capture(spoil),
                ErrorKind::Driver(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED),
                &[],
            );
            refused(
                stream.capture(leave_unjoined),
                ErrorKind::Driver(CUDA_ERROR_STREAM_CAPTURE_UNJOINED),
                &["never waited"],
            );
            invalid(stream.capture(|| data.slice(..9).map(drop)), &["0..9"]);
            assert!(
                catch_unwind(AssertUnwindSafe(|| stream.capture(|| panic!("on purpose")))).is_err()
            );
            invalid(Stream::legacy(&gpu.context).capture(|| Ok(())), &["legacy"]);
        }
        for stream in [stream, &other] {
            assert_eq!(stream.capture_status()?, CaptureStatus::None);
            gpu.add_on(stream, &data, 1).and(stream.synchronize())?;
        }
        assert_eq!(data.to_vec(stream)?, [2]);
        Ok(())
    });
}

/// Creates, first uses and drops one of everything.
fn live_a_whole_life() -> Result<()> {
    let gpu = Gpu::new()?;
    for mut buffer in gpu.every_kind(2)? {
        gpu.stream.fill(&mut buffer, 1)?;
        gpu.add_on(&gpu.stream, &buffer, 1)?;
        assert_eq!(buffer.to_vec(&gpu.stream)?, [2; 2]);
    }
    let (event, pool, mut batch) =
        (Event::new(&gpu.context)?, Pool::new(&gpu.context)?, gpu.batch(Patching::Device)?);
    event.record(&gpu.stream).and(event.synchronize())?;
    pool.trim(0)?;
    Barrier::new(&gpu.context)?.wait(&gpu.streams::<2>(), [&gpu.stream], [&event])?;
    for _ in 0..3 {
        batch.launch(&gpu.spin, &LaunchConfig::new(1, 1), (0,))?;
        // SAFETY: the kernel touches no memory.
        unsafe { batch.submit(&gpu.stream) }?;
    }
    gpu.stream.synchronize()
}

#[test]
fn objects_come_and_go_on_any_thread_without_spoiling_a_capture() {
    with_gpu(|gpu| {
        let (stream, data) = (&gpu.stream, gpu.numbers(&[0])?);
        // SAFETY: the buffer and the kernel outlive the graph's work, and no work uses the pool buffer.
        let address = unsafe {
            let (pooled, borrowed) =
                (Buffer::<u8>::pooled(stream, 64)?, Stream::borrow_raw(stream.raw())?);
            let address = pooled.ptr().as_ptr();
            stream.begin_capture(CaptureMode::Global)?;
            gpu.add_on(stream, &data, 1)?;
            drop(pooled);
            live_a_whole_life()?;
            thread::spawn(live_a_whole_life).join().unwrap()?;
            assert_eq!(stream.flags()?, CU_STREAM_NON_BLOCKING);
            refused(borrowed.flags(), ErrorKind::Capturing, &["flags"]);
            refused(data.to_vec(stream), ErrorKind::Capturing, &["a call that waits"]);
            refused(
                stream.begin_capture(CaptureMode::Relaxed),
                ErrorKind::Capturing,
                &["another capture"],
            );
            assert_eq!(stream.capture_status()?, CaptureStatus::Active);
            stream.end_capture()?.instantiate()?.launch(stream)?;
            address
        };
        assert_eq!(data.to_vec(stream)?, [1]);
        assert_eq!(PointerInfo::of(address)?.location(), Location::Cpu);
        Ok(())
    });
}

#[test]
fn legacy_streams_pool_buffer_is_freed_after_a_blocking_streams_capture() {
    with_gpu(|gpu| {
        let legacy = Stream::legacy(&gpu.context);
        let blocking = Stream::with_options(&gpu.context, StreamOptions::new().blocking())?;
        // SAFETY: no work uses the buffer, and the graph is empty.
        let address = unsafe {
            let buffer = Buffer::<u8>::pooled(&legacy, 1)?;
            let address = buffer.ptr();
            blocking.capture(|| buffer.destroy())?;
            address
        };
        legacy.synchronize()?;
        assert_eq!(PointerInfo::of(address.as_ptr())?.location(), Location::Cpu);
        Ok(())
    });
}

#[test]
fn pool_memory_is_copied_into_anyones_capture_with_no_context_current() {
    with_gpu(|gpu| {
        let (stream, lanes, mut barrier) =
            (&gpu.stream, gpu.streams::<2>(), Barrier::new(&gpu.context)?);
        let (mut host, other) = (Buffer::pinned(&gpu.context, 1)?, gpu.numbers(&[0])?);
        // SAFETY: everything outlives the graphs, and the host waits before it looks.
        unsafe {
            let pooled = Buffer::<u32>::pooled(stream, 2)?;
            let borrowed = Buffer::borrow_raw(pooled.ptr().as_ptr(), 2)?;
            for (data, is_ours) in [(&borrowed, false), (&pooled, false), (&pooled, true)] {
                let mut capture = |value| {
                    match is_ours {
                        true => stream.begin_capture(CaptureMode::Global),
                        false => check!(cuStreamBeginCapture(
                            stream.raw(),
                            CU_STREAM_CAPTURE_MODE_GLOBAL
                        )),
                    }?;
                    stream.copy_async(ViewMut::from_shared(data.slice(..1)?), &host)?;
                    barrier.wait(&lanes, [stream], [])?;
                    gpu.add_on(&lanes[0], data, value).and(gpu.add_on(&lanes[1], &other, value))?;
                    barrier.wait([stream], &lanes, [])?;
                    stream.copy_async(&mut host, data.slice(..1)?).and(stream.end_capture())
                };
                let mut exec = capture(0)?.instantiate()?;
                for value in [1, 10, 100] {
                    assert_eq!(exec.update(&mut capture(value)?)?, Update::Applied);
                    exec.launch(stream).and(stream.synchronize())?;
                }
            }
        }
        assert!(current().is_null());
        assert_eq!(host.as_slice()?, [333]);
        Ok(())
    });
}

#[test]
fn contexts_first_batch_leaves_a_capture_whole() {
    with_gpu(|gpu| {
        // SAFETY: the kernel outlives the graph.
        unsafe {
            gpu.stream.begin_capture(CaptureMode::Global)?;
            let mut batch = gpu.batch(Patching::Device)?;
            batch
                .launch(&gpu.spin, &LaunchConfig::new(1, 1), (0,))
                .and(batch.submit(&gpu.stream))?;
        }
        assert_eq!(gpu.stream.end_capture()?.nodes()?.len(), 1);
        Ok(())
    });
}
