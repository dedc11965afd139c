//! Checking a copy.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Result, ensure, invalid};
use crate::findings::MisuseKind;
use crate::state::array::Texels;
use crate::state::block::{Access, Kind};
use crate::state::work::{Claim, End, Rows, Transfer};

/// One end of a copy, as the caller gives it.
#[derive(Clone, Copy)]
pub struct Place {
    pub rows: Rows,
    slice_pitch: usize,
    claim: Claim,
}

impl Place {
    /// At `origin` in slices of `height` rows, which begin at `start`.
    fn at(start: u64, [x, y, z]: [usize; 3], pitch: usize, height: usize, claim: Claim) -> Self {
        let offset =
            z.saturating_mul(height).saturating_add(y).saturating_mul(pitch).saturating_add(x);
        let rows = Rows { address: start.saturating_add(offset as u64), pitch };
        Self { rows, slice_pitch: pitch.saturating_mul(height), claim }
    }
}

#[derive(Clone, Copy)]
pub struct Request {
    pub to: Place,
    pub from: Place,
    /// The bytes of a row, the rows of a slice, and the slices.
    pub size: [usize; 3],
}

impl Request {
    pub fn line(to: (u64, Claim), from: (u64, Claim), width: usize) -> Self {
        let end = |(address, claim)| Place {
            rows: Rows { address, pitch: width },
            slice_pitch: 0,
            claim,
        };
        Self { to: end(to), from: end(from), size: [width, 1, 1] }
    }
}

/// The fields that a `CUDA_MEMCPY3D` has for each end.
struct Side {
    kind: CUmemorytype,
    host: u64,
    device: u64,
    array: CUarray,
    origin: [usize; 3],
    pitch: usize,
    height: usize,
}

/// A copy in two dimensions as one in three.
pub fn with_depth(copy: &CUDA_MEMCPY2D) -> Result<CUDA_MEMCPY3D> {
    for (kind, pitch) in [(copy.srcMemoryType, copy.srcPitch), (copy.dstMemoryType, copy.dstPitch)]
    {
        let needs_pitch = kind != CU_MEMORYTYPE_ARRAY && copy.Height > 1 && copy.WidthInBytes > 0;
        ensure!(pitch > 0 || !needs_pitch, "the pitch is 0");
    }
    macro_rules! same {
        ($($field:ident)*) => { CUDA_MEMCPY3D { $($field: copy.$field,)* Depth: 1, ..Default::default() } };
    }
    Ok(same!(
        srcXInBytes srcY srcMemoryType srcHost srcDevice srcArray srcPitch
        dstXInBytes dstY dstMemoryType dstHost dstDevice dstArray dstPitch WidthInBytes Height
    ))
}

impl Driver {
    pub fn read_copy(&self, copy: &CUDA_MEMCPY3D) -> Result<Request> {
        let size = [copy.WidthInBytes, copy.Height, copy.Depth];
        let to = Side {
            kind: copy.dstMemoryType,
            host: copy.dstHost as u64,
            device: copy.dstDevice,
            array: copy.dstArray,
            origin: [copy.dstXInBytes, copy.dstY, copy.dstZ],
            pitch: copy.dstPitch,
            height: copy.dstHeight,
        };
        let from = Side {
            kind: copy.srcMemoryType,
            host: copy.srcHost as u64,
            device: copy.srcDevice,
            array: copy.srcArray,
            origin: [copy.srcXInBytes, copy.srcY, copy.srcZ],
            pitch: copy.srcPitch,
            height: copy.srcHeight,
        };
        Ok(Request { to: self.place(to, size)?, from: self.place(from, size)?, size })
    }

    /// `size` bytes of an array's first row, from `offset`.
    pub fn array_line(&self, array: CUarray, offset: usize, size: usize) -> Result<u64> {
        Ok(self.array_place(array, [offset, 0, 0], [size, 1, 1])?.rows.address)
    }

    fn array_place(&self, array: CUarray, origin: [usize; 3], size: [usize; 3]) -> Result<Place> {
        ensure!(!array.is_null(), "the array is null");
        let Texels { address, pitch, size: [_, height, depth], .. } =
            self.arrays.get(array as usize)?.texels;
        let whole = [pitch, height, depth];
        let fits = (0..3).all(|axis| origin[axis].saturating_add(size[axis]) <= whole[axis]);
        ensure!(fits, "a copy of {size:?} at {origin:?} passes the end of an array of {whole:?}");
        Ok(Place::at(address, origin, pitch, height, Claim::Device))
    }

    fn place(&self, side: Side, size @ [width, height, depth]: [usize; 3]) -> Result<Place> {
        // A pitch or a slice's height of 0 is that of the copy.
        let origin @ [x, y, _] = side.origin;
        let pitch = if side.pitch == 0 { width } else { side.pitch };
        let rows = if side.height == 0 { height } else { side.height };
        let (start, claim) = match side.kind {
            CU_MEMORYTYPE_HOST => (side.host, Claim::Host),
            CU_MEMORYTYPE_DEVICE => (side.device, Claim::Device),
            CU_MEMORYTYPE_UNIFIED => (side.device, Claim::Any),
            CU_MEMORYTYPE_ARRAY => return self.array_place(side.array, origin, size),
            kind => return Err(invalid!("{kind:?} is not a memory type")),
        };
        let fits = (height <= 1 && depth <= 1) || x.saturating_add(width) <= pitch;
        ensure!(fits, "the pitch {pitch} is less than the row's {width} bytes from {x}");
        let fits = (side.height == 0 && depth <= 1) || y.saturating_add(height) <= rows;
        ensure!(fits, "a slice has {rows} rows, and the copy takes {height} from {y}");
        Ok(Place::at(start, origin, pitch, rows, claim))
    }

    pub fn plan_copy(
        &self,
        Request { to, from, size: [width, height, depth] }: Request,
    ) -> Result<Transfer> {
        let end = |Place { rows, slice_pitch, claim }, access| {
            let address = rows.address;
            let pageable =
                End { rows, slice_pitch, claim, pageable: true, on_host: true, pooled: false };
            if claim != Claim::Device && self.memory.find(address).is_none() {
                ensure!(address >= 4096, "the address {address:#x} is not valid");
                let past = self.memory.is_past_an_end(address);
                ensure!(!past, "{address:#x} is past the end of an allocation");
                let reserved = self.arenas.iter().any(|arena| arena.holds(address, 1));
                ensure!(!reserved, "{address:#x} is a device address, but nothing is mapped there");
                return match self.memory.freed(address, MisuseKind::UseAfterFree) {
                    Some(error) => Err(error),
                    None => Ok(pageable),
                };
            }
            let span = pageable.span([width, height, depth]);
            let block = self.memory.holding(address, span)?;
            let (noun, kind) = (block.kind.noun(), block.kind);
            let as_claimed = claim != Claim::Host || kind.host_can_touch();
            ensure!(as_claimed, "{address:#x} was given as host memory, but is {noun}");
            self.require_open(address, span, access)?;
            let pooled = matches!(kind, Kind::Pool(_));
            Ok(End { pageable: false, on_host: kind.is_host(), pooled, ..pageable })
        };
        let (to, from) = (end(to, Access::Write)?, end(from, Access::Read)?);
        Ok(Transfer { to, from, width, height, depth, staged: Vec::new() })
    }
}
