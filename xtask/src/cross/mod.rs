//! Building for another platform on Linux x86-64, and running the result there.

mod qemu;
mod windows_std;
mod wine;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell};

use crate::tools;

/// conda-forge has this release's standard library for aarch64, and its source. Before 1.93,
/// thread-locals on MinGW call the global allocator, which the tests' allocators can't allow.
const RUST: &str = "1.94.0";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Platform {
    /// Windows x86-64, with MinGW.
    Windows,
    /// Linux aarch64.
    Aarch64,
}

impl Platform {
    /// Rust's name for it.
    pub fn target(self) -> &'static str {
        match self {
            Self::Windows => "x86_64-pc-windows-gnu",
            Self::Aarch64 => "aarch64-unknown-linux-gnu",
        }
    }

    /// Debian's name for one of GCC's or binutils' programs.
    pub fn tool(self, name: &str) -> String {
        match (self, name) {
            // Only the compilers with POSIX threads have std::thread.
            (Self::Windows, "gcc" | "g++") => format!("x86_64-w64-mingw32-{name}-posix"),
            (Self::Windows, _) => format!("x86_64-w64-mingw32-{name}"),
            (Self::Aarch64, _) => format!("aarch64-linux-gnu-{name}"),
        }
    }

    /// What makes CMake compile C for it.
    pub fn cmake_options(self) -> [String; 3] {
        let (system, processor) = match self {
            Self::Windows => ("Windows", "AMD64"),
            Self::Aarch64 => ("Linux", "aarch64"),
        };
        [
            format!("-DCMAKE_SYSTEM_NAME={system}"),
            format!("-DCMAKE_SYSTEM_PROCESSOR={processor}"),
            format!("-DCMAKE_C_COMPILER={}", self.tool("gcc")),
        ]
    }

    /// The variables with which `$CARGO` builds for it, into [`target_dir`].
    fn environment(self) -> Result<Vec<(String, OsString)>> {
        let (bin, target) = (toolchain()?.join("bin"), self.target().replace('-', "_"));
        let setting = |name| format!("CARGO_TARGET_{}_{name}", target.to_uppercase());
        // Nothing else compiles the code for this platform, so warnings count.
        let mut flags = OsString::from("-Dwarnings");
        if self == Self::Windows {
            flags.push(" --sysroot=");
            flags.push(windows_std::sysroot()?);
        }
        let mut path = vec![bin.clone()];
        path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        Ok(vec![
            ("PATH".into(), std::env::join_paths(path)?),
            ("CARGO".into(), bin.join("cargo").into()),
            ("RUSTC".into(), bin.join("rustc").into()),
            ("CARGO_BUILD_TARGET".into(), self.target().into()),
            ("CARGO_TARGET_DIR".into(), target_dir().into()),
            ("CARGO_INCREMENTAL".into(), "0".into()),
            ("CARGO_PROFILE_DEV_DEBUG".into(), "false".into()),
            (setting("LINKER"), self.tool("gcc").into()),
            (setting("RUSTFLAGS"), flags),
            (format!("CC_{target}"), self.tool("gcc").into()),
            (format!("CXX_{target}"), self.tool("g++").into()),
        ])
    }

    /// A shell at the root, whose `cargo` builds for it.
    pub fn shell(self) -> Result<Shell> {
        let sh = Shell::new()?;
        sh.change_dir(crate::root());
        self.environment()?.into_iter().for_each(|(name, value)| sh.set_var(name, value));
        Ok(sh)
    }

    pub fn emulator(self) -> Result<Box<dyn Emulator>> {
        Ok(match self {
            Self::Windows => Box::new(wine::Wine::start()?),
            Self::Aarch64 => Box::new(qemu::Qemu::new()?),
        })
    }
}

/// Runs another platform's programs, and lets them start one another.
pub trait Emulator: Sync {
    /// The words that go before a program's path.
    fn launcher(&self) -> Vec<OsString>;

    /// The variables that the launcher needs.
    fn environment(&self) -> Vec<(&'static str, OsString)>;

    /// A C compiler for the platform, as a program that runs there can start it.
    fn compiler(&self) -> OsString;

    fn command<'a>(&self, sh: &'a Shell, program: &Path) -> Cmd<'a> {
        let words = self.launcher();
        sh.cmd(&words[0]).args(&words[1..]).arg(program).envs(self.environment()).quiet()
    }
}

/// Both platforms build here, so that they share what is compiled for the host.
pub fn target_dir() -> PathBuf {
    crate::root().join("target/cross")
}

fn toolchain() -> Result<PathBuf> {
    let targets =
        ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu", "x86_64-pc-windows-msvc"];
    let mut specs = vec!["--no-deps".into(), format!("rust={RUST}"), format!("rust-src={RUST}")];
    specs.extend(targets.map(|target| format!("rust-std-{target}={RUST}")));
    // The linkers are Debian's.
    tools::conda(&Vec::from_iter(specs.iter().map(String::as_str)))
}
