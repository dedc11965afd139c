//! NVRTC and nvJitLink with CUDA's headers, as pip installs them.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use crate::generate::bindings::toolkit::{COMPILERS, CUDA_12_0, CUDA_12_9, CUDA_13, Release};
use crate::tools::{self, Wheel};

/// One release's compilers, and the headers that go with them.
pub struct Compilers {
    libraries: &'static Release,
    headers: &'static Release,
    /// libcu++, and whatever else `headers` lacks. These come first.
    more_headers: &'static [Wheel],
}

/// The oldest release that is supported, the last CUDA 12, and the newest.
pub const RELEASES: [&Compilers; 3] = [&OLDEST, &LAST_12, &NEWEST];

/// The wheel of 12.0 lacks most of libcu++.
const CCCL_12: Wheel = Wheel {
    name: "nvidia-cuda-cccl-cu12",
    version: "12.9.27",
    sha256: "37869e17ce2e1ecec6eddf1927cca0f8c34e64fd848d40453df559091e2d7117",
};

const OLDEST: Compilers = Compilers {
    libraries: &COMPILERS[0],
    headers: &CUDA_12_0,
    more_headers: &[
        CCCL_12,
        Wheel {
            name: "nvidia-cuda-nvcc-cu12",
            version: "12.0.140",
            sha256: "958d54df87d0c0b7207e7fed403d6eeda0890a01cc44cfeaccf87c7f90e9b165",
        },
    ],
};

const LAST_12: Compilers =
    Compilers { libraries: &COMPILERS[1], headers: &CUDA_12_9, more_headers: &[CCCL_12] };

pub const NEWEST: Compilers = Compilers {
    libraries: &COMPILERS[2],
    headers: &CUDA_13,
    more_headers: &[Wheel {
        name: "nvidia-cuda-cccl",
        version: "13.3.5.0.6",
        sha256: "d5230098fa2df5021e1a00c0c4eee41797671a91119d31e892463e5ccf3ee326",
    }],
};

/// [`NEWEST`]'s libraries, for Windows.
const FOR_WINDOWS: [Wheel; 2] = [
    Wheel {
        name: "nvidia-cuda-nvrtc",
        version: "13.5.79",
        sha256: "2c0103d6359b7e4cc772545e61cc0e0c7eb2cc5c20065bd6439293f20eea969f",
    },
    Wheel {
        name: "nvidia-nvjitlink",
        version: "13.5.79",
        sha256: "999db16f69b485ca0ce1c81fbdd28a308137662d8f6585790ab75b49510c83b8",
    },
];

/// As [`Compilers::environment`] for the newest release, to a program under Wine. The headers are
/// Linux's.
pub fn environment_under_wine(cache: &Path) -> Result<[(&'static str, OsString); 2]> {
    let mut folders = vec![tools::wheels_for(&["win_amd64"], &FOR_WINDOWS)?];
    for wheel in NEWEST.more_headers.chunks(1).chain(NEWEST.headers.wheels.chunks(1)) {
        folders.push(tools::wheels(wheel)?);
    }
    let in_wine = |path: &Path| format!("Z:{}", path.display()).replace('/', "\\");
    let folders: Vec<_> = folders.iter().map(|folder| in_wine(folder)).collect();
    Ok([("PYTHONPATH", folders.join(";").into()), ("CUSHIM_CACHE_DIR", in_wine(cache).into())])
}

impl Compilers {
    pub fn name(&self) -> &'static str {
        self.libraries.name
    }

    /// Fetches the wheels, and gives the variables under which a program finds them by itself and
    /// keeps its kernels in `cache`.
    pub fn environment(&self, cache: &Path) -> Result<[(&'static str, OsString); 2]> {
        let wheels = [self.libraries.wheels, self.more_headers, self.headers.wheels];
        let folders = wheels.iter().flat_map(|list| list.chunks(1)).map(tools::wheels);
        let path = env::join_paths(folders.collect::<Result<Vec<_>>>()?)?;
        Ok([("PYTHONPATH", path), ("CUSHIM_CACHE_DIR", cache.into())])
    }
}
