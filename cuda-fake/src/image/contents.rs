//! The kernels and variables that an image declares.

use std::ffi::CString;

use crate::error::{Error, Result, ensure};

#[derive(Clone, Default)]
pub struct Image {
    /// `None` for Tile IR, or a fatbin with no plain cubin for the device, which are not read.
    pub entries: Option<Vec<Entry>>,
    pub variables: Vec<Variable>,
    pub is_ptx: bool,
    /// The device functions that it defines, and those that it only declares.
    pub exports: Vec<String>,
    pub imports: Vec<String>,
}

/// A kernel's declaration.
#[derive(Clone, Default)]
pub struct Entry {
    pub name: CString,
    /// `None` if they are not known.
    pub parameters: Option<Vec<Parameter>>,
    pub max_threads: Option<u32>,
    /// The only block size that it takes, if it has one.
    pub block: Option<[u32; 3]>,
    /// The cluster size that it was compiled with, or all zeros.
    pub cluster: [u32; 3],
    /// Whether it can only be launched in clusters.
    pub needs_cluster: bool,
    pub max_cluster: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub size: usize,
    pub managed: bool,
    /// Its first bytes; the rest are 0.
    pub initial: Vec<u8>,
}

/// What an image has to run on.
#[derive(Clone, Copy)]
pub struct Machine {
    /// 90 for compute capability 9.0.
    pub arch: u32,
    pub driver_version: u32,
}

impl Machine {
    pub fn reads_tile_ir(self) -> bool {
        self.driver_version >= 13010
    }
}

/// Parameters start this far past an aligned address, as on an H100, and offsets count from there.
pub const PARAMETER_BASE: usize = 16;

/// Lays out parameters, given the size and alignment of each.
pub fn lay_out(parameters: impl IntoIterator<Item = (usize, usize)>) -> Vec<Parameter> {
    let mut end = PARAMETER_BASE;
    let place = |(size, align)| {
        let offset = end.next_multiple_of(align);
        end = offset + size;
        Parameter { offset: offset - PARAMETER_BASE, size }
    };
    parameters.into_iter().map(place).collect()
}

impl Entry {
    pub fn new(name: CString) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn thread_limit(&self) -> u32 {
        self.max_threads.unwrap_or(1024)
    }

    /// Refuses a launch with no clusters, if it needs them.
    pub fn require_cluster(&self, cluster: [u32; 3]) -> Result {
        let lacks = self.needs_cluster && cluster == [0; 3];
        ensure!(!lacks, CUDA_ERROR_INVALID_CLUSTER_SIZE, "the kernel needs a cluster size");
        Ok(())
    }

    pub fn known_parameters(&self) -> Result<&[Parameter]> {
        self.parameters.as_deref().ok_or_else(|| {
            let name = &self.name;
            let text = format!(
                "the arguments of kernel {name:?} are not known; load PTX or a cubin, or register their sizes"
            );
            Error { text, ..Error::unmodelled("") }
        })
    }
}
