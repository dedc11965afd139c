//! NVIDIA's headers, libraries and compilers, fetched once into a cache outside the repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use xshell::{Shell, cmd};

/// One of NVIDIA's wheels for x86-64, pinned by version and hash.
pub struct Wheel {
    pub name: &'static str,
    pub version: &'static str,
    pub sha256: &'static str,
}

/// Unpacks Linux's `wheels` over one another and returns the folder.
pub fn wheels(wheels: &[Wheel]) -> Result<PathBuf> {
    wheels_for(&["manylinux1_x86_64", "manylinux2014_x86_64"], wheels)
}

/// The same, for wheels with any of these tags.
pub fn wheels_for(platforms: &[&str], wheels: &[Wheel]) -> Result<PathBuf> {
    let pins: Vec<_> = wheels.iter().map(|wheel| wheel.sha256).collect();
    cached("wheels", &pins, |sh, dir| {
        for Wheel { name, version, sha256 } in wheels {
            let download = sh.create_temp_dir()?;
            let download = download.path();
            let platforms = platforms.iter().flat_map(|name| ["--platform", name]);
            cmd!(sh, "python3 -m pip download -q --no-deps {platforms...} -d {download} {name}=={version}").run()?;
            let file = sh.read_dir(download)?.pop().context("pip wrote no file")?;
            let found = format!("{:x}", Sha256::digest(fs::read(&file)?));
            ensure!(
                found == *sha256,
                "{name} {version} has the hash {found}, not the pinned {sha256}"
            );
            cmd!(sh, "python3 -m zipfile -e {file} {dir}").run()?;
        }
        Ok(())
    })
}

/// Installs conda-forge packages, such as `cuda-compat-impl=595.45.04`, and returns the prefix.
pub fn conda(specs: &[&str]) -> Result<PathBuf> {
    cached("conda", specs, |sh, dir| {
        cmd!(sh, "micromamba create -y -q --override-channels -c conda-forge -p {dir} {specs...}")
            .run()
            .context("this task needs micromamba on PATH")
    })
}

/// Runs `fill` unless an earlier call with the same key ran it to the end.
pub fn cached(
    kind: &str,
    key: &[&str],
    fill: impl FnOnce(&Shell, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let cache = match env::var_os("XDG_CACHE_HOME") {
        Some(dir) => PathBuf::from(dir),
        None => env::home_dir().context("no home folder")?.join(".cache"),
    };
    let hash = format!("{:x}", Sha256::digest(key.join(" ")));
    let dir = cache.join("cuda-shim").join(format!("{kind}-{}", &hash[..12]));
    let done = dir.with_extension("done");
    // Checks run side by side, and two may need the same files.
    static FILLING: Mutex<BTreeMap<PathBuf, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let lock = Arc::clone(
        FILLING.lock().unwrap_or_else(PoisonError::into_inner).entry(dir.clone()).or_default(),
    );
    let _turn = lock.lock();
    if !done.exists() {
        let sh = Shell::new()?;
        sh.remove_path(&dir)?;
        fill(&sh, &dir)?;
        sh.write_file(done, key.join("\n"))?;
    }
    Ok(dir)
}
