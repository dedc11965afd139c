//! The tests of compiling and linking, in Rust, C and C++, with NVIDIA's own NVRTC and nvJitLink of
//! each release. The driver is the fake.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::artifacts::{self, Program};
use crate::compilers::RELEASES;

/// The cache keeps no result whose headers, on another file system than its own, are newer than this.
const SETTLED_AFTER: Duration = Duration::from_millis(2100);
/// Each has tests that are ignored for want of the compilers.
const SUITES: [&str; 3] = ["jit", "c_api", "cpp_api"];

pub fn run() -> Result<()> {
    let (sh, cache) = (Shell::new()?, tempfile::tempdir()?);
    sh.change_dir(crate::root());
    let environments = RELEASES.map(|release| release.environment(cache.path()));
    let fetched = Instant::now();
    let mut flags = vec!["--workspace"];
    flags.extend(SUITES.iter().flat_map(|suite| ["--test", suite]));
    let programs = artifacts::programs(&flags)?;
    let command = programs.iter().find(|it| it.name == "cushim").context("no command was built")?;
    thread::sleep(SETTLED_AFTER.saturating_sub(fetched.elapsed()));

    for (release, environment) in RELEASES.iter().zip(environments) {
        environment?.iter().for_each(|(name, value)| sh.set_var(name, value));
        let name = release.name();
        sh.set_var("CUSHIM_TEST_NVCC", crate::images::nvcc(name[..2].parse()?)?);
        require_found(&sh, &command.path, name)?;
        for Program { name: suite, path, .. } in programs.iter().filter(|it| it.kind == "test") {
            let run = cmd!(sh, "timeout 600 {path} --ignored").quiet();
            let passed =
                artifacts::passed(run).with_context(|| format!("{suite}, with CUDA {name}"))?;
            println!("CUDA {name}, {suite}: {passed} passed");
        }
    }
    Ok(())
}

/// The loader might otherwise take a toolkit that is installed on this machine.
fn require_found(sh: &Shell, command: &Path, release: &str) -> Result<()> {
    let report: Value =
        serde_json::from_str(&cmd!(sh, "{command} doctor --json").quiet().ignore_status().read()?)?;
    let wheels = sh.var("PYTHONPATH")?;
    for found in [&report["nvrtc"], &report["nvjitlink"]] {
        let path = found["path"].as_str().unwrap_or_default();
        let is_ours = wheels.split(':').any(|folder| path.starts_with(folder));
        ensure!(
            is_ours,
            "`cushim doctor` should find the wheels of CUDA {release}, and found {found}"
        );
    }
    Ok(())
}
