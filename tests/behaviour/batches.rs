use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;

pub const ONE: LaunchConfig = LaunchConfig {
    grid: Dim3 { x: 1, y: 1, z: 1 },
    block: Dim3 { x: 1, y: 1, z: 1 },
    shared_bytes: 0,
};

pub fn submit(gpu: &Gpu, batch: &mut Batch) -> Result<()> {
    // SAFETY: tests keep their buffers until the stream has finished, and their lanes apart.
    unsafe { batch.submit(&gpu.stream) }
}

pub fn add_each(gpu: &Gpu, batch: &mut Batch, data: &Buffer<u32>, values: &[u32]) -> Result<()> {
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
        let (mut sources, mut targets) = (gpu.every_kind(4)?, gpu.every_kind(4)?);
        let mut value = 0;
        for patching in [Patching::Host, Patching::Device] {
            let mut batch = gpu.batch(patching)?;
            for from in &mut sources {
                for to in &mut targets {
                    value += 1;
                    batch.fill(&mut *from, value)?;
                    batch.launch(&gpu.add, &LaunchConfig::new(1, 4), (from.ptr(), value, 4))?;
                    batch.copy(&mut *to, &*from)?;
                    submit(gpu, &mut batch)?;
                    assert_eq!(to.to_vec(&gpu.stream)?, [2 * value; 4], "{from:?} to {to:?}");
                }
            }
            println!("{:?}", batch.stats());
            invalid(batch.copy(&mut targets[0], &[0; 4]), &["plain host memory"]);
        }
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
