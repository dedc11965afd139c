//! PTX, cubins and LTO IR linked into one cubin.

use std::process::Command;
use std::{env, fs};

use cuda_shim::image::{Format, Image};
use cuda_shim::jit::{Compiled, Output};
use cuda_shim::{Device, ErrorKind};

use crate::fixture::*;
use crate::runner::isolated;

pub const APPLY: &str = include_str!("../../kernels/jit/apply.cu");
pub const STEP: &str = include_str!("../../kernels/jit/step.cu");

const KINDS: [&str; 3] = ["compute_80", "sm_80", "lto_80"];

fn pairs_of_kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    KINDS.into_iter().flat_map(|first| KINDS.map(|second| (first, second)))
}

/// nvJitLink 12.0 prints a symbol's name instead.
fn step_if_logged() -> &'static str {
    if nvrtc_version() > 12000 { "step" } else { "" }
}

fn part(project: &Project, source: &str, name: &str) -> Compiled {
    project.program(source).output(Output::Relocatable).compile(target(name)).unwrap()
}

fn mentions_step(compiled: &Compiled) -> bool {
    compiled.image().windows(8).any(|bytes| bytes == b"_Z4stepj")
}

#[test]
#[ignore = "needs the compilers"]
fn every_pair_of_ptx_cubin_and_lto_links() {
    let project = Project::new();
    for (caller, callee) in pairs_of_kinds() {
        println!("{caller} calls {callee}");
        let mut linker = project.linker();
        linker.add(&part(&project, APPLY, caller)).add(&part(&project, STEP, callee));
        let [cold, cached] = [(); 2].map(|()| linker.link(target("sm_80")).unwrap());
        assert_eq!([cold.is_from_cache(), cached.is_from_cache()], [false, true]);
        assert_eq!(cold.image(), cached.image());
        let image = Image::parse(cold.image()).unwrap();
        assert_eq!((image.format(), image.kernel_names()), (Format::Cubin, vec!["apply".into()]));
        // LTO on both sides inlines the call, and then drops the function, except in 12.0.
        let is_dropped = [caller, callee] == ["lto_80"; 2] && nvrtc_version() > 12000;
        assert_eq!(mentions_step(&cold), !is_dropped);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn instantiated_names_survive_a_link() {
    let project = Project::new();
    let source = "extern __device__ unsigned step(unsigned);
                  template <int N> __global__ void nth(unsigned *out) { *out = step(N); }";
    for output in [Output::Relocatable, Output::Lto] {
        let mut linker = project.linker();
        linker.add(
            &project
                .program(source)
                .instantiate("nth<3>")
                .output(output)
                .compile(target("sm_80"))
                .unwrap(),
        );
        linker.add(&project.program(STEP).output(output).compile(target("sm_80")).unwrap());
        for linked in [(); 2].map(|()| linker.link(target("sm_80")).unwrap()) {
            assert_eq!(
                Image::parse(linked.image()).unwrap().kernel_names(),
                [linked.symbol("nth<3>").unwrap()]
            );
        }
    }
}

#[test]
#[ignore = "needs the compilers"]
fn undefined_symbol_is_an_error() {
    let project = Project::new();
    for kind in KINDS {
        let linked = project.linker().add(&part(&project, APPLY, kind)).link(target("sm_80"));
        let error = fails(linked, &["main.cu", "did not link", step_if_logged()]);
        assert!(matches!(error.kind(), ErrorKind::NvJitLink(_)), "{:?}", error.kind());
        assert_eq!(error.location().file(), file!());
    }
    assert_eq!(project.entries().len(), KINDS.len());
}

#[test]
#[ignore = "needs the compilers"]
fn symbol_that_is_defined_twice_is_an_error() {
    let project = Project::new();
    // What LTO has inlined is no longer a symbol by the time that other code is linked to it.
    for (first, second) in
        pairs_of_kinds().filter(|(first, second)| *first != "lto_80" || first == second)
    {
        println!("{first} and {second}");
        let mut linker = project.linker();
        linker.add(&part(&project, APPLY, first)).add(&part(&project, STEP, first));
        let linked =
            linker.add(&part(&project, &STEP.replace('3', "4"), second)).link(target("sm_80"));
        fails(linked, &[step_if_logged()]);
    }
    let variable = "__managed__ int counter[4];";
    let mut linker = project.linker();
    linker.add(&part(&project, variable, "compute_80")).add(&part(&project, variable, "sm_80"));
    fails(linker.link(target("sm_80")), &["counter is defined in both"]);
}

#[test]
#[ignore = "needs the compilers"]
fn inline_static_and_template_code_may_be_in_every_input() {
    let project = Project::new();
    let shared = "
        inline __device__ __noinline__ double ratio(double x) { return 1 / x; }
        static __device__ int own;
        extern __shared__ double room[];
        template <class T> __global__ void each(T *x) { *x = ratio(room[own++]); printf(\"a\"); }";
    for kind in ["compute_80", "sm_80"] {
        let mut linker = project.linker();
        for name in ["a", "b"] {
            let source =
                format!("{shared} __global__ void {name}(double *x) {{ *x = ratio(*x) + own++; }}");
            let mut program = project.program(source);
            linker.add(
                &program
                    .instantiate("each<double>")
                    .output(Output::Relocatable)
                    .compile(target(kind))
                    .unwrap(),
            );
        }
        let linked = linker.link(target("sm_80")).unwrap();
        assert_eq!(Image::parse(linked.image()).unwrap().kernel_names().len(), 3);
    }
}

#[test]
#[ignore = "needs the compilers"]
fn cubin_for_another_gpu_is_refused_and_other_threads_can_still_link() {
    isolated(|| {
        let project = Project::new();
        let link = |own, name| project.linker().add(&part(&project, STEP, own)).link(target(name));
        for (own, name) in
            [("sm_90", "sm_80"), ("sm_75", "sm_80"), ("sm_86", "sm_80"), ("sm_90a", "sm_90")]
        {
            let error =
                fails(link(own, name), &[&format!("for {own}, which can't be linked for {name}")]);
            assert_eq!(error.kind(), ErrorKind::ImageMismatch);
        }
        let others = || link("sm_80", "sm_86").and(link("sm_90", "sm_90a")).map(drop);
        std::thread::scope(|scope| scope.spawn(others).join().unwrap())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn input_that_is_ready_to_load_is_refused() {
    let project = Project::new();
    let whole = project.store(1).compile(target("sm_80")).unwrap();
    fails(project.linker().add(&whole).link(target("sm_80")), &["main.cu", "relocatable"]);
}

#[test]
#[ignore = "needs the compilers"]
fn nvccs_objects_libraries_and_fatbins_link_if_they_are_relocatable() {
    let (project, nvcc) = (Project::new(), env::var_os("CUSHIM_TEST_NVCC"));
    let nvcc = nvcc.unwrap_or("/usr/local/cuda/bin/nvcc".into());
    project.write("step.cu", STEP);
    let link = |flags: &str| {
        let mut build = Command::new(&nvcc);
        build.args(flags.split(' ')).args(["step.cu", "-o", "out"]).current_dir(project.path(""));
        assert!(build.status().unwrap().success());
        let (mut linker, built) = (project.linker(), fs::read(project.path("out")).unwrap());
        fs::remove_file(project.path("out")).unwrap();
        // SAFETY: it is a compiler's output.
        unsafe { linker.add(&part(&project, APPLY, "sm_80")).add_image("out", built) };
        linker.link(target("sm_80"))
    };
    // `check jit` pairs nvJitLink 12.0 with a newer nvcc.
    if nvrtc_version() == 12000 {
        return drop(fails(link("-dc -arch=sm_80"), &["as new as what compiled its inputs"]));
    }
    for flags in ["-c -arch=sm_80", "-fatbin -arch=sm_80"] {
        fails(link(flags), &["out", "relocatable"]);
    }
    for flags in [
        "-dc -arch=sm_80",
        "-dc -gencode=arch=compute_80,code=lto_80",
        "-lib -rdc=true -arch=sm_80",
        "-fatbin -rdc=true -arch=sm_80",
    ] {
        assert!(mentions_step(&link(flags).unwrap()), "{flags}");
    }
}

#[test]
#[ignore = "needs the compilers"]
fn inputs_options_and_target_are_in_the_key() {
    let project = Project::new();
    let link = |step: &str, option: &str, name: &str| {
        let mut linker = project.linker();
        linker.add(&part(&project, APPLY, "compute_80")).add(&part(&project, step, "compute_80"));
        linker.option(option).link(target(name)).unwrap().is_from_cache()
    };
    let other = STEP.replace('3', "4");
    let requests = [
        (STEP, "-O3", "sm_80"),
        (&other, "-O3", "sm_80"),
        (STEP, "-O0", "sm_80"),
        (STEP, "-O3", "sm_86"),
    ];
    for is_cached in [false, true] {
        assert_eq!(requests.map(|(step, option, name)| link(step, option, name)), [is_cached; 4]);
    }
    fails(
        project
            .linker()
            .add(&part(&project, STEP, "sm_80"))
            .option("-no-such")
            .link(target("sm_80")),
        &["-no-such"],
    );
}

#[test]
#[ignore = "needs the compilers"]
fn ptx_links_however_it_was_saved() {
    let project = Project::new();
    let ptx = part(&project, STEP, "compute_80");
    let text = String::from_utf8_lossy(ptx.image()).replace('\0', "").replace('\n', "\r\n");
    let mut linker = project.linker();
    // SAFETY: it is valid PTX.
    unsafe {
        linker
            .add(&part(&project, APPLY, "sm_80"))
            .add_image("step.ptx", format!("\u{feff}// é\r\n{text}"))
    };
    assert!(mentions_step(&linker.link(target("sm_80")).unwrap()));
}

#[test]
#[ignore = "needs the compilers"]
fn lto_ir_is_not_given_to_the_driver() {
    isolated(|| {
        let context = Device::get(0)?.primary_context()?;
        fails(Project::new().store(1).output(Output::Lto).load(&context), &["LTO IR", "linker"]);
        Ok(())
    });
}
