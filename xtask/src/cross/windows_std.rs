//! Rust's standard library for MinGW, which conda-forge has only as source.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Platform, RUST, toolchain};
use crate::tools;

/// A folder for rustc's `--sysroot`.
pub fn sysroot() -> Result<PathBuf> {
    let (rust, target) = (toolchain()?, Platform::Windows.target());
    tools::cached("windows-std", &[RUST, include_str!("windows_std.rs")], |sh, dir| {
        let (package, lib) = (sh.create_temp_dir()?, dir.join(format!("lib/rustlib/{target}/lib")));
        sh.change_dir(package.path());
        sh.write_file("Cargo.toml", "[package]\nname = 'empty'\nedition = '2024'\n[workspace]")?;
        sh.write_file("src/lib.rs", "")?;
        sh.set_var("RUSTC", rust.join("bin/rustc"));
        sh.set_var("RUSTC_BOOTSTRAP", "1");
        // The first hides the library's own dependencies from other crates; the second allows LTO.
        sh.set_var("RUSTFLAGS", "-Zforce-unstable-if-unmarked -Cembed-bitcode=yes");
        let aborts = "profile.release.package.panic_abort.rustflags = ['-Cpanic=abort']";
        cmd!(
            sh,
            "{rust}/bin/cargo build --quiet --release --target {target} --target-dir target
             -Zbuild-std=std,test,panic_abort -Zprofile-rustflags --config {aborts}"
        )
        .quiet()
        .run()
        .context("building the standard library needs MinGW's binutils")?;

        sh.create_dir(&lib)?;
        for file in sh.read_dir(format!("target/{target}/release/deps"))? {
            if file.extension().is_some_and(|end| end == "rlib" || end == "rmeta") {
                sh.copy_file(file, &lib)?;
            }
        }
        // Every program for this target is linked between these two, which cargo does not build.
        for name in ["rsbegin", "rsend"] {
            let source = rust.join(format!("lib/rustlib/src/rust/library/rtstartup/{name}.rs"));
            cmd!(sh, "{rust}/bin/rustc --target {target} --emit=obj -o {lib}/{name}.o {source}")
                .quiet()
                .run()?;
        }
        Ok(())
    })
}
