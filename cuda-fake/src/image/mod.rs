//! What the fake learns from a kernel image. It runs none of it.

mod binary;
mod contents;
mod ptx;

pub use self::contents::{Entry, Image, Machine, PARAMETER_BASE, Parameter, Variable, lay_out};
use crate::error::{Result, ensure};
use crate::pointers::In;

/// Reads an image. Like the driver, it is told no length, unless the image came from a file.
pub fn read(image: In<u8>, len: Option<usize>, machine: Machine) -> Result<Image> {
    ensure!(!image.is_null(), "the image is null");
    let bytes = binary::Bytes { image, len };
    if bytes.starts_with(b"\x7fELF") {
        binary::check_cubin(&bytes, machine)?;
    } else if bytes.starts_with(&0xba55_ed50_u32.to_le_bytes()) {
        binary::check_fatbin(&bytes, machine)?;
    } else if bytes.starts_with(b"\x7fTileIR\0") && machine.reads_tile_ir() {
        binary::check_tile_ir(machine)?;
    } else {
        return ptx::read(&bytes.image.cast().text()?.to_string_lossy(), machine);
    }
    Ok(Image { entries: None, variables: Vec::new() })
}
