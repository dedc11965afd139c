//! What the tests start from.

use std::fmt::Debug;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cuda_shim::jit::{Compiled, Linker, Program, Target};
use cuda_shim::sys::Library;
use cuda_shim::{Error, Result};
use tempfile::TempDir;

/// A kernel that stores the macro `VALUE`, which [`value`] reads back from the PTX.
pub const STORE: &str = "extern \"C\" __global__ void store(int *out) { *out = VALUE; }\n";

pub fn target(name: &str) -> Target {
    name.parse().unwrap()
}

/// As `cuDriverGetVersion` counts.
pub fn nvrtc_version() -> u32 {
    Library::Nvrtc.load().unwrap().version().unwrap()
}

/// A program that leaves the cache's settings to the environment.
pub fn plain(value: u32) -> Program {
    Program::new("plain.cu", format!("#define VALUE {value}\n{STORE}"))
}

/// Compiles to PTX, which is quick and can be read.
pub fn ptx(program: &Program) -> Compiled {
    program.compile(target("compute_80")).unwrap()
}

/// The number that [`STORE`] stores.
pub fn value(compiled: &Compiled) -> u32 {
    let text = String::from_utf8_lossy(compiled.image());
    let number = |line: &str| {
        line.trim().strip_prefix("mov.")?.rsplit_once(", ")?.1.strip_suffix(';')?.parse().ok()
    };
    text.lines().find_map(number).unwrap_or_else(|| panic!("no number is stored by:\n{text}"))
}

/// Requires a compile that stores `wanted` and goes into the cache, and then the same from there.
#[track_caller]
pub fn misses_then_hits(program: &Program, wanted: u32) {
    let first = ptx(program);
    assert_eq!(
        (value(&first), first.is_from_cache(), first.why_not_cached()),
        (wanted, false, None)
    );
    hits(program, wanted);
}

#[track_caller]
pub fn hits(program: &Program, wanted: u32) {
    let found = ptx(program);
    assert_eq!(
        (value(&found), found.is_from_cache(), found.why_not_cached()),
        (wanted, true, None)
    );
}

/// Requires a right result that stays out of the cache, for a reason with these words.
#[track_caller]
pub fn is_not_cached(program: &Program, wanted: u32, words: &str) {
    for _ in 0..2 {
        let compiled = ptx(program);
        assert_eq!((value(&compiled), compiled.is_from_cache()), (wanted, false));
        has(compiled.why_not_cached().unwrap_or("it was cached"), &[words]);
    }
}

#[track_caller]
pub fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// The error, whose message must have all of `parts`.
#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, parts: &[&str]) -> Error {
    let error = result.unwrap_err();
    has(error.message(), parts);
    error
}

/// A folder for one test's sources and cache. Its name is not ASCII.
pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        let project = Self(TempDir::with_prefix("é日本").unwrap());
        fs::create_dir(project.path("cache")).unwrap();
        project.let_the_clock_tick();
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// A program that is called `src/main.cu`.
    pub fn program(&self, source: impl Into<Vec<u8>>) -> Program {
        let mut program = Program::new(self.path("src/main.cu"), source);
        program.cache_dir(self.path("cache"));
        program
    }

    /// [`STORE`], after these lines.
    pub fn store_after(&self, lines: &str) -> Program {
        self.program(format!("{lines}\n{STORE}"))
    }

    pub fn store(&self, value: u32) -> Program {
        self.store_after(&format!("#define VALUE {value}"))
    }

    pub fn linker(&self) -> Linker {
        let mut linker = Linker::new();
        linker.cache_dir(self.path("cache"));
        linker
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self.let_the_clock_tick();
    }

    /// Waits for as long as Windows refuses, which it does while a file is being read.
    pub fn rename(&self, from: &str, to: &str) {
        while let Err(error) = fs::rename(self.path(from), self.path(to)) {
            assert!(cfg!(windows) && error.kind() == ErrorKind::PermissionDenied, "{error}");
        }
    }

    /// Writes a header that defines `VALUE`.
    pub fn define(&self, name: &str, value: u32) {
        self.write(name, format!("#define VALUE {value}\n"));
    }

    /// A file that changed in the tick in which a compile began keeps the result out of the cache.
    pub fn let_the_clock_tick(&self) {
        let now = || {
            let about = tempfile::tempfile_in(self.path("cache")).unwrap().metadata().unwrap();
            about.modified().unwrap()
        };
        let start = now();
        while now() <= start {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }

    /// Every entry in the cache.
    pub fn entries(&self) -> Vec<PathBuf> {
        let mut files = files_in(&self.path("cache/kernels"));
        files.retain(|file| file.extension().is_some_and(|end| end == "entry"));
        files
    }
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().map(|file| file.unwrap().path()).collect()
}
