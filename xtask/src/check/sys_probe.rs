//! Builds a throwaway crate on `cuda-sys`. xtask itself does not depend on that crate, since it
//! has to run when the generated files are broken.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

/// A target other than the host, and a compiler that has its standard library.
pub struct Cross<'a> {
    pub target: &'a str,
    pub rustc: &'a Path,
}

/// Builds `source` as `file` (`lib.rs` or `main.rs`), and returns the folder of the output.
pub fn build(name: &str, file: &str, source: &str, cross: Option<Cross>) -> Result<PathBuf> {
    let sh = Shell::new()?;
    let (root, probes) = (crate::root(), crate::root().join("target/probes"));
    let package = probes.join(name);
    let manifest = format!(
        "[package]\nname = {name:?}\nedition = \"2024\"\n\n[workspace]\n\n\
         [profile.dev]\ndebug = false\nincremental = false\n\n\
         [dependencies]\ncuda-sys = {{ path = {:?} }}\n",
        root.join("cuda-sys")
    );
    sh.write_file(package.join("Cargo.toml"), manifest)?;
    sh.write_file(package.join("src").join(file), source)?;
    fs::copy(root.join("Cargo.lock"), package.join("Cargo.lock")).context("copying Cargo.lock")?;
    sh.change_dir(&package);

    let mut build = cmd!(sh, "cargo build --quiet --target-dir {probes}/target").quiet();
    let mut output = probes.join("target");
    if let Some(Cross { target, rustc }) = cross {
        // Nothing else compiles the code for these targets, so its warnings count here.
        build = build.args(["--target", target]).env("RUSTC", rustc).env("RUSTFLAGS", "-Dwarnings");
        output.push(target);
    }
    build.run()?;
    Ok(output.join("debug"))
}
