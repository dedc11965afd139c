//! Texture and surface objects.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, invalid};
use crate::pointers::{In, Out};
use crate::state::array::{Texels, Texture, element_size};
use crate::state::limits::{TEXTURE_ALIGNMENT, TEXTURE_PITCH_ALIGNMENT};

/// The elements that a description names, and the array that they are of.
fn resolve(call: &Call, resource: &CUDA_RESOURCE_DESC) -> Result<(Texels, Option<usize>)> {
    ensure!(resource.flags == 0, "the resource's flags are {:#x}, and must be 0", resource.flags);
    let texels = match resource.resType {
        CU_RESOURCE_TYPE_ARRAY => {
            // SAFETY: the type says which member is set.
            let array = unsafe { resource.res.array.hArray } as usize;
            return Ok((call.arrays.get(array)?.texels, Some(array)));
        }
        CU_RESOURCE_TYPE_LINEAR => {
            // SAFETY: likewise.
            let it = unsafe { resource.res.linear };
            let (element_size, pitch) = (element_size(it.format, it.numChannels)?, it.sizeInBytes);
            Texels { address: it.devPtr, pitch, element_size, size: [pitch / element_size, 1, 1] }
        }
        CU_RESOURCE_TYPE_PITCH2D => {
            // SAFETY: likewise.
            let it = unsafe { resource.res.pitch2D };
            let (element_size, pitch) = (element_size(it.format, it.numChannels)?, it.pitchInBytes);
            let fits = pitch.is_multiple_of(TEXTURE_PITCH_ALIGNMENT as usize)
                && it.width <= pitch / element_size;
            ensure!(
                fits,
                "the pitch {pitch} is too short, or no multiple of {TEXTURE_PITCH_ALIGNMENT}"
            );
            Texels { address: it.devPtr, pitch, element_size, size: [it.width, it.height, 1] }
        }
        CU_RESOURCE_TYPE_MIPMAPPED_ARRAY => return Err(Error::unmodelled("a mipmapped array")),
        other => return Err(invalid!("{} is not a type of resource", other.0)),
    };
    let Texels { address, size, .. } = texels;
    ensure!(!size.contains(&0), "the texture is empty");
    let is_aligned = address.is_multiple_of(TEXTURE_ALIGNMENT.into());
    ensure!(is_aligned, "{address:#x} is not aligned to {TEXTURE_ALIGNMENT}");
    call.memory.holding(address, 1)?;
    Ok((texels, None))
}

fn add(
    call: &mut Call,
    object: Out<u64>,
    resource: CUDA_RESOURCE_DESC,
    sampling: Option<CUDA_TEXTURE_DESC>,
) -> Result {
    let (context, (texels, array)) = (call.current()?, resolve(call, &resource)?);
    object.required()?;
    object.set(call.textures.insert(Texture { context, resource, sampling, texels, array }) as u64)
}

pub fn create(
    call: &mut Call,
    object: Out<CUtexObject>,
    resource: In<CUDA_RESOURCE_DESC>,
    sampling: In<CUDA_TEXTURE_DESC>,
    view: In<CUDA_RESOURCE_VIEW_DESC>,
) -> Result {
    if !view.is_null() {
        return Err(Error::unmodelled("a texture with a resource view"));
    }
    add(call, object, resource.get()?, Some(sampling.get()?))
}

pub fn create_surface(
    call: &mut Call,
    object: Out<CUsurfObject>,
    resource: In<CUDA_RESOURCE_DESC>,
) -> Result {
    let resource = resource.get()?;
    ensure!(resource.resType == CU_RESOURCE_TYPE_ARRAY, "a surface must be of an array");
    add(call, object, resource, None)
}

pub fn destroy(call: &mut Call, object: u64) -> Result {
    if object == 0 { Ok(()) } else { call.textures.remove(object as usize).map(drop) }
}

pub fn resource(call: &mut Call, out: Out<CUDA_RESOURCE_DESC>, object: u64) -> Result {
    out.set(call.textures.get(object as usize)?.resource)
}

pub fn sampling(call: &mut Call, out: Out<CUDA_TEXTURE_DESC>, object: CUtexObject) -> Result {
    out.set(
        call.textures
            .get(object as usize)?
            .sampling
            .ok_or_else(|| invalid!("the object is a surface"))?,
    )
}
