//! The loader, against stand-in libraries. Every test runs its own process, under `panic=abort`.

#![cfg(any(windows, all(target_os = "linux", target_env = "gnu")))]

mod compilers;
mod machine;
mod majors;
mod renamed;
mod spelling;
mod trace;

use std::fs;

use machine::{Machine, assert_has};

const NO_LIBRARY: &str = "CUDA_ERROR_SHARED_OBJECT_INIT_FAILED (303)";
const NO_SYMBOL: &str = "CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND (302)";
const REFUSED: &str = "cudaErrorSharedObjectSymbolNotFound (302)";

fn with_driver() -> Machine {
    Machine::new().library("lib/libcuda.so.1", 13000)
}

#[test]
fn probe_aborts_on_panic() {
    assert_has(&Machine::new().run("", "panics"), &["abort: true"]);
}

#[test]
#[cfg(unix)]
fn audit_module_hides_every_library_outside_the_machine() {
    let outside = with_driver();
    let environment = format!("LD_LIBRARY_PATH={}", outside.path("lib").display());
    assert_has(&Machine::new().run(&environment, "init"), &[NO_LIBRARY]);
}

#[test]
fn no_driver_gives_a_status_and_every_place_tried() {
    let output = Machine::new().run("", "why init why");
    let cause = ["no error", NO_LIBRARY, "303 NotFound: no usable CUDA driver", "CUDA_SYS_DRIVER"];
    assert_has(&output, &cause);
    assert_has(&output, &["in the process): not loaded", "libcuda.so.1 (the system loader): "]);
    if cfg!(unix) {
        assert_has(
            &output,
            &["/usr/lib/wsl/lib/", "/run/opengl-driver/lib/", "/usr/local/nvidia/"],
        );
    }
}

#[test]
fn loading_finds_the_real_file_and_never_calls_init() {
    let file = if cfg!(unix) { "lib/libcuda.so.580" } else { "lib/libcuda.so.1" };
    let machine = Machine::new().library(file, 13000);
    #[cfg(unix)]
    std::os::unix::fs::symlink("libcuda.so.580", machine.path("lib/libcuda.so.1")).unwrap();
    assert_eq!(
        machine.run("LD_LIBRARY_PATH=@/lib", "loaded load loaded"),
        spelling::native(&format!(
            "loaded: false\nSystem Some(13000): @/{file} (CUDA 13.0)\nloaded: true\n"
        ))
    );
}

#[test]
#[cfg(windows)]
fn search_path_gives_a_toolkits_library_and_never_the_driver() {
    let machine = with_driver().library("lib/cudart64_13.dll", 13000);
    let output = machine.run("PATH=@/lib", "init runtime load");
    assert_has(&output, &[NO_LIBRARY, "KnownPlace Some(13000): @/lib/cudart64_13.dll"]);
}

#[test]
fn first_and_later_calls_pass_every_argument() {
    let output = with_driver().run("LD_LIBRARY_PATH=@/lib", "launch launch why");
    assert_eq!(output, "CUDA_SUCCESS (0)\nCUDA_SUCCESS (0)\nno error\n");
}

#[test]
#[cfg(unix)]
fn link_stub_is_reported_as_a_stub() {
    let machine = Machine::new().stub("stubs/libcuda.so.1");
    for environment in ["LD_LIBRARY_PATH=@/stubs", "CUDA_SYS_DRIVER=@/stubs/libcuda.so.1"] {
        let output = machine.run(environment, "init why");
        assert_has(&output, &["STUB_LIBRARY (34)", "34 Stub", "@/stubs/libcuda.so.1", "a stub"]);
        assert!(!output.contains("ran in"), "{output}");
    }
}

#[test]
#[cfg(unix)]
fn stub_ahead_of_the_driver_is_passed_over() {
    for stub in ["stubs/libcuda.so", "stubs/libcuda.so.1"] {
        let output = with_driver().stub(stub).run("LD_LIBRARY_PATH=@/stubs:@/lib", "init");
        assert_eq!(output, "cuInit(0) ran in 13000\nCUDA_SUCCESS (0)\n");
    }
}

#[test]
#[cfg(unix)]
fn stub_in_the_process_is_passed_over() {
    let machine = with_driver().stub("stubs/libcuda.so");
    let output = machine.run("LD_LIBRARY_PATH=@/lib", "preload=@/stubs/libcuda.so count");
    assert_has(&output, &["count 13000"]);
}

#[test]
fn override_wins_then_a_copy_in_the_process_then_the_system() {
    let soname = ["-Wl,-soname,libcuda.so.1"];
    let machine =
        with_driver().library("a.so", 12010).library_with("b/libcuda.so.1", 12020, &soname);
    let run = |file| {
        machine.run(
            &format!("LD_LIBRARY_PATH=@/lib CUDA_SYS_DRIVER={file}"),
            "preload=@/b/libcuda.so.1 load",
        )
    };
    assert_has(&run("@/a.so"), &["Override Some(12010)"]);
    assert_has(&run(""), &["Process Some(12020)"]);
}

#[test]
fn bad_override_is_an_error_even_with_a_driver_installed() {
    let machine =
        with_driver().library_with("other.so", 13000, &["-DcuDriverGetVersion=a", "-DcuInit=b"]);
    let own: &[_] = if cfg!(unix) {
        machine.compile("library.c", "unresolved.so", &["-DVERSION=13000", "-DUNRESOLVED"]);
        &[
            ("/dev/null", "not a regular file"),
            ("@/text.so", "invalid ELF header"),
            ("@/empty.so", "too short"),
            ("@/cut.so", "cut short, at 2000 bytes"),
            ("@/unresolved.so", "nobody_defines_this"),
        ]
    } else {
        &[("@/text.so", "os error"), ("@/empty.so", "os error"), ("@/cut.so", "os error")]
    };
    let whole = fs::read(machine.path("lib/libcuda.so.1")).unwrap();
    fs::write(machine.path("cut.so"), &whole[..2000]).unwrap();
    fs::write(machine.path("text.so"), "not a library\n".repeat(10)).unwrap();
    fs::write(machine.path("empty.so"), "").unwrap();
    let shared = [
        ("@/absent.so", "no such file"),
        ("libcuda.so.1", "no such file"),
        ("@/lib", "it is a folder"),
        ("@/other.so", "does not export cuDriverGetVersion"),
    ];
    for &(file, reason) in shared.iter().chain(own) {
        let environment = format!("LD_LIBRARY_PATH=@/lib CUDA_SYS_DRIVER={file}");
        let expected = [NO_LIBRARY, "303 BadOverride: CUDA_SYS_DRIVER names", file, reason];
        assert_has(&machine.run(&environment, "init why"), &expected);
    }
}

#[test]
fn current_folder_is_never_searched() {
    let machine = with_driver()
        .library("current/libcuda.so.1", 12060)
        .library("current/libcudart.so.13", 13000)
        .library("current/lib/libcudart.so.13", 13000);
    assert_has(&machine.run("", "init"), &[NO_LIBRARY]);
    for path in [":", ".", "./", "@/absent:", "@/absent::@/absent"] {
        let output = machine.run(&format!("LD_LIBRARY_PATH={path}"), "init why");
        assert_has(&output, &[NO_LIBRARY]);
        assert_has(
            &output,
            &[if cfg!(unix) { "would find it in the" } else { "not in the" }, " current folder"],
        );
    }
    assert_has(&machine.run("LD_LIBRARY_PATH=:@/lib", "count"), &["count 13000"]);
    assert_has(&machine.run("CUDA_HOME= CUDA_PATH=.", "runtime load"), &["303 NotFound"]);
}

#[test]
#[cfg(windows)]
fn imports_come_from_beside_a_library_and_never_from_the_current_folder() {
    // The import is recorded under the name that the compiler gave its output.
    let machine = Machine::new().library_with("../built.dll", 0, &["-DcuInit=nobody_defines_this"]);
    let imported = machine.path("../built.dll");
    let flags = ["-DUNRESOLVED", imported.to_str().unwrap()];
    let machine = machine.library_with("lib/nvcuda.dll", 13000, &flags);
    for (folder, outcome) in [("current", NO_LIBRARY), ("lib", "count 13000")] {
        fs::copy(&imported, machine.path(folder).join("built.so")).unwrap();
        for environment in ["LD_LIBRARY_PATH=@/lib", "CUDA_SYS_DRIVER=@/lib/nvcuda.dll"] {
            assert_has(&machine.run(environment, "count"), &[outcome]);
        }
    }
}

#[test]
fn missing_symbol_fails_only_its_own_call() {
    let output = with_driver().run("LD_LIBRARY_PATH=@/lib", "free why count free");
    let cause = "302 MissingSymbol: the CUDA driver from @/lib/libcuda.so.1 (CUDA 13.0) \
                 does not export cuMemFree_v2";
    assert_has(&output, &[NO_SYMBOL, cause, "CUDA_SUCCESS (0), count 13000", NO_SYMBOL]);
}

#[test]
fn missing_symbol_names_the_version_that_it_needs() {
    let machine = Machine::new().library("old.so", 12020);
    for (library, symbol, advice) in [
        ("", "cuEventElapsedTime_v2", "it needs CUDA 12.8,"),
        ("", "cuMemcpyBatchAsync_v2_ptsz", "it needs CUDA 13.0,"),
        ("", "cuGraphicsGLRegisterImage", "it came with CUDA 3.0,"),
        ("", "cuEventElapsed", "check the name"),
        ("runtime", "cudaLibraryLoadData", "it needs CUDA 12.8,"),
    ] {
        let environment = "CUDA_SYS_DRIVER=@/old.so CUDA_SYS_RUNTIME=@/old.so";
        let output = machine.run(environment, &format!("{library} absent={symbol}"));
        assert_has(&output, &["(CUDA 12.2) does not export", symbol, advice]);
    }
}

#[test]
#[cfg(unix)]
fn privileged_process_takes_no_file_or_folder_from_the_environment() {
    let wheel = "nvidia/cu13/lib/libcudart.so.13";
    let machine = with_driver()
        .library("lib/libcudart.so.13", 13000)
        .library(wheel, 13000)
        .library(&format!("lib/python3/site-packages/{wheel}"), 13000)
        .library(&format!(".local/lib/python3/site-packages/{wheel}"), 13000);
    machine.compile("privileged.c", "privileged.so", &[]);
    let folders = ["PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "HOME", "CUDA_PATH", "CUDA_HOME"];
    let folders = folders.map(|variable| format!("{variable}=@"));
    let files = ["CUDA_SYS_DRIVER=@/lib/libcuda.so.1", "CUDA_SYS_RUNTIME=@/lib/libcudart.so.13"];
    for setting in folders.iter().map(String::as_str).chain(files) {
        let commands = if setting.contains("DRIVER") { "count why" } else { "runtime count why" };
        assert_has(&machine.run(setting, commands), &["count 13000"]);
        let privileged = format!("{setting} CUDA_SYS_TRACE=all LD_PRELOAD=@/privileged.so");
        let output = machine.run(&privileged, commands);
        assert_has(&output, &["303 NotFound", "a privileged process ignores"]);
        assert!(!output.contains('@') && !output.contains("/home/"), "{output}");
    }
    let commands = "from=@/lib/libcuda.so.1 count";
    assert_has(&machine.run("LD_PRELOAD=@/privileged.so", commands), &["count 13000"]);
}

#[test]
fn symbol_is_looked_up_by_its_exact_name() {
    let output = with_driver().run("LD_LIBRARY_PATH=@/lib", "symbol=cuInit symbol=cuInit_v2");
    assert_eq!(output, "cuInit: Ok(())\ncuInit_v2: Err(MissingSymbol)\n");
}

#[test]
fn status_from_the_future_passes_through() {
    let machine = Machine::new().library_with("new.so", 15000, &["-DSTATUS=4242"]);
    let output = machine.run("CUDA_SYS_DRIVER=@/new.so", "init why");
    assert_has(&output, &["unknown CUresult (4242)", "no error"]);
}

#[test]
fn program_can_supply_a_library_after_a_failed_search() {
    let machine = with_driver();
    let output = machine.run("", "count from=@/absent.so from=@/lib/libcuda.so.1 count");
    assert_has(&output, &[NO_LIBRARY, "BadOverride", "Path Some(13000)", "count 13000"]);
    let output = machine.run("CUDA_SYS_DRIVER=@/absent.so", "count with count free");
    assert_has(&output, &[NO_LIBRARY, "Resolver None", "CUDA_SUCCESS (0), count 7", NO_SYMBOL]);
}

#[test]
fn only_load_searches_again() {
    let commands = "count rename=@/lib/libcuda.so.1>@/late.so count load count";
    let output = with_driver().run("CUDA_SYS_DRIVER=@/late.so", commands);
    assert_has(&output, &[NO_LIBRARY, NO_LIBRARY, "Override Some(13000)", "count 13000"]);
}

#[test]
fn library_in_use_is_not_replaced() {
    let machine = with_driver().library("other.so", 12000);
    let output = machine.run("LD_LIBRARY_PATH=@/lib", "load from=@/other.so with count");
    assert_has(&output, &["AlreadyLoaded", "@/lib/libcuda.so.1", "AlreadyLoaded", "count 13000"]);
}

#[test]
fn many_threads_can_make_their_first_call_at_once() {
    let machine = with_driver().stub("stubs/libcuda.so.1");
    for (path, line) in [
        ("@/lib", "CUDA_SUCCESS (0), count 13000, None\n"),
        ("@/stubs:@/lib", "CUDA_SUCCESS (0), count 13000, None\n"),
        ("@/stubs", "CUDA_ERROR_STUB_LIBRARY (34), count 0, Some(Stub)\n"),
    ] {
        for _ in 0..20 {
            assert_eq!(machine.run(&format!("LD_LIBRARY_PATH={path}"), "threads"), line.repeat(32));
        }
    }
}

#[test]
fn last_error_belongs_to_one_thread_and_one_library() {
    let output = Machine::new().run("", "init why-elsewhere runtime why");
    assert_eq!(output, format!("{NO_LIBRARY}\nno error\nno error\n"));
}

#[test]
fn last_error_survives_thread_teardown_and_exit() {
    let line = format!("{NO_LIBRARY}, count 0, Some(NotFound)\n");
    assert_eq!(Machine::new().run("", "teardown"), line.repeat(2));
}

#[test]
fn other_majors_form_is_refused_without_a_call() {
    let machine = Machine::new().library("12.so", 12090).library("13.so", 13000);
    for (major, own, other) in [(12, "advise12", "advise13"), (13, "advise13", "advise12")] {
        let environment = format!("CUDA_SYS_RUNTIME=@/{major}.so");
        let output = machine.run(&environment, &format!("runtime {own} {other} why count"));
        let cause = "302 WrongMajor: this form of cudaMemAdvise";
        assert_has(&output, &["ran in", "cudaSuccess", REFUSED, cause, "cudaSuccess"]);
        assert_eq!(output.matches("ran in").count(), 1, "{output}");
    }
}

#[test]
fn runtime_of_unknown_version_gets_only_the_shared_calls() {
    let output = Machine::new().run("", "runtime with count advise12 advise13 why");
    assert_has(&output, &["count 7", REFUSED, REFUSED, "WrongMajor", "version unknown"]);
}

#[test]
fn runtime_that_is_neither_12_nor_13_is_refused() {
    for version in [11080, 14000] {
        let machine = Machine::new().library("other.so", version);
        let output = machine.run("CUDA_SYS_RUNTIME=@/other.so", "runtime count why");
        assert_has(&output, &[REFUSED, "WrongMajor", "not 12 or 13"]);
    }
}

#[test]
fn runtime_12_in_the_process_wins_over_an_installed_13() {
    let machine = Machine::new().library("lib/libcudart.so.13", 13000);
    let machine =
        machine.library_with("torch/libcudart.so.12", 12080, &["-Wl,-soname,libcudart.so.12"]);
    let output =
        machine.run("LD_LIBRARY_PATH=@/lib", "preload=@/torch/libcudart.so.12 runtime count");
    assert_has(&output, &["count 12080"]);
}

#[test]
fn runtime_is_found_in_wheels_conda_and_toolkits() {
    for (variable, file) in [
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib/libcudart.so.13"),
        ("CONDA_PREFIX", "lib/python3.9/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12"),
        ("PYTHONPATH", "nvidia/cu13/lib/libcudart.so.13"),
        (
            "CONDA_PREFIX",
            if cfg!(unix) { "lib/libcudart.so.12" } else { "Library/bin/cudart64_12.dll" },
        ),
        ("CUDA_PATH", "lib64/libcudart.so.13"),
        ("CUDA_HOME", "lib64/libcudart.so.12"),
    ] {
        let machine = Machine::new().library(&format!("prefix/{file}"), 12090);
        let output = machine.run(&format!("{variable}=@/prefix"), "runtime load");
        assert_has(&output, &["KnownPlace", file]);
    }
}

#[test]
fn calls_that_return_no_status_have_a_fallback() {
    let output = Machine::new().run("", "runtime no-status why");
    assert_has(&output, &["the library could not be called", "0 true", "303 NotFound"]);
}
