//! The releases of NVIDIA's headers that the bindings are made from and checked against.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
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
    /// The driver with its OpenGL, EGL and VDPAU calls, which only the drop-in has.
    Interop,
    Nvrtc,
    NvJitLink,
}

impl Api {
    pub fn module(self) -> &'static str {
        match self {
            Self::Driver => "driver",
            Self::Runtime => "runtime",
            Self::Interop => "interop",
            Self::Nvrtc => "nvrtc",
            Self::NvJitLink => "nvjitlink",
        }
    }

    pub fn is_compiler(self) -> bool {
        matches!(self, Self::Nvrtc | Self::NvJitLink)
    }
}

/// One release's wheels.
pub struct Release {
    pub name: &'static str,
    pub wheels: &'static [Wheel],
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

macro_rules! runtime_only {
    ($name:literal, $suffix:literal, $version:literal, $sha256:literal) => {
        Release {
            name: $name,
            wheels: &[
                Wheel {
                    name: concat!("nvidia-cuda-runtime", $suffix),
                    version: $version,
                    sha256: $sha256,
                },
                PROFILER_12,
            ],
        }
    };
}

/// Every release, oldest first. Those between the three above lack `crt/`, so the runtime's header
/// can't be read, and borrow the profiler's two calls.
#[rustfmt::skip]
pub const EVERY_RELEASE: &[Release] = &[
    CUDA_12_0,
    runtime_only!("12.1", "-cu12", "12.1.105", "6e258468ddf5796e25f1dc591a31029fa317d97a0a94ed93468fc86301d61e40"),
    runtime_only!("12.2", "-cu12", "12.2.140", "acb9cb7e44594a3512533497ea790d9f0b0e399abcc888584c157d1ffa080e41"),
    runtime_only!("12.3", "-cu12", "12.3.101", "04604679ddca6acb96c76a7a9306282cddc16981f92e148e2dfe227078883cda"),
    runtime_only!("12.4", "-cu12", "12.4.127", "64403288fa2136ee8e467cdc9c9427e0434110899d07c779f25b5c068934faa5"),
    runtime_only!("12.5", "-cu12", "12.5.82", "3e79a060e126df40fd3a068f3f787eb000fa51b251ec6cd97d09579632687115"),
    runtime_only!("12.6", "-cu12", "12.6.77", "a84d15d5e1da416dd4774cb42edf5e954a3e60cc945698dc1d5be02321c44dc8"),
    runtime_only!("12.8", "-cu12", "12.8.90", "adade8dcbd0edf427b7204d480d6066d33902cab2a4707dcfc48a2d0fd44ab90"),
    CUDA_12_9,
    runtime_only!("13.0", "", "13.0.96", "7f82250d7782aa23b6cfe765ecc7db554bd3c2870c43f3d1821f1d18aebf0548"),
    runtime_only!("13.1", "", "13.1.80", "dac25b52e69050e5a7a84957e6df470a85b185f8f648a99a1ab1dfce027576cf"),
    runtime_only!("13.2", "", "13.2.86", "3498247680dfddce31bad102af7e3e26fc795342a3cac64722bb0fa95e7f60f0"),
    runtime_only!("13.3", "", "13.3.29", "e04420616e72f563167a7733272992d7e6df6dc5cb54b2f94f9f1520ea9e30c1"),
    runtime_only!("13.4", "", "13.4.92", "9641f797da20ce1dd8e779b6e96d08cf9ba564cec8e8225458811ee26423f3a5"),
    CUDA_13,
];

macro_rules! compilers {
    ($name:literal, $suffix:literal, $version:literal, $nvrtc:literal, $nvjitlink:literal) => {
        Release {
            name: $name,
            wheels: &[
                Wheel {
                    name: concat!("nvidia-cuda-nvrtc", $suffix),
                    version: $version,
                    sha256: $nvrtc,
                },
                Wheel {
                    name: concat!("nvidia-nvjitlink", $suffix),
                    version: $version,
                    sha256: $nvjitlink,
                },
            ],
        }
    };
}

/// NVRTC and nvJitLink of the three releases above, oldest first. They are large, so they are
/// fetched apart from the rest.
#[rustfmt::skip]
pub const COMPILERS: [Release; 3] = [
    compilers!("12.0", "-cu12", "12.0.140", "8e94e991d85c422de4da87bdc7472fdc1364367bd4aace7000b559cd33122071", "2a55ab4005e94cd49725a883157779e882e5fc0b786a7d261573331dd4a0ba95"),
    compilers!("12.9", "-cu12", "12.9.86", "210cf05005a447e29214e9ce50851e83fc5f4358df8b453155d5e1918094dcb4", "e3f1171dbdc83c5932a45f0f4c99180a70de9bd2718c1ab77d14104f6d7147f9"),
    compilers!("13.5", "", "13.5.79", "6aa9dc4ff34175ec50027965859672e10adeab03aecf8b1cf67ca37b2764b313", "a5921ccc7a3b110952e60bfac6b4886d296f526d51c07beeef7e51113651dcf0"),
];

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

/// Stands in for the OpenGL, EGL and VDPAU headers, with the few types that NVIDIA's use.
const GRAPHICS_TYPES: &str = include_str!("graphics_types.h");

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
        for name in ["GL/gl.h", "EGL/egl.h", "EGL/eglext.h"] {
            Shell::new()?.write_file(scratch.path().join("graphics").join(name), GRAPHICS_TYPES)?;
        }
        for (api, headers) in [
            (Api::Driver, &["cuda.h", "cudaProfiler.h"][..]),
            (Api::Runtime, &["cuda_runtime_api.h", "cuda_profiler_api.h"]),
            (Api::Interop, &["cuda.h", "cudaProfiler.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h"]),
            (Api::Nvrtc, &["nvrtc.h"]),
            (Api::NvJitLink, &["nvJitLink.h"]),
        ] {
            // Without this, nvJitLink's plain names are inline functions around versioned ones.
            let mut source = String::from("#define NVJITLINK_NO_INLINE\n");
            for header in headers {
                writeln!(source, "#include <{header}>")?;
            }
            fs::write(scratch.path().join(format!("{}.h", api.module())), source)?;
        }
        Ok(Toolkit { name: self.name, wheels, scratch })
    }
}

impl Toolkit {
    /// This release's library for `api`, which is not the driver.
    pub fn library(&self, api: Api) -> Result<PathBuf> {
        let name = match api {
            Api::Runtime => "cudart",
            Api::Nvrtc => "nvrtc",
            Api::NvJitLink => "nvJitLink",
            Api::Driver | Api::Interop => bail!("no wheel has the driver"),
        };
        let file = format!("lib/lib{name}.so.{}", &self.name[..2]);
        let path = self.packages().map(|package| package.join(&file)).find(|path| path.exists());
        path.with_context(|| format!("the wheels of CUDA {} have no {file}", self.name))
    }

    /// A header that includes all of `api`.
    pub fn header(&self, api: Api) -> PathBuf {
        self.scratch.path().join(format!("{}.h", api.module()))
    }

    /// The folders such as `nvidia/cu13` that hold `include` and `lib`.
    pub fn packages(&self) -> impl Iterator<Item = PathBuf> {
        let names =
            ["cu13", "cuda_runtime", "cuda_nvcc", "cuda_profiler_api", "cuda_nvrtc", "nvjitlink"];
        let all = self.wheels.iter().flat_map(move |w| names.map(|n| w.join("nvidia").join(n)));
        all.filter(|folder| folder.exists())
    }

    /// The flags with which a C compiler finds the headers.
    pub fn includes(&self) -> Vec<String> {
        let folders = self.packages().map(|package| package.join("include"));
        let folders = folders.chain([self.scratch.path().join("graphics")]);
        folders.map(|folder| format!("-I{}", folder.display())).collect()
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
