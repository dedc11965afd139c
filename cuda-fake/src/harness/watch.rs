//! Starts a child, and waits for it.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::plan::{DEFAULT_TIMEOUT, Plan};
use super::report::Report;
use super::role::{IN_PROCESS, Site};
use crate::system::processes;

/// When to print what a child prints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Echo {
    AsItComes,
    Never,
}

/// All that is known of a child that has ended.
pub struct Ended {
    pub status: ExitStatus,
    pub was_killed: bool,
    /// Its standard error, with the body's standard output.
    pub log: String,
    /// What its harness printed.
    harness: String,
    pub report: Option<Report>,
}

impl Ended {
    /// Whether its harness has a test of the name that it was given.
    pub fn found_the_test(&self) -> bool {
        self.harness.contains("running 1 test")
    }

    /// Whether the test is `#[should_panic]`, which only the harness knows.
    pub fn should_panic(&self) -> bool {
        self.harness.contains(" - should panic ... ")
    }
}

/// Runs `site`'s body in a child.
pub fn child(plan: &Plan, site: &Site, run: &[(&str, String)], echo: Echo) -> io::Result<Ended> {
    let files = Files::new()?;
    // With one thread, the harness says whether the test should panic before it starts it.
    let mut command = command(plan, site, "--test-threads=1")?;
    command.envs(run.iter().cloned()).envs(site.variables(&files.report));
    command.stdout(File::create(&files.harness)?).stderr(File::create(&files.log)?);
    files.watch(command, plan.timeout, echo)
}

/// Runs the test again with its body in that process, and logs its harness's lines too.
pub fn alone(plan: &Plan, site: &Site) -> io::Result<Ended> {
    let files = Files::new()?;
    // With two threads, the harness leaves no line unfinished while the test runs.
    let (mut command, log) = (command(plan, site, "--test-threads=2")?, File::create(&files.log)?);
    command.env(IN_PROCESS, "1").stdout(log.try_clone()?).stderr(log);
    files.watch(command, plan.timeout, Echo::AsItComes)
}

fn command(plan: &Plan, site: &Site, threads: &str) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    if site.is_main() {
        command.args(env::args_os().skip(1));
    } else {
        command.args([site.name(), "--exact", "--include-ignored", "--nocapture", threads]);
    }
    command.envs(plan.variables.iter().cloned());
    Ok(command)
}

/// They are not pipes, which a process that the body leaves behind would hold open.
struct Files {
    log: PathBuf,
    harness: PathBuf,
    report: PathBuf,
    _folder: tempfile::TempDir,
}

impl Files {
    fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("cuda-fake-test-").tempdir()?;
        let [log, harness, report] = ["log", "harness", "report"].map(|it| folder.path().join(it));
        Ok(Self { log, harness, report, _folder: folder })
    }

    fn watch(self, mut command: Command, timeout: Duration, echo: Echo) -> io::Result<Ended> {
        let mut child = command.spawn()?;
        // It has the files open, and Windows would not remove their folder.
        drop(command);
        processes::take_along(&child);
        let mut log = Log { bytes: Vec::new(), shown: 0, echo };
        let exited = self.wait(&mut child, timeout, &mut log);
        child.kill()?;
        let (status, was_killed) = (child.wait()?, !exited?);
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        log.finish(&self.log)?;
        let harness = text(&fs::read(&self.harness).unwrap_or_default());
        let report = Report::read(&self.report);
        Ok(Ended { status, was_killed, log: text(&log.bytes), harness, report })
    }

    /// Whether the child exited in time. The time that it takes to reach the body does not count.
    fn wait(&self, child: &mut Child, timeout: Duration, log: &mut Log) -> io::Result<bool> {
        let (mut file, started, mut began) = (File::open(&self.log)?, Instant::now(), None);
        while child.try_wait()?.is_none() {
            began = began.or_else(|| self.report.exists().then(Instant::now));
            let is_late = match began {
                Some(began) => began.elapsed() > timeout,
                None => started.elapsed() > timeout.max(DEFAULT_TIMEOUT),
            };
            if is_late {
                return Ok(false);
            }
            log.follow(&mut file)?;
            processes::await_exit(child, Duration::from_millis(20));
        }
        Ok(true)
    }
}

struct Log {
    bytes: Vec<u8>,
    shown: usize,
    echo: Echo,
}

impl Log {
    /// Shows the new lines that are whole.
    fn follow(&mut self, file: &mut File) -> io::Result<()> {
        let old = self.bytes.len();
        // A limit keeps a child that prints without end from holding off its timeout.
        file.take(1 << 20).read_to_end(&mut self.bytes)?;
        if let Some(last) = self.bytes[old..].iter().rposition(|byte| *byte == b'\n') {
            self.show(old + last + 1);
        }
        Ok(())
    }

    fn finish(&mut self, path: &Path) -> io::Result<()> {
        self.bytes = fs::read(path)?;
        self.show(self.bytes.len());
        Ok(())
    }

    /// `print!` is what the harness captures.
    fn show(&mut self, end: usize) {
        if let (Echo::AsItComes, Some(new)) = (self.echo, self.bytes.get(self.shown..end)) {
            print!("{}", String::from_utf8_lossy(new));
        }
        self.shown = end;
    }
}
