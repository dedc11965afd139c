//! Physical memory and pools, shared with another process by file descriptor.
#![cfg(unix)]

use std::fs::{self, File};
use std::os::fd::OwnedFd;
use std::{env, io};

use cuda_shim::bytemuck::{bytes_of, pod_read_unaligned};
use cuda_shim::*;

use crate::fixture::*;
use crate::runner;
use crate::virtual_memory::{READ_WRITE, numbers_in};

/// Names the file with the exporter's message.
const MESSAGE: &str = "CUSHIM_TEST_MESSAGE";

/// Runs the test again in another process, with `fd` as its standard input, and waits for it.
fn run_importer(fd: OwnedFd, message: &[u8]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, message).unwrap();
    let status = runner::this_test().env(MESSAGE, file.path()).stdin(fd).status().unwrap();
    assert!(status.success(), "the importer ended with {status}");
}

/// Runs `export`, and in the process that it starts, `import` with the message.
fn two_processes(export: fn(&Gpu) -> Result<()>, import: fn(&Gpu, &[u8]) -> Result<()>) {
    with_gpu(|gpu| match env::var_os(MESSAGE) {
        Some(path) => import(gpu, &fs::read(path).unwrap()),
        None => export(gpu),
    });
}

/// Holds that the driver refused a call, with whatever status, and that the shim gave this cause.
#[track_caller]
fn says(result: Result<()>, cause: &str) {
    let error = result.expect_err(cause);
    assert!(error.message().contains(cause), "{error}");
}

fn shareable_memory(gpu: &Gpu, size: usize) -> Result<PhysicalMemory> {
    assert!(gpu.device().supports(Feature::MemorySharing)?);
    PhysicalMemory::with_options(&gpu.context, size, PhysicalMemoryOptions::new().shareable())
}

fn map_alone(memory: &PhysicalMemory) -> Result<Mapping> {
    Reservation::new(memory.context(), memory.size())?.map(0, memory, READ_WRITE)
}

/// A new pool, its descriptor, and a buffer from it that holds 1, 2 and 3.
fn exported_pool(gpu: &Gpu) -> Result<(Pool, OwnedFd, Buffer<u32>)> {
    assert!(gpu.device().supports(Feature::PoolSharing)?);
    let pool = Pool::with_options(&gpu.context, PoolOptions::new().shareable())?;
    let fd = pool.export_fd()?;
    // SAFETY: the buffer is used on this stream, and elsewhere only while that is idle.
    let mut data = unsafe { Buffer::pooled_in(&pool, &gpu.stream, 3) }?;
    data.upload(&gpu.stream, &[1, 2, 3])?;
    Ok((pool, fd, data))
}

#[test]
fn another_process_maps_exported_memory() {
    two_processes(
        |gpu| {
            let memory = shareable_memory(gpu, gpu.device().mapping_granularity()? + 1)?;
            let (mapping, fd, size) = (map_alone(&memory)?, memory.export_fd()?, memory.size());
            drop(memory);
            numbers_in(&mapping, 2)?.upload(&gpu.stream, &[1, 2])?;
            run_importer(fd, bytes_of(&size));
            assert_eq!(numbers_in(&mapping, 2)?.to_vec(&gpu.stream)?, [11, 12]);
            Ok(())
        },
        |gpu, message| {
            let size: usize = pod_read_unaligned(message);
            // SAFETY: the exporter gave this descriptor. The wrong size is refused.
            let (memory, too_large) = unsafe {
                let import = |size| PhysicalMemory::import_fd(&gpu.context, io::stdin(), size);
                (import(size)?, import(2 * size)?)
            };
            says(map_alone(&too_large).map(drop), "the size that it was created with");
            let mapping = map_alone(&memory)?;
            drop((memory, too_large));
            gpu.add_on(&gpu.stream, &numbers_in(&mapping, 2)?, 10)?;
            gpu.stream.synchronize()
        },
    );
}

#[test]
fn descriptor_alone_keeps_memory_alive() {
    two_processes(
        |gpu| {
            let memory = shareable_memory(gpu, 1)?;
            let (mapping, fd) = (map_alone(&memory)?, memory.export_fd()?);
            numbers_in(&mapping, 1)?.upload(&gpu.stream, &[42])?;
            drop((memory, mapping));
            run_importer(fd, &[]);
            Ok(())
        },
        |gpu, _| {
            // SAFETY: the exporter gave this descriptor, for this size.
            let mapping =
                map_alone(&unsafe { PhysicalMemory::import_fd(&gpu.context, io::stdin(), 1) }?)?;
            assert_eq!(numbers_in(&mapping, 1)?.to_vec(&gpu.stream)?, [42]);
            Ok(())
        },
    );
}

#[test]
fn another_process_works_on_a_buffer_of_an_exported_pool() {
    two_processes(
        |gpu| {
            let (_pool, fd, data) = exported_pool(gpu)?;
            // SAFETY: the buffer outlives the other process, and is left alone meanwhile.
            let tail =
                unsafe { Buffer::borrow_raw(data.slice(1..)?.ptr().as_ptr(), 2)?.export_pooled() }?;
            run_importer(fd, bytes_of(&tail));
            assert_eq!(data.to_vec(&gpu.stream)?, [1, 22, 23]);
            Ok(())
        },
        |gpu, message| {
            let handle = pod_read_unaligned(message);
            // SAFETY: the exporter gave both, and waits for this process.
            unsafe {
                let pool = Pool::import_fd(&gpu.context, io::stdin())?;
                invalid(Pool::import_fd(&gpu.context, io::stdin()), &["pool is imported already"]);
                for result in [
                    pool.trim(0),
                    pool.usage().map(drop),
                    pool.set_release_threshold(1),
                    Buffer::<u32>::pooled_in(&pool, &gpu.stream, 1).map(drop),
                ] {
                    says(result, "an imported pool only imports");
                }
                let import = || Buffer::<u32>::import_pooled(&pool, &handle);
                invalid(Buffer::<[u32; 3]>::import_pooled(&pool, &handle), &["8 bytes", "12-byte"]);
                let first = import()?;
                invalid(import(), &["imported already"]);
                gpu.add_on(&gpu.stream, &first, 10)?;
                gpu.stream.synchronize()?;
                first.destroy()?;

                let second = import()?;
                pool.destroy()?;
                assert_eq!(second.allocator(), Allocator::ImportedPool);
                gpu.add_on(&gpu.stream, &second, 10)?;
                assert_eq!(second.to_vec(&gpu.stream)?, [22, 23]);
                second.destroy()?;
                Pool::import_fd(&gpu.context, io::stdin())?.destroy()
            }
        },
    );
}

#[test]
fn imported_pool_and_buffer_are_released_after_a_reset() {
    two_processes(
        |gpu| {
            let (_pool, fd, data) = exported_pool(gpu)?;
            // SAFETY: the buffer outlives the other process, and is left alone meanwhile.
            run_importer(fd, bytes_of(&unsafe { data.export_pooled() }?));
            assert_eq!(data.to_vec(&gpu.stream)?, [1, 2, 3]);
            Ok(())
        },
        // SAFETY: the exporter gave both, and waits for this process, which has one thread.
        |gpu, message| unsafe {
            let pool = Pool::import_fd(&gpu.context, io::stdin())?;
            let data = Buffer::<u32>::import_pooled(&pool, &pod_read_unaligned(message))?;
            gpu.device().reset()?;
            pool.destroy()?;
            data.destroy()
        },
    );
}

#[test]
fn descriptors_are_closed_on_exec() {
    with_gpu(|gpu| {
        for fd in [shareable_memory(gpu, 1)?.export_fd()?, exported_pool(gpu)?.1] {
            // SAFETY: the descriptor is open.
            let flags = unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&fd), libc::F_GETFD) };
            assert_eq!(flags, libc::FD_CLOEXEC);
        }
        Ok(())
    });
}

#[test]
fn what_cannot_be_exported_or_imported_says_why() {
    with_gpu(|gpu| {
        let (context, other_file) = (&gpu.context, File::open("/dev/null").unwrap());
        says(PhysicalMemory::new(context, 1)?.export_fd().map(drop), "shareable option");
        says(Pool::new(context)?.export_fd().map(drop), "shareable option");
        // SAFETY: each of these is refused.
        unsafe {
            for buffer in &gpu.every_kind(1)?[..2] {
                says(buffer.export_pooled().map(drop), "shareable option");
            }
            invalid(gpu.numbers(&[])?.export_pooled(), &["empty"]);
            says(PhysicalMemory::import_fd(context, &other_file, 1).map(drop), "SCM_RIGHTS");
            says(Pool::import_fd(context, &other_file).map(drop), "SCM_RIGHTS");
        }
        assert_eq!(gpu.numbers(&[1])?.to_vec(&gpu.stream)?, [1]);
        Ok(())
    });
}
