//! Programs that find the fake as `libcuda.so.1`.
#![cfg(target_os = "linux")]

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use tempfile::TempDir;

/// A folder that holds the fake under the driver's names.
struct Folder(TempDir);

struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        let built = env::current_exe().unwrap().with_file_name("libcuda_fake_libcuda.so");
        let folder = tempfile::tempdir().unwrap();
        for name in ["libcuda.so", "libcuda.so.1"] {
            symlink(&built, folder.path().join(name)).unwrap();
        }
        Self(folder)
    }

    fn compile(&self, source: &str, flags: &[&str]) -> PathBuf {
        let (package, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), self.0.path());
        let output = folder.join(Path::new(source).file_stem().unwrap());
        let mut cc = Command::new(env::var_os("CC").unwrap_or("cc".into()));
        cc.args([
            "-std=c99",
            "-Wall",
            "-Wextra",
            "-pedantic",
            "-Werror",
            "-I../../include",
            source,
        ]);
        cc.current_dir(package).arg("-L").arg(folder).args(flags).arg("-o").arg(&output);
        assert!(cc.status().unwrap().success(), "{cc:?}");
        output
    }

    fn run(&self, program: &Path, args: &[&str], variables: &[(&str, &str)]) -> Run {
        let mut command = Command::new(program);
        command.args(args).env_clear().env("LD_LIBRARY_PATH", self.0.path());
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

fn program(name: &str) -> impl Fn(&[&str], &[(&str, &str)]) -> Run {
    let folder = Folder::new();
    let program = folder.compile(&format!("tests/c/{name}.c"), &["-lcuda"]);
    move |args, variables| folder.run(&program, args, variables)
}

#[test]
fn c_steers_the_fake_through_its_header() {
    let run = program("control")(&[], &[("CUDA_FAKE_DEVICES", "1")]);
    assert_eq!(run.code, Some(0), "{}", run.stderr);
}

#[test]
fn the_environment_sets_devices_failures_and_tracing() {
    let devices = program("devices");
    let two = ("CUDA_FAKE_DEVICES", "default;name=small,cc=8.6,memory=2KiB");
    let run = devices(&[], &[two, ("CUDA_FAKE_DRIVER_VERSION", "12020")]);
    assert_eq!(run.stdout, "12020\ncuda-fake (not a GPU) 9.0 85899345920\nsmall 8.6 2048\n");
    assert_eq!(run.stderr, "");
    assert_eq!(devices(&[], &[("CUDA_FAKE_DEVICES", "0")]).code, Some(100));
    assert_eq!(devices(&[], &[("CUDA_FAKE_FAIL", "*:1:CUDA_ERROR_OUT_OF_MEMORY")]).code, Some(2));
    let run = devices(&[], &[("CUDA_FAKE_FAIL", "cuInit:2"), ("CUDA_FAKE_TRACE", "1")]);
    assert!(run.stderr.starts_with("cuda-fake: cuInit -> CUDA_SUCCESS\n"), "{}", run.stderr);
    assert!(run.stderr.contains("the failure of cuInit was never reached"));
}

#[test]
fn symbols_newer_than_the_environments_driver_are_absent_for_dlsym() {
    let folder = Folder::new();
    let lookup = folder.compile("tests/c/lookup.c", &["-ldl"]);
    for (version, expected) in [
        ("12000", "found absent absent "),
        ("12040", "found found absent "),
        ("", "found found found "),
    ] {
        let names = ["cuInit", "cuFuncGetParamInfo", "cuLogsDumpToMemory"];
        assert_eq!(
            folder.run(&lookup, &names, &[("CUDA_FAKE_DRIVER_VERSION", version)]).stdout,
            expected
        );
    }
}

#[test]
fn a_bad_variable_fails_initialisation_and_is_named() {
    let devices = program("devices");
    for (name, value, cause) in [
        ("CUDA_FAKE_SEED", "-1", "not a number"),
        ("CUDA_FAKE_SEEDS", "1", "no such setting"),
        ("CUDA_FAKE_DEVICES", "65", "too many"),
        ("CUDA_FAKE_DEVICES", "memory=4GB", "the units are"),
        ("CUDA_FAKE_DEVICES", "cc=9.10", "not a compute capability"),
        ("CUDA_FAKE_DRIVER_VERSION", "12", "write 12.8 as 12080"),
        ("CUDA_FAKE_FAIL", "cuMalloc:1", "no function called"),
        ("CUDA_FAKE_FAIL", "cuInit:0", "counted from 1"),
        ("CUDA_FAKE_KERNELS", "absent.so", "no kernels from"),
        ("CUDA_FAKE_TRACE", "yes", "neither 0 nor 1"),
    ] {
        let Run { code, stderr, .. } = devices(&[], &[(name, value)]);
        assert!(code == Some(1) && stderr.contains(value) && stderr.contains(cause), "{stderr}");
    }
}

#[test]
fn the_exit_report_comes_after_static_destructors() {
    let (late_free, strict) = (program("late_free"), [("CUDA_FAKE_EXIT_CODE", "99")]);
    let clean = late_free(&[], &strict);
    assert_eq!((clean.code, &*clean.stdout, &*clean.stderr), (Some(0), "free: 4\n", ""));
    let leaky = late_free(&["leak"], &strict);
    assert_eq!((leaky.code, &*leaky.stdout), (Some(99), "free: 4\n"));
    assert!(leaky.stderr.contains("leaked device memory") && leaky.stderr.contains("100 bytes"));
}

#[test]
fn a_cudarc_program_runs_unchanged() {
    if env::var_os("CUDA_FAKE_KERNELS").is_some() {
        return cudarc_program().unwrap();
    }
    let (folder, test) = (Folder::new(), thread::current());
    let kernels = folder.compile("examples/kernels.c", &["-shared", "-fPIC"]);
    let variables = [
        ("CUDA_FAKE_KERNELS", kernels.to_str().unwrap()),
        ("CUDA_FAKE_RACES", "1"),
        ("CUDA_FAKE_EXIT_CODE", "99"),
    ];
    let args = ["--exact", "--nocapture", test.name().unwrap()];
    let run = folder.run(&env::current_exe().unwrap(), &args, &variables);
    assert!(
        run.code == Some(0) && run.stdout.contains("[42, 2, 3]"),
        "{}{}",
        run.stdout,
        run.stderr
    );
}

fn cudarc_program() -> Result<(), cudarc::driver::DriverError> {
    let ptx = ".version 7.0
        .target sm_60
        .address_size 64
        .visible .entry store(.param .u64 to, .param .u32 value) {
            .reg .u64 %to; .reg .u32 %value;
            ld.param.u64 %to, [to]; ld.param.u32 %value, [value];
            st.u32 [%to], %value; ret;
        }";
    let context = CudaContext::new(0)?;
    let (first, second) = (context.new_stream()?, context.new_stream()?);
    let store = context.load_module(Ptx::from_src(ptx))?.load_function("store")?;
    let mut numbers = first.clone_htod(&[1_u32, 2, 3])?;
    let one_thread =
        LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
    // SAFETY: the arguments are the kernel's, and it writes only the first element.
    unsafe { second.launch_builder(&store).arg(&mut numbers).arg(&42_u32).launch(one_thread) }?;
    println!("{:?}", first.clone_dtoh(&numbers)?);
    Ok(())
}
