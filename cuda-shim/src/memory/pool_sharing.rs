//! Sharing a pool, and buffers from it, with other processes on the same machine.

use std::collections::BTreeSet;
#[cfg(unix)]
use std::os::fd::{AsFd, OwnedFd};
use std::ptr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, Zeroable};
use cuda_sys::driver::*;

#[cfg(unix)]
use super::descriptor;
use super::{Allocator, Buffer, Location, PointerInfo, Pool};
use crate::error::{call, refuse};
use crate::handle::{Kind, Owner};
use crate::{Context, Error, Feature, Result, process};

/// How to create a pool. See [`Pool::with_options`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct PoolOptions {
    handle_types: CUmemAllocationHandleType,
}

impl PoolOptions {
    /// A pool for this process alone.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the pool be exported as a file descriptor. It needs [`Feature::PoolSharing`].
    pub fn shareable(self) -> Self {
        Self { handle_types: CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR }
    }
}

/// Names a pool's buffer to a process that has imported the pool, for as long as the buffer lives.
/// Send it as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct IpcPoolMemory {
    data: [u8; 64],
    /// The driver shares whole allocations, of which a borrowed buffer may be a part.
    offset: u64,
    size: u64,
}

// SAFETY: it is integers with no padding.
unsafe impl Zeroable for IpcPoolMemory {}
// SAFETY: as above.
unsafe impl Pod for IpcPoolMemory {}

/// An imported pool's handle, and the driver's data if the import is of one of its buffers.
type Key = (u64, Option<[u8; 64]>);

/// The imports that have not been released. The driver gives a second import the first one's handle, and
/// the first release ends both.
fn imports() -> MutexGuard<'static, BTreeSet<Key>> {
    static IMPORTS: Mutex<BTreeSet<Key>> = Mutex::new(BTreeSet::new());
    IMPORTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An entry of [`imports`], which the import's owner keeps until the release.
struct Import {
    key: Key,
    /// A buffer's pool, which the driver won't destroy before it.
    _pool: Option<Arc<Owner>>,
}

impl Drop for Import {
    fn drop(&mut self) {
        // In a forked child, a thread that no longer exists may hold the lock.
        if !process::is_forked() {
            imports().remove(&self.key);
        }
    }
}

impl Pool {
    /// [`Self::new`] with options.
    #[track_caller]
    pub fn with_options(context: &Context, options: PoolOptions) -> Result<Self> {
        const CALL: &str = "cuMemPoolCreate";
        let _scope = context.enter(CALL, "context")?;
        context.device().require(Feature::Pools, CALL)?;
        if options.handle_types != CU_MEM_HANDLE_TYPE_NONE {
            context.device().require(Feature::PoolSharing, CALL)?;
        }
        let properties = CUmemPoolProps {
            allocType: CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: options.handle_types,
            location: context.device().as_location(),
            ..Default::default()
        };
        let mut raw = ptr::null_mut();
        // SAFETY: the pointers are to locals, and the new pool is ours alone.
        unsafe {
            call!(cuMemPoolCreate(&mut raw, &properties))?;
            Ok(Self::from_raw(context, raw))
        }
    }

    /// A new file descriptor with which another process imports the pool, which must have been created
    /// [shareable](PoolOptions::shareable).
    #[cfg(unix)]
    #[doc(alias = "cuMemPoolExportToShareableHandle")]
    #[track_caller]
    pub fn export_fd(&self) -> Result<OwnedFd> {
        const CALL: &str = "cuMemPoolExportToShareableHandle";
        let _scope = self.context().enter(CALL, "pool")?;
        self.context().device().require(Feature::PoolSharing, CALL)?;
        // SAFETY: the pool is alive, and the call gives a new descriptor.
        unsafe {
            descriptor::export(CALL, "pool", |fd, kind| {
                cuMemPoolExportToShareableHandle(fd, self.raw(), kind, 0)
            })
        }
    }

    /// Imports another process's pool. It serves [`Buffer::import_pooled`], and can't allocate, be
    /// trimmed or tell its usage. The descriptor stays the caller's, and may be closed at once. A pool that
    /// is imported already is refused, since the driver would end both imports with the first drop.
    ///
    /// # Safety
    /// `fd` is from [`Self::export_fd`] or the driver's call beneath it. No other code in this
    /// process has imported the pool.
    #[cfg(unix)]
    #[doc(alias = "cuMemPoolImportFromShareableHandle")]
    #[track_caller]
    pub unsafe fn import_fd(context: &Context, fd: impl AsFd) -> Result<Self> {
        const CALL: &str = "cuMemPoolImportFromShareableHandle";
        let fd = fd.as_fd();
        let _scope = context.enter(CALL, "context")?;
        context.device().require(Feature::PoolSharing, CALL)?;
        // With the lock held, an earlier import that is released meanwhile is still found.
        let (mut raw, mut imports) = (ptr::null_mut(), imports());
        // SAFETY: the caller's promise, and the pointer is to a local.
        descriptor::import(CALL, "pool memory", fd, |fd, kind| unsafe {
            cuMemPoolImportFromShareableHandle(&mut raw, fd, kind, 0)
        })?;
        let key = (raw as u64, None);
        if !imports.insert(key) {
            refuse!(
                InvalidArgument,
                CALL,
                "this pool is imported already; use that import, or first drop it and its buffers"
            );
        }
        drop(imports);
        // SAFETY: the pool is alive, and this is its only import.
        let owner = unsafe { Owner::new(context, Kind::Pool, raw as u64) };
        Ok(Self::assemble(owner.outlived_by(Arc::new(Import { key, _pool: None }))))
    }

    /// Names the cause if the driver refused a call because the pool is an import.
    #[cold]
    pub(super) fn explain(&self, error: Error) -> Error {
        if !error.is(CUDA_ERROR_INVALID_VALUE) || !imports().contains(&(self.owner.raw(), None)) {
            return error;
        }
        error.because(
            "an imported pool only imports buffers; allocate, trim and ask in the process that exported it",
        )
    }
}

impl<T: Pod> Buffer<T> {
    /// A handle with which a process that has imported this buffer's pool imports the buffer. The pool
    /// must have been [exported](Pool::export_fd) already.
    ///
    /// # Safety
    /// The processes order their work on the memory, after its allocation here. Every import has been
    /// freed before this buffer is, and before its pool is dropped.
    #[doc(alias = "cuMemPoolExportPointer")]
    #[track_caller]
    pub unsafe fn export_pooled(&self) -> Result<IpcPoolMemory> {
        const CALL: &str = "cuMemPoolExportPointer";
        let _scope = self.context().enter(CALL, "buffer")?;
        self.context().device().require(Feature::PoolSharing, CALL)?;
        let size = self.view().size() as u64;
        if size == 0 {
            refuse!(InvalidArgument, CALL, "an empty buffer has no memory to share");
        }
        let base =
            PointerInfo::of(self.start)?.base().map_or(self.start as u64, |base| base as u64);
        let mut data = CUmemPoolPtrExportData::default();
        // SAFETY: the allocation is alive, and the pointer is to a local.
        match unsafe { call!(cuMemPoolExportPointer(&mut data, base)) } {
            Ok(()) => Ok(IpcPoolMemory { data: data.reserved, offset: self.start as u64 - base, size }),
            Err(error) if error.is_fatal() => Err(error),
            Err(error) => Err(error.because(
                "the buffer must be from a pool that has the shareable option, and that has been exported",
            )),
        }
    }

    /// Imports another process's buffer from its [imported](Pool::import_fd) pool, which it keeps
    /// alive. A drop frees the import at once. A buffer that is imported already is refused, since the
    /// driver would end both imports with the first free.
    ///
    /// # Safety
    /// The handle is from [`Self::export_pooled`], whose contract holds. The result outlives its work.
    #[doc(alias = "cuMemPoolImportPointer")]
    #[track_caller]
    pub unsafe fn import_pooled(pool: &Pool, memory: &IpcPoolMemory) -> Result<Self> {
        const CALL: &str = "cuMemPoolImportPointer";
        let context = pool.context();
        let _scope = context.enter_to_allocate(CALL)?;
        context.device().require(Feature::PoolSharing, CALL)?;
        Self::require_whole_elements(CALL, memory.size)?;
        let key = (pool.owner.raw(), Some(memory.data));
        if !imports().insert(key) {
            refuse!(
                InvalidArgument,
                CALL,
                "this buffer's allocation is imported already; use that import, or drop it first"
            );
        }
        let import = Arc::new(Import { key, _pool: Some(Arc::clone(&pool.owner)) });
        let (mut data, mut base) = (CUmemPoolPtrExportData { reserved: memory.data }, 0);
        // SAFETY: the caller's promise. The pointers are to locals, and the import is ours to free.
        let whole = unsafe {
            match call!(cuMemPoolImportPointer(&mut base, pool.raw(), &mut data)) {
                Err(error) if !error.is_fatal() && !error.is(CUDA_ERROR_OUT_OF_MEMORY) => {
                    return Err(error.because(
                        "the handle must come whole from a live buffer, and the pool must be the import of that buffer's",
                    ));
                }
                result => result?,
            }
            let owner = Owner::new(context, Kind::PoolMemory, base).outlived_by(import);
            Self::assemble(
                base,
                0,
                Location::Device(context.device()),
                Allocator::ImportedPool,
                owner,
            )
        };
        whole.narrow(CALL, memory.offset, memory.size)
    }
}
