//! The prebuilt prefix and its archive. CMake's install rules decide what is in them.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

/// The archive's name, less `.tar.gz`, and the folder that it unpacks to.
pub fn name() -> String {
    format!("cuda-shim-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)
}

/// Writes the prefix in `dir`, and an archive of it there too.
pub fn run(dir: &Path) -> Result<()> {
    let sh = Shell::new()?;
    let (stage, name) = (sh.create_temp_dir()?, name());
    let (stage, archive) = (stage.path(), format!("{name}.tar.gz"));
    install(&stage.join(&name), Contents::Everything)?;
    // Without owners and times, the same files give the same archive.
    let plain =
        ["--sort=name", "--mtime=2020-01-01 UTC", "--owner=0", "--group=0", "--numeric-owner"];
    cmd!(sh, "tar -czf {stage}/{archive} {plain...} -C {stage} {name}").quiet().run()?;
    fs::rename(stage.join(&archive), stage.join(&name).join(&archive))?;
    publish(&stage.join(&name), dir)?;
    println!("wrote the prefix {0} and the archive {0}/{archive}", dir.display());
    Ok(())
}

/// Writes the prefix in `dir`, without the archive, and without the command, which is slow to build.
pub fn prefix(dir: &Path) -> Result<()> {
    let stage = tempfile::tempdir()?;
    install(stage.path(), Contents::Libraries)?;
    publish(stage.path(), dir)
}

#[derive(Clone, Copy, PartialEq)]
enum Contents {
    Everything,
    Libraries,
}

fn install(prefix: &Path, contents: Contents) -> Result<()> {
    let has_command = contents == Contents::Everything;
    let sh = Shell::new()?;
    let (root, target) = (crate::root(), crate::root().join("target"));
    let build = target.join("dist");
    cmd!(sh, "cmake -S {root} -B {build} -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR=lib")
        .arg(format!("-DCUDA_SHIM_CARGO_TARGET_DIR={}", target.display()))
        .arg(format!("-DCUDA_SHIM_COMMAND={has_command}"))
        .quiet()
        .ignore_stdout()
        .run()
        .context("this task needs CMake 3.20 or newer and a C compiler")?;
    cmd!(sh, "cmake --build {build}").quiet().ignore_stdout().run()?;
    cmd!(sh, "cmake --install {build} --strip --prefix {prefix}").quiet().ignore_stdout().run()?;
    let command = has_command.then(|| prefix.join("bin/cushim"));
    cmd!(sh, "strip {command...} {prefix}/lib/cuda_fake/libcuda.so.1").quiet().run()?;
    Ok(())
}

/// Copies `stage` into `dir`, or nothing at all if that would change a file already there.
pub fn publish(stage: &Path, dir: &Path) -> Result<()> {
    let mut new = files(stage)?;
    new.retain(|file| !same(&stage.join(file), &dir.join(file)));
    let blocked = |file: &&PathBuf| {
        let mut folders = file.ancestors().skip(1).map(|folder| dir.join(folder));
        dir.join(file).symlink_metadata().is_ok() || folders.any(|folder| folder.is_file())
    };
    let clashes: Vec<_> = new.iter().filter(blocked).collect();
    ensure!(
        clashes.is_empty(),
        "{} has other files in the way of {clashes:?}; remove them or choose another folder",
        dir.display()
    );
    for file in new {
        let (from, to) = (stage.join(&file), dir.join(&file));
        fs::create_dir_all(to.parent().unwrap_or(dir))
            .and_then(|()| match fs::read_link(&from) {
                Ok(target) => symlink(target, &to),
                Err(_) => fs::copy(&from, &to).map(drop),
            })
            .with_context(|| format!("writing {}", to.display()))?;
    }
    Ok(())
}

fn same(ours: &Path, theirs: &Path) -> bool {
    match fs::read_link(ours) {
        Ok(target) => fs::read_link(theirs).is_ok_and(|found| found == target),
        Err(_) => fs::read(theirs).is_ok_and(|found| fs::read(ours).is_ok_and(|new| new == found)),
    }
}

/// The files and links under `dir`, relative to it and sorted.
pub fn files(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).with_context(|| format!("reading {}", dir.display()))? {
        let entry = entry?;
        let name = PathBuf::from(entry.file_name());
        if entry.file_type()?.is_dir() {
            found.extend(files(&entry.path())?.iter().map(|file| name.join(file)));
        } else {
            found.push(name);
        }
    }
    found.sort();
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
        let (sh, dir) = (Shell::new().unwrap(), tempfile::tempdir().unwrap());
        for (name, text) in files {
            sh.write_file(dir.path().join(name), text).unwrap();
        }
        dir
    }

    #[test]
    fn a_file_in_the_way_stops_the_whole_copy() {
        let stage = folder(&[("bin/a", "new"), ("lib/b", "new")]);
        for obstacle in ["lib/b", "lib"] {
            let dir = folder(&[(obstacle, "mine")]);
            let error = publish(stage.path(), dir.path()).unwrap_err();
            assert!(error.to_string().contains("lib/b"), "{error}");
            assert_eq!(files(dir.path()).unwrap(), [Path::new(obstacle)]);
            assert_eq!(fs::read_to_string(dir.path().join(obstacle)).unwrap(), "mine");
        }
    }

    #[test]
    fn unrelated_and_identical_files_are_left_alone() {
        let stage = folder(&[("a", "same"), ("lib/b", "new")]);
        let dir = folder(&[("a", "same"), ("notes", "mine")]);
        publish(stage.path(), dir.path()).unwrap();
        assert_eq!(files(dir.path()).unwrap(), ["a", "lib/b", "notes"].map(Path::new));
    }
}
