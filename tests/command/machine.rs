//! Runs the command on a machine whose CUDA libraries are the test's own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

/// A folder for libraries, and the variables to run with.
pub struct Machine {
    folder: TempDir,
    env: Vec<(&'static str, String)>,
}

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Machine {
    /// A machine whose overrides name missing files, so that no real library is ever found.
    pub fn bare() -> Self {
        let machine = Self { folder: tempfile::tempdir().unwrap(), env: Vec::new() };
        let [driver, runtime] = ["libcuda.so.1", "libcudart.so"].map(|name| machine.path(name));
        machine.with("CUDA_SYS_DRIVER", driver).with("CUDA_SYS_RUNTIME", runtime)
    }

    /// The fake as `libcuda.so.1`, with the host kernels.
    pub fn fake() -> Self {
        let machine = Self::bare();
        let built = env::current_exe().unwrap().with_file_name("libcuda_fake_libcuda.so");
        fs::copy(built, machine.path("libcuda.so.1")).unwrap();
        machine.compile("kernels/host_kernels.c", "host_kernels.so", &[]);
        let host_kernels = machine.path("host_kernels.so");
        machine.with("CUDA_FAKE_KERNELS", host_kernels).with("CUDA_FAKE_RACES", "1")
    }

    /// The fake with the export that gives it away renamed, so that it passes for a GPU.
    pub fn gpu() -> Self {
        const MARK: &[u8] = b"cuda_fake_fail_nth\0";
        let machine = Self::fake();
        let mut library = fs::read(machine.path("libcuda.so.1")).unwrap();
        // The dynamic symbols' names come first in the file.
        let at = library.windows(MARK.len()).position(|name| name == MARK).unwrap();
        library[at] = b'_';
        fs::write(machine.path("libcuda.so.1"), library).unwrap();
        machine.with("CUDA_FAKE_DEVICES", "name=Test <GPU>")
    }

    /// Adds `stand_in.c` as the library `name`.
    pub fn with_stand_in(self, name: &str, defines: &[&str]) -> Self {
        self.compile("tests/command/stand_in.c", name, defines);
        self
    }

    pub fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.env.push((name, value.into()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.env.retain(|(set, _)| *set != name);
        self
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    fn compile(&self, file: &str, output: &str, flags: &[&str]) {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o", &self.path(output), "-I"]).arg(source("include"));
        assert!(cc.arg(source(file)).args(flags).arg("-lm").status().unwrap().success());
    }

    pub fn run(&self, args: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cushim"));
        command.args(args).current_dir(&self.folder).env_clear().envs(self.env.clone());
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        println!("{stdout}{stderr}");
        Output { status: output.status.code().expect("it was not killed"), stdout, stderr }
    }
}

impl Output {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn has(&self, status: i32, parts: &[&str]) {
        assert_eq!(self.status, status);
        for part in parts {
            assert!(self.stdout.contains(part) || self.stderr.contains(part), "no {part:?}");
        }
    }
}

/// An object's field names, sorted.
pub fn fields(object: &Value) -> String {
    let mut names: Vec<_> = object.as_object().unwrap().keys().map(String::as_str).collect();
    names.sort_unstable();
    names.join(" ")
}
