//! The fatbins that nvcc embeds in executables, objects and libraries.

use std::collections::{HashMap, HashSet};

use object::elf::{ET_REL, Rela64, SHT_NOBITS, Sym64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, U32, U64, archive, pod};

use super::elf::{self, Elf};
use super::error::{damaged, fail, span};
use super::{Format, Image, ImageError, fatbin};

/// Starts the record through which the runtime registers a fatbin.
pub(super) const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1_u32.to_le_bytes();
const WRAPPER_SIZE: usize = 24;
/// The version of a wrapper that the device linker wrote.
const LINKED_WRAPPER: u32 = 2;

const NOUN: &str = "host file";

/// The part that an embedded image plays in its program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Loaded by itself, so it has to suit the GPU.
    Module,
    /// An input of the device linker, compiled with `-rdc=true`.
    Relocatable,
    /// The device linker's output. If it doesn't suit the GPU, the driver links the
    /// [`Relocatable`](Self::Relocatable) images again.
    Linked,
    /// What the device linker writes when it has no input. It holds no kernels and never has PTX,
    /// and the program runs whether or not it suits the GPU.
    Placeholder,
}

/// An image found in a file by [`embedded`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedded<'a> {
    /// The image.
    pub image: Image<'a>,
    /// The part that it plays.
    pub role: Role,
    /// Where it starts, in bytes from the start of the file.
    pub offset: usize,
    /// The name of the object that holds it, if the file is a static library.
    pub member: Option<&'a [u8]>,
}

/// Finds the images in an ELF executable, object, shared library or static library.
///
/// These are the fatbins that nvcc placed, and not images that a program keeps as its own data.
/// The list is empty if there are none. A file that is itself an image gives that image.
pub fn embedded(file: &[u8]) -> Result<Vec<Embedded<'_>>, ImageError> {
    let mut found = if file.starts_with(&archive::MAGIC) {
        in_archive(file)?
    } else if elf::is_host(file) {
        in_elf(file)?
    } else if file.starts_with(&archive::THIN_MAGIC) {
        fail!(Unknown, "the file is a thin archive, which only names its objects; give those");
    } else if file.starts_with(b"MZ") {
        fail!(Unknown, "the file is a Windows executable or DLL, and only ELF files can be read");
    } else if file.starts_with(&fatbin::MAGIC) {
        in_section(file, |_| Role::Module)?
    } else {
        vec![Embedded { image: Image::parse(file)?, role: Role::Module, offset: 0, member: None }]
    };
    for found in found.iter_mut().filter(|found| found.image.format == Format::Fatbin) {
        found.offset = found.image.bytes.as_ptr().addr() - file.as_ptr().addr();
    }
    Ok(found)
}

fn in_archive(file: &[u8]) -> Result<Vec<Embedded<'_>>, ImageError> {
    let noun = "static library";
    let broken = |error| damaged(noun, error);
    let mut all = Vec::new();
    // Members whose names overlapped could make the walk quadratic.
    let mut room = file.len();
    for member in ArchiveFile::parse(file).map_err(broken)?.members() {
        let member = member.map_err(broken)?;
        let name = member.name();
        room = room.checked_sub(name.len()).ok_or_else(|| damaged(noun, "its names overlap"))?;
        let object = span(file, member.file_range(), noun, name.escape_ascii())?;
        if elf::is_host(object) {
            let found = in_elf(object).map_err(|error| error.within(name.escape_ascii()))?;
            all.extend(found.into_iter().map(|found| Embedded { member: Some(name), ..found }));
        }
    }
    Ok(all)
}

fn in_elf(file: &[u8]) -> Result<Vec<Embedded<'_>>, ImageError> {
    let elf = Elf::parse(file, NOUN)?;
    let linked = linked_addresses(&elf)?;
    let has_inputs = elf.named("__nv_relfatbin").is_some() || elf.header.e_type(Le) == ET_REL;
    let mut all = Vec::new();
    let mut room = file.len();
    for section in elf.sections.iter().filter(|section| section.sh_type(Le) != SHT_NOBITS) {
        let relocatable = elf.is_named(section, "__nv_relfatbin");
        if !relocatable && !elf.is_named(section, ".nv_fatbin") {
            continue;
        }
        let data = elf.data(section)?;
        room = room.checked_sub(data.len()).ok_or_else(|| damaged(NOUN, "its sections overlap"))?;
        all.extend(in_section(data, |offset| {
            let is_linked = linked.contains(&section.sh_addr(Le).wrapping_add(offset));
            match (relocatable, is_linked) {
                (true, _) => Role::Relocatable,
                (false, false) => Role::Module,
                (false, true) if has_inputs => Role::Linked,
                (false, true) => Role::Placeholder,
            }
        })?);
    }
    Ok(all)
}

/// Reads fatbins that follow one another, with zeros between them for alignment.
fn in_section(data: &[u8], role: impl Fn(u64) -> Role) -> Result<Vec<Embedded<'_>>, ImageError> {
    let mut all = Vec::new();
    let mut offset = 0;
    while let Some(padding) = data[offset..].iter().position(|&byte| byte != 0) {
        offset += padding;
        let (rest, number) = (&data[offset..], all.len() + 1);
        if !rest.starts_with(&fatbin::MAGIC) {
            let fault = format!("byte {offset} of it should start fatbin {number}");
            return Err(damaged("device code", fault));
        }
        let image = fatbin::parse(rest).map_err(|error| match number {
            1 => error,
            _ => error.within(format_args!("fatbin {number}")),
        })?;
        let size = image.bytes.len();
        Image::check_size(size)?;
        all.push(Embedded { image, role: role(offset as u64), offset, member: None });
        offset += size;
    }
    Ok(all)
}

/// The addresses of the fatbins that the device linker wrote.
fn linked_addresses(elf: &Elf<'_>) -> Result<HashSet<u64>, ImageError> {
    let wrappers = elf.named(".nvFatBinSegment");
    let Some(wrappers) = wrappers.filter(|section| section.sh_type(Le) != SHT_NOBITS) else {
        return Ok(HashSet::new());
    };
    // From the address of each wrapper's pointer to the value that the file holds for it.
    let mut pointers = HashMap::new();
    for (index, wrapper) in elf.data(wrappers)?.chunks_exact(WRAPPER_SIZE).enumerate() {
        if let Some(rest) = wrapper.strip_prefix(&WRAPPER_MAGIC)
            && let Ok((version, rest)) = pod::from_bytes::<U32<Le>>(rest)
            && let Ok((pointer, _)) = pod::from_bytes::<U64<Le>>(rest)
            && version.get(Le) == LINKED_WRAPPER
        {
            let place = wrappers.sh_addr(Le).wrapping_add((index * WRAPPER_SIZE + 8) as u64);
            pointers.insert(place, pointer.get(Le));
        }
    }
    // In an object or position-independent code, the value is in a relocation.
    let is_object = elf.header.e_type(Le) == ET_REL;
    let relocations = elf.named(if is_object { ".rela.nvFatBinSegment" } else { ".rela.dyn" });
    if let Some(relocations) = relocations.filter(|_| !pointers.is_empty()) {
        let symbols = elf.table::<Sym64<Le>>(elf.section(relocations.sh_link(Le))?)?;
        for row in elf.table::<Rela64<Le>>(relocations)? {
            if let Some(pointer) = pointers.get_mut(&row.r_offset.get(Le)) {
                let symbol = symbols.get(row.r_sym(Le, false) as usize);
                let base = symbol.map_or(0, |symbol| symbol.st_value(Le));
                *pointer = base.wrapping_add_signed(row.r_addend.get(Le));
            }
        }
    }
    Ok(pointers.into_values().collect())
}
