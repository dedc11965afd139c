//! The files in memory behind what processes share by descriptor.
//!
//! Each starts with a label, so that a descriptor alone says what it is.

use std::ffi::c_int;
use std::fs::File;
use std::sync::Arc;

use crate::error::{Result, ensure, error, host_failure};
use crate::system::files;

/// The room for the label, and the alignment of what follows. No page is larger.
pub const LABEL: usize = 64 << 10;

pub const ALLOCATION: u64 = u64::from_le_bytes(*b"fakeVMM1");
pub const POOL: u64 = u64::from_le_bytes(*b"fakePOL1");

/// A file of `kind` for a device, with `size` bytes behind its label.
pub fn create(kind: u64, device: usize, size: usize) -> Result<File> {
    let file = files::anonymous(LABEL + size).map_err(host_failure)?;
    let label = [kind, device as u64, size as u64];
    files::write_at(&file, 0, bytemuck::bytes_of(&label)).map_err(host_failure)?;
    Ok(file)
}

/// A descriptor that the caller closes.
pub fn export(file: &File) -> Result<c_int> {
    files::export(file).map_err(|why| error!(CUDA_ERROR_OPERATING_SYSTEM, "no descriptor: {why}"))
}

/// The file behind a caller's descriptor, with its device and size.
pub fn import(kind: u64, descriptor: c_int) -> Result<(File, usize, usize)> {
    let mut label = [0_u64; 3];
    let file = files::import(descriptor, bytemuck::bytes_of_mut(&mut label)).map_err(|why| {
        error!(CUDA_ERROR_UNKNOWN, "descriptor {descriptor} can't be copied: {why}")
    })?;
    let is_ours = [ALLOCATION, POOL].contains(&label[0]);
    ensure!(is_ours, CUDA_ERROR_UNKNOWN, "descriptor {descriptor} is not from the fake");
    ensure!(
        label[0] == kind,
        CUDA_ERROR_NOT_SUPPORTED,
        "descriptor {descriptor} is of another kind"
    );
    Ok((file, label[1] as usize, label[2] as usize))
}

/// An exported allocation's part of its pool's file, which is given back on drop.
pub struct Part {
    pub file: Arc<File>,
    pub offset: usize,
    pub len: usize,
}

impl Drop for Part {
    fn drop(&mut self) {
        files::discard(&self.file, self.offset, self.len);
    }
}
