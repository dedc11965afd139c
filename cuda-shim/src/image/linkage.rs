//! What a linker will make of an image. Compressed entries show nothing.

use object::LittleEndian as Le;
use object::elf::{ET_EXEC, STB_GLOBAL};
use object::read::elf::{FileHeader, Sym};

use super::elf::Elf;
use super::region::Region;
use super::{Code, Image, cubin, ptx};

impl<'a> Image<'a> {
    /// Whether it has machine code that is ready to load, and so is not relocatable.
    pub(crate) fn is_linked(&self) -> bool {
        self.payloads.iter().any(|&(code, payload)| {
            let elf = Elf::parse(Region::of_memory(payload), "cubin");
            code == Code::Machine && elf.is_ok_and(|elf| elf.header.e_type(Le) == ET_EXEC)
        })
    }

    /// The symbols that no other input may define. One may be listed twice.
    pub(crate) fn definitions(&self) -> Vec<&'a [u8]> {
        match self.payloads.first() {
            Some(&(Code::Ptx, text)) => ptx::visible_names(text),
            Some(&(Code::Machine, bytes)) => {
                cubin::defined_names(bytes, |it| it.st_bind() == STB_GLOBAL && !it.is_common(Le))
            }
            _ => Vec::new(),
        }
    }
}
