//! What the fake learns from a kernel image. It runs none of it.

mod binary;
mod contents;
mod cubin;
mod link;
mod ptx;

use std::ffi::c_char;

pub use self::contents::{Entry, Image, Machine, PARAMETER_BASE, Parameter, Variable, lay_out};
pub use self::link::link;
use crate::error::{Result, ensure, error};
use crate::pointers::In;
use crate::system::files;

/// Where an image is.
pub enum Source {
    /// Like the driver, the fake is told no length.
    Memory(In<u8>),
    /// The image and a NUL.
    Copy(Vec<u8>),
}

impl Source {
    pub fn copy(mut bytes: Vec<u8>) -> Self {
        bytes.push(0);
        Self::Copy(bytes)
    }

    pub fn file(path: In<c_char>) -> Result<Self> {
        let path = files::path(path.text()?);
        let missing = |why| error!(CUDA_ERROR_FILE_NOT_FOUND, "{}: {why}", path.display());
        std::fs::read(&path).map(Self::copy).map_err(missing)
    }

    /// Reads an image that is not going to be linked.
    pub fn read_whole(&self, machine: Machine) -> Result<Image> {
        let image = self.read(machine)?;
        match link::undefined(std::slice::from_ref(&image)).filter(|_| image.is_ptx) {
            Some(name) => {
                Err(error!(CUDA_ERROR_INVALID_PTX, "fatal   : Unresolved extern function '{name}'"))
            }
            None => Ok(image),
        }
    }

    pub fn read(&self, machine: Machine) -> Result<Image> {
        let (image, len) = match self {
            Self::Memory(image) => (image.cast(), None),
            // SAFETY: the bytes outlive the call, end with a NUL, and are otherwise read only to `len`.
            Self::Copy(bytes) => (unsafe { In::nested(bytes.as_ptr()) }, Some(bytes.len() - 1)),
        };
        ensure!(!image.is_null(), "the image is null");
        let bytes = binary::Bytes { image, len };
        if bytes.starts_with(binary::ELF) {
            binary::read_cubin(&bytes, machine)
        } else if bytes.starts_with(&0xba55_ed50_u32.to_le_bytes()) {
            binary::read_fatbin(&bytes, machine)
        } else if bytes.starts_with(b"\x7fTileIR\0") && machine.reads_tile_ir() {
            binary::check_tile_ir(machine).map(|()| Image::default())
        } else {
            ptx::read(&bytes.image.cast().text()?.to_string_lossy(), machine)
        }
    }
}
