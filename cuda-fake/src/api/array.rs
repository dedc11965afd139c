//! Arrays. Their rows lie one after another, in memory that only copies and kernels can reach.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::pointers::{In, Out};
use crate::state::array::{Array, Texels, element_size};
use crate::state::block::Kind;
use crate::state::limits::{MAX_ARRAY, MAX_LAYERED_ARRAY};

fn add(call: &mut Call, array: Out<CUarray>, description: CUDA_ARRAY3D_DESCRIPTOR) -> Result {
    let context = call.current()?;
    array.required()?;
    let CUDA_ARRAY3D_DESCRIPTOR {
        Width: width, Height: height, Depth: depth, Flags: flags, ..
    } = description;
    ensure!(flags < 1 << 16, "the flags {flags:#x} are not valid");
    if flags & !(CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_SURFACE_LDST | CUDA_ARRAY3D_TEXTURE_GATHER)
        != 0
    {
        return Err(Error::unmodelled(format_args!("an array with the flags {flags:#x}")));
    }
    let (given, is_layered) = ([width, height, depth], flags & CUDA_ARRAY3D_LAYERED != 0);
    let is_whole = width > 0 && if is_layered { depth > 0 } else { height > 0 || depth == 0 };
    ensure!(is_whole, "the array's size {given:?} lacks a dimension");
    let most = if is_layered { MAX_LAYERED_ARRAY } else { MAX_ARRAY[usize::from(depth > 0)] };
    let fits = (0..3).all(|axis| given[axis] <= most[axis] as usize);
    ensure!(fits, "the array's size {given:?} is more than {most:?}");
    let element_size = element_size(description.Format, description.NumChannels)?;
    let (size, pitch) = (given.map(|size| size.max(1)), width * element_size);
    let address = call.allocate(Kind::Array, pitch * size[1] * size[2])?.address;
    let texels = Texels { address, pitch, element_size, size };
    array.set_handle(call.arrays.insert(Array { context, description, texels }))
}

pub fn create(
    call: &mut Call,
    array: Out<CUarray>,
    description: In<CUDA_ARRAY_DESCRIPTOR>,
) -> Result {
    let CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels } = description.get()?;
    add(
        call,
        array,
        CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Depth: 0, Format, NumChannels, Flags: 0 },
    )
}

pub fn create_3d(
    call: &mut Call,
    array: Out<CUarray>,
    description: In<CUDA_ARRAY3D_DESCRIPTOR>,
) -> Result {
    add(call, array, description.get()?)
}

pub fn destroy(call: &mut Call, array: CUarray) -> Result {
    if let Some(address) = call.arrays.find(array as usize).map(|array| array.texels.address) {
        call.free_when_idle(address, |kind| kind == Kind::Array).or_else(|error| {
            // It was freed, though a fault is reported.
            if call.memory.find(address).is_none() { Ok(()) } else { Err(error) }
        })?;
    }
    call.arrays.remove(array as usize)?;
    call.unfaulted()
}

pub fn describe(call: &mut Call, out: Out<CUDA_ARRAY_DESCRIPTOR>, array: CUarray) -> Result {
    let CUDA_ARRAY3D_DESCRIPTOR { Width, Height, Format, NumChannels, .. } =
        call.arrays.get(array as usize)?.description;
    out.set(CUDA_ARRAY_DESCRIPTOR { Width, Height, Format, NumChannels })
}

pub fn describe_3d(call: &mut Call, out: Out<CUDA_ARRAY3D_DESCRIPTOR>, array: CUarray) -> Result {
    out.set(call.arrays.get(array as usize)?.description)
}
