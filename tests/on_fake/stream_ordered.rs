//! What stream-ordered buffers, staged uploads and transfers ask of the driver.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::{allocations, on_default_fake, on_fake};

fn count(name: &str, run: impl FnOnce() -> Result<()>) -> usize {
    cuda_fake::trace(|| run().unwrap()).iter().filter(|call| call.name.contains(name)).count()
}

#[test]
fn buffer_that_stays_on_one_stream_costs_no_event_no_context_and_no_heap() {
    on_default_fake(|gpu| {
        let (source, mut heap) = (Buffer::<u32>::zeros(&gpu.stream, 4)?, 0);
        let calls = cuda_fake::trace(|| {
            let before = allocations::count();
            drop((
                Buffer::<u32>::zeros(&gpu.stream, 4).unwrap(),
                source.try_clone(&gpu.stream).unwrap(),
            ));
            heap = allocations::count() - before;
        });
        let guards = ["cuCtxGetId", "cuStreamIsCapturing", "cuThreadExchangeStreamCaptureMode"];
        let work: Vec<_> =
            calls.iter().map(|call| call.name).filter(|it| !guards.contains(it)).collect();
        let (allocate, free) = ("cuMemAllocAsync", "cuMemFreeAsync");
        assert_eq!(work, [allocate, "cuMemsetD8Async", allocate, "cuMemcpyAsync", free, free]);
        assert_eq!(heap, 0);
        Ok(())
    });
}

#[test]
fn staging_memory_is_reused_bounded_and_freed_with_the_context() {
    on_default_fake(|gpu| {
        let (stream, piece) = (&gpu.stream, vec![1u8; 1 << 20]);
        let mut data = Buffer::new(stream, piece.len())?;
        let mut upload = |times, len: usize| {
            (0..times).try_for_each(|_| stream.upload_staged(data.slice_mut(..len)?, &piece[..len]))
        };
        let paused = cuda_fake::pause();
        assert_eq!(count("cuMemHostAlloc", || upload(1000, 64)), 1);
        assert_eq!(count("Synchronize", || upload(63, piece.len())), 0);
        drop(paused);
        assert_eq!(count("cuMemHostAlloc", || upload(100, piece.len())), 0);
        stream.synchronize()?;
        assert_eq!(count("cuEventQuery", || upload(1, piece.len())), 0);
        Ok(())
    });
}

#[test]
fn staging_memory_is_freed_whichever_look_for_a_reset_fails() -> Result<()> {
    cuda_fake::Test::new().fail_each("cuCtxGetId", CUDA_ERROR_UNKNOWN).run(|| {
        let stream = Stream::new(&Device::get(0)?.primary_context()?)?;
        assert_eq!(Buffer::from_slice_staged(&stream, &[1u8])?.to_vec(&stream)?, [1]);
        Ok(())
    })
}

#[test]
fn staging_memory_goes_with_a_context_that_a_callback_drops() {
    on_fake(
        |_| (),
        || {
            let stream = Stream::new(&Device::get(0)?.primary_context()?)?;
            Buffer::from_slice_staged(&stream, &[1u8])?;
            let other = Foreign::new()?;
            // SAFETY: the context outlives its stream.
            let other_stream = Stream::new(&unsafe { Context::borrow_raw(other.0) }?)?;
            let context = stream.context().clone();
            drop(stream);
            drop_in_callback(&other_stream, context)?;
            assert!(!cuda_fake::leaks().is_empty() && cuda_fake::primary_retain_count(0) == 1);
            other_stream.synchronize()?;
            assert_eq!(cuda_fake::primary_retain_count(0), 0);
            Ok(())
        },
    );
}

#[test]
fn chunk_is_not_reused_if_nothing_shows_when_its_copy_is_done() {
    on_default_fake(|gpu| {
        let (stream, mut data) = (&gpu.stream, gpu.numbers(&[0; 2])?);
        let paused = cuda_fake::pause();
        cuda_fake::fail_nth("cuEventRecord", 1, CUDA_ERROR_UNKNOWN);
        refused(
            stream.upload_staged(data.slice_mut(..1)?, &[1]),
            ErrorKind::Driver(CUDA_ERROR_UNKNOWN),
            &[],
        );
        stream.upload_staged(data.slice_mut(1..)?, &[2])?;
        drop(paused);
        assert_eq!(data.to_vec(stream)?, [1, 2]);
        Ok(())
    });
}

#[test]
fn transfer_whose_end_cannot_be_marked_waits_before_it_gives_its_buffer_back() {
    on_default_fake(|gpu| {
        let (data, host) = (gpu.numbers(&[7])?, Buffer::pinned(&gpu.context, 1)?);
        cuda_fake::fail_nth("cuEventRecord", 1, CUDA_ERROR_UNKNOWN);
        let failed = gpu.stream.start_download(host, .., &data).expect_err("the record fails");
        assert_eq!(failed.buffers.expect("the wait has worked").as_slice()?, [7]);
        Ok(())
    });
}

#[test]
fn old_driver_tells_that_it_has_no_green_contexts_and_still_lends_streams() {
    on_fake(
        |config| config.driver_version = 12040,
        || {
            let gpu = Gpu::new()?;
            assert!(!gpu.device().supports(Feature::GreenContexts)?);
            refused(
                GreenContext::split(&gpu.context, &[8]),
                ErrorKind::Unsupported,
                &["12.5", "12.4"],
            );
            // SAFETY: the stream outlives the borrowed one.
            assert_eq!(unsafe { Stream::borrow_raw(gpu.stream.raw()) }?.context(), &gpu.context);
            Ok(())
        },
    );
}
