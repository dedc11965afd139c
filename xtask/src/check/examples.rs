//! Runs every example on the fake, and then again with each of its driver calls failing in turn.
//! Those that need libcudart or cuBLAS, which can't run on the fake, are only built.

use std::ffi::OsString;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use xshell::{Shell, cmd};

use crate::{artifacts, dist, root, tools};

/// The Rust examples that call libcudart or cuBLAS.
const NEED_A_GPU: &[&str] = &["reset", "cublas"];
/// Their driver calls are cudarc's too, so how they fail is not ours to check.
const ON_CUDARC: &[&str] = &["cudarc_before", "cudarc_mixed"];
/// Calls that release an object. If one fails the object leaks, and a drop can't report that.
const RELEASES: &str = "Destroy|Free|Unload|Release|Unregister|Unmap";
/// Calls that may fail without making the program fail, which still verifies its result: those that
/// restore the thread's state, the loader's query of the version, and a batch's attempt at a graph.
const SURVIVABLE: &str = "PopCurrent|ExchangeStreamCaptureMode|DriverGetVersion";

struct Fake {
    driver: PathBuf,
    host_kernels: PathBuf,
    /// A program's first run fills the cache, so the driver calls of later ones are its own, and not
    /// NVRTC's.
    compilers: [(&'static str, OsString); 2],
}

pub fn run() -> Result<()> {
    let (sh, scratch, root) = (Shell::new()?, tempfile::tempdir()?, root());
    let (scratch, prefix) = (scratch.path(), &scratch.path().join("prefix"));
    dist::prefix(prefix)?;
    let fake = Fake {
        driver: prefix.join("lib/cuda_fake/libcuda.so.1"),
        host_kernels: scratch.join("host_kernels.so"),
        compilers: crate::compilers::NEWEST.environment(scratch)?,
    };
    let host_kernels = &fake.host_kernels;
    cmd!(sh, "cc -O2 -shared -fPIC -I{prefix}/include {root}/kernels/host_kernels.c -lm -o {host_kernels}")
        .quiet()
        .run()?;

    let rust = artifacts::programs(&["--workspace", "--examples"])?.into_iter();
    let ours = |name: &str| {
        let is_in = |folder| root.join(format!("{folder}/{name}.rs")).exists();
        !NEED_A_GPU.contains(&name) && (is_in("examples") || is_in("examples/moving-in"))
    };
    let mut programs: Vec<_> = rust.filter(|it| ours(&it.name)).map(|it| it.path).collect();
    let nvcc = crate::images::nvcc(13)?;
    let headers = nvcc.with_file_name("../targets/x86_64-linux/include");
    build_for_a_gpu(&nvcc, &headers, prefix, scratch)?;
    for source in dist::files(&root.join("examples"))? {
        let (compiler, standard) = match source.extension().and_then(|end| end.to_str()) {
            _ if source.starts_with("moving-in") => continue,
            Some("c") => ("cc", "-std=c99"),
            Some("cpp") => ("c++", "-std=c++17"),
            _ => continue,
        };
        let program = scratch.join(source.to_string_lossy().replace(['/', '.'], "-"));
        cmd!(
            sh,
            "{compiler} {standard} -Wall -Wextra -Werror -I{prefix}/include -isystem {headers}
             {root}/examples/{source} -L{prefix}/lib -Wl,-rpath,{prefix}/lib -lcuda_shim
             -lcushim_driver -lpthread -ldl -lm -o {program}"
        )
        .quiet()
        .run()?;
        programs.push(program);
    }

    std::thread::scope(|scope| {
        let (fake, halves) = (&fake, programs.chunks(programs.len().div_ceil(2)));
        let all = |half: &[PathBuf]| {
            half.iter()
                .try_for_each(|it| fake.exercise(it).with_context(|| it.display().to_string()))
        };
        let threads: Vec<_> = halves.map(|half| scope.spawn(move || all(half))).collect();
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Builds the C++ programs in `examples/moving-in`, which `gpu/steps/moving-in.sh` runs.
fn build_for_a_gpu(nvcc: &Path, headers: &Path, prefix: &Path, scratch: &Path) -> Result<()> {
    let (sh, sources) = (Shell::new()?, root().join("examples/moving-in"));
    for name in ["runtime_before", "runtime_after", "runtime_mixed"] {
        cmd!(
            sh,
            "{nvcc} -std=c++17 -Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror
             -I{prefix}/include {sources}/{name}.cu -L{prefix}/lib -lcuda_shim -o {scratch}/{name}"
        )
        .quiet()
        .run()?;
    }
    // cuBLAS itself is hundreds of megabytes, so this takes only its headers and link stubs.
    let cublas = tools::conda(&["--no-deps", "libcublas-dev=13.1.0.3"])?;
    let cublas = cublas.join("targets/x86_64-linux");
    Ok(cmd!(
        sh,
        "c++ -std=c++17 -Wall -Wextra -Werror -I{prefix}/include -isystem {headers}
         -isystem {cublas}/include {sources}/cublas.cpp -L{prefix}/lib -L{cublas}/lib/stubs
         -lcuda_shim -lcublas -o {scratch}/cublas"
    )
    .quiet()
    .run()?)
}

/// The calls with which a program's first batch loads and tries its patcher. If one fails, the host patches.
fn loading_of_patcher(calls: &[String]) -> Result<Range<usize>> {
    let load = calls.iter().position(|call| call == "cuModuleLoadData");
    let load = load.context("the batch loaded no patcher")?;
    let first = calls[..load].iter().rposition(|call| call == "cuCtxGetId");
    let trial = calls[load..].iter().position(|call| call.starts_with("cuStreamDestroy"));
    let end = load + trial.context("the trial did not destroy its stream")?;
    Ok(first.context("the batch did not look for a reset")?..end)
}

impl Fake {
    /// The exit status, unless it crashed, and the standard error.
    fn run(&self, program: &Path, setting: (&str, &str)) -> Result<(Option<i32>, String)> {
        let mut command = Command::new(program);
        command
            .current_dir(root())
            .envs(self.compilers.clone())
            .env("CUDA_SYS_DRIVER", &self.driver)
            // cudarc asks the system's loader for the driver.
            .env("LD_LIBRARY_PATH", self.driver.with_file_name(""))
            .env("CUDA_FAKE_RACES", "1")
            .env("CUDA_FAKE_KERNELS", &self.host_kernels);
        let output = command.env(setting.0, setting.1).output()?;
        Ok((output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned()))
    }

    fn exercise(&self, program: &Path) -> Result<()> {
        for seed in ["0", "1", "2", "3"] {
            let (status, errors) = self.run(program, ("CUDA_FAKE_SEED", seed))?;
            ensure!(
                status == Some(0) && errors.is_empty(),
                "with seed {seed} it gave {status:?}:\n{errors}"
            );
        }
        if ON_CUDARC.iter().any(|name| program.ends_with(name)) {
            return Ok(());
        }
        let (_, trace) = self.run(program, ("CUDA_FAKE_TRACE", "1"))?;
        let traced = Regex::new(r"(?m)^cuda-fake: (cu\w+) -> ")?;
        let calls: Vec<_> = traced.captures_iter(&trace).map(|call| call[1].to_owned()).collect();
        ensure!(calls.len() > 10, "the trace has too few calls:\n{trace}");
        let (releases, survivable) = (Regex::new(RELEASES)?, Regex::new(SURVIVABLE)?);
        let frames = Regex::new("CtxGetId|Exchange|GetCurrent|PushCurrent|IsCapturing")?;
        let batches = program.to_string_lossy().contains("batch");
        let patcher = if batches { loading_of_patcher(&calls)? } else { 0..0 };

        for (index, call) in calls.iter().enumerate() {
            let (status, errors) =
                self.run(program, ("CUDA_FAKE_FAIL", &format!("*:{}", index + 1)))?;
            let context =
                format!("when call {}, {call}, fails it gives {status:?}:\n{errors}", index + 1);
            // The call that this one prepares for.
            let mut rest = calls[index..].iter().skip_while(|call| frames.is_match(call));
            let purpose = rest.next().unwrap_or(call);
            // The release of a staged upload's memory starts with a wait for that upload.
            let ends_staging = purpose == "cuEventSynchronize"
                && rest.next().is_some_and(|next| next.starts_with("cuEventDestroy"));
            let releasing = ends_staging || releases.is_match(purpose);
            let may_pass = releasing
                || survivable.is_match(call)
                || patcher.contains(&index)
                || batches
                    && purpose.starts_with("cuGraph")
                    && !purpose.starts_with("cuGraphLaunch");
            let reported = status == Some(1) && errors.contains("CUDA_ERROR_UNKNOWN");
            ensure!(reported || may_pass && status == Some(0), "no clean error: {context}");

            // Without knowing that there was no reset, or no capture, a release is not safe to make.
            let may_leak = releasing
                && (call == purpose || call == "cuCtxGetId" || call == "cuStreamIsCapturing");
            let summary = errors.lines().find(|line| line.starts_with("cuda-fake: at exit"));
            ensure!(
                summary.is_none_or(|line| may_leak && line.ends_with("misuses: 0")),
                "a leak or a misuse: {context}"
            );
        }
        println!(
            "{}: each of {} calls failed cleanly",
            program.file_name().unwrap_or_default().display(),
            calls.len()
        );
        Ok(())
    }
}
