//! The folders that installers are known to put the libraries in.

use std::collections::BinaryHeap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::environment::is_privileged;
use super::trusted_variable;

/// Where the Linux driver is on WSL and NixOS, and in NVIDIA's container images.
const DRIVER: &[&str] = &["/usr/lib/wsl/lib", "/run/opengl-driver/lib", "/usr/local/nvidia/lib64"];
/// Where it is on GKE. Elsewhere this may be a user's home, so a privileged process does not look.
const ON_GKE: &str = "/home/kubernetes/bin/nvidia/lib64";

/// The folders of the libraries under a toolkit or a conda environment.
const IN_TOOLKIT: &[&str] = if cfg!(windows) {
    &["bin\\x64", "bin", "Library\\bin\\x64", "Library\\bin"]
} else {
    &["lib64", "lib"]
};

/// The folder of the libraries in the one package that CUDA 13's wheels share.
const IN_WHEELS_13: &str = if cfg!(windows) { "cu13\\bin\\x86_64" } else { "cu13/lib" };
/// The same in each of CUDA 12's, which have a package apiece.
const IN_WHEEL_12: &str = if cfg!(windows) { "bin" } else { "lib" };

pub(super) fn of_driver() -> Vec<PathBuf> {
    if cfg!(windows) {
        return Vec::new();
    }
    let on_gke = (!is_privileged()).then_some(&ON_GKE);
    with_system_folders(DRIVER.iter().chain(on_gke).map(PathBuf::from).collect())
}

/// The folders of a library whose CUDA 12 wheel installs `package`.
pub(super) fn of_toolkit(package: &str) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for wheels in wheel_folders() {
        folders.extend([wheels.join(IN_WHEELS_13), wheels.join(package).join(IN_WHEEL_12)]);
    }
    for toolkit in toolkit_folders() {
        folders.extend(IN_TOOLKIT.iter().map(|folder| toolkit.join(folder)));
    }
    with_system_folders(folders)
}

/// The folders to try, in order. All are absolute, so none depends on the current folder.
fn with_system_folders(own: Vec<PathBuf>) -> Vec<PathBuf> {
    // Linux's loader has searched this path and its own folders already, but it stops at a stub,
    // and is passed over when it would look in the current folder. Windows is not asked to.
    let mut folders = list(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" });
    folders.extend(own);
    if cfg!(unix) {
        folders.push(format!("/usr/lib/{}-linux-gnu", env::consts::ARCH).into());
        folders.extend(["/usr/lib64", "/usr/lib"].map(PathBuf::from));
    }
    let mut unique = Vec::new();
    for folder in folders {
        if folder.is_absolute() && !unique.contains(&folder) {
            unique.push(folder);
        }
    }
    unique
}

/// The `nvidia` folders among Python's packages.
pub fn wheel_folders() -> Vec<PathBuf> {
    let mut prefixes = [list("VIRTUAL_ENV"), list("CONDA_PREFIX")].concat();
    if cfg!(unix) {
        prefixes.extend(list("HOME").iter().map(|home| home.join(".local")));
        prefixes.push("/usr/local".into());
    }
    let mut packages = list("PYTHONPATH");
    for prefix in prefixes {
        packages.extend(site_packages(&prefix));
    }
    let folders = packages.iter().map(|folder| folder.join("nvidia"));
    folders.filter(|folder| folder.is_absolute() && folder.is_dir()).collect()
}

/// Where a toolkit or a conda environment may be.
pub fn toolkit_folders() -> Vec<PathBuf> {
    let mut toolkits = [list("CONDA_PREFIX"), list("CUDA_PATH"), list("CUDA_HOME")].concat();
    toolkits.push("/usr/local/cuda".into());
    toolkits.retain(|folder| folder.is_absolute());
    toolkits
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    if cfg!(windows) {
        return vec![prefix.join("Lib\\site-packages")];
    }
    let mut found = Vec::new();
    for entry in fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(b"python3") {
            found.push(entry.path().join("site-packages"));
            found.push(entry.path().join("dist-packages"));
        }
    }
    // A heap sorts with kilobytes less code than a slice does.
    BinaryHeap::from(found).into_sorted_vec()
}

fn list(variable: &str) -> Vec<PathBuf> {
    trusted_variable(variable).map_or(Vec::new(), |paths| env::split_paths(&paths).collect())
}
