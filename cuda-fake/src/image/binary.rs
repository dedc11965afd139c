//! Whether a cubin, a fatbin or Tile IR holds code for a device.

use super::contents::{Image, Machine};
use crate::error::{Result, ensure};
use crate::pointers::In;

pub const ELF: &[u8] = b"\x7fELF";

pub struct Bytes {
    pub image: In<u8>,
    pub len: Option<usize>,
}

impl Bytes {
    /// Stops at the first difference, so it never reads past a short string's NUL.
    pub fn starts_with(&self, magic: &[u8]) -> bool {
        let same = |(at, byte): (usize, &u8)| self.number(at, 1).ok() == Some(usize::from(*byte));
        magic.iter().enumerate().all(same)
    }

    /// A little-endian number of `size` bytes.
    fn number(&self, at: usize, size: usize) -> Result<usize> {
        let inside = self.len.is_none_or(|len| at.saturating_add(size) <= len);
        ensure!(inside, CUDA_ERROR_INVALID_IMAGE, "the image is truncated before byte {at}");
        let bytes = self.image.at(at);
        Ok(bytes.slice(size)?.iter().rev().fold(0, |value, byte| value << 8 | usize::from(*byte)))
    }
}

fn cubin_runs(arch: u32, machine: Machine) -> bool {
    // A Tegra GPU shares no machine code with others. Later toolkits take 8.7 and 8.8 for desktop GPUs.
    let is_tegra = |arch| {
        matches!(arch, 53 | 62 | 72 | 101)
            || (matches!(arch, 87 | 88) && machine.driver_version <= 13000)
    };
    let carries = !is_tegra(arch) && !is_tegra(machine.arch);
    arch == machine.arch || (carries && arch / 10 == machine.arch / 10 && arch < machine.arch)
}

pub fn check_tile_ir(machine: Machine) -> Result {
    let arch = machine.arch;
    ensure!(arch >= 80, CUDA_ERROR_NO_BINARY_FOR_GPU, "Tile IR does not compile for sm_{arch}");
    Ok(())
}

pub fn read_cubin(bytes: &Bytes, machine: Machine) -> Result<Image> {
    const EM_CUDA: usize = 190;
    ensure!(bytes.number(18, 2)? == EM_CUDA, CUDA_ERROR_INVALID_IMAGE, "the ELF file is no cubin");
    // The architecture moved to the second byte of the flags in version 8 of the ABI.
    let arch = bytes.number(if bytes.number(8, 1)? < 8 { 48 } else { 49 }, 1)? as u32;
    ensure!(
        cubin_runs(arch, machine),
        CUDA_ERROR_NO_BINARY_FOR_GPU,
        "the cubin is for sm_{arch}, and the device is sm_{}",
        machine.arch
    );
    // The tables of sections and of segments end the file.
    let table = |start, count, size| {
        Result::Ok(bytes.number(start, 8)?.saturating_add(size * bytes.number(count, 2)?))
    };
    if bytes.number(40, 8)? == 0 {
        return Ok(Image::default());
    }
    let len = table(40, 60, 64_usize)?.max(table(32, 56, 56)?);
    bytes.number(len - 1, 1)?;
    super::cubin::read(bytes.image.slice(len)?)
}

/// Of its contents, only the best cubin that is not compressed is read.
pub fn read_fatbin(bytes: &Bytes, machine: Machine) -> Result<Image> {
    const PTX: usize = 1;
    const CUBIN: usize = 2;
    const TILE_IR: usize = 0x80;
    let mut at = bytes.number(6, 2)?;
    let end = at.saturating_add(bytes.number(8, 8)?);
    bytes.number(end.saturating_sub(1), 1)?;
    let (mut runs, mut too_new, mut best) = (false, None, None);
    while at < end {
        let (header, arch) = (bytes.number(at + 4, 4)?, bytes.number(at + 28, 4)? as u32);
        ensure!(header >= 32, CUDA_ERROR_INVALID_IMAGE, "the fatbin's entry at {at} is damaged");
        match bytes.number(at, 2)? {
            PTX if arch <= machine.arch => {
                let version = (bytes.number(at + 26, 2)? as u32, bytes.number(at + 24, 2)? as u32);
                match super::ptx::check_version(version, machine) {
                    Ok(()) => runs = true,
                    Err(error) => too_new = Some(error),
                }
            }
            CUBIN if cubin_runs(arch, machine) => {
                let start = at.saturating_add(header);
                let len = bytes.number(at + 8, 8)?.min(end.saturating_sub(start));
                let cubin = Bytes { image: bytes.image.at(start), len: Some(len) };
                if cubin.starts_with(ELF) && best.as_ref().is_none_or(|(other, _)| arch > *other) {
                    best = Some((arch, cubin));
                }
                runs = true;
            }
            TILE_IR => runs |= machine.reads_tile_ir() && check_tile_ir(machine).is_ok(),
            _ => {}
        }
        at = at.saturating_add(header).saturating_add(bytes.number(at + 8, 8)?);
    }
    if let (false, Some(error)) = (runs, too_new) {
        return Err(error);
    }
    let arch = machine.arch;
    ensure!(runs, CUDA_ERROR_NO_BINARY_FOR_GPU, "the fatbin holds no code for sm_{arch}");
    best.map_or(Ok(Image::default()), |(_, cubin)| read_cubin(&cubin, machine))
}
