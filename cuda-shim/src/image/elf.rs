//! The section table of a 64-bit ELF file, as cubins and host files both use it.

use object::elf::{EM_CUDA, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as Le, Pod, pod};

use super::ImageError;
use super::error::{damaged, fail, span};

pub(super) const MAGIC: [u8; 4] = object::elf::ELFMAG;

pub(super) type Section = SectionHeader64<Le>;

/// Whether this is an ELF file for a CPU, of any word size.
pub(super) fn is_host(bytes: &[u8]) -> bool {
    let machine = bytes.get(18..20);
    bytes.starts_with(&MAGIC) && machine.is_some_and(|machine| machine != EM_CUDA.0.to_le_bytes())
}

pub(super) struct Elf<'a> {
    bytes: &'a [u8],
    /// What messages call the file.
    noun: &'static str,
    pub(super) header: &'a FileHeader64<Le>,
    pub(super) sections: &'a [Section],
    pub(super) section_names: &'a [u8],
}

impl<'a> Elf<'a> {
    pub(super) fn parse(bytes: &'a [u8], noun: &'static str) -> Result<Self, ImageError> {
        if matches!(bytes, [_, _, _, _, 1, ..] | [_, _, _, _, _, 2, ..]) {
            fail!(Unknown, "the {noun} is 32-bit or big-endian, which CUDA 12 and newer are not");
        }
        span(bytes, (0, size_of::<FileHeader64<Le>>() as u64), noun, "its header")?;
        let broken = |error| damaged(noun, error);
        let header = FileHeader64::<Le>::parse(bytes).map_err(broken)?;
        header.endian().map_err(broken)?;

        let table = |count: u32| {
            let size = u64::from(count) * size_of::<Section>() as u64;
            span(bytes, (header.e_shoff(Le), size), noun, "its section table")
        };
        // A count too large for the file's header is kept in the first section's.
        table(header.e_shnum(Le).max(1).into())?;
        table(header.shnum(Le, bytes).map_err(broken)?)?;
        let sections = header.section_headers(Le, bytes).map_err(broken)?;
        if sections.is_empty() {
            fail!(Malformed, "the {noun} has no section table; use a copy that still has one");
        }

        let mut elf = Self { bytes, noun, header, sections, section_names: &[] };
        elf.section_names = elf.strings(header.shstrndx(Le, bytes).map_err(broken)?)?;
        Ok(elf)
    }

    pub(super) fn section(&self, index: u32) -> Result<&'a Section, ImageError> {
        self.sections.get(index as usize).ok_or_else(|| {
            let count = self.sections.len();
            damaged(self.noun, format_args!("it refers to section {index}, and has {count}"))
        })
    }

    /// Compares in place: measuring each name first would be quadratic if they shared a long tail.
    pub(super) fn is_named(&self, section: &Section, name: &str) -> bool {
        let rest = self.section_names.get(section.sh_name(Le) as usize..).unwrap_or_default();
        rest.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0))
    }

    pub(super) fn named(&self, name: &str) -> Option<&'a Section> {
        self.sections.iter().find(|section| self.is_named(section, name))
    }

    pub(super) fn data(&self, section: &Section) -> Result<&'a [u8], ImageError> {
        span(self.bytes, (section.sh_offset(Le), section.sh_size(Le)), self.noun, "a section")
    }

    pub(super) fn table<T: Pod>(&self, section: &Section) -> Result<&'a [T], ImageError> {
        pod::slice_from_all_bytes(self.data(section)?)
            .map_err(|()| damaged(self.noun, "a table ends in the middle of a row"))
    }

    /// A string table in which every offset leads to a NUL.
    pub(super) fn strings(&self, index: u32) -> Result<&'a [u8], ImageError> {
        let strings = self.data(self.section(index)?)?;
        if strings.last() != Some(&0) {
            return Err(damaged(self.noun, format_args!("string table {index} has no final NUL")));
        }
        Ok(strings)
    }
}
