//! The NVRTC or nvJitLink that this process uses.

use std::fmt;
use std::sync::OnceLock;

use cuda_sys::{Library, LoadErrorKind, Loaded};

use super::cache::Key;
use crate::Result;
use crate::error::refuse;

pub(super) struct Compiler {
    pub library: Library,
    pub loaded: &'static Loaded,
    /// The start of every cache key. The version has no patch level, so the file stands for that,
    /// and a library with no file has none.
    pub identity: Option<Key>,
}

impl Compiler {
    #[track_caller]
    pub fn nvrtc(call: &'static str) -> Result<&'static Self> {
        static NVRTC: OnceLock<Compiler> = OnceLock::new();
        Self::get(&NVRTC, Library::Nvrtc, call)
    }

    #[track_caller]
    pub fn nvjitlink(call: &'static str) -> Result<&'static Self> {
        static NVJITLINK: OnceLock<Compiler> = OnceLock::new();
        Self::get(&NVJITLINK, Library::NvJitLink, call)
    }

    #[track_caller]
    fn get(
        cell: &'static OnceLock<Self>,
        library: Library,
        call: &'static str,
    ) -> Result<&'static Self> {
        let loaded = match library.load() {
            Ok(loaded) => loaded,
            Err(error) => {
                let driver = Library::Driver.loaded().and_then(Loaded::version);
                let is_absent = error.kind() == LoadErrorKind::NotFound;
                let note = match is_absent && driver.is_some_and(|driver| driver < 13000) {
                    true => ". This driver is for CUDA 12, so add `-cu12` to the package's name",
                    false => "",
                };
                let summary = error.summary();
                refuse!(NoCompiler, call, "{summary}{note}")
            }
        };
        Ok(cell.get_or_init(|| Self { library, loaded, identity: identity(library, loaded) }))
    }

    pub fn major(&self) -> Option<u32> {
        self.loaded.version().map(|version| version / 1000)
    }

    /// The command that installs the newest release of CUDA 12, or else of 13.
    pub fn install(&self, major: Option<u32>) -> String {
        let wheel = if self.library == Library::Nvrtc { "cuda-nvrtc" } else { "nvjitlink" };
        let suffix = if major == Some(12) { "-cu12" } else { "" };
        format!("`pip install --upgrade nvidia-{wheel}{suffix}`")
    }
}

fn identity(library: Library, loaded: &Loaded) -> Option<Key> {
    let file = loaded.path()?.metadata().ok()?;
    let modified = file.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_nanos();
    let mut key = Key::default();
    key.add(format!("{library} {} {} {modified}", loaded.version()?, file.len()));
    Some(key)
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} from {}", self.library, self.loaded)
    }
}
