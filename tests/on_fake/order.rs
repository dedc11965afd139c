//! What the order of safe calls asks of the driver.

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::on_default_fake;

/// The driver calls that queue work, order it, wait for it or free memory.
fn calls(run: impl FnOnce() -> Result<()>) -> Vec<&'static str> {
    let words = ["Memcpy", "Memset", "Record", "Wait", "Synchronize", "MemFree"];
    let names = cuda_fake::trace(|| run().unwrap()).into_iter().map(|call| call.name);
    names.filter(|name| words.iter().any(|word| name.contains(word))).collect()
}

#[test]
fn one_stream_pays_no_driver_call_for_its_order() {
    on_default_fake(|gpu| {
        let _current = gpu.context.push()?;
        let [created] = gpu.streams();
        for stream in [created, Stream::legacy(&gpu.context), Stream::per_thread(&gpu.context)] {
            let (mut a, mut b) = (gpu.numbers(&[1])?, gpu.numbers(&[2])?);
            let all = |run: &mut dyn FnMut() -> Result<()>| cuda_fake::trace(|| run().unwrap());
            let (mut pinned, mut other) =
                (Buffer::<u32>::pinned(&gpu.context, 1)?, gpu.numbers(&[0])?);
            for _ in 0..2 {
                let safe = all(&mut || {
                    stream.fill_on_device(&mut a, 7).and(stream.copy_on_device(&mut b, &a))?;
                    stream.copy(&mut pinned, &b)
                });
                // SAFETY: the last call waits.
                let untracked = all(&mut || unsafe {
                    stream.fill_async(&mut other, 7).and(stream.copy_async(&mut other, &a))?;
                    stream.copy(&mut pinned, &other)
                });
                assert_eq!(safe, untracked);
            }
        }
        Ok(())
    });
}

#[test]
fn each_reader_waits_once_for_the_writer_and_never_for_another_reader() {
    on_default_fake(|gpu| {
        let (mut shared, streams) = (gpu.numbers(&[0])?, gpu.streams::<2>());
        let mut copies = [gpu.numbers(&[0])?, gpu.numbers(&[0])?];
        gpu.stream.fill_on_device(&mut shared, 7)?;
        let mut read =
            |index: usize| calls(|| streams[index].copy_on_device(&mut copies[index], &shared));
        assert_eq!(read(0), ["cuEventRecord", "cuStreamWaitEvent", "cuMemcpyAsync"]);
        assert_eq!(read(1), ["cuStreamWaitEvent", "cuMemcpyAsync"]);
        assert_eq!([read(0), read(1)], [["cuMemcpyAsync"]; 2]);
        let mut write = || calls(|| gpu.stream.fill_on_device(&mut shared, 8));
        assert_eq!(write().iter().filter(|call| **call == "cuStreamWaitEvent").count(), 2);
        assert_eq!(write(), ["cuMemsetD32Async"]);
        Ok(())
    });
}

#[test]
fn drop_waits_for_safe_work_only_while_some_may_be_left() {
    on_default_fake(|gpu| {
        const WAITS: [&str; 3] = ["cuEventRecord", "cuEventSynchronize", "cuMemFree_v2"];
        let [created] = gpu.streams();
        for stream in [created, Stream::legacy(&gpu.context), Stream::per_thread(&gpu.context)] {
            let filled = || {
                let mut buffer = Buffer::<u32>::device(&gpu.context, 1)?;
                stream.fill_on_device(&mut buffer, 1).map(|()| buffer)
            };
            let (first, second) = (filled()?, filled()?);
            assert_eq!(calls(|| first.destroy()), WAITS);
            assert_eq!(calls(|| second.destroy()), ["cuMemFree_v2"]);
            let (synchronised, downloaded) = (filled()?, filled()?);
            downloaded.to_vec(&stream)?;
            assert_eq!(
                calls(|| synchronised.destroy().and(downloaded.destroy())),
                ["cuMemFree_v2"; 2]
            );

            let source = gpu.numbers(&[1])?;
            let mut copy = Buffer::device(&gpu.context, 1)?;
            stream.copy_on_device(&mut copy, &source)?;
            assert_eq!(calls(|| source.into_bytes().destroy()), WAITS);
            let managed = Buffer::<u8>::managed(&gpu.context, 1)?;
            stream.prefetch(&managed, Processor::Cpu)?;
            assert_eq!(calls(|| managed.destroy()), WAITS);
        }
        Ok(())
    });
}

#[test]
fn drop_whose_wait_fails_waits_for_the_whole_context() {
    on_default_fake(|gpu| {
        let mut buffer = gpu.numbers(&[0])?;
        gpu.stream.fill_on_device(&mut buffer, 1)?;
        cuda_fake::fail_nth("cuEventCreate", 1, CUDA_ERROR_OUT_OF_MEMORY);
        assert_eq!(calls(|| buffer.destroy()), ["cuCtxSynchronize", "cuMemFree_v2"]);
        Ok(())
    });
}

#[test]
fn waits_of_other_kinds_spare_the_drop_its_own() {
    on_default_fake(|gpu| {
        for by_context in [true, false] {
            let mut buffer = gpu.numbers(&[0])?;
            gpu.stream.fill_on_device(&mut buffer, 1)?;
            match by_context {
                true => gpu.context.synchronize()?,
                false => assert!(gpu.stream.synchronize_timeout(std::time::Duration::MAX)?),
            }
            assert_eq!(calls(|| buffer.destroy()), ["cuMemFree_v2"]);
        }
        Ok(())
    });
}

#[test]
fn buffer_forgets_the_dropped_streams_that_have_read_it() {
    on_default_fake(|gpu| {
        let (weights, done) = (gpu.numbers(&[1])?, Event::new(&gpu.context)?);
        let (mut out, objects) = (gpu.numbers(&[0])?, cuda_fake::leaks().len());
        for _ in 0..200 {
            let [stream] = gpu.streams();
            stream.copy_on_device(&mut out, &weights)?;
            done.record(&stream).and(done.synchronize())?;
        }
        assert!(cuda_fake::leaks().len() <= objects + 12);
        Ok(())
    });
}

#[test]
fn blocking_copy_whose_wait_fails_has_still_finished() {
    on_default_fake(|gpu| {
        let (source, mut pinned) = (gpu.numbers(&[7])?, Buffer::pinned(&gpu.context, 1)?);
        cuda_fake::fail_nth("cuStreamSynchronize", 1, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        cuda_fake::fail_nth("cuStreamSynchronize", 2, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        assert!(gpu.stream.copy(&mut pinned, &source).is_err());
        assert_eq!(pinned.as_slice()?, [7]);
        Ok(())
    });
}

#[test]
fn marker_that_lands_in_a_capture_is_never_waited_for() {
    on_default_fake(|gpu| {
        let ([joining], event) = (gpu.streams(), Event::new(&gpu.context)?);
        let mut data = gpu.numbers(&[0])?;
        // SAFETY: nothing is captured.
        unsafe { gpu.stream.begin_capture(CaptureMode::Relaxed) }?;
        event.record(&gpu.stream).and(joining.fill_on_device(&mut data, 7))?;
        let hold = cuda_fake::hold_next("cuEventRecord");
        let read = std::thread::scope(|scope| {
            let reader = scope.spawn(|| data.to_vec(&Stream::new(&gpu.context)?));
            hold.wait_until_reached();
            joining.wait(&event).unwrap();
            drop(hold);
            reader.join().unwrap()
        });
        assert_eq!(read.unwrap_err().kind(), ErrorKind::Capturing);
        gpu.stream.end_capture()?;
        assert_eq!(data.to_vec(&gpu.stream)?, [7]);
        Ok(())
    });
}

#[test]
fn captured_work_is_followed_though_its_streams_drop_could_not_mark_it() {
    on_default_fake(|gpu| {
        let stream = &gpu.stream;
        for call in ["cuStreamGetCaptureInfo_v2", "cuEventCreate", "cuEventRecord"] {
            let (mut first, mut second) = (gpu.numbers(&[0])?, gpu.numbers(&[0])?);
            let record = || {
                let (writer, reader) = (stream.fork()?, stream.fork()?);
                writer.fill_on_device(&mut first, 7).and(stream.join(&writer))?;
                cuda_fake::fail_nth(call, 1, CUDA_ERROR_UNKNOWN);
                drop(writer);
                reader.copy_on_device(&mut second, &first).and(stream.join(&reader))
            };
            // SAFETY: the buffers outlive the download.
            unsafe { stream.capture(record)?.instantiate()?.launch(stream) }?;
            assert_eq!(second.to_vec(stream)?, [7]);
        }
        Ok(())
    });
}

#[test]
fn buffer_forgets_the_dropped_streams_of_captures_that_have_ended() {
    on_default_fake(|gpu| {
        let (stream, weights, objects) =
            (&gpu.stream, gpu.numbers(&[1])?, cuda_fake::leaks().len());
        for _ in 0..100 {
            let record = || {
                let branch = stream.fork()?;
                weights.try_clone(&branch).and_then(|_| stream.join(&branch))
            };
            // SAFETY: the graph is only dropped.
            unsafe { stream.capture(record) }?;
        }
        assert!(cuda_fake::leaks().len() <= objects + 12);
        Ok(())
    });
}
