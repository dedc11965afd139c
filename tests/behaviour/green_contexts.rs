//! Parts of a device's multiprocessors, and their streams.

use std::collections::BTreeSet;
use std::{ptr, thread};

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::runner;

/// `mark(unsigned *seen, unsigned value)`: writes `value` at each block's multiprocessor's number. It
/// lingers, so that a large grid needs every multiprocessor that it may use.
const MARK: &str = "
.visible .entry mark(.param .u64 seen, .param .u32 value) {
    .reg .pred %early; .reg .u32 %id, %value; .reg .u64 %at, %end, %now;
    ld.param.u64 %at, [seen];
    ld.param.u32 %value, [value];
    mov.u32 %id, %smid;
    mad.wide.u32 %at, %id, 4, %at;
    st.u32 [%at], %value;
    mov.u64 %end, %clock64;
    add.u64 %end, %end, 20000;
linger:
    mov.u64 %now, %clock64;
    setp.lt.u64 %early, %now, %end;
    @%early bra linger;
    ret;
}";

/// Tells which multiprocessors a stream's kernels ran on.
struct Marks {
    kernel: Kernel<(DevicePtr<u32>, u32)>,
    seen: Buffer<u32>,
}

impl Marks {
    fn new(gpu: &Gpu) -> Result<Self> {
        if !runner::on_gpu() {
            cuda_fake::register_kernel("mark", |launch| {
                for &id in launch.multiprocessors() {
                    launch.write(launch.arg::<u64>(0) + 4 * u64::from(id), &[launch.arg::<u32>(1)]);
                }
            });
        }
        let kernel = load_ptx(&gpu.context, MARK)?.kernel("mark")?.bind()?;
        Ok(Self { kernel, seen: gpu.numbers(&[0; 1024])? })
    }

    fn config() -> LaunchConfig {
        LaunchConfig::new(2048, 256)
    }

    fn launch(&self, stream: &Stream, value: u32) -> Result<()> {
        // SAFETY: no device has as many multiprocessors as the buffer has elements, and `taken` waits.
        unsafe { self.kernel.launch(stream, &Self::config(), (self.seen.ptr(), value)) }
    }

    /// Those that hold `value`, once the stream's work is done.
    fn taken(&self, stream: &Stream, value: u32) -> Result<BTreeSet<usize>> {
        let seen = self.seen.to_vec(stream)?;
        Ok((0..seen.len()).filter(|&id| seen[id] == value).collect())
    }

    fn of(&self, stream: &Stream, value: u32) -> Result<BTreeSet<usize>> {
        self.launch(stream, value).and(self.taken(stream, value))
    }
}

fn two_parts(gpu: &Gpu) -> Result<[GreenContext; 2]> {
    assert!(gpu.device().supports(Feature::GreenContexts)?);
    let parts = GreenContext::split(&gpu.context, &[15, GreenContext::REST])?;
    Ok(parts.try_into().expect("there are two sizes"))
}

#[test]
fn kernels_of_two_green_contexts_run_on_separate_multiprocessors() {
    with_gpu(|gpu| {
        let (marks, [small, large]) = (Marks::new(gpu)?, two_parts(gpu)?);
        let (first, second) = (small.new_stream()?, large.new_stream()?);
        let (few, many, all) =
            (marks.of(&first, 1)?, marks.of(&second, 2)?, marks.of(&gpu.stream, 3)?);
        println!("{small:?} ran on {few:?}\n{large:?} ran on {many:?}");
        assert!(small.multiprocessors() >= 15 && few.is_disjoint(&many));
        assert_eq!(
            [few.len(), many.len()],
            [&small, &large].map(|it| it.multiprocessors() as usize)
        );
        assert_eq!(&few | &many, all);
        // The streams keep the green contexts, and hand them on.
        small.destroy().and(large.destroy())?;
        // SAFETY: the stream outlives the borrowed one.
        let borrowed = unsafe { Stream::borrow_raw(first.raw()) }?;
        assert_eq!((borrowed.context(), first.context()), (&gpu.context, &gpu.context));
        assert_eq!((marks.of(&borrowed.fork()?, 4)?, marks.of(&second.fork()?, 5)?), (few, many));
        assert!(gpu.stream.green_context().is_none());
        Ok(())
    });
}

#[test]
fn batches_and_graphs_stay_on_their_streams_multiprocessors() {
    with_gpu(|gpu| {
        let (marks, parts) = (Marks::new(gpu)?, two_parts(gpu)?);
        let streams = [parts[0].new_stream()?, gpu.stream.clone(), parts[1].new_stream()?];
        let mut values = 1..;
        let mut next = || values.next().expect("there is no end to them");
        let expected = streams.each_ref().map(|stream| marks.of(stream, next()).unwrap());
        for (patching, length) in [(Patching::Host, 3), (Patching::Device, 3), (Patching::Host, 40)]
        {
            let mut batch = gpu.batch(patching)?;
            for round in 0..4 {
                for (stream, expected) in streams.iter().zip(&expected) {
                    let value = next();
                    for _ in 0..length {
                        batch.launch(&marks.kernel, &Marks::config(), (marks.seen.ptr(), value))?;
                    }
                    // SAFETY: as in `Marks::launch`.
                    unsafe { batch.submit(stream) }?;
                    assert_eq!(
                        &marks.taken(stream, value)?,
                        expected,
                        "{patching:?}, {length}, round {round}"
                    );
                }
            }
            assert_eq!(batch.stats().hits, 6, "{patching:?}, {length}: {:?}", batch.last_miss());
        }
        let (mut batch, value) = (Batch::new(&gpu.context), next());
        for (stream, expected) in streams.iter().zip(&expected) {
            for round in 0..3 {
                // SAFETY: as above, and each submission is waited for.
                unsafe {
                    stream.fill(ViewMut::from_shared(marks.seen.view()), 0)?;
                    batch.library_step(stream, "the same key", || marks.launch(stream, value))?;
                    batch.submit(stream)?;
                }
                assert_eq!(&marks.taken(stream, value)?, expected, "library step, round {round}");
            }
            let value = next();
            // SAFETY: as above.
            unsafe {
                stream.capture(|| marks.launch(stream, value))?.instantiate()?.launch(stream)
            }?;
            assert_eq!(&marks.taken(stream, value)?, expected, "captured");
        }
        Ok(())
    });
}

/// A green context and a stream on it, as other code makes them.
fn made_by_others(gpu: &Gpu) -> Result<(CUgreenCtx, CUstream)> {
    let (mut whole, mut part, mut count) = (CUdevResource::default(), CUdevResource::default(), 1);
    let (mut description, mut green, mut stream) =
        (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: the pointers are to locals.
    unsafe {
        check!(cuDeviceGetDevResource(gpu.device().raw(), &mut whole, CU_DEV_RESOURCE_TYPE_SM))?;
        check!(cuDevSmResourceSplitByCount(&mut part, &mut count, &whole, ptr::null_mut(), 0, 16))?;
        check!(cuDevResourceGenerateDesc(&mut description, &mut part, 1))?;
        check!(cuGreenCtxCreate(
            &mut green,
            description,
            gpu.device().raw(),
            CU_GREEN_CTX_DEFAULT_STREAM.0
        ))?;
        check!(cuGreenCtxStreamCreate(&mut stream, green, CU_STREAM_NON_BLOCKING.0, 0))?;
    }
    Ok((green, stream))
}

#[test]
fn green_stream_takes_the_primary_contexts_objects_whoever_made_it() {
    with_gpu(|gpu| {
        let ((green, raw), pool) = (made_by_others(gpu)?, Pool::new(&gpu.context)?);
        // SAFETY: the stream is ours, and the green context outlives all that uses it.
        let adopted = unsafe { Stream::from_raw(raw) }?;
        assert_eq!(
            adopted.green_context().map(|it| (it.raw(), it.multiprocessors())),
            Some((green, 16))
        );
        for stream in [two_parts(gpu)?[0].new_stream()?, adopted] {
            let mut data = Buffer::new_in(&pool, &stream, 2)?;
            gpu.delay(&gpu.stream, 10).and(gpu.stream.upload_staged(&mut data, &[1, 2]))?;
            stream.upload_staged(data.slice_mut(1..)?, &[5])?;
            // Batches on one green context, from two threads at once.
            let submit = || -> Result<()> {
                let mut batch = Batch::new(&gpu.context);
                (0..5).try_for_each(|_| {
                    batch.launch(&gpu.add, &LaunchConfig::new(1, 2), (data.ptr(), 1, 2))?;
                    // SAFETY: the buffer is freed in this stream's order.
                    unsafe { batch.submit(&stream) }
                })
            };
            thread::scope(|scope| {
                [scope.spawn(submit), scope.spawn(submit)].map(|it| it.join().unwrap().unwrap())
            });
            assert_eq!(data.try_clone(&stream)?.to_vec(&gpu.stream)?, [11, 15]);
            // SAFETY: it is refused.
            let error =
                unsafe { gpu.spin.launch(&stream, &LaunchConfig::new(1, 2048), (0,)) }.unwrap_err();
            assert!(
                error.message().contains("2048") && !error.message().contains("contexts"),
                "{error}"
            );
        }
        // SAFETY: its stream and its batches are gone.
        unsafe { check!(cuGreenCtxDestroy(green)) }
    });
}

#[test]
fn green_context_that_is_borrowed_as_a_context_still_serves_its_streams() {
    with_gpu(|gpu| {
        let ((green, raw), mut as_context) = (made_by_others(gpu)?, ptr::null_mut());
        // SAFETY: the handles are ours, and the green context outlives all that is made from it.
        unsafe {
            check!(cuCtxFromGreenCtx(&mut as_context, green))?;
            let (stream, theirs) = (Stream::from_raw(raw)?, Context::borrow_raw(as_context)?);
            let (mut data, mut batch) = (Buffer::<u32>::device(&theirs, 1)?, Batch::new(&theirs));
            stream.fill_on_device(&mut data, 1)?;
            batch.fill(&mut data, 2).and(batch.submit(&stream))?;
            assert_eq!(data.to_vec(&stream)?, [2]);
            drop((batch, data, stream, theirs));
            check!(cuGreenCtxDestroy(green))
        }
    });
}

#[test]
fn safe_work_outlasts_its_green_context() {
    with_gpu(|gpu| {
        let (mut data, stream) = (gpu.numbers(&[0; 2])?, two_parts(gpu)?[0].new_stream()?);
        gpu.delay(&stream, 20).and(stream.upload_staged(&mut data, &[1, 2]))?;
        stream.destroy()?;
        assert_eq!(data.to_vec(&gpu.stream)?, [1, 2]);
        Ok(())
    });
}

#[test]
fn split_that_cannot_be_made_is_explained() {
    with_gpu(|gpu| {
        let split = |sizes: &[u32]| GreenContext::split(&gpu.context, sizes);
        invalid(split(&[]), &["no size"]);
        invalid(split(&[8, 0]), &["part 1", "zero"]);
        invalid(split(&[GreenContext::REST, 8]), &["part 0", "only the last"]);
        invalid(split(&[8, 4000]), &["part 1", "4000", "groups of"]);
        invalid(split(&[8])?[0].new_stream_with(StreamOptions::new().blocking()), &["blocking"]);
        invalid(split(&[8])?[0].new_stream_with(StreamOptions::new().priority(-99)), &["-99"]);
        let foreign = Foreign::new()?;
        // SAFETY: the context outlives the borrowed one.
        invalid(
            GreenContext::split(&unsafe { Context::borrow_raw(foreign.0) }?, &[8]),
            &["primary"],
        );
        Ok(())
    });
}

#[test]
fn reset_ends_green_contexts_and_their_streams() {
    with_gpu(|gpu| {
        let [part, _] = two_parts(gpu)?;
        let (stream, mut batch) = (part.new_stream()?, Batch::new(&gpu.context));
        let data = Buffer::<u32>::zeros(&stream, 1)?;
        for _ in 0..3 {
            batch.launch(&gpu.spin, &LaunchConfig::new(1, 1), (5_000_000,))?;
            // SAFETY: the kernel touches no memory.
            unsafe { batch.submit(&stream) }?;
        }
        // SAFETY: nothing else uses the context.
        unsafe { gpu.device().reset() }?;
        refused(stream.synchronize(), ErrorKind::Reset, &[]);
        refused(part.new_stream(), ErrorKind::Reset, &[]);
        drop(batch);
        data.destroy().and(stream.destroy()).and(part.destroy())?;
        let gpu = Gpu::new()?;
        let stream = two_parts(&gpu)?[1].new_stream()?;
        assert_eq!(Buffer::<u32>::zeros(&stream, 1)?.to_vec(&stream)?, [0]);
        Ok(())
    });
}
