//! Checking a copy.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Error, Result, ensure, invalid};
use crate::findings::MisuseKind;
use crate::state::block::Kind;
use crate::state::work::{End, Rows, Transfer};

/// What the caller says is at one end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    Host,
    Device,
    Any,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub to: (Rows, Claim),
    pub from: (Rows, Claim),
    pub width: usize,
    pub height: usize,
}

impl Request {
    pub fn line(to: (u64, Claim), from: (u64, Claim), width: usize) -> Self {
        let end = |(address, claim)| (Rows { address, pitch: width }, claim);
        Self { to: end(to), from: end(from), width, height: 1 }
    }

    pub fn rows(copy: &CUDA_MEMCPY2D) -> Result<Self> {
        let (width, height) = (copy.WidthInBytes, copy.Height);
        let end = |kind, host: u64, device: u64, x: usize, y: usize, pitch: usize| {
            let (start, claim) = match kind {
                CU_MEMORYTYPE_HOST => (host, Claim::Host),
                CU_MEMORYTYPE_DEVICE => (device, Claim::Device),
                CU_MEMORYTYPE_UNIFIED => (device, Claim::Any),
                CU_MEMORYTYPE_ARRAY => return Err(Error::unmodelled("a copy with an array")),
                _ => return Err(invalid!("{kind:?} is not a memory type")),
            };
            let fits = height <= 1 || x.saturating_add(width) <= pitch;
            ensure!(fits, "the pitch {pitch} is less than the row's {width} bytes from {x}");
            let address = start.saturating_add(y.saturating_mul(pitch).saturating_add(x) as u64);
            Ok((Rows { address, pitch }, claim))
        };
        let c = copy;
        let to =
            end(c.dstMemoryType, c.dstHost as u64, c.dstDevice, c.dstXInBytes, c.dstY, c.dstPitch)?;
        let from =
            end(c.srcMemoryType, c.srcHost as u64, c.srcDevice, c.srcXInBytes, c.srcY, c.srcPitch)?;
        Ok(Self { to, from, width, height })
    }

    /// A graph's copy node.
    pub fn volume(copy: &CUDA_MEMCPY3D) -> Result<Self> {
        ensure!(copy.WidthInBytes.min(copy.Height).min(copy.Depth) > 0, "the copy is empty");
        if copy.Depth > 1 || copy.srcZ > 0 || copy.dstZ > 0 {
            return Err(Error::unmodelled("a copy in three dimensions"));
        }
        macro_rules! same {
            ($($field:ident)*) => { CUDA_MEMCPY2D { $($field: copy.$field),* } };
        }
        Self::rows(&same!(
            srcXInBytes srcY srcMemoryType srcHost srcDevice srcArray srcPitch
            dstXInBytes dstY dstMemoryType dstHost dstDevice dstArray dstPitch WidthInBytes Height
        ))
    }
}

impl Driver {
    pub fn plan_copy(&self, Request { to, from, width, height }: Request) -> Result<Transfer> {
        let end = |(rows, claim): (Rows, Claim)| {
            let address = rows.address;
            if claim != Claim::Device && self.memory.find(address).is_none() {
                ensure!(address >= 4096, "the address {address:#x} is not valid");
                let past = self.memory.is_past_an_end(address);
                ensure!(!past, "{address:#x} is past the end of an allocation");
                let reserved = self.arenas.iter().any(|arena| arena.holds(address, 1));
                ensure!(!reserved, "{address:#x} is a device address, but nothing is mapped there");
                return match self.memory.freed(address, MisuseKind::UseAfterFree) {
                    Some(error) => Err(error),
                    None => Ok(End { rows, pageable: true, on_host: true }),
                };
            }
            let block = self.memory.holding(address, rows.span(width, height))?;
            let (noun, kind) = (block.kind.noun(), block.kind);
            let as_claimed = claim != Claim::Host || kind.host_can_touch();
            ensure!(as_claimed, "{address:#x} was given as host memory, but is {noun}");
            let mut pieces = self.memory.pieces(address, rows.span(width, height));
            let closed = kind == Kind::Mapped && pieces.any(|piece| piece.grants.is_empty());
            ensure!(!closed, "{address:#x} is mapped, but cuMemSetAccess has not opened it");
            Ok(End { rows, pageable: false, on_host: kind.is_host() })
        };
        let (to, from) = (end(to)?, end(from)?);
        let read_only = self.memory.find(to.rows.address).is_some_and(|block| block.is_read_only());
        ensure!(!read_only, "{:#x} was registered as read-only", to.rows.address);
        Ok(Transfer { to, from, width, height, staged: Vec::new() })
    }
}
