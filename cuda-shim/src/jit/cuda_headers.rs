//! Finds CUDA's own headers, of the same major version as NVRTC.

use std::env::consts::ARCH;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cuda_sys::internal::{toolkit_folders, wheel_folders};

use super::compiler::Compiler;

/// A header of each part that may be installed apart, and its wheel for CUDA 13 and for 12.
const PARTS: [(&str, [&str; 2]); 4] = [
    ("cuda_fp16.h", ["nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12"]),
    ("crt/host_defines.h", ["nvidia-cuda-crt", "nvidia-cuda-nvcc-cu12"]),
    ("cuda/std/type_traits", ["nvidia-cuda-cccl", "nvidia-cuda-cccl-cu12"]),
    ("nv/target", ["nvidia-cuda-cccl", "nvidia-cuda-cccl-cu12"]),
];

#[derive(Default)]
pub(super) struct CudaHeaders {
    pub folders: Vec<PathBuf>,
    /// The wheels of the parts that were not found.
    pub missing: Vec<&'static str>,
}

impl CudaHeaders {
    pub fn get(nvrtc: &Compiler) -> &'static Self {
        static FOUND: OnceLock<CudaHeaders> = OnceLock::new();
        FOUND.get_or_init(|| Self::among(&candidates(nvrtc), nvrtc.major().unwrap_or(13)))
    }

    fn among(candidates: &[PathBuf], major: u32) -> Self {
        let mut found = Self::default();
        for (header, wheels) in PARTS {
            let folder = candidates.iter().find_map(|include| {
                let mut within = [include.clone(), include.join("cccl")].into_iter();
                let folder = within.find(|folder| folder.join(header).is_file())?;
                major_of(include).is_none_or(|its| its == major).then_some(folder)
            });
            let wheel = wheels[usize::from(major == 12)];
            match folder {
                Some(folder) if !found.folders.contains(&folder) => found.folders.push(folder),
                None if !found.missing.contains(&wheel) => found.missing.push(wheel),
                _ => {}
            }
        }
        found
    }
}

/// The `include` folders to try. Those that were installed with NVRTC come first.
fn candidates(nvrtc: &Compiler) -> Vec<PathBuf> {
    let above = nvrtc.loaded.path().into_iter().flat_map(|file| file.ancestors().skip(2).take(2));
    let (packages, arch): (&[_], _) = (
        if nvrtc.major() == Some(12) {
            &["cuda_runtime", "cuda_nvcc", "cuda_cccl"]
        } else {
            &["cu13"]
        },
        if ARCH == "aarch64" { "sbsa" } else { ARCH },
    );
    let in_toolkit = ["", &format!("targets/{arch}-linux"), "Library"];
    let mut roots = Vec::new();
    for folder in above {
        roots.push(folder.to_owned());
        roots.extend(packages.iter().map(|package| folder.join(package)));
    }
    for wheels in wheel_folders() {
        roots.extend(packages.iter().map(|package| wheels.join(package)));
    }
    for toolkit in toolkit_folders() {
        roots.extend(in_toolkit.iter().map(|folder| toolkit.join(folder)));
    }
    roots.iter().map(|root| root.join("include")).collect()
}

/// What the folder's `cuda.h` says, if it has one.
fn major_of(include: &Path) -> Option<u32> {
    let mut start = Vec::new();
    File::open(include.join("cuda.h")).ok()?.take(64 << 10).read_to_end(&mut start).ok()?;
    let text = String::from_utf8_lossy(&start);
    let version = text.lines().find_map(|line| line.strip_prefix("#define CUDA_VERSION "))?;
    Some(version.trim().parse::<u32>().ok()? / 1000)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn headers_of_another_major_version_are_passed_over() {
        let root = tempfile::tempdir().unwrap();
        let [new, old, cccl] = ["new", "old", "cccl"].map(|name| root.path().join(name));
        for (folder, file, text) in [
            (&new, "cuda.h", "#define CUDA_VERSION 13000\r\n"),
            (&new, "cuda_fp16.h", ""),
            (&new, "cccl/cuda/std/type_traits", ""),
            (&old, "cuda.h", "#define CUDA_VERSION 12090\n"),
            (&old, "cuda_fp16.h", ""),
            (&cccl, "cuda/std/type_traits", ""),
            (&cccl, "nv/target", ""),
        ] {
            fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
            fs::write(folder.join(file), text).unwrap();
        }
        let all = [new.clone(), old.clone(), cccl.clone()];
        let found = CudaHeaders::among(&all, 12);
        assert_eq!(
            (found.folders, found.missing),
            (vec![old, cccl], vec!["nvidia-cuda-nvcc-cu12"])
        );
        assert_eq!(CudaHeaders::among(&all[..2], 13).folders, [new.clone(), new.join("cccl")]);
    }
}
