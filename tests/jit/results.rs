//! Compiled kernels give the right numbers, cold and from the cache. `tests/c/jit.c` and
//! `tests/cpp/jit.cpp` do the same. On the fake, host kernels stand in.

use cuda_shim::jit::{self, Compiled, Output};
use cuda_shim::*;

use crate::fixture::*;
use crate::linking::{APPLY, STEP};
use crate::runner::isolated;

/// Runs `check` on what `build` gives, twice with one cache.
fn cold_and_cached(
    build: impl Fn(&Project, &Context) -> Result<Compiled>,
    check: impl Fn(&Module, &Stream) -> Result<()>,
) {
    isolated(|| {
        let (project, context) = (Project::new(), Device::get(0)?.primary_context()?);
        for is_cached in [false, true] {
            let compiled = build(&project, &context)?;
            assert_eq!((compiled.is_from_cache(), compiled.why_not_cached()), (is_cached, None));
            check(&compiled.load(&context)?, &Stream::new(&context)?)?;
        }
        Ok(())
    });
}

fn linked_pair(output: Output) {
    let build = |project: &Project, context: &Context| {
        let part = |source| project.program(source).output(output).compile_for(context);
        project.linker().add(&part(APPLY)?).add(&part(STEP)?).link_for(context)
    };
    cold_and_cached(build, |module, stream| {
        let (apply, data) =
            (module.kernel("apply")?.bind()?, Buffer::from_slice(stream, &[0u32, 1, 14])?);
        // SAFETY: the kernel stays within the three numbers.
        unsafe { launch!(apply, stream, LaunchConfig::new(1, 32), data.ptr(), 3u32) }?;
        assert_eq!(data.to_vec(stream)?, [1, 4, 43]);
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn templated_half_precision_kernel() {
    const NAME: &str = "scale_add<__half, 4>";
    let source = include_str!("../../kernels/jit/scale_add.cu");
    let build = |project: &Project, context: &Context| {
        project.program(source).instantiate(NAME).compile_for(context)
    };
    cold_and_cached(build, |module, stream| {
        // The bits of halves count in ones from 1024 (0x6400), and in twos from 3072 (0x6a00).
        let halves = |bits: fn(u16) -> u16| Vec::from_iter((0..1001).map(bits));
        let x = Buffer::from_slice(stream, &halves(|i| 0x6400 + i % 200))?;
        let y = Buffer::from_slice(stream, &halves(|i| 0x6400 + 2 * (i % 7)))?;
        let kernel = module.kernel(NAME)?.bind()?;
        // SAFETY: the kernel stays within the two buffers.
        unsafe {
            launch!(kernel, stream, LaunchConfig::new(2, 128), 2f32, x.ptr(), y.ptr(), 1001u32)
        }?;
        assert_eq!(y.to_vec(stream)?, halves(|i| 0x6a00 + i % 200 + i % 7));
        fails(module.kernel("scale_add<float, 4>"), &["scale_add<float, 4>", "instantiate"]);
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn pair_linked_from_cubins() {
    linked_pair(Output::Relocatable);
}

#[test]
#[ignore = "needs the compilers"]
fn pair_linked_from_lto_ir() {
    linked_pair(Output::Lto);
}

#[test]
#[ignore = "needs the compilers"]
fn kernel_that_loads_tiles_through_a_tensor_map() {
    let source = include_str!("../../kernels/jit/load_tiles.cu");
    cold_and_cached(
        |project, context| project.program(source).compile_for(context),
        |module, stream| {
            let matrix = Buffer::from_slice(stream, &Vec::from_iter(1..=100 * 20u32))?;
            let out = Buffer::<u32>::device(module.context(), 4 * 3 * 256)?;
            let layout =
                TensorLayout { element: TensorElement::U32, sizes: &[100, 20], strides: &[] };
            let map = TensorMap::tiled(
                module.context(),
                matrix.ptr(),
                &layout,
                &[32, 8],
                TensorMapOptions::new(),
            )?;
            let kernel = module.kernel("load_tiles")?.bind()?;
            // SAFETY: `out` has room for the twelve tiles.
            unsafe { launch!(kernel, stream, LaunchConfig::new((4, 3), (32, 8)), map, out.ptr()) }?;
            for (i, found) in (0..).zip(out.to_vec(stream)?) {
                let (column, row) = (i / 256 % 4 * 32 + i % 32, i / 1024 * 8 + i % 256 / 32);
                assert_eq!(
                    found,
                    if column < 100 && row < 20 { row * 100 + column + 1 } else { 0 },
                    "at {i}"
                );
            }
            Ok(())
        },
    );
}

#[test]
#[ignore = "needs the compilers"]
fn one_call_gives_a_loaded_module() {
    isolated(|| {
        let project = Project::new();
        // SAFETY: no other thread of this process reads the environment.
        unsafe { std::env::set_var("CUSHIM_CACHE_DIR", project.path("cache")) };
        let context = Device::get(0)?.primary_context()?;
        let module = jit::load(&context, format!("{STEP}{APPLY}"))?;
        assert_eq!((module.kernel("apply")?.name(), project.entries().len()), ("apply", 1));
        assert_eq!(
            fails(jit::load(&context, "\nnonsense"), &["kernel.cu(2)"]).location().file(),
            file!()
        );
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn variable_is_found_by_its_cpp_name() {
    let source = "namespace tables { __device__ unsigned primes[3] = {2, 3, 5}; }";
    let build = |project: &Project, context: &Context| {
        project.program(source).instantiate("&tables::primes").compile_for(context)
    };
    cold_and_cached(build, |module, stream| {
        // SAFETY: nothing else uses the variable.
        let primes = unsafe { module.global::<u32>("tables::primes", 3) }?;
        assert_eq!(primes.to_vec(stream)?, [2, 3, 5]);
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn slips_get_the_cures_of_compiling_at_run_time() {
    isolated(|| {
        let (project, context) = (Project::new(), Device::get(0)?.primary_context()?);
        let mut program = project.program("template <int> __global__ void f() {}");
        let module = program.instantiate("f<3>").load(&context)?;
        fails(module.kernel("f"), &["instantiated \"f<3>\""]);
        fails(module.kernel("f<4>"), &["instantiated \"f<3>\""]);
        fails(program.compile("sm_75".parse()?)?.load(&context), &["sm_75", "`compile_for`"]);
        fails(project.program("#include <stdint.h>").load(&context), &["<cuda/std/cstdint>"]);
        Ok(())
    });
}
