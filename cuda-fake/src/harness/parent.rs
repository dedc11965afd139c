//! Makes each run that a test asks for, and fails the test at the first that goes wrong.

use std::cell::Cell;
use std::env;

use super::child::give_up;
use super::plan::{FAIL, Plan, SEED, is_set};
use super::role::{IN_PROCESS, Site};
use super::verdict::{self, Fault};
use super::watch::{self, Echo, Ended};

/// The variables that choose one run of a sweep.
type Choice = Vec<(&'static str, String)>;

thread_local! {
    /// This `#[should_panic]` test has failed, which it can only show by returning.
    static MUST_RETURN: Cell<bool> = const { Cell::new(false) };
}

struct Failure {
    fault: Fault,
    choice: Choice,
    ended: Ended,
}

struct Sweep<'a> {
    plan: &'a Plan,
    site: &'a Site,
    /// Only the first run is shown as it goes, or the one that fails would be lost among the rest.
    echo: Echo,
}

#[track_caller]
pub fn run(plan: &Plan, site: &Site) {
    if site.test.is_none() {
        give_up("a test was started on a thread with no name; start it on the test's own thread");
    }
    if !MUST_RETURN.get()
        && let Err(failure) = (Sweep { plan, site, echo: Echo::AsItComes }).each_seed()
    {
        fail(site, *failure);
    }
}

impl Sweep<'_> {
    fn each_seed(&mut self) -> Result<(), Box<Failure>> {
        match (&self.plan.seeds, env::var(SEED).ok().filter(|seed| !seed.is_empty())) {
            (Some(_), Some(chosen)) => self.each_call(vec![(SEED, chosen)]),
            (Some(seeds), None) if self.plan.mistake.is_none() => {
                seeds.iter().try_for_each(|seed| self.each_call(vec![(SEED, seed.to_string())]))
            }
            _ => self.each_call(Vec::new()),
        }
    }

    fn each_call(&mut self, seed: Choice) -> Result<(), Box<Failure>> {
        let Some((function, code)) = &self.plan.fail_each else { return self.once(seed).map(drop) };
        let failing = |failure| [seed.clone(), vec![(FAIL, failure)]].concat();
        if is_set(FAIL) {
            return self.once(failing(env::var(FAIL).unwrap_or_default())).map(drop);
        }
        let (calls, ended) = self.once(seed.clone())?;
        if calls == 0 {
            let fault = Fault::Other(format!("the body makes no call of {function} to fail"));
            return Err(Box::new(Failure { fault, choice: seed, ended }));
        }
        let code = code.name().map_or(code.0.to_string(), str::to_owned);
        (1..=calls).try_for_each(|n| self.once(failing(format!("{function}:{n}:{code}"))).map(drop))
    }

    /// Gives the number of calls that could have been failed.
    fn once(&mut self, choice: Choice) -> Result<(u64, Ended), Box<Failure>> {
        let echo = std::mem::replace(&mut self.echo, Echo::Never);
        let ended = watch::child(self.plan, self.site, &choice, echo).unwrap_or_else(|why| {
            let (test, folder) = (self.site.name(), env::temp_dir());
            give_up(&format!("{test} can't be run in a process with files in {folder:?}: {why}"))
        });
        let injects = choice.iter().any(|(variable, _)| *variable == FAIL);
        let fault = match verdict::judge(self.plan, &ended, injects) {
            Ok(calls) => return Ok((calls, ended)),
            Err(fault) => fault,
        };
        if echo == Echo::Never {
            print!("cuda-fake: the run that failed printed:\n{}", ended.log);
        }
        Err(Box::new(Failure { fault, choice, ended }))
    }
}

/// The message holds only the cause, since `#[should_panic(expected = ..)]` matches any part of it.
#[track_caller]
fn fail(site: &Site, Failure { fault, choice, ended }: Failure) {
    let (Fault::Body(cause) | Fault::Other(cause)) = &fault;
    let cause = describe(&choice, &ended) + cause;
    if !site.is_main() && !ended.found_the_test() {
        // This thread is not a test's, so its panic might go unseen.
        give_up(&format!("no test is called {:?}, as this thread is; {cause}", site.name()));
    }
    println!("cuda-fake: to repeat this run (add {IN_PROCESS}=1 for a debugger):");
    println!("    {}", command_line(site, &choice));
    if matches!(fault, Fault::Body(_)) || !ended.should_panic() {
        panic!("{cause}");
    }
    println!("cuda-fake: this is not the panic that the test expects: {cause}");
    MUST_RETURN.set(true);
}

/// Such as `with seed 3, when cuMemAlloc_v2 fails (*:7:CUDA_ERROR_UNKNOWN): `.
fn describe(choice: &Choice, ended: &Ended) -> String {
    let part = |(variable, value): &(&str, String)| {
        if *variable == SEED {
            return format!("with seed {value}");
        }
        match verdict::failed_calls(&ended.log).join(" and ") {
            calls if calls.is_empty() => format!("before the call that was to fail ({value})"),
            calls => format!("when {calls} fails ({value})"),
        }
    };
    let parts: Vec<_> = choice.iter().map(part).collect();
    if parts.is_empty() { String::new() } else { parts.join(", ") + ": " }
}

fn command_line(site: &Site, choice: &Choice) -> String {
    let quoted = |text: &str| match text
        .contains(|it: char| !it.is_alphanumeric() && !"/_-.:".contains(it))
    {
        true => format!("'{}'", text.replace('\'', r"'\''")),
        false => text.to_owned(),
    };
    let mut words: Vec<_> =
        choice.iter().map(|(variable, value)| format!("{variable}={}", quoted(value))).collect();
    words.push(match env::var("CARGO_PKG_NAME") {
        Ok(package) if !site.is_main() => format!("cargo test -p {package} --"),
        _ => quoted(&env::current_exe().unwrap_or_default().to_string_lossy()),
    });
    if !site.is_main() {
        words.push(format!("--exact --include-ignored {}", quoted(site.name())));
    }
    words.join(" ")
}
