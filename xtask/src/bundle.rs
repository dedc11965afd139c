//! The folder that is carried to a GPU machine.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{artifacts, dist, images, root};

const LIMIT: u64 = 50 << 20;
/// Lists the files that this task wrote, which are the only ones that it ever replaces.
const MANIFEST: &str = "manifest.txt";
/// The test programs that run on a GPU when asked to.
const SUITES: &[&str] = &["behaviour", "c_api", "cpp_api", "exchange"];

pub fn run(dir: &Path) -> Result<()> {
    let (sh, stage) = (Shell::new()?, tempfile::tempdir()?);
    let stage = stage.path();
    dist::prefix(&stage.join("prefix"))?;
    images::build_test_images(&stage.join("images"))?;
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

    let mut flags = vec!["--release", "--examples", "--bench=*"];
    let suites = SUITES.iter().filter(|suite| {
        ["", ".rs"].iter().any(|end| root().join(format!("tests/{suite}{end}")).exists())
    });
    flags.extend(suites.flat_map(|suite| ["--test", suite]));
    sh.create_dir(stage.join("bin"))?;
    for program in artifacts::programs(&flags)? {
        let name = if program.kind == "bin" {
            program.name
        } else {
            format!("{}-{}", program.kind, program.name)
        };
        let (from, to) = (program.path, stage.join("bin").join(name));
        cmd!(sh, "strip -o {to} {from}").quiet().run()?;
    }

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
