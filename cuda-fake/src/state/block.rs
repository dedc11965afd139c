//! One allocation.

use std::fs::File;

use cuda_sys::driver::*;

use crate::error::{Result, host_failure};
use crate::state::shared_file::Part;
use crate::system::files;
use crate::system::pages::Mapping;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Pool(usize),
    /// From an allocation node. Its addresses outlast a free, for the graph's next launch.
    Graph,
    /// Behind an array, whose address the program is never told.
    Array,
    Pinned,
    Registered,
    Managed,
    /// Mapped by `cuMemMap`.
    Mapped,
    /// Opened from another process.
    Imported,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Device => "device memory",
            Self::Pool(_) => "pool memory",
            Self::Graph => "graph memory",
            Self::Array => "array",
            Self::Pinned => "pinned memory",
            Self::Registered => "registered memory",
            Self::Managed => "managed memory",
            Self::Mapped => "mapped memory",
            Self::Imported => "imported memory",
        }
    }

    /// Whether it counts against the device's memory by itself, and not through a pool.
    pub fn is_counted(self) -> bool {
        matches!(self, Self::Device | Self::Array)
    }

    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered)
    }

    pub fn host_can_touch(self) -> bool {
        self.is_host() || self == Self::Managed
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Atomic,
    /// A kernel has not said. It is allowed wherever a read is.
    Unknown,
}

impl Access {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Atomic)
    }
}

/// The devices that were granted access, one bit each.
#[derive(Clone, Copy, Default)]
pub struct Grants {
    read: u64,
    write: u64,
}

impl Grants {
    pub fn set(&mut self, device: usize, flags: CUmemAccess_flags) {
        self.read = self.read & !(1 << device) | u64::from(flags.0 & 1) << device;
        self.write = self.write & !(1 << device) | u64::from(flags.0 >> 1 & 1) << device;
    }

    pub fn allow_any(&self, access: Access) -> bool {
        0 != if access == Access::Write { self.write } else { self.read }
    }

    pub fn get(&self, device: usize) -> CUmemAccess_flags {
        CUmemAccess_flags_enum((self.read >> device & 1 | (self.write >> device & 1) << 1) as u32)
    }
}

/// An allocation.
pub struct Block {
    pub address: u64,
    pub size: usize,
    pub kind: Kind,
    pub device: usize,
    /// `None` for memory that survives a reset.
    pub context: Option<usize>,
    pub id: u64,
    /// The host address of its bytes.
    pub data: usize,
    /// The flags that it was pinned or registered with.
    pub flags: u32,
    pub is_variable: bool,
    /// Its stream has not yet got to the allocation.
    pub pending: bool,
    /// Its stream has been told to free it.
    pub freeing: bool,
    pub grants: Grants,
    pub advice: Advice,
    /// Set once it is shared with other processes.
    pub file: Option<File>,
    /// Set once it is exported from its pool.
    pub part: Option<Part>,
    pub span: Option<Mapping>,
    pub backing: Option<Mapping>,
}

impl Block {
    /// Whether the program has yet to free it.
    pub fn is_owned(&self) -> bool {
        !self.is_variable && !self.freeing
    }

    /// Whether it is graph memory that no launch has left allocated.
    pub fn awaits_launch(&self) -> bool {
        self.kind == Kind::Graph && self.freeing
    }

    pub fn end(&self) -> u64 {
        self.address + self.size as u64
    }

    pub fn is_read_only(&self) -> bool {
        self.kind == Kind::Registered && self.flags & CU_MEMHOSTREGISTER_READ_ONLY != 0
    }

    /// Puts the contents of `file`, from `offset`, behind device memory.
    pub fn back_with(&mut self, file: &File, offset: usize) -> Result {
        let backing = Mapping::shared(file, offset, self.size).map_err(host_failure)?;
        (self.data, self.backing) = (backing.address, Some(backing));
        Ok(())
    }

    /// Like `back_with`, and keeps the bytes.
    pub fn move_to(&mut self, file: &File, offset: usize) -> Result {
        // SAFETY: these are the block's bytes, which nothing else touches while the lock is held.
        let bytes = unsafe { std::slice::from_raw_parts(self.data as *const u8, self.size) };
        files::write_at(file, offset, bytes).map_err(host_failure)?;
        self.back_with(file, offset)
    }
}

#[derive(Default)]
pub struct Advice {
    pub read_mostly: bool,
    pub preferred: Option<CUdevice>,
    pub accessed_by: Vec<CUdevice>,
    pub prefetched: Option<CUdevice>,
}
