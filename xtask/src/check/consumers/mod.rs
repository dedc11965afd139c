//! Each way of getting the library, tried as a user would, outside the checkout. Each program runs
//! a kernel on the archive's fake and must print its result.
//!
//! The ways that build the checkout itself share its release build. Those that build a copy of it
//! use the dev profile, in a folder of their own.

mod archive;
mod cmake;
mod rust;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::dist::Build;
use crate::generate::bindings::toolkit::CUDA_13;

type Way = (&'static str, fn(&User) -> Result<()>);

const WAYS: &[Way] = &[
    ("the archive's libraries", archive::libraries),
    ("pkg-config", archive::pkg_config),
    ("beside another Rust static library", archive::beside_rust),
    ("the pipeline", archive::pipeline),
    ("find_package", cmake::find_package),
    ("cmake --install", cmake::install),
    ("add_subdirectory", cmake::add_subdirectory),
    ("FetchContent", cmake::fetch_content),
    ("a crate from git", rust::from_git),
    ("a crate from package files", rust::from_packages),
    ("cargo install", rust::install),
];

/// A user's folder, with the consumers' sources and the unpacked archive in it.
struct User {
    sh: Shell,
    home: PathBuf,
    prefix: PathBuf,
    /// The URL of a repository whose `main` is the working tree.
    git_url: String,
    /// The folder of `cuda.h`, which only the drop-in's users need.
    cuda_headers: PathBuf,
}

pub fn run() -> Result<()> {
    let home = tempfile::tempdir()?;
    let user = User::new(home.path())?;
    for (name, way) in WAYS {
        let start = Instant::now();
        way(&user).with_context(|| format!("{name} failed"))?;
        println!("{name}: ok in {:.0?}", start.elapsed());
    }
    Ok(())
}

impl User {
    fn new(home: &Path) -> Result<Self> {
        let (sh, root, name) = (Shell::new()?, crate::root(), Build::RELEASE.name());
        sh.change_dir(home);
        Build::RELEASE.run(&home.join("dist"))?;
        quietly(cmd!(sh, "tar -xzf dist/{name}.tar.gz"))?;
        sh.remove_path("dist")?;
        quietly(cmd!(sh, "mv {name} moved"))?;
        quietly(cmd!(sh, "cp -r {root}/tests/consumers/. {root}/kernels ."))?;
        sh.copy_file(root.join("examples/dropin/saxpy.c"), ".")?;
        let cuda_headers =
            CUDA_13.fetch()?.packages().next().context("no headers")?.join("include");
        quietly(cmd!(
            sh,
            "cc -shared -fPIC -Imoved/include kernels/host_kernels.c -lm -o host_kernels.so"
        ))?;

        // A commit of the working tree, so that what is checked is not only what is committed.
        quietly(cmd!(sh, "git init --bare --initial-branch=main repository.git"))?;
        let git = || {
            let author = ["-c", "user.name=check", "-c", "user.email=check@example.invalid"];
            cmd!(sh, "git -C {root} --git-dir={home}/repository.git --work-tree=. {author...}")
        };
        quietly(git().args(["add", "--all"]))?;
        quietly(git().args(["commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot"]))?;
        let git_url = format!("file://{}/repository.git", home.display());
        Ok(Self { sh, home: home.to_owned(), prefix: home.join("moved"), git_url, cuda_headers })
    }

    /// A command whose driver is the archive's fake, with the host kernels.
    fn on_fake(&self, program: impl AsRef<Path>) -> Cmd<'_> {
        self.sh
            .cmd(self.home.join(program))
            .env("CUDA_SYS_DRIVER", self.prefix.join("lib/cuda_fake/libcuda.so.1"))
            .env("CUDA_FAKE_RACES", "1")
            .env("CUDA_FAKE_KERNELS", self.home.join("host_kernels.so"))
            .env_remove("LD_LIBRARY_PATH")
    }

    /// The libraries that `file` asks the loader for.
    fn needed(&self, file: impl AsRef<Path>) -> Result<Vec<String>> {
        let file = file.as_ref();
        let table = quietly(cmd!(self.sh, "readelf --dynamic {file}"))?;
        let lines = table.lines().filter(|line| line.contains("(NEEDED)"));
        Ok(lines.filter_map(|line| Some(line.split(['[', ']']).nth(1)?.to_owned())).collect())
    }

    /// Runs the driver-API example, which must have been linked with the drop-in alone.
    fn uses_dropin(&self, program: &str) -> Result<()> {
        let needed = self.needed(program)?;
        ensure!(!needed.iter().any(|name| name.starts_with("libcu")), "it links to {needed:?}");
        let output = quietly(self.on_fake(program))?;
        ensure!(output == "1000 values were tripled\n", "{program} printed {output}");
        Ok(())
    }

    /// Fails unless `program` links the library as `kind` says, shared or static.
    fn links(&self, program: &str, kind: &str) -> Result<()> {
        let needed = self.needed(program)?;
        let shared = needed.iter().any(|name| name == "libcuda_shim.so.0");
        ensure!(shared == (kind == "shared"), "{program} should be {kind}, and needs {needed:?}");
        Ok(())
    }
}

/// Runs a consumer, which adds 10 to 1, 2 and 3 in a kernel.
pub fn adds(consumer: Cmd) -> Result<()> {
    let output = consumer.arg("kernels/kernels.ptx").ignore_status().quiet().output()?;
    // The fake reports leaks and misuse on standard error.
    let clean = output.status.success() && output.stderr.is_empty();
    ensure!(
        clean && output.stdout.trim_ascii_end() == b"11 12 13",
        "expected 11 12 13, and got {output:?}"
    );
    Ok(())
}

/// Gives a command's standard output, and shows all that it printed only if it fails.
pub fn quietly(command: Cmd) -> Result<String> {
    let command = command.quiet().ignore_status();
    let output = command.output()?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    ensure!(output.status.success(), "`{command}` gave {}:\n{out}{errors}", output.status);
    Ok(out.into_owned())
}

/// Cargo's folder for builds of a copy of the checkout. In the checkout's own folder, cargo could
/// take a copy's output for the checkout's.
fn copies_target_dir() -> PathBuf {
    crate::root().join("target/consumers")
}
