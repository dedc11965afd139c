//! The prebuilt prefix and its archive. CMake's install rules decide what is in them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::cross::{self, Platform};

/// Which prefix to build.
#[derive(Clone, Copy)]
pub struct Build {
    /// Without one, it is for this machine.
    pub platform: Option<Platform>,
    /// Cargo's: `release` or `dev`.
    pub profile: &'static str,
    pub has_command: bool,
}

impl Build {
    pub const RELEASE: Self = Self { platform: None, profile: "release", has_command: true };

    /// The archive's name, less its extension, and the folder that it unpacks to.
    pub fn name(self) -> String {
        let system = match self.platform {
            Some(Platform::Windows) => "x86_64-windows-mingw".into(),
            Some(Platform::Aarch64) => "aarch64-linux".into(),
            None if cfg!(windows) => "x86_64-windows-msvc".into(),
            None => format!("{}-linux", std::env::consts::ARCH),
        };
        format!("cuda-shim-{}-{system}", env!("CARGO_PKG_VERSION"))
    }

    pub fn archive(self) -> String {
        self.name() + if self.is_for_windows() { ".zip" } else { ".tar.gz" }
    }

    fn is_for_windows(self) -> bool {
        self.platform.map_or(cfg!(windows), |platform| platform == Platform::Windows)
    }

    /// Writes the prefix in `dir`, and an archive of it there too.
    pub fn run(self, dir: &Path) -> Result<()> {
        let (sh, stage) = (Shell::new()?, tempfile::tempdir()?);
        let (prefix, name, archive) = (stage.path().join(self.name()), self.name(), self.archive());
        self.install(&prefix)?;
        sh.change_dir(stage.path());
        // Without owners and times, the same files give the same archive.
        let time = "--mtime=2020-01-01 UTC";
        let pack = if self.is_for_windows() {
            let files = files(&prefix)?.into_iter().map(|file| Path::new(&name).join(file));
            cmd!(sh, "cmake -E tar cf {archive} --format=zip {time} {files...}")
        } else {
            cmd!(
                sh,
                "tar -czf {archive} {time} --sort=name --owner=0 --group=0 --numeric-owner {name}"
            )
        };
        pack.quiet().run()?;
        fs::rename(stage.path().join(&archive), prefix.join(&archive))?;
        publish(&prefix, dir)?;
        println!(
            "wrote the prefix {} and the archive {}",
            dir.display(),
            dir.join(archive).display()
        );
        Ok(())
    }

    fn install(self, prefix: &Path) -> Result<()> {
        let (root, Self { platform, profile, has_command }) = (crate::root(), self);
        let (sh, target) = match platform {
            Some(platform) => (platform.shell()?, cross::target_dir()),
            None => (Shell::new()?, root.join("target")),
        };
        let build = target.join(platform.map_or("", Platform::target)).join("dist");
        cmd!(
            sh,
            "cmake -S {root} -B {build} -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_LIBDIR=lib"
        )
        .arg(format!("-DCUDA_SHIM_CARGO_TARGET_DIR={}", target.display()))
        .arg(format!("-DCUDA_SHIM_CARGO_PROFILE={profile}"))
        .arg(format!("-DCUDA_SHIM_COMMAND={has_command}"))
        .args(platform.iter().flat_map(|platform| platform.cmake_options()))
        .args(platform.and(sh.var("CARGO").ok()).map(|it| format!("-DCUDA_SHIM_CARGO={it}")))
        .quiet()
        .ignore_stdout()
        .run()
        .context("this task needs CMake 3.20 or newer and a C compiler")?;
        cmd!(sh, "cmake --build {build} --config Release").quiet().ignore_stdout().run()?;
        cmd!(sh, "cmake --install {build} --strip --prefix {prefix}")
            .quiet()
            .ignore_stdout()
            .run()?;

        // CMake strips only what it has linked itself. MSVC leaves nothing to strip.
        let (strip, fake, command) = match platform {
            Some(Platform::Windows) => {
                (Platform::Windows.tool("strip"), "nvcuda.dll", "cushim.exe")
            }
            Some(other) => (other.tool("strip"), "libcuda.so.1", "cushim"),
            None if cfg!(windows) => return Ok(()),
            None => ("strip".into(), "libcuda.so.1", "cushim"),
        };
        let command = has_command.then(|| prefix.join("bin").join(command));
        Ok(cmd!(sh, "{strip} {command...} {prefix}/lib/cuda_fake/{fake}").quiet().run()?)
    }
}

/// Writes this machine's prefix in `dir`, without the archive, and without the command, which is
/// slow to build.
pub fn prefix(dir: &Path) -> Result<()> {
    let stage = tempfile::tempdir()?;
    Build { has_command: false, ..Build::RELEASE }.install(stage.path())?;
    publish(stage.path(), dir)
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
                #[cfg(unix)]
                Ok(target) => std::os::unix::fs::symlink(target, &to),
                _ => fs::copy(&from, &to).map(drop),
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
