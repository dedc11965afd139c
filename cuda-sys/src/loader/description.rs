//! All that differs from one library to another.
//!
//! The rest of the loader reaches a description only through a reference, so a program that calls
//! one library links nothing of the others'.

use std::ffi::{CStr, c_uint};
use std::path::{Path, PathBuf};

use super::error::Unfit;
use super::loaded::Resolver;
use super::{Library, places, search, system, version};
use crate::generated::{driver, nvjitlink, nvrtc, runtime};

pub(crate) struct Description {
    pub library: Library,
    /// What messages call it.
    pub(super) title: &'static str,
    /// The environment variable that overrides the search.
    pub(super) variable: &'static str,
    /// The files to look for, best first. An unversioned name is often the link stub.
    pub(super) names: &'static [&'static str],
    /// A file is this library if it exports any of these.
    pub(super) marks: &'static [&'static CStr],
    /// How a renamed copy in the process is told from its symbols.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    pub(super) signature: Signature,
    /// Where installers put it.
    pub(super) folders: fn() -> Vec<PathBuf>,
    pub(super) version: fn(&Resolver) -> Result<Option<u32>, Unfit>,
    /// The driver has none.
    pub(super) toolkit: Option<ToolkitPart>,
    /// Each line has a symbol, and the CUDA version that brought it. The compilers' are not dated.
    pub(super) since: &'static str,
    /// A status as text.
    pub status: fn(c_uint) -> String,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(super) enum Signature {
    /// It exports or imports all of these.
    Symbols(&'static [&'static [u8]]),
    /// Its symbols have a version that starts with this, which renaming leaves alone.
    Version(&'static [u8]),
}

/// A library that comes once for each major version of CUDA.
pub(super) struct ToolkitPart {
    /// The wheel of CUDA 13. That of CUDA 12 ends in `-cu12`.
    pub wheel: &'static str,
    /// The major version that suits the rest of the process, if one does.
    pub suitable: fn() -> Option<u32>,
    /// Opens a file that the library at this path and of this version will ask for by name.
    pub companion: fn(&Path, u32) -> Option<system::File>,
    /// What old versions export a function as, when they lack its own name.
    pub old_name: fn(&CStr) -> Option<Vec<u8>>,
}

const fn names(
    unix: &'static [&'static str],
    windows: &'static [&'static str],
) -> &'static [&'static str] {
    if cfg!(windows) { windows } else { unix }
}

static DRIVER: Description = Description {
    library: Library::Driver,
    title: "CUDA driver",
    variable: "CUDA_SYS_DRIVER",
    names: names(&["libcuda.so.1"], &["nvcuda.dll"]),
    marks: &[c"cuDriverGetVersion", c"cuInit"],
    // NVIDIA's debugger looks for the first in the driver. It is no part of the API.
    signature: Signature::Symbols(&[b"cudbgGetAPI", b"cuInit"]),
    folders: places::of_driver,
    version: |resolver| version::whole(resolver, c"cuDriverGetVersion"),
    toolkit: None,
    since: driver::since::SINCE,
    status: |code| driver::CUresult(code).to_string(),
};

static RUNTIME: Description = Description {
    library: Library::Runtime,
    title: "CUDA runtime",
    variable: "CUDA_SYS_RUNTIME",
    names: names(&["libcudart.so.13", "libcudart.so.12"], &["cudart64_13.dll", "cudart64_12.dll"]),
    marks: &[c"cudaRuntimeGetVersion"],
    signature: Signature::Version(b"libcudart.so."),
    folders: || places::of_toolkit("cuda_runtime"),
    version: |resolver| version::whole(resolver, c"cudaRuntimeGetVersion"),
    toolkit: Some(ToolkitPart {
        wheel: "nvidia-cuda-runtime",
        suitable: search::major_for_driver,
        companion: |_, _| None,
        old_name: |_| None,
    }),
    since: runtime::since::SINCE,
    status: |code| runtime::cudaError_t(code).to_string(),
};

static NVRTC: Description = Description {
    library: Library::Nvrtc,
    title: "NVRTC library",
    variable: "CUDA_SYS_NVRTC",
    names: names(
        &["libnvrtc.so.13", "libnvrtc.so.12"],
        &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"],
    ),
    marks: &[c"nvrtcVersion"],
    signature: Signature::Version(b"libnvrtc.so."),
    folders: || places::of_toolkit("cuda_nvrtc"),
    version: |resolver| Ok(version::in_parts(resolver, c"nvrtcVersion")),
    toolkit: Some(ToolkitPart {
        wheel: "nvidia-cuda-nvrtc",
        suitable: || major_beside(Library::NvJitLink),
        companion: builtins,
        old_name: |_| None,
    }),
    since: "",
    status: |code| nvrtc::nvrtcResult(code).to_string(),
};

static NVJITLINK: Description = Description {
    library: Library::NvJitLink,
    title: "nvJitLink library",
    variable: "CUDA_SYS_NVJITLINK",
    names: names(
        &["libnvJitLink.so.13", "libnvJitLink.so.12"],
        &["nvJitLink_130_0.dll", "nvJitLink_120_0.dll"],
    ),
    marks: &[c"nvJitLinkCreate", c"__nvJitLinkCreate_12_0"],
    signature: Signature::Version(b"libnvJitLink.so."),
    folders: || places::of_toolkit("nvjitlink"),
    version: |resolver| Ok(version::of_linker(resolver)),
    toolkit: Some(ToolkitPart {
        wheel: "nvidia-nvjitlink",
        suitable: || major_beside(Library::Nvrtc),
        companion: |_, _| None,
        old_name: |name| Some([b"__", name.to_bytes(), b"_12_0\0"].concat()),
    }),
    since: "",
    status: |code| nvjitlink::nvJitLinkResult(code).to_string(),
};

impl Library {
    #[inline(always)]
    pub(crate) const fn description(self) -> &'static Description {
        match self {
            Self::Driver => &DRIVER,
            Self::Runtime => &RUNTIME,
            Self::Nvrtc => &NVRTC,
            Self::NvJitLink => &NVJITLINK,
        }
    }
}

/// The linker takes the compiler's output, so the one that is loaded second follows the first.
fn major_beside(other: Library) -> Option<u32> {
    other.loaded().and_then(|other| other.major()).or_else(search::major_for_driver)
}

/// NVRTC opens its builtins by their bare name, and not every release looks beside itself. Once
/// they are in the process, that name finds them.
fn builtins(nvrtc: &Path, version: u32) -> Option<system::File> {
    let (major, minor) = (version / 1000, version % 1000 / 10);
    let name = if cfg!(windows) {
        format!("nvrtc-builtins64_{major}{minor}.dll")
    } else {
        format!("libnvrtc-builtins.so.{major}.{minor}")
    };
    let open = |folder: &Path| system::File::at(&folder.join(&name)).ok();
    nvrtc.parent().and_then(open).or_else(|| (NVRTC.folders)().iter().find_map(|it| open(it)))
}
