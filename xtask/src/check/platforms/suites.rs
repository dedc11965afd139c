//! The test suites under an emulator. Each must run every test that it has on this machine, except
//! those that are skipped by name.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell};

use super::skipped;
use crate::artifacts::{self, Program, passed};
use crate::cross::{self, Emulator, Platform};

/// The shim's suites, and the loader's.
const SUITES: [&str; 4] = ["loader", "behaviour", "c_api", "cpp_api"];
/// The fake and the compile cache have code of their own for Windows. This adds the fake's own
/// `behaviour` suite too.
const MORE_ON_WINDOWS: [&str; 2] = ["harness", "jit"];
/// The ignored tests of these need NVRTC and nvJitLink, which are too slow under QEMU.
const COMPILING: [&str; 3] = ["c_api", "cpp_api", "jit"];
/// Under Wine there is no nvcc for it to start.
const NEEDS_NVCC: &str = "nvccs_objects_libraries_and_fatbins_link_if_they_are_relocatable";

pub fn run(platform: Platform, emulator: &dyn Emulator) -> Result<()> {
    let (options, more): (&[_], &[_]) = match platform {
        Platform::Windows => (&["--workspace"], &MORE_ON_WINDOWS),
        // QEMU takes minutes over the fake's unoptimised code.
        Platform::Aarch64 => {
            (&["-pcushim", "-pcuda-sys", "--config=profile.dev.package.cuda-fake.opt-level=1"], &[])
        }
    };
    let (sh, cross) = (Shell::new()?, platform.shell()?);
    sh.change_dir(crate::root());
    let build = |sh, options: &[&str]| {
        let suites = SUITES.iter().chain(more).flat_map(|suite| ["--test", suite]);
        let mut programs =
            artifacts::programs_of(sh, &Vec::from_iter(suites.chain(options.to_vec())))?;
        programs.retain(|program| program.kind == "test");
        anyhow::Ok(programs)
    };
    let (mut ours, mut theirs) = (build(&sh, &["--workspace"])?, build(&cross, options)?);
    ours.retain(|suite| theirs.iter().any(|it| it.title() == suite.title()));
    theirs.sort_by_key(Program::title);
    let here = names(&ours, |suite| sh.cmd(&suite.path))?;
    let there = names(&theirs, |suite| emulator.command(&sh, &suite.path))?;
    require_only_skipped(&here, &there, platform)?;

    if platform == Platform::Aarch64 {
        // Races are the same on every platform, and looking for them doubles QEMU's time.
        sh.set_var("CUDA_FAKE_RACES", "0");
    }
    sh.set_var("CC", emulator.compiler());
    sh.set_var("CUDA_SYS_TEST_PROBE", loader_probe(&cross)?);
    for suite in &theirs {
        let _inside = sh.push_dir(&suite.folder);
        let count = passed(emulator.command(&sh, &suite.path))?;
        println!("{}: {count} passed", suite.title());
    }
    if platform == Platform::Windows {
        let cache = tempfile::tempdir()?;
        let compilers = crate::compilers::environment_under_wine(cache.path())?;
        for suite in theirs.iter().filter(|suite| COMPILING.contains(&suite.name.as_str())) {
            let command = emulator.command(&sh, &suite.path).envs(compilers.clone());
            let count = passed(command.args(["--ignored", "--skip", NEEDS_NVCC]))?;
            println!("{}, with NVIDIA's compilers: {count} passed", suite.title());
        }
    }
    Ok(())
}

/// Every test, as `package/suite: test`.
fn names<'a>(
    suites: &[Program],
    command: impl Fn(&Program) -> Cmd<'a>,
) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for suite in suites {
        let list = command(suite).arg("--list").quiet().read()?;
        let tests = list.lines().filter_map(|line| line.strip_suffix(": test"));
        names.extend(tests.map(|test| format!("{}: {test}", suite.title())));
    }
    Ok(names)
}

fn require_only_skipped(
    here: &BTreeSet<String>,
    there: &BTreeSet<String>,
    platform: Platform,
) -> Result<()> {
    let absent: BTreeSet<_> = here.difference(there).map(String::as_str).collect();
    let lacks = skipped::on(platform);
    let named: BTreeSet<_> = lacks.iter().flat_map(|(_, tests)| tests.iter().copied()).collect();
    let odd: Vec<_> = absent.symmetric_difference(&named).collect();
    ensure!(odd.is_empty(), "these are skipped or are in skipped.rs, and not both: {odd:#?}");
    for (lack, tests) in lacks {
        tests.iter().for_each(|test| println!("skipped, for want of {lack}: {test}"));
    }
    Ok(())
}

/// The loader's tests would build this with cargo, which they can't start.
fn loader_probe(cross: &Shell) -> Result<PathBuf> {
    let target = format!("--target-dir={}", cross::target_dir().join("panic-abort").display());
    let flags = [
        "--package=cuda-sys",
        "--example=loader-probe",
        "--config=profile.dev.panic='abort'",
        &target,
    ];
    Ok(artifacts::programs_of(cross, &flags)?.pop().context("no probe was built")?.path)
}
