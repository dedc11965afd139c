//! The folder that is carried to a GPU machine.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{artifacts, dist, images, root, tools};

const LIMIT: u64 = 50 << 20;
/// Lists the files that this task wrote, which are the only ones that it ever replaces.
const MANIFEST: &str = "manifest.txt";
/// The test programs that run on a GPU when asked to.
const SUITES: &[&str] = &["behaviour", "c_api", "cpp_api", "exchange", "jit"];

pub fn run(dir: &Path) -> Result<()> {
    let (sh, stage) = (Shell::new()?, tempfile::tempdir()?);
    let stage = stage.path();
    dist::prefix(&stage.join("prefix"))?;
    dist::publish(&test_images()?, &stage.join("images"))?;
    crate::nanoarrow::add_to_bundle(stage)?;

    sh.change_dir(root());
    let sources =
        cmd!(sh, "git ls-files -co --exclude-standard kernels examples gpu tests/c benches")
            .quiet()
            .read()?;
    for source in sources.lines().filter(|source| root().join(source).exists()) {
        let at_top =
            source.strip_prefix("gpu/").filter(|rest| *rest == "run" || rest.starts_with("steps/"));
        let to = stage.join(at_top.unwrap_or(source));
        sh.create_dir(to.parent().context("a file has a folder")?)?;
        sh.copy_file(source, to)?;
    }

    pack_programs(&sh, &stage.join("bin.tar.xz"))?;

    let files = dist::files(stage)?;
    let size = files
        .iter()
        .map(|file| Ok(stage.join(file).symlink_metadata()?.len()))
        .sum::<Result<u64>>()?;
    ensure!(size < LIMIT, "the bundle has {size} bytes, and its limit is {LIMIT}");
    let listing: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
    fs::write(stage.join(MANIFEST), format!("{HEADING}{}", listing.join("\n")))?;
    remove_earlier(dir)?;
    dist::publish(stage, dir)?;
    println!(
        "wrote {} MiB; copy {} to a GPU machine and start its `run` there",
        size >> 20,
        dir.display()
    );
    Ok(())
}

/// They depend only on the file that builds them, which pins the compilers too.
fn test_images() -> Result<PathBuf> {
    tools::cached("images", &[include_str!("images.rs")], |_, dir| images::build_test_images(dir))
}

/// Builds the programs, and writes an `archive` that unpacks to `bin/`.
fn pack_programs(sh: &Shell, archive: &Path) -> Result<()> {
    // Nothing times the tests and examples, so only the libraries beneath them are optimised.
    let mut untimed =
        vec!["--release", "--config=profile.release.package.cushim.opt-level=0", "--examples"];
    untimed.extend(SUITES.iter().flat_map(|suite| ["--test", suite]));
    let mut programs = artifacts::programs(&untimed)?;
    // The second build writes its command over the first one's.
    programs.retain(|program| program.kind != "bin");
    programs.extend(artifacts::programs(&["--release", "--bins", "--bench=*"])?);

    let scratch = sh.create_temp_dir()?;
    let scratch = scratch.path();
    sh.create_dir(scratch.join("bin"))?;
    for artifacts::Program { kind, name, path, .. } in programs {
        let name = if kind == "bin" { name } else { format!("{kind}-{name}") };
        cmd!(sh, "strip -o {scratch}/bin/{name} {path}").quiet().run()?;
    }
    // The fastest level, with a window that reaches the same code in the program before.
    let xz = "--use-compress-program=xz --lzma2=preset=0,dict=16MiB";
    Ok(cmd!(sh, "tar {xz} --sort=name -cf {archive} -C {scratch} bin").quiet().run()?)
}

const HEADING: &str = "# The files of a cuda-shim GPU bundle\n";

/// Removes an earlier bundle's files from `dir`, and nothing else.
fn remove_earlier(dir: &Path) -> Result<()> {
    let manifest = fs::read_to_string(dir.join(MANIFEST)).unwrap_or_default();
    let Some(listing) = manifest.strip_prefix(HEADING) else { return Ok(()) };
    for file in dist::files(dir)? {
        if file == Path::new(MANIFEST) || listing.lines().any(|line| file == Path::new(line)) {
            fs::remove_file(dir.join(file))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_earlier_bundles_own_files_are_removed() {
        for (heading, left) in [(HEADING, &["notes"][..]), ("", &[MANIFEST, "notes", "run"])] {
            let dir = tempfile::tempdir().unwrap();
            for name in [MANIFEST, "notes", "run"] {
                fs::write(dir.path().join(name), format!("{heading}run")).unwrap();
            }
            remove_earlier(dir.path()).unwrap();
            assert_eq!(
                dist::files(dir.path()).unwrap(),
                left.iter().map(Path::new).collect::<Vec<_>>()
            );
        }
    }
}
