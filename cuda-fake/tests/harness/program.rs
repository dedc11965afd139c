//! Runs this program's tests as their user would.

use std::process::Command;
use std::{env, fs};

/// The file to which each body adds a line.
const JOURNAL: &str = "HARNESS_TEST_JOURNAL";

/// Shows whoever ran this test that a body got here.
pub fn note(line: impl std::fmt::Display) {
    use std::io::Write;
    if let Some(journal) = env::var_os(JOURNAL) {
        let mut journal = fs::File::options().append(true).open(journal).unwrap();
        journal.write_all(format!("{line}\n").as_bytes()).unwrap();
    }
}

/// The variable that names the folder for temporary files.
pub const TEMPORARY: &str = if cfg!(windows) { "TMP" } else { "TMPDIR" };

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    /// Standard output, and then standard error.
    pub output: String,
    pub notes: Vec<String>,
}

pub fn run(args: &[&str], variables: &[(&str, &str)]) -> Ran {
    let mut command = Command::new(env::current_exe().unwrap());
    let is_setting =
        |name: &str| ["CUDA_FAKE_", "RUST_TEST_"].iter().any(|it| name.starts_with(it));
    for (name, _) in env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    let (journal, scratch) =
        (tempfile::NamedTempFile::new().unwrap(), tempfile::tempdir().unwrap());
    command.env(JOURNAL, journal.path()).env(TEMPORARY, scratch.path());
    command.envs([("CARGO_PKG_NAME", "mine"), ("RUST_BACKTRACE", "0")]);
    let ended = command.args(args).envs(variables.iter().copied()).output().unwrap();
    let output = String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into_owned();
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0, "files were left:\n{output}");
    let notes = fs::read_to_string(journal).unwrap().lines().map(str::to_owned).collect();
    Ran { code: ended.status.code(), output, notes }
}

/// Runs the one test of this name.
pub fn run_one(test: &str, variables: &[(&str, &str)]) -> Ran {
    run(&["--exact", "--include-ignored", test], variables)
}

impl Ran {
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.output.contains(part), "{part:?} is not in:\n{}", self.output);
        }
        self
    }

    #[track_caller]
    pub fn never_says(self, part: &str) -> Self {
        assert!(!self.output.contains(part), "{part:?} is in:\n{}", self.output);
        self
    }

    #[track_caller]
    pub fn passed(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.output);
        self.never_says(" 0 passed")
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        assert_eq!(self.code, Some(101), "{}", self.output);
        self
    }
}

/// Runs a test of `failing`, which must fail alone and say these things.
#[track_caller]
pub fn fails(test: &str, parts: &[&str]) -> Ran {
    run_one(&format!("failing::{test}"), &[]).failed().says(&["0 passed; 1 failed"]).says(parts)
}
