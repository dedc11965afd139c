//! Cubins: ELF files with machine code for one architecture.

use std::ffi::CStr;

use object::LittleEndian as Le;
use object::elf::{
    ProgramHeader64, Rel64, Rela64, SHT_NOBITS, SHT_NULL, SHT_REL, SHT_RELA, SHT_SYMTAB, STT_FUNC,
    Sym64,
};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};

use super::elf::{self, Elf, Section};
use super::error::{damaged, span};
use super::region::Region;
use super::target::{Scope, Stage};
use super::{Code, Entry, ImageError, Target, foreign};

const NOUN: &str = "cubin";

/// Section types for global, local, shared and reserved shared memory. They have a size, and like
/// `.bss` no bytes in the file.
const UNINITIALISED: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
/// The bit of `st_other` that tells a kernel from a device function.
const KERNEL: u8 = 0x10;
/// Section indices from here on have special meanings.
const RESERVED_SECTIONS: u16 = 0xff00;

pub(super) fn parse(bytes: &[u8]) -> Result<Entry, ImageError> {
    if elf::is_host(bytes) {
        return Err(foreign::host_binary());
    }
    let elf = Elf::parse(Region::of_memory(bytes), NOUN)?;
    check_segments(&elf, bytes)?;
    check_sections(&elf, bytes.len())?;
    Ok(Entry::new(Code::Machine, target(&elf)?))
}

/// ABI 7 is written by nvcc 12 up to sm_90, and ABI 8 for later GPUs and by nvcc 13. Neither
/// records an `f` suffix, which changes nothing about where machine code runs.
fn target(elf: &Elf<'_>) -> Result<Option<Target>, ImageError> {
    let flags = elf.header.e_flags(Le).0;
    let (number, specific) = match elf.header.e_ident().abi_version {
        // Before sm_90 the bit meant something else, and some of cuBLAS's cubins have it.
        7 => (flags & 0xff, flags & 0x800 != 0 && flags & 0xff >= 90),
        8 => (flags >> 8 & 0xff, specific_by_attribute(elf)?.unwrap_or(flags & 0x8 != 0)),
        _ => return Ok(None),
    };
    let scope = if specific { Scope::Architecture } else { Scope::Portable };
    Ok((number >= 10).then_some(Target { stage: Stage::Real, number, scope }))
}

/// nvcc 13 moved the `a` suffix from the header's flags to a list of attributes.
fn specific_by_attribute(elf: &Elf<'_>) -> Result<Option<bool>, ImageError> {
    const BYTE_VALUE: u8 = 2;
    const SIZED_VALUE: u8 = 4;
    const ARCHITECTURE_SPECIFIC: u8 = 9;

    let Some(section) = elf.named(".nv.compat") else { return Ok(None) };
    let attributes = elf.data(section)?.read()?;
    let mut rest = &*attributes;
    while let Some((&[format, attribute, low, high], after)) = rest.split_first_chunk() {
        if (format, attribute) == (BYTE_VALUE, ARCHITECTURE_SPECIFIC) {
            return Ok(Some(low != 0));
        }
        let size = if format == SIZED_VALUE { u16::from_le_bytes([low, high]) } else { 0 };
        rest = after.get(size.into()..).unwrap_or_default();
    }
    Ok(None)
}

fn check_segments(elf: &Elf<'_>, bytes: &[u8]) -> Result<(), ImageError> {
    let broken = |error| damaged(NOUN, error);
    let count = elf.header.phnum(Le, bytes).map_err(broken)?;
    let size = u64::from(count) * size_of::<ProgramHeader64<Le>>() as u64;
    span(bytes, (elf.header.e_phoff(Le), size), NOUN, "its segment table")?;
    for segment in elf.header.program_headers(Le, bytes).map_err(broken)? {
        span(bytes, segment.file_range(Le), NOUN, "a segment")?;
    }
    Ok(())
}

fn check_sections(elf: &Elf<'_>, size: usize) -> Result<(), ImageError> {
    // Sound tables are together no larger than the file. Overlapping ones could take quadratic time.
    let mut unwalked = size;
    // ptxas 12.0 links sections to the wrong symbol table, so the one in the file is used for all.
    let symbols =
        symbol_table(elf).map_or(0, |table| table.sh_size(Le) as usize / size_of::<Sym64<Le>>());
    for (index, section) in elf.sections().iter().enumerate() {
        let fault = |fault| Err(damaged(NOUN, format_args!("section {index} {fault}")));
        if section.sh_name(Le) as usize >= elf.section_names.len() {
            return fault("has a name outside the string table");
        }
        let kind = section.sh_type(Le);
        if kind == SHT_NULL || kind == SHT_NOBITS || UNINITIALISED.contains(&kind.0) {
            continue;
        }
        let data = elf.data(section)?;
        if ![SHT_SYMTAB, SHT_REL, SHT_RELA].contains(&kind) {
            continue;
        }
        let Some(left) = unwalked.checked_sub(data.len as usize) else {
            return fault("overlaps another");
        };
        unwalked = left;
        if kind == SHT_SYMTAB && !symbols_fit(elf, section)? {
            return fault("has a symbol whose name or section does not exist");
        }
        if kind != SHT_SYMTAB && !relocations_fit(elf, section, symbols)? {
            return fault("has a relocation whose symbol or place does not exist");
        }
    }
    Ok(())
}

fn symbol_table<'a>(elf: &'a Elf<'_>) -> Option<&'a Section> {
    elf.sections().iter().find(|section| section.sh_type(Le) == SHT_SYMTAB)
}

fn symbols_fit(elf: &Elf<'_>, section: &Section) -> Result<bool, ImageError> {
    let names = elf.strings(section.sh_link(Le))?;
    Ok(elf.rows::<Sym64<Le>>(&elf.data(section)?.read()?)?.iter().all(|symbol| {
        let home = symbol.st_shndx(Le).0;
        (symbol.st_name(Le) as usize) < names.len()
            && (usize::from(home) < elf.sections().len() || home >= RESERVED_SECTIONS)
    }))
}

fn relocations_fit(elf: &Elf<'_>, section: &Section, symbols: usize) -> Result<bool, ImageError> {
    let size = elf.section(section.sh_info(Le))?.sh_size(Le);
    let fits = |offset: u64, symbol: u32| offset <= size && (symbol as usize) < symbols;
    let table = elf.data(section)?.read()?;
    Ok(if section.sh_type(Le) == SHT_REL {
        let rows = elf.rows::<Rel64<Le>>(&table)?;
        rows.iter().all(|row| fits(row.r_offset.get(Le), row.r_sym(Le)))
    } else {
        let rows = elf.rows::<Rela64<Le>>(&table)?;
        rows.iter().all(|row| fits(row.r_offset.get(Le), row.r_sym(Le, false)))
    })
}

/// The kernels of a cubin that [`parse`] has accepted.
pub(super) fn kernel_names(bytes: &[u8]) -> Vec<&[u8]> {
    defined_names(bytes, |symbol| symbol.st_type() == STT_FUNC && symbol.st_other().0 & KERNEL != 0)
}

/// The names of the `wanted` symbols that such a cubin defines.
pub(super) fn defined_names(bytes: &[u8], wanted: fn(&Sym64<Le>) -> bool) -> Vec<&[u8]> {
    let tables = || {
        let elf = Elf::parse(Region::of_memory(bytes), NOUN).ok()?;
        let data = |section| {
            let data = elf.data(section).ok()?;
            Some(&bytes[data.start as usize..][..data.len as usize])
        };
        let section = symbol_table(&elf)?;
        let names = data(elf.section(section.sh_link(Le)).ok()?)?;
        Some((elf.rows::<Sym64<Le>>(data(section)?).ok()?, names))
    };
    let (symbols, names) = tables().unwrap_or_default();
    // Sound names are together shorter than the file. Overlapping ones could take quadratic time.
    let mut room = bytes.len();
    let name = |symbol: &Sym64<Le>| {
        let name = CStr::from_bytes_until_nul(names.get(symbol.st_name(Le) as usize..)?).ok()?;
        room = room.checked_sub(name.count_bytes())?;
        Some(name.to_bytes())
    };
    symbols.iter().filter(|it| wanted(it) && it.st_shndx(Le).0 != 0).map_while(name).collect()
}
