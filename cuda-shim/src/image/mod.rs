//! Reads PTX, cubins, fatbins and Tile IR without a driver.
//!
//! The driver takes an image as a pointer with no length, and crashes on a truncated one.
//! [`Image::parse`] checks the bytes first, and [`Image::check`] tells whether they suit a GPU.
//!
//! ```
//! use cuda_shim::image::{Image, MismatchKind};
//!
//! let image = Image::parse(b".version 8.0\n.target sm_90\n.visible .entry idle() { ret; }")?;
//! assert_eq!(image.kernel_names(), ["idle"]);
//! assert!(image.check((9, 0), Some(13000)).is_ok());
//! assert_eq!(image.check((8, 6), None).unwrap_err().kind(), MismatchKind::NoCodeForDevice);
//! # Ok::<(), cuda_shim::image::ImageError>(())
//! ```

#![forbid(unsafe_code)]

#[doc(hidden)]
#[path = "scan.rs"]
pub mod __scan;
mod cubin;
mod elf;
mod entry;
mod error;
mod fatbin;
mod foreign;
mod host;
#[cfg(feature = "jit")]
mod linkage;
mod loadable;
mod mismatch;
mod ptx;
mod region;
mod target;
mod tile_ir;
mod unseen;

use std::collections::HashSet;
use std::fmt;

pub use entry::{Code, Entry, PtxVersion};
pub use error::{ImageError, ImageErrorKind};
pub use host::{Embedded, Role, embedded};
pub use loadable::Loadable;
pub use mismatch::{Mismatch, MismatchKind};
pub use target::{ParseTargetError, Target};

use error::fail;

/// How an image is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Text, which the driver compiles while loading.
    Ptx,
    /// An ELF file with machine code for one architecture.
    Cubin,
    /// A container from which the driver picks the entry that suits the GPU.
    Fatbin,
    /// Bytecode for tile kernels, which drivers for CUDA 13.1 and newer compile while loading.
    TileIr,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ptx => "PTX",
            Self::Cubin => "cubin",
            Self::Fatbin => "fatbin",
            Self::TileIr => "Tile IR",
        })
    }
}

/// PTX, a cubin, a fatbin or Tile IR whose offsets all lie inside its bytes.
#[derive(Clone)]
pub struct Image<'a> {
    format: Format,
    /// Without a byte-order mark, and without whatever follows a fatbin or PTX's first NUL.
    bytes: &'a [u8],
    entries: Vec<Entry>,
    /// The entries that are neither compressed nor obfuscated.
    payloads: Vec<(Code, &'a [u8])>,
}

impl<'a> Image<'a> {
    /// The size of the largest image, in bytes: 2 GiB.
    pub const MAX_SIZE: usize = 1 << 31;

    /// Recognises and checks an image, in time linear in its size. `bytes` may have any alignment.
    ///
    /// Instructions and the insides of compressed entries are left to the driver.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, ImageError> {
        Self::check_size(bytes.len() as u64)?;
        if bytes.starts_with(&fatbin::MAGIC) {
            fatbin::parse(bytes)
        } else if bytes.starts_with(&elf::MAGIC) {
            let entries = vec![cubin::parse(bytes)?];
            let payloads = vec![(Code::Machine, bytes)];
            Ok(Self { format: Format::Cubin, bytes, entries, payloads })
        } else if bytes.starts_with(&tile_ir::MAGIC) {
            let entries = vec![tile_ir::parse(bytes)?];
            Ok(Self { format: Format::TileIr, bytes, entries, payloads: Vec::new() })
        } else if ptx::is_ptx(bytes) {
            ptx::parse(bytes)
        } else {
            Err(foreign::explain(bytes))
        }
    }

    fn check_size(size: u64) -> Result<(), ImageError> {
        if size > Self::MAX_SIZE as u64 {
            fail!(
                TooLarge,
                "the image is larger than the limit of 2 GiB; split it, or build for fewer targets"
            );
        }
        Ok(())
    }

    /// How the image is stored.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The code that the image holds, in stored order. Only a fatbin can have several.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The image in the form that `cuModuleLoadDataEx` takes, copied only if it has to change.
    ///
    /// PTX loses its byte-order mark and ends in a NUL, and keeps its line numbers.
    pub fn loadable(&self) -> Loadable<'a> {
        let unterminated =
            |&(code, payload): &(Code, &[u8])| code == Code::Ptx && !payload.contains(&0);
        if self.format == Format::Ptx {
            ptx::loadable(self.bytes)
        } else if !self.bytes.as_ptr().cast::<u64>().is_aligned()
            || self.payloads.iter().any(unterminated)
        {
            Loadable::copy(self.bytes, |_| ())
        } else {
            Loadable::borrow(self.bytes)
        }
    }

    /// The names of the kernels, each once, as the driver knows them (mangled, for C++).
    ///
    /// Compressed entries and Tile IR add nothing, so the list can be short.
    pub fn kernel_names(&self) -> Vec<String> {
        let mut names = KernelNames::default();
        self.payloads.iter().for_each(|&(code, payload)| names.add(code, payload));
        names.list
    }

    /// Fails if the image cannot run on a GPU of compute capability `device`, such as `(9, 0)`.
    ///
    /// `driver_version` is as `cuDriverGetVersion` gives it, such as 13000. Whatever can't be
    /// judged passes: an unknown kind of code, or PTX on an unknown or absent driver version.
    pub fn check(&self, device: (u32, u32), driver_version: Option<u32>) -> Result<(), Mismatch> {
        Mismatch::check(&self.entries, device, driver_version)
    }
}

/// The kernels of an image's entries, each once.
#[derive(Default)]
struct KernelNames {
    list: Vec<String>,
    seen: HashSet<Vec<u8>>,
}

impl KernelNames {
    fn add(&mut self, code: Code, payload: &[u8]) {
        let names = match code {
            Code::Ptx => ptx::kernel_names(payload),
            Code::Machine => cubin::kernel_names(payload),
            _ => return,
        };
        let new = names.into_iter().filter(|name| self.seen.insert(name.to_vec()));
        self.list.extend(new.map(|name| String::from_utf8_lossy(name).into_owned()));
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("format", &self.format)
            .field("size", &self.bytes.len())
            .field("entries", &self.entries)
            .finish()
    }
}
