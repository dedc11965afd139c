//! Building the command needs no C++ compiler, and compiles nothing under `tests/`.

use std::fs;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

/// A C compiler that first writes its arguments to `$0.log`, one on each line.
const LOGGING_CC: &str = "#!/bin/sh\nprintf '%s\\n' \"$@\" >>\"$0.log\"\nexec cc \"$@\"\n";

pub fn run() -> Result<()> {
    let (sh, scratch) = (Shell::new()?, tempfile::tempdir()?);
    sh.change_dir(crate::root());
    let cc = scratch.path().join("cc");
    fs::write(&cc, LOGGING_CC)?;
    cmd!(sh, "chmod +x {cc}").quiet().run()?;
    // The compiler's path is new each time, so cargo runs every build script that uses it again.
    cmd!(sh, "cargo check --quiet")
        .env("CC", &cc)
        .env("CXX", "false")
        .quiet()
        .run()
        .context("the command must build with no C++ compiler")?;

    let log = fs::read_to_string(cc.with_extension("log")).context("no C was compiled")?;
    let root = crate::root().to_string_lossy();
    let arguments: Vec<_> = log.lines().map(|line| line.trim_start_matches(&*root)).collect();
    ensure!(arguments.contains(&"kernels/host_kernels.c"), "the log lacks the command's own C");
    let tests: Vec<_> = arguments.iter().filter(|it| it.contains("tests/")).collect();
    ensure!(tests.is_empty(), "building the command compiles {tests:?}; use tests/compiled");
    Ok(())
}
