//! NVRTC and nvJitLink.

use crate::machine::{Machine, assert_has};

const PATH: &str = "LD_LIBRARY_PATH=@/lib";

fn with_builtins(machine: Machine, folder: &str) -> Machine {
    let name = "libnvrtc-builtins.so.13.0";
    machine.library_with(&format!("{folder}/{name}"), 0, &[&format!("-Wl,-soname,{name}")])
}

#[test]
fn absent_compiler_gives_a_status_and_says_what_to_install() {
    let output = Machine::new().run("", "nvrtc compile why nvjitlink link why");
    let nvrtc = ["nvrtcResult (303)", "pip install nvidia-cuda-nvrtc`", "CUDA_SYS_NVRTC"];
    let linker = ["nvJitLinkResult (303)", "pip install nvidia-nvjitlink`", "CUDA_SYS_NVJITLINK"];
    assert_has(&output, &[nvrtc, linker].concat());
}

#[test]
fn compilers_are_found_in_wheels_toolkits_and_overrides() {
    let named = "CUDA_SYS_NVRTC=@/a/libnvrtc.so.12 CUDA_SYS_NVJITLINK=@/b/libnvJitLink.so.12";
    for (environment, nvrtc, linker, major) in [
        ("PYTHONPATH=@/p", "p/nvidia/cu13/lib", "p/nvidia/cu13/lib", 13),
        ("PYTHONPATH=@/p", "p/nvidia/cuda_nvrtc/lib", "p/nvidia/nvjitlink/lib", 12),
        ("CUDA_HOME=@/cuda", "cuda/lib64", "cuda/lib64", 13),
        ("CONDA_PREFIX=@/conda", "conda/lib", "conda/lib", 12),
        (named, "a", "b", 12),
    ] {
        let nvrtc = format!("{nvrtc}/libnvrtc.so.{major}");
        let linker = format!("{linker}/libnvJitLink.so.{major}");
        let version = major * 1000 + 40;
        let machine = Machine::new().library(&nvrtc, version).library(&linker, version);
        let output = machine.run(environment, "nvrtc load nvjitlink load");
        let found = |path| format!("Some({version}): @/{path}");
        assert_has(&output, &[&found(nvrtc), &found(linker)]);
    }
}

#[test]
fn builtins_are_found_beside_nvrtc_or_in_a_known_place() {
    let bare = || Machine::new().library("odd/nvrtc.so", 13000);
    let run =
        |machine: Machine| machine.run("CUDA_SYS_NVRTC=@/odd/nvrtc.so CUDA_HOME=@/c", "compile");
    assert_has(&run(bare()), &["NVRTC_ERROR_BUILTIN_OPERATION_FAILURE (7)"]);
    for folder in ["odd", "c/lib64"] {
        assert_has(&run(with_builtins(bare(), folder)), &["NVRTC_SUCCESS"]);
    }
}

#[test]
fn compilers_follow_the_driver_and_each_other() {
    let with = |driver, files: &[(&str, u32)]| {
        let machine = Machine::new().library("lib/libcuda.so.1", driver);
        files.iter().fold(machine, |machine, (name, major)| {
            machine.library(&format!("lib/{name}.so.{major}"), major * 1000 + 50)
        })
    };
    let all = [("libnvrtc", 12), ("libnvJitLink", 12), ("libnvJitLink", 13), ("libnvrtc", 13)];
    for (machine, version) in [
        (with(13000, &all), "13050"),
        (with(12080, &all), "12050"),
        (with(13000, &all[..3]), "12050"),
    ] {
        assert_has(&machine.run(PATH, "nvrtc load nvjitlink load"), &[version, version]);
    }
}

#[test]
fn linker_with_only_versioned_symbols_is_called_by_the_plain_names() {
    let machine = Machine::new().library("lib/libnvJitLink.so.12", 12000);
    assert_has(&machine.run(PATH, "nvjitlink load link"), &["Some(12000)", "NVJITLINK_SUCCESS"]);
}

#[test]
fn compiler_of_cuda_11_is_refused() {
    let machine = Machine::new().library("old.so", 11080);
    let output = machine.run("CUDA_SYS_NVRTC=@/old.so", "nvrtc compile why");
    assert_has(&output, &["(302)", "it is CUDA 11.8, not 12 or 13"]);
}

#[test]
fn trace_gives_the_compilers_own_status_names() {
    let machine = Machine::new().library_with("c.so", 13000, &["-DSTATUS=3", "-DVERSION_STATUS=0"]);
    let environment = "CUDA_SYS_NVRTC=@/c.so CUDA_SYS_NVJITLINK=@/c.so CUDA_SYS_TRACE=errors";
    let (_, trace) = machine.run_with_errors(environment, "compile link");
    let compile = "nvrtcCompileProgram -> NVRTC_ERROR_BUILTIN_OPERATION_FAILURE (7)";
    assert_has(&trace, &[compile, "nvJitLinkComplete -> NVJITLINK_ERROR_INVALID_INPUT (3)"]);
}
