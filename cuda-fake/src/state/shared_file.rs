//! The files in memory behind what processes share by descriptor.
//!
//! Each starts with a label, so that a descriptor alone says what it is.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use cuda_sys::driver::CUDA_ERROR_UNKNOWN;

use crate::error::{Result, ensure, error};
use crate::state::mapping::{host_failure, shared_file};

/// The room for the label, and the alignment of what follows. No page is larger.
pub const LABEL: usize = 64 << 10;

pub const ALLOCATION: u64 = u64::from_le_bytes(*b"fakeVMM1");
pub const POOL: u64 = u64::from_le_bytes(*b"fakePOL1");

/// A file of `kind` for a device, with `size` bytes behind its label.
pub fn create(kind: u64, device: usize, size: usize) -> Result<File> {
    let file = shared_file(LABEL + size)?;
    let label = [kind, device as u64, size as u64];
    file.write_all_at(bytemuck::bytes_of(&label), 0).map_err(host_failure)?;
    Ok(file)
}

/// A descriptor that the caller closes.
pub fn export(file: &File) -> Result<c_int> {
    duplicate(file.as_raw_fd())
}

/// The file behind a caller's descriptor, with its device and size.
pub fn import(kind: u64, descriptor: c_int) -> Result<(File, usize, usize)> {
    let copy = duplicate(descriptor).map_err(|error| error.with_code(CUDA_ERROR_UNKNOWN))?;
    // SAFETY: the descriptor is new, and nothing else owns it.
    let (file, mut label) = (unsafe { File::from_raw_fd(copy) }, [0_u64; 3]);
    let is_read = file.read_exact_at(bytemuck::bytes_of_mut(&mut label), 0).is_ok();
    let is_ours = is_read && [ALLOCATION, POOL].contains(&label[0]);
    ensure!(is_ours, CUDA_ERROR_UNKNOWN, "descriptor {descriptor} is not from the fake");
    ensure!(
        label[0] == kind,
        CUDA_ERROR_NOT_SUPPORTED,
        "descriptor {descriptor} is of another kind"
    );
    Ok((file, label[1] as usize, label[2] as usize))
}

fn duplicate(descriptor: c_int) -> Result<c_int> {
    // SAFETY: it touches no memory, and fails for a number that is not open.
    match unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 0) } {
        -1 => {
            let why = std::io::Error::last_os_error();
            Err(error!(
                CUDA_ERROR_OPERATING_SYSTEM,
                "descriptor {descriptor} can't be copied: {why}"
            ))
        }
        copy => Ok(copy),
    }
}

/// An exported allocation's part of its pool's file, which is given back on drop.
pub struct Part {
    pub file: Arc<File>,
    pub offset: usize,
    pub len: usize,
}

impl Drop for Part {
    fn drop(&mut self) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: it touches no memory. If it fails, the pages go with the file.
        unsafe { libc::fallocate(self.file.as_raw_fd(), mode, self.offset as _, self.len as _) };
    }
}
