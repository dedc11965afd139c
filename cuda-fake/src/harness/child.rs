//! Runs a test's body on this process's fake.

use std::any::Any;
use std::fs::File;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::process;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::outcome::TestOutcome;
use super::plan::{FAIL, Plan, SEED, is_set};
use super::report::{self, Entry};
use crate::config::{Config, Failure};
use crate::control;
use crate::driver::with_driver;
use crate::findings::say;
use crate::system::processes::{self, OutputToErrors};

/// The exit status of Rust's harness after a failed test.
pub const FAILED: i32 = 101;
/// A failure this far off is never reached, and so counts the calls that could be failed.
const COUNTER: u64 = u64::MAX;

static RUN: OnceLock<Run> = OnceLock::new();

/// The one run of a body that a process can have.
struct Run {
    report: Option<File>,
    /// A fork of the process must not report.
    process: u32,
    has_fake: bool,
    allows_leaks: bool,
    has_ended: AtomicBool,
}

pub fn has_run() -> bool {
    RUN.get().is_some()
}

/// Refuses to start a test inside another's body, on any thread.
#[track_caller]
pub fn refuse_nesting() {
    if let Some(run) = RUN.get().filter(|run| !run.has_ended.load(Ordering::Relaxed)) {
        run.refuse("this process is already running a test's body; a body can't start another");
    }
}

/// Runs `body`. With no `report` for a parent to judge, it fails the test itself.
#[track_caller]
pub fn run<R: TestOutcome>(plan: Plan, report: Option<&Path>, body: impl FnOnce() -> R) -> R {
    let create = |path: &Path| {
        File::create_new(path).unwrap_or_else(|why| give_up(&format!("{}: {why}", path.display())))
    };
    let injects = plan.fail_each.is_some() && is_set(FAIL);
    let new = Run {
        report: report.map(create),
        process: process::id(),
        has_fake: plan.config.is_some(),
        allows_leaks: plan.allows_leaks || injects && !plan.allows_leaks_after.is_empty(),
        has_ended: AtomicBool::new(false),
    };
    let mut new = Some(new);
    let run = RUN.get_or_init(|| new.take().expect("it is taken once"));
    if new.is_some() {
        give_up("only one body can run in this process; name one test, with --exact");
    }
    crate::process::before_report(at_exit);
    if report.is_some() {
        processes::end_with_parent();
    }
    if let Err(why) = set_up(plan) {
        run.refuse(&why);
    }

    let redirected = report.map(|_| OutputToLog::new());
    let ended = panic::catch_unwind(AssertUnwindSafe(|| body().error()));
    drop(redirected);
    run.has_ended.store(true, Ordering::Relaxed);
    match ended {
        Ok(None) => run.tell(Entry::Returned, ""),
        Ok(Some(error)) if report.is_none() && !injects => panic!("the body returned {error}"),
        Ok(Some(error)) => run.tell(Entry::Erred, &error),
        Err(payload) => {
            run.tell(Entry::Panicked, message(&*payload));
            panic::resume_unwind(payload);
        }
    }
    R::passed()
}

/// Ends the whole test program, for when a panic might not fail the test.
pub fn give_up(why: &str) -> ! {
    say!("{why}");
    process::exit(FAILED)
}

fn message(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or(payload.downcast_ref().copied()).unwrap_or("it panicked, with no message")
}

/// Installs the fake. The parent chooses a run with the variables that a user would set to repeat it.
fn set_up(plan: Plan) -> Result<(), String> {
    plan.mistake.map_or(Ok(()), Err)?;
    let Some(mut config) = plan.config else { return Ok(()) };
    let chosen = Config::from_env().map_err(|why| why.0)?;
    if let Some(seeds) = plan.seeds {
        config.seed = if is_set(SEED) { chosen.seed } else { seeds[0] };
    }
    if let Some((function, code)) = plan.fail_each {
        let counter = Failure::new(&function, COUNTER, code)?;
        config.failures = if is_set(FAIL) { chosen.failures } else { vec![counter] };
    }
    config.exit_code = None;
    config.validate()?;
    let hint = "the test's fake was not installed; call the driver only inside the body";
    control::install(config).map_err(|why| format!("{hint} ({why})"))
}

impl Run {
    fn tell(&self, kind: Entry, text: &str) {
        if let Some(report) = self.report.as_ref().filter(|_| self.process == process::id())
            && let Err(why) = report::write(report, kind, text)
        {
            say!("the test's report can't be written: {why}");
            // Its last entry must not be written either, or the parent would take it for whole.
            process::abort();
        }
    }

    #[track_caller]
    fn refuse(&self, why: &str) -> ! {
        if self.report.is_none() {
            give_up(why);
        }
        self.tell(Entry::Refused, why);
        panic::resume_unwind(Box::new(why.to_owned()))
    }
}

extern "C" fn at_exit() {
    let is_due = |run: &&Run| run.process == process::id() && run.has_ended.load(Ordering::Relaxed);
    let Some(run) = RUN.get().filter(is_due) else { return };
    if !run.has_fake {
        return run.tell(Entry::Exited, "0");
    }
    let (leaks, misuses) = (control::leaks(), control::misuses());
    leaks.iter().for_each(|leak| run.tell(Entry::Leak, &leak.to_string()));
    misuses.iter().for_each(|misuse| run.tell(Entry::Misuse, &misuse.to_string()));
    let calls = with_driver(|driver| {
        if run.report.is_none() && !(misuses.is_empty() && (leaks.is_empty() || run.allows_leaks)) {
            // The fake's own report comes next.
            driver.config.exit_code = Some(FAILED as u8);
        }
        let failures = &mut driver.config.failures;
        let counter = failures.iter().position(|it| it.calls_left > COUNTER / 2);
        counter.map_or(0, |index| COUNTER - failures.remove(index).calls_left)
    });
    run.tell(Entry::Exited, &calls.to_string());
}

/// Sends standard output where standard error goes, while it lives. So the parent's log has what the
/// body prints, in order, and none of the lines of the child's harness.
struct OutputToLog {
    _redirected: OutputToErrors,
}

impl OutputToLog {
    fn new() -> Self {
        flush();
        let failed = |why| give_up(&format!("standard output: {why}"));
        Self { _redirected: OutputToErrors::new().unwrap_or_else(failed) }
    }
}

impl Drop for OutputToLog {
    fn drop(&mut self) {
        flush();
    }
}

fn flush() {
    drop(io::stdout().flush());
    processes::flush_c_streams();
}
