//! Reads an image and checks that the driver can take it, for modules and libraries alike.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::refuse;
use crate::{Device, Result};

const LARGEST_IMAGE: u64 = 1 << 31;

/// Stops one byte past the largest image, which [`Checked::new`] then refuses.
#[track_caller]
pub(super) fn read(call: &'static str, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path).and_then(|file| file.take(LARGEST_IMAGE + 1).read_to_end(&mut bytes)) {
        Ok(_) => Ok(bytes),
        Err(error) => refuse!(Io, call, "can't read {}: {error}", path.display()),
    }
}

#[cfg(feature = "image")]
#[track_caller]
pub(super) fn driver_lists_kernels() -> Result<bool> {
    Ok(crate::driver_version()? >= 12040)
}

/// An image that has passed the checks of this build.
#[cfg(feature = "image")]
pub(super) struct Checked<'a>(crate::image::Image<'a>);

#[cfg(feature = "image")]
impl<'a> Checked<'a> {
    #[track_caller]
    pub(super) fn new(call: &'static str, bytes: &'a [u8]) -> Result<Self> {
        match crate::image::Image::parse(bytes) {
            Ok(image) => Ok(Self(image)),
            Err(error) => refuse!(BadImage, call, "{error}"),
        }
    }

    /// Why the image can't run on `device`, if that is certain.
    #[track_caller]
    pub(super) fn mismatch(&self, device: Device) -> Result<Option<String>> {
        let verdict = self.0.check(device.compute_capability()?, Some(crate::driver_version()?));
        Ok(verdict.err().map(|mismatch| mismatch.to_string()))
    }

    /// The kernels' names, if the driver is too old to list them.
    #[track_caller]
    pub(super) fn names(&self) -> Result<Option<Vec<String>>> {
        Ok((!driver_lists_kernels()?).then(|| self.0.kernel_names()))
    }

    /// The image, aligned, with every offset inside it and a NUL after any text.
    pub(super) fn loadable(&self) -> crate::image::Loadable<'a> {
        self.0.loadable()
    }
}

/// An image of which only the size has been checked.
#[cfg(not(feature = "image"))]
pub(super) struct Checked<'a>(&'a [u8]);

#[cfg(not(feature = "image"))]
impl<'a> Checked<'a> {
    #[track_caller]
    pub(super) fn new(call: &'static str, bytes: &'a [u8]) -> Result<Self> {
        let size = bytes.len();
        if size == 0 || size as u64 > LARGEST_IMAGE {
            refuse!(BadImage, call, "an image has from 1 byte to 2 GiB, and this has {size}");
        }
        Ok(Self(bytes))
    }

    pub(super) fn mismatch(&self, _: Device) -> Result<Option<String>> {
        Ok(None)
    }

    pub(super) fn names(&self) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// The image, aligned, and with a NUL after it.
    pub(super) fn loadable(&self) -> Vec<u64> {
        let mut aligned = vec![0u64; self.0.len() / 8 + 1];
        bytemuck::cast_slice_mut(&mut aligned)[..self.0.len()].copy_from_slice(self.0);
        aligned
    }
}
