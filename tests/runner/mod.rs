//! Runs each test in a process of its own, on the fake or, with `CUSHIM_TEST_GPU=1`, on a GPU.
//!
//! A test that only a GPU can run is marked `#[ignore = "needs a GPU"]` and calls [`gpu_only`].
//! On the fake, a test also fails if it leaks or misuses a driver object, or races.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::process::{Command, ExitStatus};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;
use std::{env, thread};

use cuda_fake::Test;
use cuda_shim::Result;

const CHILD: &str = "CUSHIM_TEST_CHILD";
/// The longest test takes a minute under QEMU.
const HUNG_AFTER: Duration =
    Duration::from_secs(if cfg!(target_arch = "aarch64") { 600 } else { 120 });

/// Held for writing by a test that measures the whole device.
static DEVICE: RwLock<()> = RwLock::new(());

/// Whether a GPU was asked for.
pub fn on_gpu() -> bool {
    match env::var("CUSHIM_TEST_GPU").as_deref() {
        Ok("1") => true,
        Ok("0" | "") | Err(_) => false,
        Ok(other) => panic!("CUSHIM_TEST_GPU is {other:?}; set it to 1 or 0"),
    }
}

/// Fails unless a GPU was asked for, so that `--ignored` can't pass without one.
pub fn gpu_only() {
    assert!(on_gpu(), "this test needs a GPU and CUSHIM_TEST_GPU=1");
}

/// How to start a test's process.
#[derive(Default)]
pub struct Process {
    /// Variables to set.
    pub env: &'static [(&'static str, &'static str)],
    /// Runs no other test meanwhile.
    pub exclusive: bool,
    /// Runs on this fake, even when a GPU is asked for.
    pub fake: Option<cuda_fake::Config>,
    /// The test leaves driver objects behind on purpose, as after a fault.
    pub leaks: bool,
}

/// Runs `test` in a new process that has made no CUDA call.
#[track_caller]
pub fn isolated(test: impl FnOnce() -> Result<()>) {
    Process::default().run(test);
}

/// Whether this is a process that [`Process::run`] started.
pub fn is_child() -> bool {
    env::var_os(CHILD).is_some()
}

/// A command that runs the current test again, as a child that starts no further process for it.
pub fn this_test() -> Command {
    let name = thread::current().name().expect("the harness names a test's thread").to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args([&name, "--exact", "--include-ignored", "--nocapture", "--test-threads=2"])
        .envs([(CHILD, "1"), ("CUDA_FAKE_TEST_IN_PROCESS", "1")]);
    command
}

impl Process {
    /// Runs `test` in a new process that has made no CUDA call, and fails if it does.
    #[track_caller]
    pub fn run(self, test: impl FnOnce() -> Result<()>) {
        let _turn = self.wait_for_turn();
        self.test().run(|| self.body(test));
    }

    /// [`Self::run`], which gives the parent how the child ended and all that it printed.
    pub fn output(self, test: impl FnOnce() -> Result<()>) -> Option<(ExitStatus, String)> {
        let _turn = self.wait_for_turn();
        self.test().output(|| self.body(test))
    }

    fn is_on_fake(&self) -> bool {
        self.fake.is_some() || !on_gpu()
    }

    fn test(&self) -> Test {
        let test = Test::new().timeout(HUNG_AFTER).env(CHILD, "1").configure(|config| {
            let report_races = config.report_races;
            if let Some(own) = &self.fake {
                config.clone_from(own);
            }
            config.report_races = report_races;
        });
        let test = self.env.iter().fold(test, |test, (name, value)| test.env(name, value));
        let test = if self.leaks { test.allow_leaks() } else { test };
        if self.is_on_fake() { test } else { test.without_fake() }
    }

    fn body(&self, test: impl FnOnce() -> Result<()>) {
        if self.is_on_fake() {
            cushim::kernels::register_host_kernels();
        }
        test().unwrap();
    }

    fn wait_for_turn(&self) -> impl Sized + use<> {
        let exclusive = self.exclusive && on_gpu();
        let alone = exclusive.then(|| DEVICE.write().unwrap_or_else(PoisonError::into_inner));
        let among_others =
            (!exclusive).then(|| DEVICE.read().unwrap_or_else(PoisonError::into_inner));
        (alone, among_others)
    }
}
