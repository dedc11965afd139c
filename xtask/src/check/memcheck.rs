//! The C and C++ tests make no bad access and lose no memory, under valgrind on the fake.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{artifacts, root};

const SUITES: [&str; 2] = ["c_api", "cpp_api"];
const OPTIONS: [&str; 6] = [
    "--quiet",
    "--leak-check=full",
    "--show-leak-kinds=definite",
    "--errors-for-leak-kinds=definite",
    "--read-inline-info=no",
    "--error-markers=valgrind found:",
];

pub fn run() -> Result<()> {
    let exists = |suite: &&str| {
        ["", ".rs"].iter().any(|end| root().join(format!("tests/{suite}{end}")).exists())
    };
    let flags: Vec<_> = SUITES.into_iter().filter(exists).flat_map(|it| ["--test", it]).collect();
    let (sh, programs, mut tests) = (Shell::new()?, artifacts::programs(&flags)?, Vec::new());
    for path in programs.iter().filter(|program| program.kind == "test").map(|it| &it.path) {
        let list = cmd!(sh, "{path} --list").quiet().read()?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        tests.extend(names.map(|name| (path, name.to_owned())));
    }
    ensure!(!tests.is_empty(), "there are no tests to run");

    let (queue, failures) = (Mutex::new(tests.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let workers = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        for _ in 0..workers {
            scope.spawn(|| {
                while let Some((program, name)) = next() {
                    if let Err(error) = under_valgrind(program, name) {
                        failures.lock().unwrap().push(format!("{name}: {error:#}"));
                    }
                }
            });
        }
    });
    let failures = failures.into_inner()?;
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    println!("{} tests are clean", tests.len());
    Ok(())
}

/// Starts the test as the rig starts its child, so that valgrind is paid for once. A forked child's
/// errors don't reach the exit status, so the output is searched for them.
fn under_valgrind(program: &Path, name: &str) -> Result<()> {
    let output = Command::new("valgrind")
        .args(OPTIONS)
        .arg(program)
        .args([name, "--exact", "--nocapture", "--test-threads=2"])
        .env("CUSHIM_TEST_CHILD", "1")
        .env_remove("CUSHIM_TEST_GPU")
        .current_dir(root())
        .output()
        .context("this check needs valgrind")?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.success() && !said.contains("valgrind found:"),
        "{}\n{said}",
        output.status
    );
    Ok(())
}
