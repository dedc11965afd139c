//! Fatbins: a header, then entries that each have a header and a payload.
//!
//! NVIDIA does not publish the layout. `cargo xtask check images` holds it against cuobjdump.

use std::slice::ChunksExact;

use super::error::{damaged, span};
use super::target::{Scope, Stage};
use super::{Code, Entry, Format, Image, ImageError, PtxVersion, Target, cubin};

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

const NOUN: &str = "fatbin";
const UNKNOWN: Entry =
    Entry { code: Code::Other, target: None, ptx_version: None, compressed: false };

/// The offset and width of a little-endian number in a header.
#[derive(Clone, Copy)]
struct Field(usize, usize);

impl Field {
    fn of(self, header: &[u8]) -> u64 {
        let bytes = &header[self.0..self.0 + self.1];
        bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }
}

const FILE_HEADER: u64 = 16;
const FILE_VERSION: Field = Field(4, 2);
const FILE_HEADER_SIZE: Field = Field(6, 2);
const FILE_BODY_SIZE: Field = Field(8, 8);

const ENTRY_HEADER: u64 = 64;
const KIND: Field = Field(0, 2);
const HEADER_SIZE: Field = Field(4, 4);
const PAYLOAD_SIZE: Field = Field(8, 8);
const COMPRESSED_SIZE: Field = Field(16, 4);
/// Leads to the offset and size of the compiler's options, if it is not zero.
const OPTIONS: Field = Field(20, 4);
const MINOR_VERSION: Field = Field(24, 2);
const MAJOR_VERSION: Field = Field(26, 2);
const ARCHITECTURE: Field = Field(28, 4);
const NAME_OFFSET: Field = Field(32, 4);
const NAME_SIZE: Field = Field(36, 4);
const FLAGS: Field = Field(40, 8);
/// Not zero if the payload is obfuscated.
const KEY: Field = Field(48, 8);
const UNCOMPRESSED_SIZE: Field = Field(56, 8);

const KIND_GROUP: u64 = 0x100;
const GROUP_HEADER: usize = 72;
const MEMBER_COUNT: Field = Field(64, 4);
/// Where a member starts in its group's uncompressed payload.
const MEMBER_OFFSET: Field = HEADER_SIZE;

const FLAG_64_BIT: u64 = 0x1;
/// One bit for each method, such as LZ4 from nvcc 12 and Zstandard from nvcc 13.
const FLAGS_COMPRESSED: u64 = 0xf000;
const FLAG_ARCHITECTURE: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

/// Reads the fatbin at the start of `bytes`.
pub(super) fn parse(bytes: &[u8]) -> Result<Image<'_>, ImageError> {
    let header = span(bytes, (0, FILE_HEADER), NOUN, "its header")?;
    let start = FILE_HEADER_SIZE.of(header);
    if start < FILE_HEADER {
        return Err(damaged(NOUN, format_args!("its header claims to be {start} bytes long")));
    }
    let mut rest = span(bytes, (start, FILE_BODY_SIZE.of(header)), NOUN, "its last entry")?;
    let bytes = &bytes[..start as usize + rest.len()];
    let mut image = Image { format: Format::Fatbin, bytes, entries: vec![], payloads: vec![] };
    if FILE_VERSION.of(header) != 1 {
        image.entries.push(UNKNOWN);
        return Ok(image);
    }
    while !rest.is_empty() {
        let number = image.entries.len() + 1;
        let broken = |fault| damaged(NOUN, format_args!("entry {number} {fault}"));
        let (header, payload) = split(rest).map_err(broken)?;
        rest = &rest[header.len() + payload.len()..];

        let compressed = FLAGS.of(header) & FLAGS_COMPRESSED != 0;
        if let Some(members) = group_members(header).filter(|_| compressed) {
            for member in members {
                let end = MEMBER_OFFSET.of(member).saturating_add(PAYLOAD_SIZE.of(member));
                if end > UNCOMPRESSED_SIZE.of(header) {
                    return Err(broken("has a member outside itself"));
                }
                image.entries.push(entry(member, compressed));
            }
            continue;
        }

        let entry = entry(header, compressed);
        image.entries.push(entry);
        let in_the_clear = !compressed && KEY.of(header) == 0;
        match entry.code {
            Code::Machine if in_the_clear && FLAGS.of(header) & FLAG_64_BIT != 0 => {
                cubin::parse(payload)
                    .map_err(|error| error.within(format_args!("entry {number} of the fatbin")))?;
                image.payloads.push((entry.code, payload));
            }
            Code::Ptx if in_the_clear => image.payloads.push((entry.code, payload)),
            _ => {}
        }
    }
    Ok(image)
}

/// The headers of the entries that `fatbinary --concat` compressed together, if this is a group.
fn group_members(header: &[u8]) -> Option<ChunksExact<'_, u8>> {
    let members = header.get(GROUP_HEADER..).filter(|_| KIND.of(header) == KIND_GROUP)?;
    let size = MEMBER_COUNT.of(header) * ENTRY_HEADER;
    (size == members.len() as u64).then(|| members.chunks_exact(ENTRY_HEADER as usize))
}

/// The header and payload of the first entry in `rest`, once all its offsets lie inside them.
fn split(rest: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    let inside = |bytes: &[u8], offset: u64, size: u64| {
        offset.checked_add(size).is_some_and(|end| end <= bytes.len() as u64)
    };
    if !inside(rest, 0, ENTRY_HEADER) || HEADER_SIZE.of(rest) < ENTRY_HEADER {
        return Err("has too short a header");
    }
    let (header_size, payload_size) = (HEADER_SIZE.of(rest), PAYLOAD_SIZE.of(rest));
    if !inside(rest, header_size, payload_size) {
        return Err("goes on past the end of the fatbin");
    }
    let whole = &rest[..(header_size + payload_size) as usize];
    let (header, payload) = whole.split_at(header_size as usize);
    if code(header) == Code::Other && KIND.of(header) != KIND_GROUP {
        return Ok((header, payload));
    }
    if COMPRESSED_SIZE.of(header) > payload_size {
        return Err("has more compressed data than room for it");
    }
    if !inside(whole, NAME_OFFSET.of(header), NAME_SIZE.of(header)) {
        return Err("has a name outside itself");
    }
    // A group keeps its table of members where others keep their options.
    let options = if KIND.of(header) == KIND_GROUP { 0 } else { OPTIONS.of(header) };
    let number_at = |offset: u64| Field(offset as usize, 4).of(whole);
    if options != 0
        && !(inside(whole, options, 8) && inside(whole, number_at(options), number_at(options + 4)))
    {
        return Err("has options outside itself");
    }
    Ok((header, payload))
}

fn code(header: &[u8]) -> Code {
    match KIND.of(header) {
        1 => Code::Ptx,
        2 => Code::Machine,
        8 => Code::LtoIr,
        _ => Code::Other,
    }
}

fn entry(header: &[u8], compressed: bool) -> Entry {
    let (code, flags) = (code(header), FLAGS.of(header));
    let stage = match code {
        Code::Ptx => Some(Stage::Virtual),
        Code::Machine => Some(Stage::Real),
        Code::LtoIr => Some(Stage::Lto),
        Code::Other => None,
    };
    let scope = if flags & FLAG_ARCHITECTURE != 0 {
        Scope::Architecture
    } else if flags & FLAG_FAMILY != 0 {
        Scope::Family
    } else {
        Scope::Portable
    };
    let number = ARCHITECTURE.of(header) as u32;
    let stage = stage.filter(|_| (10..1000).contains(&number));
    let version = PtxVersion {
        major: MAJOR_VERSION.of(header) as u32,
        minor: MINOR_VERSION.of(header) as u32,
    };
    Entry {
        code,
        target: stage.map(|stage| Target { stage, number, scope }),
        ptx_version: (code == Code::Ptx).then_some(version),
        compressed,
    }
}
