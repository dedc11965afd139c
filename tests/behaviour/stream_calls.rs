//! Clones, forks and joins of streams, their memory operations, and the limits of their context.

use std::sync::atomic::{AtomicU64, Ordering};

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;

#[test]
fn clones_are_one_stream_that_lasts_until_the_last_is_dropped() {
    with_gpu(|gpu| {
        let ([first], mut data) = (gpu.streams(), gpu.numbers(&[0])?);
        let second = first.clone();
        assert_eq!(first.raw(), second.raw());
        gpu.delay(&first, 20).and(first.fill_on_device(&mut data, 1))?;
        first.destroy()?;
        gpu.add_on(&second, &data, 1)?;
        let clone = data.try_clone(&second)?;
        second.destroy()?;
        assert_eq!(clone.to_vec(&gpu.stream)?, [2]);
        Ok(())
    });
}

#[test]
fn fork_starts_after_its_parent_and_a_join_waits_for_it() {
    with_gpu(|gpu| {
        let urgent = *gpu.context.priority_range()?.start();
        let created = Stream::with_options(&gpu.context, StreamOptions::new().priority(urgent))?;
        for parent in [created, Stream::legacy(&gpu.context), Stream::per_thread(&gpu.context)] {
            let (data, one) = (gpu.numbers(&[0])?, gpu.numbers(&[1])?);
            gpu.delay(&parent, 10).and(gpu.add_on(&parent, &data, 2))?;
            let branch = parent.fork()?;
            assert_eq!(branch.priority()?, parent.priority()?);
            gpu.delay(&branch, 5).and(gpu.mix_on(&branch, &data, &one))?;
            parent.join(&branch).and(parent.join(&parent))?;
            assert_eq!(data.to_vec(&parent)?, [63]);
        }
        Ok(())
    });
}

#[test]
fn stream_waits_until_the_host_writes_a_word_that_meets_the_condition() {
    with_gpu(|gpu| {
        assert!(gpu.device().supports(Feature::StreamValues)?);
        let (stream, words) = (&gpu.stream, Buffer::<u64>::mapped(&gpu.context, 2)?);
        // SAFETY: the memory is aligned and mapped, outlives this, and is not used as a slice.
        let [gate, reply] =
            [0, 1].map(|at| unsafe { AtomicU64::from_ptr((words.ptr() + at).as_ptr()) });
        let cases = [
            (Condition::AtLeast, 5, u64::MAX, 6),
            (Condition::Equal, 5, 6, 5),
            (Condition::And, 6, 1, 2),
            (Condition::Nor, 1, u64::MAX - 1, 0),
        ];
        for ((until, value, unmet, met), is_wide) in
            cases.into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            gate.store(unmet, Ordering::SeqCst);
            reply.store(0, Ordering::SeqCst);
            // SAFETY: the words outlive the wait below, and the host reaches them as atomics.
            unsafe {
                match is_wide {
                    true => stream
                        .wait_u64(words.ptr(), until, value)
                        .and(stream.write_u64(words.ptr() + 1, 7 << 32)),
                    false => stream
                        .wait_u32(words.ptr().cast(), until, value as u32)
                        .and(stream.write_u32(words.ptr().cast() + 3, 7)),
                }
            }?;
            let waited = !stream.synchronize_timeout(std::time::Duration::from_millis(5))?;
            gate.store(met, Ordering::SeqCst);
            stream.synchronize()?;
            assert!(waited, "{until:?} was met too soon");
            assert_eq!(reply.load(Ordering::SeqCst), 7 << 32);
        }
        Ok(())
    });
}

#[test]
fn values_are_captured_and_bad_addresses_are_refused() {
    with_gpu(|gpu| {
        let (stream, words) = (&gpu.stream, gpu.numbers(&[0; 4])?);
        // SAFETY: the words outlive the download, and the other calls are refused.
        unsafe {
            let mut graph = stream.capture(|| {
                stream.write_u32(words.ptr() + 1, 3).and(stream.wait_u32(
                    words.ptr() + 1,
                    Condition::Equal,
                    3,
                ))
            })?;
            assert_eq!(words.to_vec(stream)?, [0; 4]);
            graph.instantiate()?.launch(stream)?;
            invalid(stream.write_u32(DevicePtr::NULL, 1), &["null"]);
            invalid(stream.write_u64((words.ptr() + 1).cast(), 1), &["not aligned", "8 bytes"]);
            let host = DevicePtr::from_raw(Box::leak(Box::new(0u32)) as *mut u32 as u64);
            let kind = ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE);
            refused(stream.write_u32(host, 1), kind, &["must be device memory"]);
            refused(stream.write_u32(Buffer::new(stream, 1)?.ptr(), 1), kind, &["not from a pool"]);
        }
        assert_eq!(words.to_vec(stream)?, [0, 3, 0, 0]);
        Ok(())
    });
}

#[test]
fn limits_are_read_and_set() {
    with_gpu(|gpu| {
        let doubled = 2 * gpu.context.limit(CU_LIMIT_STACK_SIZE)?;
        assert_eq!(gpu.context.set_limit(CU_LIMIT_STACK_SIZE, doubled)?, doubled);
        assert_eq!(gpu.context.limit(CU_LIMIT_STACK_SIZE)?, doubled);
        let huge = gpu
            .context
            .set_limit(CU_LIMIT_STACK_SIZE, 1 << 40)
            .expect_err("no stack is this large");
        assert!(huge.message().contains("to 1099511627776"), "{huge}");
        let unknown = gpu.context.limit(CUlimit(200)).expect_err("there is no such limit");
        assert!(unknown.message().contains("no limit 200"), "{unknown}");
        Ok(())
    });
}

#[test]
fn managed_memory_is_attached_whole_and_to_a_stream_that_can_have_it() {
    with_gpu(|gpu| {
        let (stream, data) = (&gpu.stream, Buffer::<u32>::managed(&gpu.context, 2048)?);
        // SAFETY: only this stream uses the memory, and not while it is the host's.
        unsafe {
            for to in [Attachment::Host, Attachment::Global, Attachment::Stream] {
                stream.attach(&data, to)?;
            }
            gpu.add_on(stream, &data, 3)?;
            invalid(Stream::legacy(&gpu.context).attach(&data, Attachment::Stream), &["legacy"]);
            invalid(
                stream.attach(&gpu.numbers(&[0])?, Attachment::Global),
                &["needs managed memory"],
            );
            let part = Buffer::borrow_raw(data.ptr().as_ptr(), 1)?;
            let kind = ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE);
            refused(stream.attach(&part, Attachment::Global), kind, &["whole allocation"]);
        }
        assert_eq!(data.to_vec(stream)?, [3; 2048]);
        Ok(())
    });
}
