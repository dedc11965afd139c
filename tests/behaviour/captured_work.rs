//! Allocations, host functions and external events in a capture.

use std::ptr;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;

fn auto_free() -> InstantiateOptions {
    InstantiateOptions::new().auto_free_on_launch()
}

fn is_allocated(address: DevicePtr<u32>) -> Result<bool> {
    Ok(PointerInfo::of(address.as_ptr())?.location() != Location::Cpu)
}

/// Captures `record`, as the shim does or as other code would.
fn capture(
    gpu: &Gpu,
    stream: &Stream,
    is_ours: bool,
    record: impl FnOnce() -> Result<()>,
) -> Result<Graph> {
    // SAFETY: every test keeps what its graphs use.
    unsafe {
        if is_ours {
            return stream.capture(record);
        }
        let (_current, mut graph) = (gpu.context.push()?, ptr::null_mut());
        check!(cuStreamBeginCapture(stream.raw(), CU_STREAM_CAPTURE_MODE_GLOBAL))?;
        record()?;
        check!(cuStreamEndCapture(stream.raw(), &mut graph))?;
        Ok(Graph::from_raw(&gpu.context, graph))
    }
}

/// A forward pass, as a framework makes one: every operation allocates its result, some on a branch.
/// It gives `31 * (input + 1) + [10, 20]`. Unless the shim is to end the capture, it joins the branch's frees.
fn forward(gpu: &Gpu, stream: &Stream, is_ours: bool, input: &Buffer<u32>) -> Result<Buffer<u32>> {
    let hidden = input.try_clone(stream)?;
    gpu.add_on(stream, &hidden, 1)?;
    let branch = stream.fork()?;
    let bias = Buffer::from_slice_staged(&branch, &[10, 20])?;
    let moved = bias.try_clone(stream)?;
    stream.join(&branch)?;
    gpu.mix_on(stream, &hidden, &moved)?;
    let mut output = Buffer::zeros(stream, 2)?;
    stream.copy_on_device(&mut output, &hidden)?;
    if !is_ours {
        drop(bias);
        stream.join(&branch)?;
    }
    Ok(output)
}

#[test]
fn step_that_allocates_is_captured_whoever_began_the_capture() {
    with_gpu(|gpu| {
        let (mut input, mut result) = (gpu.numbers(&[0; 2])?, gpu.numbers(&[0; 2])?);
        for stream in [gpu.stream.clone(), Stream::per_thread(&gpu.context)] {
            assert_eq!(
                forward(gpu, &stream, true, &gpu.numbers(&[0, 1])?)?.to_vec(&stream)?,
                [41, 82]
            );
            for is_ours in [true, false] {
                let step =
                    || stream.copy_on_device(&mut result, &forward(gpu, &stream, is_ours, &input)?);
                let mut exec = capture(gpu, &stream, is_ours, step)?.instantiate()?;
                for n in 0..3 {
                    input.upload(&stream, &[n, n + 1])?;
                    // SAFETY: the buffers and the kernels outlive the download.
                    unsafe { exec.launch(&stream) }?;
                    assert_eq!(result.to_vec(&stream)?, [31 * n + 41, 31 * n + 82]);
                }
            }
        }
        gpu.device().trim_graph_memory()?;
        let mut reserved = u64::MAX;
        let (device, attribute) = (gpu.device().raw(), CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
        // SAFETY: the attribute has eight bytes.
        unsafe {
            check!(cuDeviceGetGraphMemAttribute(device, attribute, (&raw mut reserved).cast()))
        }?;
        assert_eq!(reserved, 0);
        Ok(())
    });
}

/// A graph of [`forward`], and the buffer that outlives its capture.
fn with_output(gpu: &Gpu, is_ours: bool, input: &Buffer<u32>) -> Result<(Graph, Buffer<u32>)> {
    let mut output = None;
    let record = || forward(gpu, &gpu.stream, is_ours, input).map(|buffer| output = Some(buffer));
    Ok((capture(gpu, &gpu.stream, is_ours, record)?, output.expect("the capture has run")))
}

#[test]
fn buffer_that_outlives_its_capture_names_what_the_latest_launch_allocated() {
    with_gpu(|gpu| {
        let (stream, mut input) = (&gpu.stream, gpu.numbers(&[0, 1])?);
        for is_ours in [true, false] {
            let (mut graph, mut output) = with_output(gpu, is_ours, &input)?;
            invalid(output.to_vec(stream), &["until that graph is launched"]);
            invalid(stream.fill_on_device(&mut output, 0), &["until that graph is launched"]);
            let mut exec = graph.instantiate_with(auto_free())?;
            let second = graph.instantiate().expect_err("the graph has an executable");
            assert!(second.message().contains("only one executable"), "{second}");
            for n in 0..3 {
                input.upload(stream, &[n, n + 1])?;
                // SAFETY: the buffers and the kernels outlive the download.
                unsafe { exec.launch(stream) }?;
                assert_eq!(output.try_clone(stream)?.to_vec(stream)?, [31 * n + 41, 31 * n + 82]);
            }
            let address = output.ptr();
            output.destroy().and(stream.synchronize())?;
            assert!(!is_allocated(address)?);
        }
        Ok(())
    });
}

#[test]
fn buffer_outlives_the_shims_graph_and_is_freed_by_its_drop() {
    with_gpu(|gpu| {
        let (stream, input) = (&gpu.stream, gpu.numbers(&[0, 1])?);
        let (mut graph, output) = with_output(gpu, true, &input)?;
        let mut exec = graph.instantiate()?;
        // SAFETY: the buffers and the kernels outlive the download.
        let again = unsafe { exec.launch(stream).map(|()| exec.launch(stream)) }?;
        refused(again, ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE), &["auto-free on launch"]);
        drop((exec, graph));
        assert_eq!(output.to_vec(stream)?, [41, 82]);
        let address = output.ptr();
        output.destroy().and(stream.synchronize())?;
        assert!(!is_allocated(address)?);
        // One that was never launched has nothing to free.
        let (graph, never_allocated) = with_output(gpu, true, &input)?;
        graph.destroy().and(never_allocated.destroy())
    });
}

#[test]
fn what_launches_allocate_for_a_dropped_buffer_is_freed_with_the_executable() {
    with_gpu(|gpu| {
        let (stream, input) = (&gpu.stream, gpu.numbers(&[0, 1])?);
        let (mut graph, output) = with_output(gpu, true, &input)?;
        let (mut exec, address) = (graph.instantiate_with(auto_free())?, output.ptr());
        drop((output, graph));
        gpu.delay(stream, 20)?;
        // SAFETY: the input and the kernels outlive the wait.
        unsafe { exec.launch(stream).and(exec.launch(stream)) }?;
        assert!(is_allocated(address)?);
        exec.destroy().and(gpu.context.synchronize())?;
        assert!(!is_allocated(address)?);
        Ok(())
    });
}

#[test]
fn executable_leaves_the_memory_of_a_buffer_whose_drop_is_not_done() {
    with_gpu(|gpu| {
        let (stream, [reader], input) = (&gpu.stream, gpu.streams(), gpu.numbers(&[0, 1])?);
        let ((mut graph, output), mut copy) =
            (with_output(gpu, true, &input)?, gpu.numbers(&[0; 2])?);
        let (mut exec, address) = (graph.instantiate()?, output.ptr());
        // SAFETY: the input and the kernels outlive the wait.
        unsafe { exec.launch(stream).and(stream.synchronize()) }?;
        gpu.delay(&reader, 20).and(reader.copy_on_device(&mut copy, &output))?;
        // Another's capture hides the copy, so the buffer's drop is put off.
        capture(gpu, &reader, false, || {
            output.destroy().and(exec.destroy())?;
            assert!(is_allocated(address)?);
            Ok(())
        })?;
        assert_eq!(copy.to_vec(stream)?, [41, 82]);
        gpu.context.synchronize()?;
        assert!(!is_allocated(address)?);
        Ok(())
    });
}

#[test]
fn buffer_of_a_graph_that_is_gone_never_touches_a_later_graphs_memory() {
    with_gpu(|gpu| {
        let (stream, input) = (&gpu.stream, gpu.numbers(&[0, 1])?);
        let (graph, orphan) = with_output(gpu, false, &input)?;
        drop(graph);
        // The driver tells of a graph's end on a thread of its own.
        while !invalid(orphan.to_vec(stream), &[]).message().contains("has destroyed") {
            std::thread::sleep(Duration::from_millis(1));
        }
        let (mut graph, output) = with_output(gpu, true, &input)?;
        // SAFETY: the buffers and the kernels outlive the download.
        unsafe { graph.instantiate()?.launch(stream) }?;
        invalid(orphan.to_vec(stream), &["has destroyed"]);
        orphan.destroy()?;
        assert_eq!(output.to_vec(stream)?, [41, 82]);
        Ok(())
    });
}

#[test]
fn failed_capture_leaves_no_buffer_behind_and_the_stream_usable() {
    with_gpu(|gpu| {
        let (stream, [outside]) = (&gpu.stream, gpu.streams());
        let spoiled = capture(gpu, stream, true, || {
            let mut scratch = Buffer::<u32>::zeros(stream, 1)?;
            invalid(outside.fill_on_device(&mut scratch, 1), &["fork this stream"]);
            // SAFETY: the stream is alive.
            assert_ne!(unsafe { cuStreamSynchronize(stream.raw()) }, CUDA_SUCCESS);
            Buffer::<u32>::new(stream, 1).map(drop)
        });
        refused(spoiled, ErrorKind::Driver(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED), &[]);
        assert_eq!(Buffer::<u32>::zeros(stream, 1)?.to_vec(stream)?, [0]);
        Ok(())
    });
}

#[test]
fn graphs_buffer_is_freed_after_a_reset() {
    with_gpu(|gpu| {
        let input = gpu.numbers(&[0, 1])?;
        let ((mut graph, launched), (_, idle)) =
            (with_output(gpu, true, &input)?, with_output(gpu, true, &input)?);
        // SAFETY: the reset lets the launch finish, and nothing else uses the context.
        unsafe { graph.instantiate()?.launch(&gpu.stream).and(gpu.device().reset()) }?;
        let (address, _context) = (launched.ptr(), gpu.device().primary_context()?);
        launched.destroy().and(idle.destroy())?;
        assert!(!is_allocated(address)?);
        Ok(())
    });
}

#[test]
fn host_function_runs_at_each_launch_and_is_dropped_with_the_last_user_of_its_graph() {
    with_gpu(|gpu| {
        let (stream, data, (sender, seen)) =
            (&gpu.stream, Buffer::<u32>::mapped(&gpu.context, 1)?, channel());
        let (address, context) = (data.ptr(), gpu.context.clone());
        let report = move || {
            refused(Event::new(&context), ErrorKind::InCallback, &[]);
            // SAFETY: the memory is mapped, and the stream's work waits for this function.
            sender.send(unsafe { address.as_ptr().read() }).unwrap();
        };
        gpu.add_on(stream, &data, 1).and(stream.add_host_function(report.clone()))?;
        let mut graph = capture(gpu, stream, true, || {
            gpu.delay(stream, 5).and(gpu.add_on(stream, &data, 10))?;
            stream.add_host_function(report)?;
            stream.add_host_function(|| panic!("on purpose"))
        })?;
        let mut exec = graph.instantiate()?;
        // SAFETY: the buffer and the kernels outlive the wait.
        unsafe { exec.launch(stream).and(exec.launch(stream)) }?;
        drop((graph, exec));
        stream.synchronize()?;
        assert_eq!(seen.try_iter().collect::<Vec<u32>>(), [1, 11, 21]);
        assert_eq!(seen.recv_timeout(Duration::from_secs(60)), Err(RecvTimeoutError::Disconnected));
        stream.synchronize()
    });
}

#[test]
fn external_events_order_a_graph_with_work_outside_it() {
    with_gpu(|gpu| {
        let ([before, after], data) = (gpu.streams(), gpu.numbers(&[0])?);
        let (ready, done, one) =
            (Event::new(&gpu.context)?, Event::new(&gpu.context)?, gpu.numbers(&[1])?);
        let middle = || {
            gpu.stream.wait_external(&ready).and(gpu.delay(&gpu.stream, 10))?;
            gpu.mix_on(&gpu.stream, &data, &one).and(done.record_external(&gpu.stream))
        };
        let (mut exec, mut expected) = (capture(gpu, &gpu.stream, true, middle)?.instantiate()?, 0);
        for round in 0..3 {
            gpu.delay(&before, 20).and(gpu.add_on(&before, &data, 2)).and(ready.record(&before))?;
            match round {
                0 => middle(),
                // SAFETY: all that the graph uses outlives the download.
                _ => unsafe { exec.launch(&gpu.stream) },
            }?;
            after.wait(&done)?;
            expected = 31 * (expected + 2) + 1;
            assert_eq!(data.to_vec(&after)?, [expected]);
        }
        Ok(())
    });
}

#[test]
fn options_of_instantiation_are_given_to_the_driver_or_refused() {
    with_gpu(|gpu| {
        let (data, plain) = (gpu.numbers(&[0])?, InstantiateOptions::new());
        let mut graph = capture(gpu, &gpu.stream, true, || gpu.add_on(&gpu.stream, &data, 1))?;
        for (options, expected) in [
            (auto_free(), CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH),
            // The driver does not report this one. The C++ tests see it by an update that is refused.
            (plain.use_node_priority(), CUgraphInstantiate_flags(0)),
            (plain.device_launch(), CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH),
        ] {
            let (mut exec, mut flags) = (graph.instantiate_with(options)?, 0);
            // SAFETY: the pointer is to a local, and all that the graph uses outlives the download.
            unsafe {
                check!(cuGraphExecGetFlags(exec.raw(), &mut flags)).and(exec.launch(&gpu.stream))
            }?;
            assert_eq!(flags, u64::from(expected.0));
        }
        assert_eq!(data.to_vec(&gpu.stream)?, [3]);
        invalid(graph.instantiate_with(auto_free().device_launch()), &["choose one"]);
        Ok(())
    });
}
