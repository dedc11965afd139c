//! What a test calls.

use std::ffi::OsStr;
use std::process::ExitStatus;
use std::time::Duration;

use cuda_sys::driver::CUresult;

use super::child;
use super::outcome::TestOutcome;
use super::parent;
use super::plan::Plan;
use super::role::{Role, Site};
use super::watch;
use crate::config::{Config, Failure};
use crate::names;

/// Runs a `#[test]`'s `body` on a fake of its own. It is short for `Test::new().run(body)`.
///
/// # Panics
/// As [`Test::run`] does.
#[track_caller]
pub fn test<R: TestOutcome>(body: impl FnOnce() -> R) -> R {
    Test::new().run(body)
}

/// A test with a fake of its own, which fails on a leak, a misuse or a race.
///
/// Each run of the body has a new process, so tests run in parallel and see nothing of one another.
///
/// ```
/// use cuda_sys::driver::*;
///
/// cuda_fake::Test::new().configure(|config| config.devices.clear()).seeds(0..4).run(|| {
///     // SAFETY: it takes no pointer.
///     assert_eq!(unsafe { cuInit(0) }, CUDA_ERROR_NO_DEVICE);
/// });
/// ```
#[derive(Clone, Debug)]
#[must_use = "a test does nothing until it is run"]
pub struct Test(Plan);

impl Default for Test {
    fn default() -> Self {
        Self::new()
    }
}

impl Test {
    /// One run, on [`Config::from_env`] with races reported unless `CUDA_FAKE_RACES` is 0.
    pub fn new() -> Self {
        Self(Plan::from_env())
    }

    /// Changes the fake's configuration.
    pub fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        self.0.config.as_mut().map(change);
        self
    }

    /// Runs the body once with each seed, or only with `CUDA_FAKE_SEED` if that is set.
    pub fn seeds(mut self, seeds: impl IntoIterator<Item = u64>) -> Self {
        let seeds: Vec<_> = seeds.into_iter().collect();
        if seeds.is_empty() {
            self.0.require(Err("the list of seeds is empty; give at least one".into()));
        }
        self.0.seeds = Some(seeds);
        self
    }

    /// Runs the body once as it is, and again for each call of `function` that it made, with that call
    /// returning `code`. `function` is as for [`fail_nth`](crate::fail_nth), so `*` is every call.
    ///
    /// When a call has been failed the body may return an error. It may still not panic, leak or misuse
    /// the driver. If `CUDA_FAKE_FAIL` is set, the only run is with that failure.
    pub fn fail_each(mut self, function: &str, code: CUresult) -> Self {
        self.0.require(Failure::new(function, 1, code).map(drop));
        self.0.fail_each = Some((function.into(), code));
        self
    }

    /// Lets the body leave driver objects behind.
    pub fn allow_leaks(mut self) -> Self {
        self.0.allows_leaks = true;
        self
    }

    /// Allows leaks in the runs in which [`fail_each`](Self::fail_each) fails a call of `function`. It
    /// can be given several times.
    pub fn allow_leaks_after(mut self, function: &str) -> Self {
        self.0.require(names::require_function(function));
        self.0.allows_leaks_after.push(function.into());
        self
    }

    /// Sets a variable in the body's process. For the fake's own settings, use [`configure`](Self::configure).
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.0.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Sets how long each run may take before it counts as hung. The default is a minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = timeout;
        self
    }

    /// Installs no fake, so that the same test can run on a GPU. The body still has its own process. It
    /// runs once, and no leak or misuse is found.
    pub fn without_fake(mut self) -> Self {
        self.0.config = None;
        self
    }

    /// Runs `body`, which returns `()` or a `Result<(), E>`. Call it on the test's own thread.
    ///
    /// The rest of the test's function runs in every process, the first too, which has no fake. So make
    /// every driver call, and every assertion about what the body did, inside the body.
    ///
    /// # Panics
    /// If the body panics, returns an error, leaks, misuses the driver, races, hangs, crashes or could not
    /// be run. Only the first two satisfy `#[should_panic]`: in such a test the rest print their cause and
    /// return, which fails it.
    #[track_caller]
    pub fn run<R: TestOutcome>(self, body: impl FnOnce() -> R) -> R {
        child::refuse_nesting();
        let (plan, site) = (self.plan(), Site::next());
        match site.role(child::has_run()) {
            Role::Child(report) => return child::run(plan, Some(&report), body),
            Role::Alone => return child::run(plan, None, body),
            Role::Parent => parent::run(&plan, &site),
            Role::Bystander => {}
        }
        R::passed()
    }

    /// Runs `body` once, and gives the first process how it ended and all that it printed, unjudged. It
    /// is for this project's tests of aborts and exits. Not a stable interface.
    #[doc(hidden)]
    #[track_caller]
    pub fn output(self, body: impl FnOnce()) -> Option<(ExitStatus, String)> {
        let (plan, site) = (self.plan(), Site::next());
        if let Role::Alone = site.role(child::has_run()) {
            child::run(plan, None, body);
            return None;
        }
        let ended = watch::alone(&plan, &site).expect("the test can be started again");
        Some((ended.status, ended.log))
    }

    fn plan(self) -> Plan {
        match self.0.config {
            Some(_) => self.0,
            None => Plan { seeds: None, fail_each: None, ..self.0 },
        }
    }
}
