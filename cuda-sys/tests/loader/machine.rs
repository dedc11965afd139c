//! A folder of stand-in libraries, and a process that sees no others.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::{env, fs};

use tempfile::TempDir;

use crate::spelling::native;

/// The probe, built so that a panic anywhere would kill it. Under an emulator it is built beforehand.
static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(built) = env::var_os("CUDA_SYS_TEST_PROBE") {
        return built.into();
    }
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("panic-abort");
    run(Command::new(env!("CARGO"))
        .args(["build", "--offline", "--package", "cuda-sys", "--example", "loader-probe"])
        .args(["--config", "profile.dev.panic='abort'", "--config", "profile.dev.debug=false"])
        .env("CARGO_TARGET_DIR", &target)
        .env_remove("CARGO_BUILD_TARGET"));
    target.join("debug/examples/loader-probe").with_extension(env::consts::EXE_EXTENSION)
});

/// Each library that has been compiled, by its source and flags.
static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<Vec<u8>>>>> = Mutex::new(BTreeMap::new());

pub struct Machine {
    /// Its name is not ASCII.
    root: PathBuf,
    parent: TempDir,
}

impl Machine {
    pub fn new() -> Self {
        // The loader's answers have no links in them. On Windows, following those would add a prefix.
        let temporary =
            if cfg!(unix) { env::temp_dir().canonicalize().unwrap() } else { env::temp_dir() };
        let parent = tempfile::tempdir_in(temporary).unwrap();
        let machine = Self { root: parent.path().join("é日本"), parent };
        fs::create_dir_all(machine.path("current")).unwrap();
        if cfg!(unix) {
            machine.compile("hide.c", "hide.so", &[&format!("-DONLY={:?}", machine.root)]);
        }
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(native(name))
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

    /// `CC` takes GCC's options. A DLL has no soname, and goes by the name of its file.
    pub fn compile(&self, source: &str, output: &str, flags: &[&str]) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/loader").join(source);
        let (built, output) = (self.parent.path().join("built.so"), self.path(output));
        let cell =
            Arc::clone(BUILT.lock().unwrap().entry(format!("{source:?} {flags:?}")).or_default());
        let bytes = cell.get_or_init(|| {
            run(Command::new(env::var_os("CC").unwrap_or("cc".into()))
                .args(["-shared", "-fPIC", "-o"])
                .args([&built, &source])
                .args(flags.iter().filter(|flag| cfg!(unix) || !flag.starts_with("-Wl,-soname")))
                .args(cfg!(unix).then_some("-ldl")));
            fs::read(&built).unwrap()
        });
        fs::create_dir_all(output.parent().unwrap()).unwrap();
        fs::write(output, bytes).unwrap();
    }

    /// Windows has no variable for its loader, which looks beside the program. So there the probe is
    /// put in the last of `LD_LIBRARY_PATH`'s folders.
    fn probe(&self, environment: &str) -> PathBuf {
        let folders = environment.split(' ').find_map(|it| it.strip_prefix("LD_LIBRARY_PATH="));
        let last = folders.and_then(|folders| folders.rsplit(':').next()?.strip_prefix("@/"));
        match last.map(|folder| self.path(folder)).filter(|it| cfg!(windows) && it.exists()) {
            Some(folder) => {
                let copy = folder.join("probe.exe");
                if !copy.exists() {
                    fs::copy(&*PROBE, &copy).unwrap();
                }
                copy
            }
            None => PROBE.clone(),
        }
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
        let root = self.root.to_str().unwrap();
        let probe = self.probe(environment);
        let environment = native(environment).replace(':', if cfg!(windows) { ";" } else { ":" });
        let variables = environment.split_whitespace().map(|pair| pair.split_once('=').unwrap());
        let (output, errors) = run(Command::new(probe)
            .args(native(commands).split_whitespace().map(|command| command.replace('@', root)))
            .current_dir(self.path("current"))
            .env_clear()
            .env("LD_AUDIT", self.path("hide.so"))
            .envs(variables.map(|(name, value)| (name, value.replace('@', root)))));
        let plain = |text: String| text.replace(root, "@").replace('\\', "/").replace("\r\n", "\n");
        (plain(output), plain(errors))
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
    for part in parts.iter().copied().map(native) {
        let Some((_, after)) = rest.split_once(&part) else { panic!("no {part:?} in:\n{output}") };
        rest = after;
    }
}
