//! The releases of NVIDIA's headers that the bindings are made from and checked against.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use crate::tools::{self, Wheel};

/// The target that the bindings are generated for, whatever the host is.
pub const TARGET: &str = "x86_64-unknown-linux-gnu";

/// The flag that makes the headers select the `_ptsz` and `_ptds` symbols.
pub const PER_THREAD: &str = "-DCUDA_API_PER_THREAD_DEFAULT_STREAM";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Driver,
    Runtime,
}

impl Api {
    pub fn module(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Runtime => "runtime",
        }
    }
}

/// One release's wheels.
pub struct Release {
    pub name: &'static str,
    wheels: &'static [Wheel],
}

pub const CUDA_13: Release = Release {
    name: "13.5",
    wheels: &[
        Wheel {
            name: "nvidia-cuda-runtime",
            version: "13.5.76",
            sha256: "9b23c3a1cfd00e47ab730c5f74c5ae75521feb803bf4e65b7870e8b6bbff5f13",
        },
        Wheel {
            name: "nvidia-cuda-crt",
            version: "13.5.79",
            sha256: "3f0bb34086652b99925eba59087b095fd10d5f9569c25bcb73e666ba4ebebb94",
        },
        Wheel {
            name: "nvidia-cuda-profiler-api",
            version: "13.5.76",
            sha256: "8abe25578d28c3f3465e519b08e637126c1de4a34361d2fdfc5f2814f638e199",
        },
    ],
};

/// The last CUDA 12.
pub const CUDA_12_9: Release = Release {
    name: "12.9",
    wheels: &[
        Wheel {
            name: "nvidia-cuda-runtime-cu12",
            version: "12.9.79",
            sha256: "25bba2dfb01d48a9b59ca474a1ac43c6ebf7011f1b0b8cc44f54eb6ac48a96c3",
        },
        NVCC_12,
        PROFILER_12,
    ],
};

/// The oldest release that is supported. It borrows `crt/` and the profiler's two calls from 12.9.
pub const CUDA_12_0: Release = Release {
    name: "12.0",
    wheels: &[
        Wheel {
            name: "nvidia-cuda-runtime-cu12",
            version: "12.0.107",
            sha256: "9ab985dd92728e1c577bb75ae83dcc42357ce7c00016c782e8b196f6fea05b91",
        },
        NVCC_12,
        PROFILER_12,
    ],
};

const NVCC_12: Wheel = Wheel {
    name: "nvidia-cuda-nvcc-cu12",
    version: "12.9.86",
    sha256: "5d6a0d32fdc7ea39917c20065614ae93add6f577d840233237ff08e9a38f58f0",
};

const PROFILER_12: Wheel = Wheel {
    name: "nvidia-cuda-profiler-api-cu12",
    version: "12.9.79",
    sha256: "b3d5877b016450beb4d8935299bb86368f234d8789b64e844043b9a65ce31b39",
};

/// A release on disk.
pub struct Toolkit {
    pub name: &'static str,
    /// The unpacked wheels. The first holds `cuda.h` and libcudart.
    pub wheels: Vec<PathBuf>,
    /// Stands in for the C library, so that neither the host's nor a target's is needed.
    scratch: TempDir,
}

impl Release {
    pub fn fetch(&self) -> Result<Toolkit> {
        // One folder a wheel, so that releases share the ones that they have in common.
        let wheels = self.wheels.chunks(1).map(tools::wheels).collect::<Result<_>>()?;
        let scratch = tempfile::tempdir()?;
        for name in ["stdlib.h", "crtdefs.h"] {
            fs::write(scratch.path().join(name), "#include <stddef.h>\n")?;
        }
        for (api, headers) in [
            (Api::Driver, ["cuda.h", "cudaProfiler.h"]),
            (Api::Runtime, ["cuda_runtime_api.h", "cuda_profiler_api.h"]),
        ] {
            let mut source = String::new();
            for header in headers {
                writeln!(source, "#include <{header}>")?;
            }
            fs::write(scratch.path().join(format!("{}.h", api.module())), source)?;
        }
        Ok(Toolkit { name: self.name, wheels, scratch })
    }
}

impl Toolkit {
    /// A header that includes all of `api`.
    pub fn header(&self, api: Api) -> PathBuf {
        self.scratch.path().join(format!("{}.h", api.module()))
    }

    /// The folders such as `nvidia/cu13` that hold `include` and `lib`.
    pub fn packages(&self) -> impl Iterator<Item = PathBuf> {
        let names = ["cu13", "cuda_runtime", "cuda_nvcc", "cuda_profiler_api"];
        let all = self.wheels.iter().flat_map(move |w| names.map(|n| w.join("nvidia").join(n)));
        all.filter(|folder| folder.exists())
    }

    /// The flags with which a C compiler finds the headers.
    pub fn includes(&self) -> Vec<String> {
        self.packages().map(|folder| format!("-I{}/include", folder.display())).collect()
    }

    /// The flags with which clang reads the headers for `target`.
    pub fn clang_flags(&self, target: &str) -> Vec<String> {
        let mut flags = self.includes();
        flags.extend(["-xc", "-std=c11", "-w", "-ffreestanding", "-nostdlibinc"].map(String::from));
        flags.push(format!("--target={target}"));
        flags.push(format!("-isystem{}", self.scratch.path().display()));
        flags
    }

    /// What clang prints for the header of `api`, given `options`.
    pub fn clang(&self, api: Api, options: &[&str]) -> Result<String> {
        let (sh, flags, header) = (Shell::new()?, self.clang_flags(TARGET), self.header(api));
        Ok(cmd!(sh, "clang {flags...} {options...} {header}").read()?)
    }
}
