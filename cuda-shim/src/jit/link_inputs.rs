//! Refuses the inputs that nvJitLink 12.9 and 13 mishandle.
//!
//! They leave out code that is already linked, and keep the first of two definitions, and report
//! success for both. After a cubin for another GPU they keep a lock, so that every other thread's
//! link hangs.

use std::collections::HashMap;
use std::ffi::CString;

use cuda_sys::nvjitlink::*;

use super::Target;
use super::compiled::LTO_MAGIC;
use super::nvjitlink::CALL;
use crate::Result;
use crate::error::{c_string, host_room, refuse};
use crate::image::{self, Code, Format, Image, Loadable, Role};

/// An input as nvJitLink takes it.
pub(super) struct Input<'a> {
    pub name: CString,
    pub kind: nvJitLinkInputType,
    pub needs_lto: bool,
    given: &'a [u8],
    image: Option<Image<'a>>,
}

fn has_only_lto(image: &Image) -> bool {
    image.entries().iter().all(|entry| entry.code() == Code::LtoIr)
}

impl<'a> Input<'a> {
    #[track_caller]
    pub fn check(name: &str, given: &'a [u8], target: Target) -> Result<Self> {
        let (kind, needs_lto, image) = match Image::parse(given) {
            _ if given.starts_with(&LTO_MAGIC) => (NVJITLINK_INPUT_LTOIR, true, None),
            Ok(image) => (kind_of(name, &image, target)?, has_only_lto(&image), Some(image)),
            Err(_) => {
                let mut found = match image::embedded(given) {
                    Ok(found) => found,
                    Err(error) => refuse!(BadImage, CALL, "{name}: {error}"),
                };
                found.retain(|it| it.role == Role::Relocatable);
                if found.is_empty() {
                    refuse!(
                        BadImage,
                        CALL,
                        "{name} has no relocatable device code; build it with nvcc -dc"
                    );
                }
                let is_library = given.starts_with(&object::archive::MAGIC);
                let kind =
                    if is_library { NVJITLINK_INPUT_LIBRARY } else { NVJITLINK_INPUT_OBJECT };
                (kind, found.iter().any(|it| has_only_lto(&it.image)), None)
            }
        };
        Ok(Self { name: c_string(CALL, "an input's name", name)?, kind, needs_lto, given, image })
    }

    /// An aligned copy and its size in bytes. nvJitLink 12.0 writes to a cubin that it is given.
    #[track_caller]
    pub fn copy(&self) -> Result<(Vec<u64>, usize)> {
        let loadable = self.image.as_ref().map(Image::loadable);
        let (bytes, mut words) =
            (loadable.as_ref().map_or(self.given, Loadable::as_bytes), Vec::new());
        host_room(CALL, words.try_reserve_exact(bytes.len().div_ceil(8)))?;
        words.resize(bytes.len().div_ceil(8), 0);
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Ok((words, bytes.len()))
    }
}

#[track_caller]
fn kind_of(name: &str, image: &Image, target: Target) -> Result<nvJitLinkInputType> {
    if image.is_linked() {
        refuse!(
            BadImage,
            CALL,
            "{name} is ready to load, and can't be linked again; compile it to relocatable output, or \
             with nvcc -rdc=true"
        );
    }
    Ok(match image.format() {
        Format::Ptx => NVJITLINK_INPUT_PTX,
        Format::Fatbin => NVJITLINK_INPUT_FATBIN,
        Format::TileIr => refuse!(BadImage, CALL, "{name} is Tile IR, which can't be linked"),
        Format::Cubin => match image.entries()[0].target() {
            Some(own) if !own.links_into(target) => refuse!(
                ImageMismatch,
                CALL,
                "{name} is machine code for {own}, which can't be linked for {target}; compile it for \
                 {target}, or link for {own}"
            ),
            _ => NVJITLINK_INPUT_CUBIN,
        },
    })
}

/// It sees into PTX and cubins. The linker itself reports what LTO IR defines twice.
#[track_caller]
pub(super) fn require_single_definitions(inputs: &[Input]) -> Result<()> {
    let mut defined_in = HashMap::new();
    for (index, input) in inputs.iter().enumerate() {
        for symbol in input.image.iter().flat_map(Image::definitions) {
            if let Some(first) = defined_in.insert(symbol, index).filter(|first| *first != index) {
                let (symbol, [first, second]) =
                    (symbol.escape_ascii(), [first, index].map(|at| &inputs[at].name));
                refuse!(
                    InvalidArgument,
                    CALL,
                    "{symbol} is defined in both {first:?} and {second:?}; remove one, or make it static \
                     or inline"
                );
            }
        }
    }
    Ok(())
}
