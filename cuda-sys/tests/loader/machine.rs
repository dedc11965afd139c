//! A folder of stand-in libraries, and a process that sees no others.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;

/// The probe, built so that a panic anywhere would kill it.
static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("panic-abort");
    run(Command::new(env!("CARGO"))
        .args(["build", "--offline", "--package", "cuda-sys", "--example", "loader-probe"])
        .args(["--config", "profile.dev.panic='abort'", "--config", "profile.dev.debug=false"])
        .env("CARGO_TARGET_DIR", &target)
        .env_remove("CARGO_BUILD_TARGET"));
    target.join("debug/examples/loader-probe")
});

pub struct Machine {
    root: TempDir,
}

impl Machine {
    pub fn new() -> Self {
        let temporary = std::env::temp_dir().canonicalize().unwrap();
        let machine = Self { root: tempfile::tempdir_in(temporary).unwrap() };
        machine.compile("hide.c", "hide.so", &[&format!("-DONLY={:?}", machine.root.path())]);
        fs::create_dir(machine.path("current")).unwrap();
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Adds a library that reports `version`.
    pub fn library(self, path: &str, version: u32) -> Self {
        self.library_with(path, version, &[])
    }

    /// Adds a link stub, which like NVIDIA's has the driver's soname and returns 34 from every call.
    pub fn stub(self, path: &str) -> Self {
        self.library_with(path, 0, &["-DSTATUS=34", "-Wl,-soname,libcuda.so.1"])
    }

    pub fn library_with(self, path: &str, version: u32, flags: &[&str]) -> Self {
        let version = format!("-DVERSION={version}");
        self.compile("library.c", path, &[&[version.as_str()], flags].concat());
        self
    }

    pub fn compile(&self, source: &str, output: &str, flags: &[&str]) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loader").join(source);
        let output = self.path(output);
        fs::create_dir_all(output.parent().unwrap()).unwrap();
        run(Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .args([output, source])
            .args(flags)
            .arg("-ldl"));
    }

    /// Runs the probe in the folder `current`, with only the variables in `environment`. Both
    /// arguments are split at spaces. In them and in the output, `@` stands for the root.
    pub fn run(&self, environment: &str, commands: &str) -> String {
        let (output, errors) = self.run_with_errors(environment, commands);
        assert_eq!(errors, "", "nothing is printed unless a trace is asked for");
        output
    }

    /// The same, with the standard error too.
    pub fn run_with_errors(&self, environment: &str, commands: &str) -> (String, String) {
        let root = self.root.path().to_str().unwrap();
        let variables = environment.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let (output, errors) = run(Command::new(&*PROBE)
            .args(commands.split_whitespace().map(|command| command.replace('@', root)))
            .current_dir(self.path("current"))
            .env_clear()
            .env("LD_AUDIT", self.path("hide.so"))
            .envs(variables.map(|(name, value)| (name, value.replace('@', root)))));
        (output.replace(root, "@"), errors.replace(root, "@"))
    }
}

fn run(command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    (String::from_utf8(output.stdout).unwrap(), errors.into_owned())
}

/// Asserts that `output` has each of `parts`, in order.
#[track_caller]
pub fn assert_has(output: &str, parts: &[&str]) {
    let mut rest = output;
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { panic!("no {part:?} in:\n{output}") };
        rest = after;
    }
}
