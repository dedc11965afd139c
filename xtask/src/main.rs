//! Generation, packaging and the checks that need more than cargo.

mod artifacts;
mod build_time;
mod bundle;
mod check;
mod compilers;
mod cross;
mod dist;
mod generate;
mod images;
mod nanoarrow;
mod reference;
mod rewrite;
mod tools;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Rewrites the generated files.
    Generate {
        /// Write nothing, and fail on any difference.
        #[arg(long)]
        check: bool,
    },
    /// Runs the named checks, or all of them.
    Check { names: Vec<String> },
    /// Times a clean release build of a program on cuda-sys against one on cudarc.
    BuildTime,
    /// Writes a relocatable prefix for C and C++ in DIR, and an archive of it.
    Dist {
        dir: PathBuf,
        /// Build for this platform, on Linux x86-64.
        #[arg(long = "for")]
        platform: Option<cross::Platform>,
    },
    /// Writes a folder whose `run` script tests a GPU machine that has no Rust and no network.
    GpuBundle { dir: PathBuf },
    /// Writes the reference for C and C++ in target/doc/c-and-cpp.
    Reference,
    /// Records today's C and Rust APIs under api/, as the ones that must not break. It only adds.
    ReleaseApi,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Generate { check } => generate::run(check),
        Task::Check { names } => check::run(&names),
        Task::BuildTime => build_time::run(),
        Task::Dist { dir, platform } => dist::Build { platform, ..dist::Build::RELEASE }.run(&dir),
        Task::GpuBundle { dir } => bundle::run(&dir),
        Task::Reference => reference::run(),
        Task::ReleaseApi => check::released::refresh(),
    }
}

/// The root of the repository.
fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().expect("xtask is in the workspace")
}
