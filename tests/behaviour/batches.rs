use cuda_shim::sys::driver::*;
use cuda_shim::*;
use fastrand::Rng;

use crate::fixture::*;

const ONE: LaunchConfig = LaunchConfig {
    grid: Dim3 { x: 1, y: 1, z: 1 },
    block: Dim3 { x: 1, y: 1, z: 1 },
    shared_bytes: 0,
};

fn submit(gpu: &Gpu, batch: &mut Batch) -> Result<()> {
    // SAFETY: tests keep their buffers until the stream has finished, and their lanes apart.
    unsafe { batch.submit(&gpu.stream) }
}

fn add_each(gpu: &Gpu, batch: &mut Batch, data: &Buffer<u32>, values: &[u32]) -> Result<()> {
    values.iter().try_for_each(|&value| batch.launch(&gpu.add, &ONE, (data.ptr(), value, 1)))?;
    submit(gpu, batch)
}

/// Plain submissions, builds, hits and patched nodes.
fn counts(batch: &Batch) -> [u64; 4] {
    let stats = batch.stats();
    [stats.plain, stats.builds, stats.hits, stats.patched_nodes]
}

#[test]
fn sequence_goes_plain_then_is_built_then_only_patched() {
    with_gpu(|gpu| {
        let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
        for (values, expected) in [
            (&[][..], [0, 0, 0, 0]),
            (&[1, 2, 3], [1, 0, 0, 0]),
            (&[1, 2, 3], [1, 1, 0, 0]),
            (&[1, 2, 3], [1, 1, 1, 0]),
            (&[1, 20, 3], [1, 1, 2, 1]),
            (&[1, 2], [2, 1, 2, 1]),
            (&[10, 20, 30], [2, 1, 3, 3]),
        ] {
            add_each(gpu, &mut batch, &data, values)?;
            assert_eq!(counts(&batch), expected, "after {values:?}");
        }
        batch.launch(&gpu.add, &ONE, (data.ptr(), 1000, 1))?;
        batch.discard();
        submit(gpu, &mut batch)?;
        assert_eq!(data.to_vec(&gpu.stream)?, [105]);
        Ok(())
    });
}

#[test]
fn least_recently_used_sequence_is_forgotten() {
    with_gpu(|gpu| {
        let data = gpu.numbers(&[0])?;
        for (capacity, expected) in [(0, [7, 0, 0, 0]), (2, [4, 1, 2, 0]), (3, [3, 2, 2, 0])] {
            let mut batch = Batch::with_capacity(&gpu.context, capacity);
            for length in [1, 1, 2, 1, 3, 1, 2] {
                add_each(gpu, &mut batch, &data, &vec![1; length])?;
            }
            assert_eq!(counts(&batch), expected, "capacity {capacity}");
        }
        assert_eq!(data.to_vec(&gpu.stream)?, [33]);
        Ok(())
    });
}

#[test]
fn kernel_is_the_same_across_lookups_but_not_across_loads() {
    with_gpu(|gpu| {
        let (mut batch, data) = (Batch::with_capacity(&gpu.context, 2), gpu.numbers(&[0])?);
        let mut run = |module: &Module| {
            batch.launch(&module.kernel("add")?.bind()?, &ONE, (data.ptr(), 1u32, 1u32))?;
            submit(gpu, &mut batch)
        };
        (0..3).try_for_each(|_| run(&gpu.module))?;
        (0..40).try_for_each(|_| run(&cushim::kernels::load(&gpu.context)?))?;
        assert_eq!((counts(&batch), data.to_vec(&gpu.stream)?), ([41, 1, 1, 0], vec![43]));
        Ok(())
    });
}

#[test]
fn new_buffer_at_an_old_address_is_patched_in() {
    with_gpu(|gpu| {
        let (mut batch, mut out) = (Batch::new(&gpu.context), gpu.numbers(&[0; 4])?);
        for value in 1..=5 {
            let from = gpu.numbers(&[value; 4])?;
            batch.copy(&mut out, &from)?;
            submit(gpu, &mut batch)?;
            assert_eq!(out.to_vec(&gpu.stream)?, [value; 4]);
        }
        assert_eq!(batch.stats().patched_nodes + batch.stats().rebuilds, 3);
        Ok(())
    });
}

#[test]
fn fills_and_copies_may_change_their_kind_of_memory() {
    with_gpu(|gpu| {
        let (mut batch, mut sources, mut targets) =
            (Batch::new(&gpu.context), gpu.every_kind(4)?, gpu.every_kind(4)?);
        let mut value = 0;
        for from in &mut sources {
            for to in &mut targets {
                value += 1;
                batch.fill(&mut *from, value)?;
                batch.copy(&mut *to, &*from)?;
                submit(gpu, &mut batch)?;
                assert_eq!(to.to_vec(&gpu.stream)?, [value; 4], "{from:?} to {to:?}");
            }
        }
        println!("{:?}", batch.stats());
        invalid(batch.copy(&mut targets[0], &[0; 4]), &["plain host memory"]);
        Ok(())
    });
}

#[test]
fn bad_step_gives_the_plain_launchs_error_and_the_batch_goes_on() {
    with_gpu(|gpu| {
        let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
        (0..2).try_for_each(|_| add_each(gpu, &mut batch, &data, &[1, 1, 1]))?;
        for (block, value) in [(1, 10), (2048, 100), (1, 1000)] {
            batch.launch(&gpu.add, &LaunchConfig::new(1, block), (data.ptr(), value, 1))?;
        }
        refused(
            submit(gpu, &mut batch),
            ErrorKind::Driver(CUDA_ERROR_INVALID_VALUE),
            &["2048", "1024"],
        );
        add_each(gpu, &mut batch, &data, &[1, 1, 1])?;
        assert_eq!(data.to_vec(&gpu.stream)?, [19]);
        Ok(())
    });
}

#[test]
fn capturing_stream_gets_plain_launches() {
    with_gpu(|gpu| {
        let (mut batch, data) = (Batch::new(&gpu.context), gpu.numbers(&[0])?);
        (0..2).try_for_each(|_| add_each(gpu, &mut batch, &data, &[1, 1]))?;
        // SAFETY: the buffer and the kernel outlive the graph's work.
        unsafe {
            let mut graph = gpu.stream.capture(|| add_each(gpu, &mut batch, &data, &[10, 20]))?;
            assert_eq!(graph.nodes()?.len(), 2);
            graph.instantiate()?.launch(&gpu.stream)?;
        }
        assert_eq!((counts(&batch), data.to_vec(&gpu.stream)?), ([2, 1, 0, 0], vec![34]));
        Ok(())
    });
}

#[test]
fn each_stream_gets_its_own_graph() {
    with_gpu(|gpu| {
        let (mut batch, streams) = (Batch::new(&gpu.context), gpu.streams::<2>());
        for stream in streams.iter().cycle().take(6) {
            batch.launch(&gpu.spin, &ONE, (0,))?;
            // SAFETY: the kernel touches no memory.
            unsafe { batch.submit(stream) }?;
        }
        assert_eq!(counts(&batch), [2, 2, 2, 0]);
        Ok(())
    });
}

const LANES: usize = 12;
const WIDTH: usize = 64;

/// Where a step goes: into a batch, or straight to the stream.
struct Sink<'a> {
    gpu: &'a Gpu,
    batch: Option<Batch>,
    /// A row for each lane, and as many that lanes only read. They change roles at each join.
    halves: [Buffer<u32>; 2],
}

impl Sink<'_> {
    /// Issues a sequence whose shape follows from `shape`, and whose values follow from `values`.
    fn issue(&mut self, mut shape: Rng, mut values: Rng) -> Result<()> {
        let (gpu, stream) = (self.gpu, &self.gpu.stream);
        let [mut written, mut read] = self.halves.each_mut();
        for _stage in 0..shape.usize(1..4) {
            let lanes = shape.usize(1..=LANES);
            for _step in 0..shape.usize(0..30) {
                let (lane, n, k) = (shape.usize(..lanes), values.usize(1..=WIDTH), values.u32(..));
                let to = written.slice_mut(lane * WIDTH..)?.slice(..n)?;
                let from = read.slice(values.usize(..LANES) * WIDTH..)?.slice(..n)?;
                let (config, n) =
                    (LaunchConfig::new(values.u32(1..4), values.u32(1..40)), n as u32);
                self.batch.iter_mut().for_each(|batch| batch.lane(lane as u32));
                // SAFETY: the kernels stay within `n` elements, and the buffers outlive the work.
                unsafe {
                    match (shape.u8(..12), &mut self.batch) {
                        (0, Some(batch)) => batch.fill(to, k),
                        (0, None) => stream.fill_on_device(to, k),
                        (1, Some(batch)) => batch.copy(to, from),
                        (1, None) => stream.copy_on_device(to, from),
                        (2..5, Some(batch)) => batch.launch(&gpu.add, &config, (to.ptr(), k, n)),
                        (2..5, None) => launch!(gpu.add, stream, config, to.ptr(), k, n),
                        (_, Some(batch)) => {
                            batch.launch(&gpu.mix, &config, (to.ptr(), from.ptr(), k, n))
                        }
                        (_, None) => launch!(gpu.mix, stream, config, to.ptr(), from.ptr(), k, n),
                    }
                }?;
            }
            self.batch.iter_mut().for_each(Batch::join);
            std::mem::swap(&mut written, &mut read);
        }
        self.batch.as_mut().map_or(Ok(()), |batch| submit(gpu, batch))
    }
}

#[test]
fn results_equal_those_of_plain_launches() {
    with_gpu(|gpu| {
        for seed in 0..8 {
            let start: Vec<_> = (0..(LANES * WIDTH) as u32).collect();
            let mut sinks = [Some(Batch::with_capacity(&gpu.context, 4)), None].map(|batch| Sink {
                gpu,
                batch,
                halves: [(); 2].map(|()| gpu.numbers(&start).unwrap()),
            });
            let mut random = Rng::with_seed(seed);
            for round in 0..20 {
                // The delay keeps earlier submissions waiting while later ones patch their graphs.
                gpu.delay(&gpu.stream, 2)?;
                for _ in 0..6 {
                    let (shape, values) = (seed * 10 + random.u64(..6), random.u64(..3));
                    sinks.iter_mut().try_for_each(|sink| {
                        sink.issue(Rng::with_seed(shape), Rng::with_seed(values))
                    })?;
                }
                let [batched, plain] = sinks.each_ref().map(|sink| {
                    sink.halves.each_ref().map(|half| half.to_vec(&gpu.stream).unwrap())
                });
                assert!(batched == plain, "seed {seed}, round {round}");
            }
            let stats = sinks[0].batch.as_ref().unwrap().stats();
            println!("{stats:?}");
            assert!(stats.plain > 0 && stats.builds > 0 && stats.patched_nodes > 0, "{stats:?}");
        }
        Ok(())
    });
}
