//! Reads the kernels and variables of a cubin.

use std::ffi::CString;

use bytemuck::pod_read_unaligned as read_bytes;
use object::elf::{FileHeader64, SHT_SYMTAB, STB_GLOBAL, STT_FUNC, STT_OBJECT};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};

use super::contents::{Entry, Image, Parameter, Variable};
use crate::error::{Error, Result, error};

/// Bits of a symbol's `st_other`.
const ENTRY: u8 = 0x10;
const MANAGED: u8 = 0x04;

/// The records of a kernel's `.nv.info` section that the fake reads.
const MAX_THREADS: u8 = 0x05;
const REQUIRED_THREADS: u8 = 0x10;
const PARAMETER: u8 = 0x17;
const CLUSTER: u8 = 0x3d;
const EXPLICIT_CLUSTER: u8 = 0x3e;
const MAX_CLUSTER: u8 = 0x3f;
const LARGE_PARAMETER: u8 = 0x45;

fn damaged(why: impl std::fmt::Display) -> Error {
    error!(CUDA_ERROR_INVALID_IMAGE, "the cubin is damaged: {why}")
}

pub fn read(file: &[u8]) -> Result<Image> {
    let header = FileHeader64::<LE>::parse(file).map_err(damaged)?;
    let sections = header.sections(LE, file).map_err(damaged)?;
    let symbols = sections.symbols(LE, file, SHT_SYMTAB).map_err(damaged)?;
    if symbols.is_empty() {
        return Ok(Image::default());
    }
    let (mut image, mut entries) = (Image::default(), Vec::new());
    for symbol in symbols.iter() {
        let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol).map_err(damaged)?);
        let (other, is_global) = (symbol.st_other().0, symbol.st_bind() == STB_GLOBAL);
        if symbol.st_type() == STT_FUNC && symbol.is_undefined(LE) {
            image.imports.extend(is_global.then(|| name.into()));
        } else if symbol.st_type() == STT_FUNC && other & ENTRY != 0 {
            let info = sections.section_by_name(LE, format!(".nv.info.{name}").as_bytes());
            let records = info.map_or(Ok(&[][..]), |(_, section)| section.data(LE, file));
            entries.push(entry(&name, records.map_err(damaged)?)?);
        } else if symbol.st_type() == STT_FUNC {
            image.exports.push(name.into());
        } else if symbol.st_type() == STT_OBJECT && !symbol.is_undefined(LE) {
            let index = SectionIndex(symbol.st_shndx(LE).0.into());
            let Ok(section) = sections.section(index) else { continue };
            let space = sections.section_name(LE, section).map_err(damaged)?;
            let (start, size) = (symbol.st_value(LE) as usize, symbol.st_size(LE) as usize);
            if size > 0 && (space.starts_with(b".nv.global") || space == b".nv.constant3") {
                let bytes = section.data(LE, file).map_err(damaged)?;
                let initial = bytes.iter().skip(start).take(size).copied().collect();
                let managed = other & MANAGED != 0;
                image.variables.push(Variable { name: name.into(), size, managed, initial });
            }
        }
    }
    Ok(Image { entries: Some(entries), ..image })
}

/// Each record has a format, a kind, and either a value or the length of one.
fn entry(name: &str, mut records: &[u8]) -> Result<Entry> {
    const HAS_LENGTH: u8 = 4;
    let mut entry = Entry::new(CString::new(name).map_err(damaged)?);
    let mut parameters = Vec::new();
    while let Some((&[format, kind, low, high], rest)) = records.split_first_chunk() {
        let len = if format == HAS_LENGTH { u16::from_le_bytes([low, high]).into() } else { 0 };
        let cut = || damaged(format_args!("a record of kernel {name:?} is cut short"));
        let (value, rest) = rest.split_at_checked(len).ok_or_else(cut)?;
        let words: Vec<u32> = value.chunks_exact(4).map(read_bytes).collect();
        match (kind, &words[..]) {
            (MAX_THREADS, &[x, y, z]) => {
                entry.max_threads = Some(x.saturating_mul(y).saturating_mul(z).min(1024));
            }
            (REQUIRED_THREADS, &[x, y, z]) => entry.block = Some([x, y, z]),
            (CLUSTER, &[x, y, z]) => entry.cluster = [x, y, z],
            (EXPLICIT_CLUSTER, _) => entry.needs_cluster = true,
            (MAX_CLUSTER, &[blocks]) => entry.max_cluster = Some(blocks),
            (PARAMETER | LARGE_PARAMETER, &[_, place, size]) => {
                let size = if kind == PARAMETER { size >> 18 } else { size & 0xffff };
                let parameter = Parameter { offset: (place >> 16) as usize, size: size as usize };
                parameters.push((place & 0xffff, parameter));
            }
            _ => {}
        }
        records = rest;
    }
    parameters.sort_unstable_by_key(|(ordinal, _)| *ordinal);
    let parameters: Vec<_> = parameters.into_iter().map(|(_, parameter)| parameter).collect();
    if parameters.windows(2).any(|pair| pair[0].offset + pair[0].size > pair[1].offset) {
        return Err(damaged(format_args!("the parameters of kernel {name:?} overlap")));
    }
    Ok(Entry { parameters: Some(parameters), ..entry })
}
