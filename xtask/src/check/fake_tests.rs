//! `cuda_shim_add_fake_test` passes and fails the CTest tests that it should, and says why.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::generate::bindings::toolkit::CUDA_13;

const CARELESS: &str =
    "with seed 0, when cuMemAlloc_v2 fails (*:5:CUDA_ERROR_OUT_OF_MEMORY), it leaked";

/// Each test of the project, and what its output must have.
const PASSING: &[(&str, &str)] = &[
    ("waits", "right: 42"),
    ("allowed-leak", "leaked device memory"),
    ("allowed-careless", ""),
    ("arguments", r#"<a b><><c;d><${e}"><--help>"#),
    ("journal", ""),
];
const FAILING: &[(&str, &str)] = &[
    ("does-not-wait", "cuda-fake: with seed "),
    ("leak", "cuda-fake: it leaked"),
    ("misuse", "double free in cuMemFree_v2"),
    ("allowed-leak-and-misuse", "it raced or misused the driver"),
    ("crash", "it crashed"),
    ("absent", "could not start"),
    ("hang", "it hung, and was killed after 1 s"),
    ("fail", "it exited with status 7"),
    ("idle", "the fake made no report"),
    ("vanish", "the fake made no report"),
    ("nothing-to-fail", "makes no call of cuStreamCreate"),
    ("unknown-function", "no function called \"cuMalloc\""),
];

/// Arguments that must be refused when the project is configured.
const REFUSED: &[(&str, &str)] = &[
    ("NAME a", "needs a NAME and a COMMAND"),
    ("SEED 3 NAME a COMMAND b", "does not take SEED;3"),
    ("NAME a COMMAND b FAIL_EACH", "has no value for FAIL_EACH"),
    ("NAME a COMMAND b SEEDS 0", "SEEDS is '0'"),
    ("NAME a COMMAND b FAIL_WITH 2", "needs FAIL_EACH"),
];

pub fn run(scratch: &Path) -> Result<()> {
    let (sh, root) = (Shell::new()?, crate::root());
    // A space in the path shows that every use of it is quoted.
    sh.change_dir(sh.create_dir(scratch.join("ctest build"))?);
    let headers = CUDA_13.fetch()?.packages().next().context("no headers")?.join("include");
    cmd!(
        sh,
        "cmake {root}/cuda-fake/libcuda/tests/ctest -DCUDA_HEADERS={headers}
         -DCUDA_SHIM_CARGO_PROFILE=dev -DCUDA_SHIM_CARGO_TARGET_DIR={root}/target"
    )
    .quiet()
    .read()?;
    cmd!(sh, "cmake --build .").quiet().read()?;
    ensure!(sh.path_exists("cuda_shim/cuda_fake/libcuda.so.1"), "the tests did not build the fake");
    cmd!(sh, "cmake --build . --target subject missing_wait").quiet().read()?;

    for (tests, passes) in [(PASSING, true), (FAILING, false)] {
        for (name, part) in tests {
            says(&sh, &format!("ctest --no-tests=error --verbose -R '^{name}$'"), passes, part)?;
        }
    }
    let runs = sh.read_file("journal")?;
    ensure!(runs == "0:0:1 0:1:1 0:2:1 1:0:1 1:1:1 1:2:1 ", "the runs were {runs}");

    let output = says(&sh, "ctest --output-on-failure -R ^careless", false, CARELESS)?;
    let again = output.lines().skip_while(|line| !line.contains("to repeat this run")).nth(1);
    let again = again.context("it did not say how to repeat the run")?;
    says(&sh, again, false, CARELESS)?;
    says(&sh, &again.replace(":5:", ":4:"), true, "0 tests failed out of 1")?;

    for (arguments, cause) in REFUSED {
        let module = root.join("cmake/fake_test.cmake");
        let script = format!("include({module:?})\ncuda_shim_add_fake_test({arguments})");
        sh.write_file("refused.cmake", script)?;
        says(&sh, "cmake -P refused.cmake", false, cause)?;
    }
    println!("CTest passed {} tests and failed {}, as it should", PASSING.len(), FAILING.len() + 1);
    Ok(())
}

/// Runs a line as a user would type it, and gives all that it printed.
fn says(sh: &Shell, line: &str, passes: bool, part: &str) -> Result<String> {
    let ended = cmd!(sh, "sh -c {line}").quiet().ignore_status().output()?;
    let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    ensure!(
        ended.status.success() == passes && output.contains(part),
        "`{line}` should {} and say {part:?}; it gave {}:\n{output}",
        if passes { "pass" } else { "fail" },
        ended.status
    );
    Ok(output)
}
