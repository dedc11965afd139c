//! Builds everything for another platform, and runs it under an emulator, on the fake.

mod prefix;
mod skipped;
mod suites;

use anyhow::Result;
use xshell::cmd;

use crate::cross::Platform;

pub fn run(platform: Platform) -> Result<()> {
    if platform == Platform::Windows {
        lint_for_msvc()?;
    }
    let emulator = platform.emulator()?;
    suites::run(platform, &*emulator)?;
    prefix::run(platform, &*emulator)
}

/// Nothing here can link for MSVC, or compile C for it. These crates need neither to be linted.
fn lint_for_msvc() -> Result<()> {
    let sh = Platform::Windows.shell()?;
    let packages = ["cuda-sys", "cushim-driver", "cuda-shim", "cuda-shim-capi", "cuda-fake"];
    let packages = packages.iter().chain(&["cuda-fake-libcuda"]).flat_map(|it| ["--package", it]);
    let (clippy, target) = (sh.var("CARGO")? + "-clippy", "--target=x86_64-pc-windows-msvc");
    Ok(cmd!(sh, "{clippy} clippy --quiet {packages...} --all-features {target} -- -D warnings")
        .quiet()
        .run()?)
}
