//! Libraries, other code's `CUkernel`s, and options for the JIT compiler.

use std::ptr;

use cuda_shim::sys::driver::*;
use cuda_shim::*;
use cushim::kernels::PTX;

use crate::batches::{ONE, submit};
use crate::fixture::*;
use crate::runner;

const HEADER: &str = ".version 7.0\n.target sm_52\n.address_size 64\n";
const VARIABLES: &str = "
.visible .global .align 4 .u32 counter = 41;
.visible .global .attribute(.managed) .align 4 .u32 total;";

fn load(image: impl AsRef<[u8]>) -> Result<Library> {
    // SAFETY: the image is valid, or is refused.
    unsafe { Library::load(image) }
}

/// What one launch of `add` makes of 40 and 2.
fn sum(add: &Kernel) -> Result<u32> {
    let stream = Stream::new(add.context())?;
    let data = Buffer::from_slice(&stream, &[40u32])?;
    // SAFETY: the kernel stays within the buffer.
    unsafe { launch!(add.bind()?, &stream, ONE, data.ptr(), 2u32, 1u32) }?;
    Ok(data.to_vec(&stream)?[0])
}

#[test]
fn library_loads_with_no_context_and_serves_each_one() {
    runner::isolated(|| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{}", PTX.replace('\n', "\r\n"))).unwrap();
        // SAFETY: it is valid PTX.
        let library = unsafe { Library::load_file(&file) }?;
        let primary = Device::get(0)?.primary_context()?;
        let first = library.kernel(&primary, "add")?;
        assert_eq!((sum(&first)?, current()), (42, ptr::null_mut()));
        assert_eq!(first.argument_sizes(), Some(&[8, 4, 4][..]));

        let foreign = Foreign::new()?;
        // SAFETY: the context outlives its objects.
        let second = library.kernel(&unsafe { Context::borrow_raw(foreign.0) }?, "add")?;
        assert_ne!(first.raw(), second.raw());
        assert_eq!(sum(&second)?, 42);
        drop(second);
        drop(foreign);
        assert_eq!(sum(&first)?, 42);
        library.destroy()
    });
}

#[test]
fn kernel_keeps_its_library_loaded_until_its_work_is_done() {
    with_gpu(|gpu| {
        let (add, data) = (load(PTX)?.kernel(&gpu.context, "add")?.bind()?, gpu.numbers(&[0])?);
        gpu.delay(&gpu.stream, 20)?;
        // SAFETY: the kernel stays within the buffer.
        unsafe { launch!(add, &gpu.stream, ONE, data.ptr(), 42u32, 1u32) }?;
        drop(add);
        assert_eq!(data.to_vec(&gpu.stream)?, [42]);
        Ok(())
    });
}

#[test]
fn library_gets_a_modules_checks() {
    with_gpu(|gpu| {
        refused(load(""), ErrorKind::BadImage, &["empty"]);
        refused(load(&PTX[..PTX.len() - 20]), ErrorKind::BadImage, &["truncated"]);
        let newer_gpu = PTX.replace(".version 7.0", ".version 8.8").replace("sm_52", "sm_121");
        refused(load(newer_gpu), ErrorKind::ImageMismatch, &["121", "-gencode"]);
        // SAFETY: it is refused.
        refused(unsafe { Library::load_file("no/such.ptx") }, ErrorKind::Io, &["no/such.ptx"]);

        let (library, absent) = (load(PTX)?, ErrorKind::Driver(CUDA_ERROR_NOT_FOUND));
        refused(library.kernel(&gpu.context, "saxpi"), absent, &["did you mean \"saxpy\""]);
        assert_eq!(library.module(&gpu.context)?.kernel_names()?, gpu.module.kernel_names()?);
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn librarys_ptx_error_carries_the_compilers_log() {
    runner::gpu_only();
    with_gpu(|gpu| {
        let library = load(format!("{HEADER}.visible .entry k()\n{{\n    frobnicate;\n}}"));
        let result = library.and_then(|library| library.kernel(&gpu.context, "k"));
        refused(result, ErrorKind::Driver(CUDA_ERROR_INVALID_PTX), &["line 6", "frobnicate"]);
        Ok(())
    });
}

#[test]
fn each_context_has_its_own_variables_but_for_managed_ones() {
    with_gpu(|gpu| {
        let (library, foreign) = (load(format!("{PTX}{VARIABLES}"))?, Foreign::new()?);
        // SAFETY: the context outlives its objects, and no two buffers are used at once.
        unsafe {
            let other = Context::borrow_raw(foreign.0)?;
            let global = |context, name| library.global::<u32>(context, name, 1);
            let wrong_size = library.global::<u32>(&other, "counter", 2);
            refused(wrong_size, ErrorKind::Signature, &["has 4 bytes", "8 were"]);
            for (name, there) in [("counter", 41), ("total", 7)] {
                global(&gpu.context, name)?.upload(&gpu.stream, &[7])?;
                assert_eq!(global(&gpu.context, name)?.to_vec(&gpu.stream)?, [7], "{name}");
                assert_eq!(global(&other, name)?.to_vec(&Stream::new(&other)?)?, [there], "{name}");
            }
        }
        Ok(())
    });
}

#[test]
fn library_survives_a_reset_and_its_kernels_do_not() {
    runner::isolated(|| {
        let (device, library) = (Device::get(0)?, load(PTX)?);
        let old = library.kernel(&device.primary_context()?, "add")?;
        // SAFETY: no other code uses the device.
        unsafe { device.reset() }?;
        refused(old.declare(&[8, 4, 4]), ErrorKind::Reset, &[]);
        assert_eq!(sum(&library.kernel(&device.primary_context()?, "add")?)?, 42);
        Ok(())
    });
}

#[test]
fn kernel_that_is_looked_up_again_is_the_same_to_a_batch() {
    with_gpu(|gpu| {
        let (library, data) = (load(PTX)?, gpu.numbers(&[0])?);
        let mut batch = Batch::new(&gpu.context);
        for value in 1..=4u32 {
            let add = library.kernel(&gpu.context, "add")?.bind()?;
            batch.launch(&add, &ONE, (data.ptr(), value, 1u32))?;
            submit(gpu, &mut batch)?;
        }
        assert_eq!((data.to_vec(&gpu.stream)?, batch.stats().hits), (vec![10], 2));
        Ok(())
    });
}

#[test]
fn library_is_given_up_borrowed_and_adopted() {
    with_gpu(|gpu| {
        let raw = load(PTX)?.into_raw();
        // SAFETY: the library is alive until the adopted one ends, which is last.
        unsafe {
            assert_eq!(sum(&Library::borrow_raw(raw).kernel(&gpu.context, "add")?)?, 42);
            let adopted = Library::from_raw(raw);
            assert_eq!((adopted.raw(), sum(&adopted.kernel(&gpu.context, "add")?)?), (raw, 42));
            adopted.destroy()
        }
    });
}

#[test]
fn library_may_be_dropped_in_a_callback() {
    with_gpu(|gpu| {
        let library = load(PTX)?;
        assert_eq!(sum(&library.kernel(&gpu.context, "add")?)?, 42);
        // The fake fails the test if it is unloaded there, or never.
        drop_in_callback(&gpu.stream, library)?;
        gpu.stream.synchronize()
    });
}

#[test]
fn anothers_cukernel_is_borrowed_even_if_it_was_cast_to_a_function() {
    with_gpu(|gpu| {
        let (library, mut raw) = (load(PTX)?, ptr::null_mut());
        // SAFETY: the library outlives the kernels.
        let kernels = unsafe {
            check!(cuLibraryGetKernel(&mut raw, library.raw(), c"add".as_ptr()))?;
            invalid(Kernel::borrow_from_library(&gpu.context, ptr::null_mut()), &["null"]);
            [
                Kernel::borrow_from_library(&gpu.context, raw)?,
                Kernel::borrow_raw(&gpu.context, raw.cast())?,
            ]
        };
        for kernel in kernels {
            assert_eq!((kernel.name(), kernel.argument_sizes()), ("add", Some(&[8, 4, 4][..])));
            assert_eq!((sum(&kernel)?, current()), (42, ptr::null_mut()));
        }
        Ok(())
    });
}

/// The module that each way of loading makes of `text`.
fn load_every_way(gpu: &Gpu, text: &str, options: LoadOptions) -> [Result<Module>; 4] {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let module = |library: Library| library.module(&gpu.context);
    // SAFETY: the text is PTX.
    unsafe {
        [
            Module::load_with(&gpu.context, text, options),
            Module::load_file_with(&gpu.context, &file, options),
            Library::load_with(text, options).and_then(module),
            Library::load_file_with(&file, options).and_then(module),
        ]
    }
}

#[test]
fn kernels_work_with_every_option_at_load() {
    with_gpu(|gpu| {
        let plain = LoadOptions::new();
        let bounded = plain.max_threads_per_block(256).min_blocks_per_multiprocessor(2);
        for options in [
            plain.optimization_level(0).debug_info(),
            plain.optimization_level(4).max_registers(32).line_info(),
            bounded.override_directives(),
        ] {
            for module in load_every_way(gpu, PTX, options) {
                assert_eq!(sum(&module?.kernel("add")?)?, 42, "{options:?}");
            }
        }
        for module in load_every_way(gpu, PTX, plain.optimization_level(5)) {
            invalid(module, &["level is 5", "0 to 4"]);
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs a GPU"]
fn limits_at_load_reach_the_compiler() {
    runner::gpu_only();
    with_gpu(|gpu| {
        let bounded = ".visible .entry bounded() .maxntid 64, 1, 1 { ret; }";
        let text = format!("{HEADER}{bounded}\n{}", crate::launches::greedy());
        let (plain, threads) = (LoadOptions::new(), LoadOptions::new().max_threads_per_block(256));
        // The registers of `greedy`, and the largest block of `bounded`.
        for (options, registers, block) in [
            (plain, 120..=255, 64),
            (plain.max_registers(32), 1..=32, 64),
            (threads.min_blocks_per_multiprocessor(4), 1..=64, 64),
            (threads.override_directives(), 120..=255, 256),
        ] {
            for module in load_every_way(gpu, &text, options) {
                let module = module?;
                let found = (
                    module.kernel("greedy")?.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?,
                    module.kernel("bounded")?.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                );
                assert!(registers.contains(&found.0) && found.1 == block, "{options:?}: {found:?}");
            }
        }
        Ok(())
    });
}
