//! Arguments that are chosen at run time, and structs with padding.

use std::mem::MaybeUninit;

use cuda_shim::*;

use crate::batches::{ONE, submit};
use crate::fixture::*;
use crate::runner;

fn for_add(data: &Buffer<u32>, value: u32) -> Result<Arguments> {
    let mut list = Arguments::new();
    list.push(data.ptr()).and(list.push(value)).and(list.push(data.len() as u32))?;
    Ok(list)
}

/// Fills `list` for `ends`, which adds `first` and the two ends of a 128-byte array.
fn for_ends(list: &mut Arguments, first: u32, out: &Buffer<u32>) -> Result<()> {
    list.clear();
    list.push(first)?;
    list.push(std::array::from_fn::<u32, 32, _>(|index| 1000 * (index as u32 + 1)))?;
    list.push(out.ptr())
}

#[test]
fn list_is_copied_by_each_launch_and_can_be_changed_at_once() {
    with_gpu(|gpu| {
        let (add, data) = (gpu.module.kernel("add")?, gpu.numbers(&[0])?);
        let (mut list, held) = (for_add(&data, 1)?, gpu.hold(&gpu.stream)?);
        // SAFETY: these are the kernel's types, and it stays within the buffer.
        unsafe {
            add.launch_list(&gpu.stream, &ONE, &list)?;
            list.set(1, 20u32)?;
            add.launch_list_with(&gpu.stream, &ONE, &LaunchOptions::new().priority(-1), &list)?;
            list.set_bytes(1, &300u32.to_ne_bytes())?;
            gpu.add.launch_list(&gpu.stream, &ONE, &list)?;
            list.clear();
            assert!(list.is_empty());
            drop(held);
            gpu.module.kernel("empty0")?.launch_list(&gpu.stream, &ONE, &list)?;
        }
        assert_eq!(data.to_vec(&gpu.stream)?, [321]);
        Ok(())
    });
}

#[test]
fn list_keeps_its_values_when_it_grows() {
    with_gpu(|gpu| {
        let (out, mut list) = (gpu.numbers(&[0])?, Arguments::new());
        for_ends(&mut list, 7, &out)?;
        // SAFETY: the kernel writes one element.
        unsafe { gpu.module.kernel("ends")?.launch_list(&gpu.stream, &ONE, &list) }?;
        assert_eq!((out.to_vec(&gpu.stream)?, list.len()), (vec![33_007], 3));
        Ok(())
    });
}

#[test]
fn list_of_another_number_or_size_is_refused_everywhere() {
    with_gpu(|gpu| {
        let (data, options) = (gpu.numbers(&[0])?, LaunchOptions::new());
        let (mut long, mut wide) = (for_add(&data, 1)?, Arguments::new());
        long.push(0u8)?;
        wide.push(data.ptr()).and(wide.push(1u32)).and(wide.push(1usize))?;
        // SAFETY: the graph is never launched.
        let mut graph = unsafe { gpu.stream.capture(|| gpu.add_on(&gpu.stream, &data, 1)) }?;
        let (node, mut exec) = (graph.nodes()?[0], graph.instantiate()?);
        let mut batch = Batch::new(&gpu.context);
        for (list, words) in [
            (&Arguments::new(), "\"add\" takes 3 arguments, and 0"),
            (&long, "\"add\" takes 3 arguments, and 4"),
            (&wide, "argument 2 of kernel \"add\" (counting from 0) has 4 bytes, and 8"),
        ] {
            // SAFETY: each is refused.
            let results = unsafe {
                [
                    gpu.add.launch_list(&gpu.stream, &ONE, list),
                    gpu.add.launch_list_with(&gpu.stream, &ONE, &options, list),
                    batch.launch_list(&gpu.add, &ONE, list),
                    batch.launch_list_with(&gpu.add, &ONE, &options, list),
                    exec.update_kernel_list(node, &gpu.add, &ONE, list).map(drop),
                ]
            };
            for result in results {
                refused(result, ErrorKind::Signature, &[words]);
            }
        }
        submit(gpu, &mut batch)?;
        assert_eq!(data.to_vec(&gpu.stream)?, [0]);
        Ok(())
    });
}

#[test]
fn refused_change_leaves_the_list_as_it_was() {
    with_gpu(|gpu| {
        let data = gpu.numbers(&[0])?;
        let mut list = for_add(&data, 5)?;
        invalid(list.set(1, 9u64), &["argument 1 has 4 bytes, and 8"]);
        invalid(list.set(3, 9u32), &["no argument 3 in a list of 3"]);
        // SAFETY: these are the kernel's types, and it stays within the buffer.
        unsafe { gpu.add.launch_list(&gpu.stream, &ONE, &list) }?;
        assert_eq!(data.to_vec(&gpu.stream)?, [5]);
        Ok(())
    });
}

#[test]
fn batch_replays_a_list_with_its_latest_values() {
    with_gpu(|gpu| {
        let (ends, out) = (gpu.module.kernel("ends")?, gpu.numbers(&[0])?);
        for patching in [Patching::Host, Patching::Device] {
            let (mut batch, mut list) = (gpu.batch(patching)?, Arguments::new());
            for round in 0..5 {
                for_ends(&mut list, round, &out)?;
                batch.launch_list(&ends, &ONE, &list)?;
                list = for_add(&out, 100 * round)?;
                batch.launch_list_with(
                    &gpu.add,
                    &ONE,
                    &LaunchOptions::new().priority(-1),
                    &list,
                )?;
                submit(gpu, &mut batch)?;
                assert_eq!(out.to_vec(&gpu.stream)?, [33_000 + 101 * round]);
            }
            assert_eq!(batch.stats().hits, 3);
        }
        Ok(())
    });
}

#[test]
fn graphs_node_takes_a_list() {
    with_gpu(|gpu| {
        let data = gpu.numbers(&[0])?;
        // SAFETY: the buffer and the kernel outlive the graph's work.
        unsafe {
            let mut graph = gpu.stream.capture(|| gpu.add_on(&gpu.stream, &data, 1))?;
            let (node, mut exec) = (graph.nodes()?[0], graph.instantiate()?);
            let update = exec.update_kernel_list(node, &gpu.add, &ONE, &for_add(&data, 42)?)?;
            assert_eq!(update, Update::Applied);
            exec.launch(&gpu.stream)?;
        }
        assert_eq!(data.to_vec(&gpu.stream)?, [42]);
        Ok(())
    });
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Term {
    is_used: bool,
    value: u32,
}
kernel_struct!(Term { is_used, value });

/// It has padding between its fields, inside them, and at its end.
#[derive(Clone, Copy)]
#[repr(C)]
struct Job {
    tag: u8,
    out: DevicePtr<u8>,
    terms: [Term; 2],
    host: *const u8,
    flags: [bool; 2],
}
kernel_struct!(Job { tag, out, terms, host, flags });

/// A job whose padding holds ones, and the bytes that a kernel must see of it.
fn job(tag: u8, out: DevicePtr<u8>) -> (ByValue<Job>, Vec<u8>) {
    let mut room = MaybeUninit::<Job>::uninit();
    // SAFETY: the writes are within the struct, and reach every field.
    let job = unsafe {
        let job = room.as_mut_ptr();
        job.write_bytes(0xff, 1);
        ((*job).tag, (*job).out, (*job).flags) = (tag, out, [false, true]);
        (*job).host = std::ptr::without_provenance(9);
        for (term, value) in (*job).terms.each_mut().into_iter().zip([7, 8]) {
            (&raw mut term.is_used).write(true);
            term.value = value;
        }
        room.assume_init()
    };
    let words = [tag.into(), out.raw(), 7 << 32 | 1, 8 << 32 | 1, 9, 1 << 8];
    (job.into(), bytemuck::cast_slice::<u64, u8>(&words).to_vec())
}

#[test]
fn struct_arrives_with_its_fields_in_place_and_zeros_between() {
    with_gpu(|gpu| {
        if !runner::on_gpu() {
            cuda_fake::register_kernel("echo", |launch| {
                let words = launch.arg::<[u64; 6]>(1);
                launch.write(words[1], &words);
            });
        }
        let copy =
            |at| format!("ld.param.u64 %w, [job + {at}]; st.global.u64 [%out + {at}], %w;\n");
        let text = format!(
            ".visible .entry echo(.param .u8 before, .param .align 8 .b8 job[48]) {{
                .reg .u64 %out, %w; ld.param.u64 %out, [job + 8]; {} ret; }}",
            (0..48).step_by(8).map(copy).collect::<String>()
        );
        let echo = load_ptx(&gpu.context, &text)?.kernel("echo")?.bind()?;
        let (out, mut batch) = (Buffer::device(&gpu.context, 48)?, Batch::new(&gpu.context));
        for tag in 0..6 {
            let ((job, expected), mut list) = (job(tag, out.ptr()), Arguments::new());
            list.push(0u8).and(list.push(job))?;
            // SAFETY: the kernel writes the struct's 48 bytes.
            unsafe {
                match tag {
                    0 => launch!(echo, &gpu.stream, ONE, 0u8, job),
                    1 => echo.launch_list(&gpu.stream, &ONE, &list),
                    _ => batch.launch(&echo, &ONE, (0, job)).and(batch.submit(&gpu.stream)),
                }
            }?;
            assert_eq!(out.to_vec(&gpu.stream)?, expected, "job {tag}");
        }
        Ok(())
    });
}
