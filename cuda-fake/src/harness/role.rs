//! Whether this process is a test's parent or its child.

use std::cell::Cell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, thread};

/// Which call the child is to run the body of.
const CALL: &str = "CUDA_FAKE_TEST_CALL";
/// The file that the child creates for its report.
const REPORT: &str = "CUDA_FAKE_TEST_REPORT";
pub const IN_PROCESS: &str = "CUDA_FAKE_TEST_IN_PROCESS";

/// One call of `Test::run`. A test may make several, as in a loop over configurations.
pub struct Site {
    /// The test's name, which Rust's harness gives to its thread.
    pub test: Option<String>,
    index: u64,
}

pub enum Role {
    Parent,
    /// Runs the body, and reports to this file.
    Child(PathBuf),
    /// A child that was started for another call.
    Bystander,
    /// Runs the body, and has no parent to report to.
    Alone,
}

impl Site {
    pub fn next() -> Self {
        thread_local!(static CALLS: Cell<u64> = const { Cell::new(0) });
        let test = thread::current().name().map(str::to_owned);
        Self { test, index: CALLS.replace(CALLS.get() + 1) }
    }

    pub fn name(&self) -> &str {
        self.test.as_deref().unwrap_or_default()
    }

    /// Whether this is a doc test, or a program with no harness.
    pub fn is_main(&self) -> bool {
        self.name() == "main"
    }

    /// The variables that make a process this call's child.
    pub fn variables(&self, report: &Path) -> [(&'static str, OsString); 2] {
        [(CALL, format!("{} {}", self.index, self.name()).into()), (REPORT, report.into())]
    }

    /// `has_run` says whether this process has run a body.
    pub fn role(&self, has_run: bool) -> Role {
        if env::var_os(IN_PROCESS).is_some_and(|value| value == "1") {
            return Role::Alone;
        }
        let call = env::var(CALL).unwrap_or_default();
        let (Some((index, test)), Some(report)) = (call.split_once(' '), env::var_os(REPORT))
        else {
            return Role::Parent;
        };
        let (report, is_same_test) = (PathBuf::from(report), test == self.name());
        // Once the child has its report, any other process with these variables is one that the body started.
        let is_descendant =
            !has_run && (report.exists() || !report.parent().is_some_and(Path::exists));
        match (is_descendant, is_same_test) {
            (true, false) => Role::Parent,
            (true, true) => Role::Alone,
            (false, true) if index == self.index.to_string() => Role::Child(report),
            (false, _) => Role::Bystander,
        }
    }
}
