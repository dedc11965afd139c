//! Judges one run of a test's body.

use super::child::FAILED;
use super::plan::Plan;
use super::report::{Entry, Report};
use super::watch::Ended;
use crate::system::processes::exit_code;

/// How many leaks, and how many misuses, a message lists.
const LISTED: usize = 10;

/// Why a run failed.
pub enum Fault {
    /// The body panicked or returned an error, and nothing else went wrong.
    Body(String),
    /// Anything else, none of which is the panic that `#[should_panic]` expects.
    Other(String),
}

/// The calls that the fake failed on request. It is read from the log, which survives a crash.
pub fn failed_calls(log: &str) -> Vec<&str> {
    log.split("cuda-fake: failing ").skip(1).filter_map(|rest| rest.split(' ').next()).collect()
}

/// Gives the number of calls that `fail_each` can fail. `injects` says whether this run was to fail one.
pub fn judge(plan: &Plan, ended: &Ended, injects: bool) -> Result<u64, Fault> {
    let Some(report) = &ended.report else {
        let how =
            if ended.was_killed { "hung".into() } else { format!("ended ({})", ended.status) };
        return Err(Fault::Other(format!(
            "the body never ran: its process {how} before it got there. Start it on the test's own \
             thread, after code that does the same in every process"
        )));
    };
    if let Some(why) = report.first(Entry::Refused) {
        return Err(Fault::Other(why.into()));
    }
    let failed = if injects { failed_calls(&ended.log) } else { Vec::new() };
    let mut causes: Vec<_> = report.all(Entry::Panicked).map(str::to_owned).collect();
    if failed.is_empty() {
        causes.extend(report.all(Entry::Erred).map(|error| format!("the body returned {error}")));
    }
    let the_bodys = causes.len();
    // A body that stopped early by accident may well leak, and that is not the cause.
    let may_leak = the_bodys > 0 && !ended.should_panic() || plan.may_leak(&failed);
    causes.extend(list(report, Entry::Misuse, ""));
    if !may_leak {
        causes.extend(list(report, Entry::Leak, "leaked "));
    }
    match finished(plan, ended, report) {
        Ok(calls) if causes.is_empty() => Ok(calls),
        Ok(_) if causes.len() == the_bodys => Err(Fault::Body(causes.join("\n"))),
        Ok(_) => Err(Fault::Other(causes.join("\n"))),
        Err(how) => Err(Fault::Other([causes, vec![how]].concat().join("\n"))),
    }
}

fn list(report: &Report, kind: Entry, prefix: &str) -> Vec<String> {
    let mut entries = report.all(kind);
    let mut lines: Vec<_> =
        entries.by_ref().take(LISTED).map(|it| format!("{prefix}{it}")).collect();
    lines.extend(Some(entries.count()).filter(|rest| *rest > 0).map(|it| format!("and {it} more")));
    lines
}

/// The report's count of calls if the child ended as it should, and else how it ended.
fn finished(plan: &Plan, ended: &Ended, report: &Report) -> Result<u64, String> {
    let ends = [Entry::Returned, Entry::Erred, Entry::Panicked];
    let has_ended = ends.into_iter().any(|kind| report.first(kind).is_some());
    let when = if has_ended { "after the body" } else { "in the body" };
    if ended.was_killed {
        return Err(format!("it hung {when}, and was killed after {:?}", plan.timeout));
    }
    let calls = report.first(Entry::Exited).and_then(|calls| calls.parse().ok());
    match (exit_code(ended.status), calls) {
        // The child's harness fails a test that panics, or should and doesn't. The parent's judges that.
        (Some(0 | FAILED), Some(calls)) => Ok(calls),
        (Some(code), _) => Err(format!("its process exited {when}, with status {code}")),
        (None, _) => Err(format!("it crashed {when} ({})", ended.status)),
    }
}
