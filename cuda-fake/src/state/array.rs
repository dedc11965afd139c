//! Arrays, and the texture and surface objects that name memory. They are storage: nothing is filtered.

use cuda_sys::driver::*;

use crate::error::{Error, Result, ensure, invalid};

/// Where the elements behind a texture or surface object are. Slices follow one another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[non_exhaustive]
pub struct Texels {
    /// The device address of the first.
    pub address: u64,
    /// The bytes from one row to the next.
    pub pitch: usize,
    /// The bytes of one, with all its channels.
    pub element_size: usize,
    /// The width, height and depth in elements, each at least 1.
    pub size: [usize; 3],
}

pub struct Array {
    pub context: usize,
    pub description: CUDA_ARRAY3D_DESCRIPTOR,
    pub texels: Texels,
}

/// A texture object, or a surface object.
pub struct Texture {
    pub context: usize,
    pub resource: CUDA_RESOURCE_DESC,
    /// `None` for a surface.
    pub sampling: Option<CUDA_TEXTURE_DESC>,
    pub texels: Texels,
    /// The array that it is of, which must outlive its uses.
    pub array: Option<usize>,
}

// SAFETY: the pointers in a resource's description are handles, which are never followed.
unsafe impl Send for Texture {}

pub fn element_size(format: CUarray_format, channels: u32) -> Result<usize> {
    ensure!([1, 2, 4].contains(&channels), "there are {channels} channels, not 1, 2 or 4");
    let channel = match format {
        CU_AD_FORMAT_UNSIGNED_INT8 | CU_AD_FORMAT_SIGNED_INT8 => 1,
        CU_AD_FORMAT_UNSIGNED_INT16 | CU_AD_FORMAT_SIGNED_INT16 | CU_AD_FORMAT_HALF => 2,
        CU_AD_FORMAT_UNSIGNED_INT32 | CU_AD_FORMAT_SIGNED_INT32 | CU_AD_FORMAT_FLOAT => 4,
        _ if format.0 < CU_AD_FORMAT_FLOAT.0 => {
            return Err(invalid!("{} is not a format", format.0));
        }
        _ => return Err(Error::unmodelled(format_args!("the format {format:?}"))),
    };
    Ok(channel * channels as usize)
}
