//! Pool buffers from safe Rust: in program order, with no wait for the GPU.

use std::cell::Cell;
use std::thread;

use cuda_shim::*;

use crate::fixture::*;

fn used(pool: &Pool) -> Result<u64> {
    pool.context().synchronize()?;
    Ok(pool.usage()?.used)
}

/// The streams are held, so a call that waited would never return.
#[test]
fn whole_life_of_a_pool_buffer_waits_for_nothing() {
    with_gpu(|gpu| {
        let (pool, [other]) = (Pool::new(&gpu.context)?, gpu.streams());
        let large: Vec<u32> = (0..700_000).collect();
        for stream in [gpu.stream.clone(), Stream::per_thread(&gpu.context)] {
            let hold = gpu.hold(&stream)?;
            let zeros = Buffer::<u32>::zeros_in(&pool, &stream, 4)?;
            let mut sum = Buffer::<u32>::new_in(&pool, &stream, 10)?;
            let mut host = [1, 2, 3];
            let uploaded = Buffer::from_slice_staged(&stream, &host)?;
            host.fill(9);
            let clone = uploaded.try_clone(&other)?;
            other.copy_on_device(sum.slice_mut(..4)?, &zeros)?;
            other.copy_on_device(sum.slice_mut(4..7)?, &clone)?;
            stream.fill_on_device(sum.slice_mut(7..9)?, 7)?;
            other.upload_staged(sum.slice_mut(9..)?, &host[..1])?;
            let in_pieces = Buffer::from_slice_staged(&stream, &large)?;
            drop((zeros, uploaded, clone));
            assert!(!stream.query()?);
            drop(hold);
            assert_eq!(sum.to_vec(&gpu.stream)?, [0, 0, 0, 0, 1, 2, 3, 7, 7, 9]);
            assert!(in_pieces.to_vec(&other)? == large);
        }
        assert_eq!(used(&pool)?, 0);
        Ok(())
    });
}

/// The pool hands a freed block straight to the next allocation on its stream, which overwrites it.
#[test]
fn free_comes_after_safe_work_on_other_streams() {
    with_gpu(|gpu| {
        let (pool, [reader]) = (Pool::new(&gpu.context)?, gpu.streams());
        let homes =
            [gpu.stream.clone(), Stream::legacy(&gpu.context), Stream::per_thread(&gpu.context)];
        for (home, value) in homes.iter().zip(1..) {
            let mut source = Buffer::new_in(&pool, home, 64)?;
            home.fill_on_device(&mut source, value)?;
            gpu.delay(&reader, 20)?;
            let copy = source.try_clone(&reader)?;
            drop(source);
            let _overwriter = Buffer::<u32>::zeros_in(&pool, home, 64)?;
            assert_eq!(copy.to_vec(&reader)?, [value; 64]);
        }
        Ok(())
    });
}

#[test]
fn per_thread_buffer_that_another_thread_drops_outlasts_its_launches() {
    with_gpu(|gpu| {
        let (pool, stream) = (Pool::new(&gpu.context)?, Stream::per_thread(&gpu.context));
        let read_late = |value: u32| -> Result<_> {
            let (mut source, result) =
                (Buffer::new_in(&pool, &stream, 64)?, gpu.numbers(&[0; 64])?);
            stream.fill_on_device(&mut source, value)?;
            gpu.delay(&stream, 20)?;
            gpu.mix_on(&stream, &result, &source)?;
            Ok((source, result))
        };
        let drop_and_overwrite = |source: Buffer<u32>| -> Result<()> {
            source.destroy()?;
            Buffer::<u32>::zeros_in(&pool, &stream, 64)?;
            Buffer::<u32>::zeros_in(&pool, &Stream::legacy(&gpu.context), 64).map(drop)
        };
        let (source, of_live_thread) = read_late(5)?;
        thread::scope(|scope| scope.spawn(|| drop_and_overwrite(source)).join().unwrap())?;
        let (source, of_ended_thread) =
            thread::scope(|scope| scope.spawn(|| read_late(6)).join().unwrap())?;
        drop_and_overwrite(source)?;
        assert_eq!(used(&pool)?, 0);
        assert_eq!(of_live_thread.to_vec(&gpu.stream)?, [5; 64]);
        assert_eq!(of_ended_thread.to_vec(&gpu.stream)?, [6; 64]);
        Ok(())
    });
}

#[test]
fn thread_ends_cleanly_with_per_thread_buffers_in_its_locals() {
    /// Uses a pool once more, on the way out.
    struct Late(Stream, Buffer<u32>);
    impl Drop for Late {
        fn drop(&mut self) {
            assert_eq!(self.1.try_clone(&self.0).unwrap().len(), 64);
        }
    }
    thread_local!(static EARLY: Cell<Option<Late>> = const { Cell::new(None) });
    with_gpu(|gpu| {
        let (pool, stream) =
            (Pool::device_default(&gpu.context)?, Stream::per_thread(&gpu.context));
        let work = || {
            // It is set up before the shim's own local, and so is dropped after it.
            EARLY.set(None);
            EARLY.set(Some(Late(stream.clone(), Buffer::zeros(&stream, 64)?)));
            gpu.delay(&stream, 20)
        };
        thread::scope(|scope| scope.spawn(work).join().unwrap())?;
        assert_eq!(used(&pool)?, 0);
        Ok(())
    });
}

/// By then Windows has told the driver that the thread has ended, so its stream may be a new one.
#[test]
#[cfg(windows)]
fn thread_locals_destructor_waits_for_the_threads_earlier_work_as_another_thread_would() {
    struct Late(Stream, Buffer<u32>, std::sync::mpsc::Sender<(Vec<u32>, bool)>);
    impl Drop for Late {
        fn drop(&mut self) {
            let mut read = Vec::new();
            let calls = cuda_fake::trace(|| read = self.1.to_vec(&self.0).unwrap());
            self.2.send((read, format!("{calls:?}").contains("cuEventSynchronize"))).unwrap();
        }
    }
    thread_local!(static LATE: Cell<Option<Late>> = const { Cell::new(None) });
    with_gpu(|gpu| {
        let (stream, (sender, receiver)) =
            (Stream::per_thread(&gpu.context), std::sync::mpsc::channel());
        let work = || {
            let mut buffer = Buffer::from_slice(&stream, &[1, 1])?;
            stream.fill_on_device(&mut buffer, 7)?;
            // Sets up the fake's trace first, so that it is still there.
            cuda_fake::trace(|| ());
            LATE.set(Some(Late(stream.clone(), buffer, sender)));
            Ok::<_, Error>(())
        };
        thread::scope(|scope| scope.spawn(work).join().unwrap())?;
        assert_eq!(receiver.recv().unwrap(), (vec![7, 7], true));
        Ok(())
    });
}

#[test]
fn staged_uploads_keep_their_data_when_the_staging_memory_is_reused() {
    with_gpu(|gpu| {
        const LEN: usize = 100_000;
        let streams = gpu.streams::<12>();
        let mut buffers = Vec::new();
        // This is more than the context will pin, from more streams than it keeps a chunk for.
        for round in 0..200u32 {
            let stream = &streams[if round % 4 == 0 { round as usize / 4 % 12 } else { 0 }];
            if round % 50 == 1 {
                gpu.delay(stream, 30)?;
            }
            buffers.push(Buffer::from_slice_staged(stream, &vec![round; LEN])?);
        }
        for (buffer, round) in buffers.iter().zip(0..) {
            assert!(buffer.to_vec(&gpu.stream)? == vec![round; LEN], "upload {round}");
        }
        Ok(())
    });
}

#[test]
fn staged_upload_refuses_what_it_cannot_write() {
    with_gpu(|gpu| {
        let (stream, mut data) = (&gpu.stream, gpu.numbers(&[0; 2])?);
        let mut pinned = Buffer::<u32>::pinned(&gpu.context, 2)?;
        invalid(stream.upload_staged(&mut data, &[1]), &["2 elements", "has 1"]);
        invalid(stream.upload_staged(&mut pinned, &[1, 2]), &["only device buffers", "pinned"]);
        stream.upload_staged(data.slice_mut(..0)?, &[])?;
        // SAFETY: the buffer outlives the borrowed one, and the download waits.
        unsafe {
            let mut borrowed = Buffer::borrow_raw(data.ptr().as_ptr(), 2)?;
            invalid(stream.upload_staged(&mut borrowed, &[1, 2]), &["is borrowed"]);
            invalid(stream.upload_staged_async(&mut pinned, &[1, 2]), &["device or managed"]);
            stream.upload_staged_async(&mut borrowed, &[3, 4])?;
        }
        assert_eq!(data.to_vec(stream)?, [3, 4]);
        invalid(stream.upload_staged(&mut data.into_read_only(), &[1, 2]), &["read-only"]);
        Ok(())
    });
}

#[test]
fn any_kind_of_buffer_is_cloned_and_empty_ones_work() {
    with_gpu(|gpu| {
        for mut buffer in gpu.every_kind(3)? {
            buffer.upload(&gpu.stream, &[1, 2, 3])?;
            let clone = buffer.try_clone(&gpu.stream)?;
            gpu.stream.fill(&mut buffer, 0)?;
            assert_eq!(
                (clone.to_vec(&gpu.stream)?, clone.allocator()),
                (vec![1, 2, 3], Allocator::Pool)
            );
        }
        let empty = Buffer::<u32>::zeros(&gpu.stream, 0)?.try_clone(&gpu.stream)?;
        assert!(
            empty.ptr().is_null() && Buffer::<u8>::from_slice_staged(&gpu.stream, &[])?.is_empty()
        );
        assert_eq!(Buffer::<[u8; 3]>::zeros(&gpu.stream, 5)?.to_vec(&gpu.stream)?, [[0; 3]; 5]);
        let too_much =
            Buffer::<u8>::new(&gpu.stream, 1 << 46).expect_err("no device has this much");
        assert!(too_much.message().contains("bytes free"), "{too_much}");
        Ok(())
    });
}

#[test]
fn pool_buffers_and_staging_memory_get_over_a_reset() {
    crate::runner::isolated(|| {
        let old = Gpu::new()?;
        let buffer = Buffer::from_slice_staged(&old.stream, &[1u32])?;
        let clone = buffer.try_clone(&Stream::new(&old.context)?)?;
        // SAFETY: nothing else uses the context.
        unsafe { old.device().reset() }?;
        refused(Buffer::<u8>::new(&old.stream, 1), ErrorKind::Reset, &[]);
        let new = Gpu::new()?;
        refused(buffer.try_clone(&new.stream), ErrorKind::Reset, &[]);
        buffer.destroy().and(clone.destroy())?;
        drop(old);
        assert_eq!(Buffer::from_slice_staged(&new.stream, &[2u32])?.to_vec(&new.stream)?, [2]);
        Ok(())
    });
}

#[test]
fn views_are_cast_and_pointers_are_moved() {
    with_gpu(|gpu| {
        let mut data = gpu.numbers(&[0; 5])?;
        let mut tail = data.slice_mut(1..)?;
        assert_eq!((tail.len(), tail.is_empty(), tail.view_mut().bytes().len()), (4, false, 16));
        invalid(tail.view_mut().cast::<u64>(), &["not aligned", "8 bytes"]);
        gpu.stream.fill_on_device(tail.cast::<f32>()?, 1.0)?;
        invalid(data.view().cast::<u64>(), &["20 bytes", "8-byte"]);
        invalid(data.view().cast::<()>(), &["0-byte"]);
        let mut pairs = [[0u16; 2]; 5];
        gpu.stream.copy(&mut pairs, data.view().cast::<[u16; 2]>()?)?;
        assert_eq!(pairs[..2], [[0, 0], [0, 0x3f80]]);
        let (start, third) = (data.ptr(), data.slice(3..)?.ptr());
        assert_eq!([start + 3, (third - 2).offset(2), start.byte_offset(12)], [third; 3]);
        assert_eq!((third.offset(-3), start.byte_offset_from(third)), (start, -12));
        Ok(())
    });
}

#[test]
fn unzeroed_pinned_memory_is_pinned_memory() {
    with_gpu(|gpu| {
        let options = PinnedOptions::new().unzeroed().portable();
        let mut host = Buffer::<u32>::pinned_with(&gpu.context, 2, options)?;
        gpu.stream.copy(&mut host, &gpu.numbers(&[4, 5])?)?;
        assert_eq!(
            (host.as_slice()?, host.location()),
            (&[4, 5][..], Location::Pinned(gpu.device()))
        );
        Ok(())
    });
}
