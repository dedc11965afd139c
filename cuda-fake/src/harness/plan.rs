//! What a test has asked for. The parent and each child build the same plan.

use std::env;
use std::ffi::OsString;
use std::time::Duration;

use cuda_sys::driver::CUresult;

use crate::config::Config;
use crate::names;

pub const SEED: &str = "CUDA_FAKE_SEED";
pub const FAIL: &str = "CUDA_FAKE_FAIL";
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Plan {
    /// `None` leaves the driver to be found as usual.
    pub config: Option<Config>,
    pub seeds: Option<Vec<u64>>,
    pub fail_each: Option<(String, CUresult)>,
    pub allows_leaks: bool,
    pub allows_leaks_after: Vec<String>,
    pub variables: Vec<(OsString, OsString)>,
    pub timeout: Duration,
    /// What is wrong with the plan. To panic at once would pass a `#[should_panic]` test.
    pub mistake: Option<String>,
}

/// Whether a variable is set. As for the fake's settings, an empty one is not.
pub fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

impl Plan {
    pub fn from_env() -> Self {
        let read = Config::from_env();
        let mistake = read.as_ref().err().map(ToString::to_string);
        let mut config = read.unwrap_or_default();
        config.report_races |= !is_set("CUDA_FAKE_RACES");
        Self {
            config: Some(config),
            seeds: None,
            fail_each: None,
            allows_leaks: false,
            allows_leaks_after: Vec::new(),
            variables: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            mistake,
        }
    }

    /// Remembers the first mistake.
    pub fn require(&mut self, checked: Result<(), String>) {
        self.mistake = self.mistake.take().or(checked.err());
    }

    /// Whether a run in which these calls were failed may leak.
    pub fn may_leak(&self, failed_calls: &[&str]) -> bool {
        let was_failed = |it: &String| failed_calls.iter().any(|call| names::names(it, call));
        self.allows_leaks || self.allows_leaks_after.iter().any(was_failed)
    }
}
