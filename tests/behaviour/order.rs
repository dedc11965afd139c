//! Safe calls give the results of program order, on any streams and threads.

use std::thread;

use cuda_shim::sys::driver::*;
use cuda_shim::*;
use fastrand::Rng;

use crate::fixture::*;

const LEN: usize = 48;

/// Buffers, what each would hold if every call blocked, and a stream of each kind.
struct World<'a> {
    gpu: &'a Gpu,
    buffers: Vec<(Buffer<u64>, Vec<u64>)>,
    streams: Vec<Stream>,
}

impl World<'_> {
    fn new_stream(gpu: &Gpu, kind: usize) -> Result<Stream> {
        match kind {
            0 | 1 => Stream::new(&gpu.context),
            2 => Stream::with_options(&gpu.context, StreamOptions::new().blocking()),
            3 => Ok(Stream::legacy(&gpu.context)),
            4 => Ok(Stream::per_thread(&gpu.context)),
            // SAFETY: the fixture's stream outlives the world.
            _ => unsafe { Stream::borrow_raw(gpu.stream.raw()) },
        }
    }

    fn new_buffer(stream: &Stream, is_pooled: bool) -> Result<(Buffer<u64>, Vec<u64>)> {
        if is_pooled {
            return Ok((Buffer::zeros(stream, LEN)?, vec![0; LEN]));
        }
        let mut buffer = Buffer::device(stream.context(), LEN)?;
        stream.fill_on_device(&mut buffer, 0)?;
        Ok((buffer, vec![0; LEN]))
    }

    fn step(&mut self, random: &mut Rng) -> Result<()> {
        let kind = random.usize(..self.streams.len());
        let stream = &self.streams[kind];
        random.shuffle(&mut self.buffers);
        let [(to, expected), (from, source), ..] = &mut self.buffers[..] else { unreachable!() };
        let (len, value) = (random.usize(1..=LEN), random.u64(..) * u64::from(random.bool()));
        let [there, here] = [(); 2].map(|()| random.usize(..=LEN - len)).map(|at| at..at + len);
        let (part, read) = (to.slice_mut(there.clone())?, from.slice(here.clone())?);
        if random.u8(..4) == 0 {
            self.gpu.delay(stream, 1)?;
        }
        match random.u8(..23) {
            operation @ 0..7 => {
                expected[there].fill(value);
                match operation {
                    0 => stream.fill(part, value),
                    1 => stream.copy(part, &vec![value; len]),
                    2 | 3 => stream.upload_staged(part, &vec![value; len]),
                    _ => stream.fill_on_device(part, value),
                }
            }
            operation @ 7..14 => {
                expected[there].copy_from_slice(&source[here]);
                let shape = Rectangle { width: 1, height: len, to_pitch: 1, from_pitch: 1 };
                match operation {
                    7 => stream.copy(part, read),
                    8 => stream.copy_2d(part, read, shape),
                    _ => stream.copy_on_device(part, read),
                }
            }
            14..17 => to.to_vec(stream).map(|found| assert_eq!(found, *expected)),
            17 => stream.synchronize(),
            18 | 19 => Self::new_buffer(stream, random.bool()).map(|new| self.buffers[0] = new),
            20 | 21 => {
                from.try_clone(stream).map(|clone| (*to, *expected) = (clone, source.clone()))
            }
            _ => Self::new_stream(self.gpu, kind).map(|new| self.streams[kind] = new),
        }
    }
}

#[test]
fn any_mix_of_safe_calls_gives_the_results_of_program_order() {
    with_gpu(|gpu| {
        for seed in 0..40 {
            println!("seed {seed}");
            let streams = (0..7).map(|kind| World::new_stream(gpu, kind)).collect::<Result<_>>()?;
            let buffers = (0..3)
                .map(|index| World::new_buffer(&gpu.stream, index == 0))
                .collect::<Result<_>>()?;
            let (mut world, mut random) = (World { gpu, buffers, streams }, Rng::with_seed(seed));
            for _ in 0..20 {
                let elsewhere = random.bool();
                let mut steps = || (0..5).try_for_each(|_| world.step(&mut random));
                match elsewhere {
                    true => thread::scope(|scope| scope.spawn(steps).join().unwrap()),
                    false => steps(),
                }?;
            }
            for (buffer, expected) in &world.buffers {
                assert_eq!(buffer.to_vec(&gpu.stream)?, *expected);
            }
        }
        Ok(())
    });
}

#[test]
fn threads_that_share_a_source_and_split_a_destination_lose_nothing() {
    with_gpu(|gpu| {
        let (mut from, mut to) = (gpu.numbers(&[0; 8])?, gpu.numbers(&[0; 16])?);
        let [left, right, writer] = gpu.streams();
        for round in 1..=100 {
            writer.fill_on_device(&mut from, round)?;
            let (first, second) = to.view_mut().split_at(8)?;
            // In odd rounds both threads use one stream, which each also waits for.
            let streams = [&left, if round % 2 == 0 { &right } else { &left }];
            thread::scope(|scope| {
                for (stream, mut half) in streams.into_iter().zip([first, second]) {
                    let from = &from;
                    scope.spawn(move || {
                        for turn in 0..6 {
                            stream.fill_on_device(half.view_mut(), 0).unwrap();
                            if turn == 3 {
                                stream.synchronize().and(gpu.delay(stream, 1)).unwrap();
                            }
                            stream.copy_on_device(half.view_mut(), from).unwrap();
                        }
                    });
                }
            });
            writer.fill_on_device(&mut from, 0)?;
            assert_eq!(to.to_vec(&gpu.stream)?, [round; 16]);
        }
        Ok(())
    });
}

/// A buffer that a delayed `stream` will fill with 7.
fn filled_late(gpu: &Gpu, stream: &Stream) -> Result<Buffer<u32>> {
    let mut data = gpu.numbers(&[0])?;
    gpu.delay(stream, 20)?;
    stream.fill_on_device(&mut data, 7)?;
    Ok(data)
}

#[test]
fn order_outlasts_a_stream_that_is_given_up_or_dropped_in_a_callback() {
    with_gpu(|gpu| {
        let [given_up, owned, lender] = gpu.streams();
        // SAFETY: the lender outlives the callback that drops this.
        let borrowed = unsafe { Stream::borrow_raw(lender.raw()) }?;
        let buffers = [&given_up, &owned, &borrowed].map(|it| filled_late(gpu, it).unwrap());
        // SAFETY: the handle is ours now.
        unsafe { check!(cuStreamDestroy(given_up.into_raw().0)) }?;
        gpu.stream.add_callback(move |_| drop((owned, borrowed)))?;
        gpu.stream.synchronize()?;
        drop(lender);
        for buffer in buffers {
            assert_eq!(buffer.to_vec(&gpu.stream)?, [7]);
        }
        Ok(())
    });
}

#[test]
fn work_from_before_a_capture_is_waited_for_and_the_capture_is_unharmed() {
    with_gpu(|gpu| {
        let [capturing] = gpu.streams();
        let (mut read, dropped) = (filled_late(gpu, &capturing)?, filled_late(gpu, &capturing)?);
        // SAFETY: the captured buffer outlives the graph's launch.
        unsafe {
            let mut graph = capturing.capture(|| {
                capturing.fill_on_device(&mut read, 8)?;
                assert_eq!(read.to_vec(&gpu.stream)?, [7]);
                dropped.destroy()
            })?;
            graph.instantiate()?.launch(&capturing)?;
        }
        assert_eq!(read.to_vec(&capturing)?, [8]);
        Ok(())
    });
}

#[test]
fn captured_calls_on_two_streams_keep_their_order() {
    with_gpu(|gpu| [false, true].into_iter().try_for_each(|it| order_within_a_capture(gpu, it)));
}

fn order_within_a_capture(gpu: &Gpu, writer_is_gone: bool) -> Result<()> {
    let (stream, event) = (&gpu.stream, Event::new(&gpu.context)?);
    let (mut first, mut second) = (gpu.numbers(&[0])?, gpu.numbers(&[0])?);
    // SAFETY: the buffers and the kernel outlive the graph's launches, and the stream its borrower.
    let mut exec = unsafe {
        stream.capture(|| {
            let [side] = gpu.streams();
            event.record(stream).and(side.wait(&event)).and(gpu.delay(stream, 5))?;
            match writer_is_gone {
                true => Stream::borrow_raw(stream.raw())?.fill_on_device(&mut first, 7),
                false => stream.fill_on_device(&mut first, 7),
            }?;
            side.copy_on_device(&mut second, &first)?;
            event.record(&side).and(stream.wait(&event))
        })
    }?
    .instantiate()?;
    for _ in 0..10 {
        stream.fill(&mut first, 0)?;
        // SAFETY: as above.
        unsafe { exec.launch(stream) }?;
        assert_eq!(second.to_vec(stream)?, [7]);
    }
    Ok(())
}

#[test]
fn captured_call_follows_earlier_work_on_a_stream_outside_the_capture() {
    with_gpu(|gpu| {
        let (stream, [other]) = (&gpu.stream, gpu.streams());
        for _ in 0..10 {
            let (mut copy, source) = (gpu.numbers(&[0])?, filled_late(gpu, &other)?);
            // SAFETY: the buffers outlive the graph's launch.
            unsafe {
                let mut graph = stream.capture(|| stream.copy_on_device(&mut copy, &source))?;
                graph.instantiate()?.launch(stream)?;
            }
            assert_eq!(copy.to_vec(stream)?, [7]);
        }
        Ok(())
    });
}

#[test]
fn work_on_streams_that_a_capture_takes_in_or_blocks_is_still_waited_for() {
    with_gpu(|gpu| {
        let (origin, legacy) = (Stream::per_thread(&gpu.context), Stream::legacy(&gpu.context));
        let ([joining], event) = (gpu.streams(), Event::new(&gpu.context)?);
        let buffers = [filled_late(gpu, &joining)?, filled_late(gpu, &legacy)?];
        let read_both = || {
            event.record(&origin).and(joining.wait(&event))?;
            for buffer in &buffers {
                assert_eq!(buffer.to_vec(&gpu.stream)?, [7]);
            }
            Ok(())
        };
        // SAFETY: nothing is captured.
        unsafe { origin.capture(read_both) }.map(drop)
    });
}

#[test]
fn stream_that_is_dropped_in_its_spoiled_capture_ends_it() {
    with_gpu(|gpu| {
        let ([capturing], mut data) = (gpu.streams(), gpu.numbers(&[1])?);
        // SAFETY: the capture gives no graph.
        unsafe { capturing.begin_capture(CaptureMode::Relaxed) }?;
        capturing.fill_on_device(&mut data, 2)?;
        assert!(capturing.query().is_err());
        drop(capturing);
        assert_eq!(data.to_vec(&gpu.stream)?, [1]);
        gpu.context.synchronize()
    });
}

#[test]
fn prefetch_on_another_contexts_stream_leaves_the_buffer_free_of_that_context() {
    with_gpu(|gpu| {
        let (data, foreign) = (Buffer::<u32>::managed(&gpu.context, 4)?, Foreign::new()?);
        // SAFETY: the foreign context outlives the borrowed one and its stream.
        let stream = Stream::new(&unsafe { Context::borrow_raw(foreign.0) }?)?;
        stream.prefetch(&data, Processor::Device(gpu.device()))?;
        drop((stream, foreign));
        data.destroy()
    });
}

#[test]
fn work_that_anothers_capture_hides_refuses_a_read_and_puts_a_drop_off() {
    with_gpu(|gpu| {
        let [capturing] = gpu.streams();
        let finished = filled_late(gpu, &capturing)?;
        capturing.synchronize()?;
        let (read, dropped) = (filled_late(gpu, &capturing)?, filled_late(gpu, &capturing)?);
        let address = dropped.ptr().as_ptr();
        // SAFETY: the stream is alive, and nothing is captured.
        unsafe { check!(cuStreamBeginCapture(capturing.raw(), CU_STREAM_CAPTURE_MODE_GLOBAL)) }?;
        assert_eq!(finished.to_vec(&gpu.stream)?, [7]);
        refused(read.to_vec(&gpu.stream), ErrorKind::Capturing, &["before the capture"]);
        drop(dropped);
        gpu.stream.synchronize()?;
        assert_eq!(PointerInfo::of(address)?.location(), Location::Device(gpu.device()));
        assert!(capturing.end_capture()?.nodes()?.is_empty());
        assert_eq!(read.to_vec(&gpu.stream)?, [7]);
        assert_eq!(PointerInfo::of(address)?.location(), Location::Cpu);
        Ok(())
    });
}

#[test]
fn stream_that_is_borrowed_within_anothers_capture_leaves_it_whole() {
    with_gpu(|gpu| {
        let (raw, mut data) = (gpu.stream.raw(), gpu.numbers(&[0; 2])?);
        // SAFETY: the stream outlives the borrowed ones, and the buffer the graph's launch.
        unsafe {
            check!(cuStreamBeginCapture(raw, CU_STREAM_CAPTURE_MODE_GLOBAL))?;
            Stream::borrow_raw(raw)?.fill_on_device(&mut data, 1)?;
            Stream::borrow_raw(raw)?.fill_on_device(data.slice_mut(1..)?, 2)?;
            assert_eq!(data.to_vec(&Stream::new(&gpu.context)?)?, [0, 0]);
            gpu.stream.end_capture()?.instantiate()?.launch(&gpu.stream)?;
        }
        assert_eq!(data.to_vec(&gpu.stream)?, [1, 2]);
        Ok(())
    });
}

#[test]
fn captured_work_of_a_dropped_stream_is_followed_whatever_waits_meanwhile() {
    with_gpu(|gpu| {
        let (stream, [outside]) = (&gpu.stream, gpu.streams());
        let (shared, mut copy) = (gpu.numbers(&[7])?, gpu.numbers(&[0])?);
        // With this many readers, a buffer asks which have finished.
        for readers in [1, 12] {
            let mut parts = (0..readers).map(|_| gpu.numbers(&[0])).collect::<Result<Vec<_>>>()?;
            let record = || {
                let last = stream.fork()?;
                for part in &mut parts {
                    let branch = stream.fork()?;
                    gpu.delay(&branch, 5).and(branch.copy_on_device(part, &shared))?;
                    stream.join(&branch)?;
                }
                if readers == 1 {
                    assert_eq!(parts[0].to_vec(&outside)?, [0]);
                }
                last.copy_on_device(&mut copy, &parts[0]).and(stream.join(&last))
            };
            // SAFETY: the buffers and the kernel outlive the download.
            unsafe { stream.capture(record)?.instantiate()?.launch(stream) }?;
            assert_eq!(copy.to_vec(stream)?, [7]);
        }
        Ok(())
    });
}

#[test]
fn spoiled_capture_hides_no_work_of_a_stream_from_an_earlier_capture() {
    with_gpu(|gpu| {
        let (stream, [outside], mut branch) = (&gpu.stream, gpu.streams(), None);
        // SAFETY: nothing is captured.
        unsafe { stream.capture(|| stream.fork().map(|it| branch = Some(it))) }?;
        let (branch, mut data) = (branch.expect("the capture has run"), gpu.numbers(&[0])?);
        // SAFETY: the capture gives no graph.
        unsafe { stream.begin_capture(CaptureMode::Relaxed) }?;
        gpu.delay(&branch, 20).and(branch.fill_on_device(&mut data, 7))?;
        branch.join(stream)?;
        assert!(stream.query().is_err());
        refused(data.to_vec(&outside), ErrorKind::Capturing, &[]);
        assert!(stream.end_capture().is_err());
        assert_eq!(data.to_vec(&outside)?, [7]);
        Ok(())
    });
}
