//! A Rust crate, and the command.

use anyhow::{Result, ensure};
use xshell::cmd;

use super::{User, adds, copies_target_dir, quietly};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// All that a crate on `cuda-shim` builds on Linux. None of them needs a C compiler or libclang.
const CRATES: &[&str] =
    &["bytemuck", "cfg-if", "consumer", "cuda-shim", "cuda-sys", "libloading", "memchr", "object"];

pub fn from_git(user: &User) -> Result<()> {
    let url = &user.git_url;
    consume(user, "from-git", &format!("[dependencies]\ncuda-shim = {{ git = {url:?} }}\n"))
}

pub fn from_packages(user: &User) -> Result<()> {
    let (sh, root, home) = (&user.sh, crate::root(), &user.home);
    let mut tables = format!("[dependencies]\ncuda-shim = {VERSION:?}\n[patch.crates-io]\n");
    let flags = ["--no-verify", "--allow-dirty", "--package=cuda-sys", "--package=cuda-shim"];
    quietly(cmd!(
        sh,
        "cargo package --manifest-path {root}/Cargo.toml --target-dir {home} {flags...}"
    ))?;
    for name in ["cuda-sys", "cuda-shim"] {
        quietly(cmd!(sh, "tar -xzf package/{name}-{VERSION}.crate"))?;
        tables += &format!("{name} = {{ path = \"../{name}-{VERSION}\" }}\n");
    }
    consume(user, "from-packages", &tables)
}

pub fn install(user: &User) -> Result<()> {
    let (sh, root) = (&user.sh, crate::root());
    quietly(cmd!(
        sh,
        "cargo install --locked --path {root} --target-dir {root}/target --root cargo"
    ))?;
    let installed = crate::dist::files(&user.home.join("cargo/bin"))?;
    ensure!(installed == [std::path::Path::new("cushim")], "it installed {installed:?}");
    // The status is a failure, since the fake is no GPU.
    for command in ["cargo/bin/cushim", "moved/bin/cushim"] {
        let report = user.on_fake(command).arg("doctor").ignore_status().read()?;
        ensure!(report.contains("kernel, with the right result"), "{command} says:\n{report}");
    }
    Ok(())
}

fn consume(user: &User, folder: &str, tables: &str) -> Result<()> {
    let (sh, target) = (&user.sh, copies_target_dir());
    quietly(cmd!(sh, "cp -r rust {folder}"))?;
    let manifest = format!("{folder}/Cargo.toml");
    sh.write_file(&manifest, sh.read_file(&manifest)? + tables)?;
    let tree = quietly(cmd!(sh, "cargo tree --manifest-path {manifest} --prefix=none"))?;
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    let extra: Vec<_> = names.filter(|name| !CRATES.contains(name)).collect();
    ensure!(extra.is_empty(), "a user's crate would also build {extra:?}");
    let build = cmd!(sh, "cargo build --manifest-path {manifest} --target-dir {target}");
    quietly(build.envs(["CC", "CXX", "LIBCLANG_PATH"].map(|tool| (tool, "/nonexistent"))))?;
    adds(user.on_fake(target.join("debug/consumer")))
}
