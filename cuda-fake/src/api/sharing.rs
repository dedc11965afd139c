//! Sharing physical allocations and pools by file descriptor. The processes map the same pages.

use std::ffi::{c_int, c_ulonglong, c_void};
use std::fs::File;
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, host_failure, invalid};
use crate::pointers::Out;
use crate::state::block::Kind;
use crate::state::pool::Pool;
use crate::state::shared_file::{self, ALLOCATION, LABEL, POOL, Part};
use crate::state::virtual_memory::Physical;
use crate::system::files::identity;

/// The kind, the inode of the pool's file, and the allocation's offset and size in that.
type Pointer = [u64; 8];

fn check(kind: CUmemAllocationHandleType, flags: c_ulonglong) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    let is_descriptor = kind == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    ensure!(is_descriptor, "the handle type is {kind:?}, and the device has only file descriptors");
    Ok(())
}

fn import(call: &Call, kind: u64, descriptor: *mut c_void) -> Result<(File, usize, usize)> {
    let (file, device, size) = shared_file::import(kind, descriptor as c_int)?;
    let device = call.device(device as c_int)?;
    call.check_handle_types(device, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)?;
    Ok((file, device, size))
}

pub fn export_allocation(
    call: &mut Call,
    descriptor: Out<c_void>,
    handle: CUmemGenericAllocationHandle,
    kind: CUmemAllocationHandleType,
    flags: c_ulonglong,
) -> Result {
    descriptor.required()?;
    check(kind, flags)?;
    let physical = call.physical.get(handle as usize)?;
    ensure!(physical.handle_types == kind, "the allocation was not created to be exported");
    descriptor.cast().set(shared_file::export(&physical.file)?)
}

pub fn import_allocation(
    call: &mut Call,
    handle: Out<CUmemGenericAllocationHandle>,
    descriptor: *mut c_void,
    kind: CUmemAllocationHandleType,
) -> Result {
    handle.required()?;
    check(kind, 0)?;
    let (file, device, size) = import(call, ALLOCATION, descriptor)?;
    let (handle_types, mapped_at) = (CU_MEM_HANDLE_TYPE_NONE, Vec::new());
    let new =
        Physical { file, size, device, handle_types, is_imported: true, mapped_at, references: 1 };
    handle.set(call.physical.insert(new) as u64)
}

pub fn export_pool(
    call: &mut Call,
    descriptor: Out<c_void>,
    pool: CUmemoryPool,
    kind: CUmemAllocationHandleType,
    flags: c_ulonglong,
) -> Result {
    descriptor.required()?;
    check(kind, flags)?;
    let pool = call.pool(pool)?;
    descriptor.cast().set(shared_file::export(own_file(pool)?)?)?;
    pool.is_exported = true;
    Ok(())
}

fn own_file(pool: &Pool) -> Result<&Arc<File>> {
    let file = pool.file.as_ref().filter(|_| !pool.is_imported);
    file.ok_or_else(|| invalid!("the pool was not created in this process to be exported"))
}

pub fn import_pool(
    call: &mut Call,
    pool: Out<CUmemoryPool>,
    descriptor: *mut c_void,
    kind: CUmemAllocationHandleType,
    flags: c_ulonglong,
) -> Result {
    pool.required()?;
    check(kind, flags)?;
    let (file, device, _) = import(call, POOL, descriptor)?;
    // A process has one handle for a pool, however often it imports it.
    let inode = |file: &File| identity(file).ok();
    let is_same = |pool: &Pool| {
        pool.is_imported && pool.is_owned() && pool.file.as_deref().and_then(inode) == inode(&file)
    };
    if let Some((handle, _)) = call.pools.iter().find(|(_, pool)| is_same(pool)) {
        return pool.set_handle(handle);
    }
    let new = Pool { device, file: Some(Arc::new(file)), is_imported: true, ..Pool::default() };
    pool.set_handle(call.pools.insert(new))
}

/// The allocation's bytes move to the end of its pool's file.
pub fn export_pointer(
    call: &mut Call,
    data: Out<CUmemPoolPtrExportData>,
    address: CUdeviceptr,
) -> Result {
    let Kind::Pool(pool) = call.memory.holding(address, 1)?.kind else {
        return Err(invalid!("{address:#x} is not from a pool"));
    };
    let file = own_file(call.pools.get(pool)?)?.clone();
    ensure!(call.pools.get(pool)?.is_exported, "the pool has not been exported yet");
    let (about, inode) = (file.metadata().map_err(host_failure)?, identity(&file));
    let block = call.memory.find_mut(address).expect("it was just found");
    ensure!(block.address == address, "{address:#x} is not the start of its allocation");
    if block.part.is_none() {
        let (offset, len) = (about.len() as usize, block.size.next_multiple_of(LABEL));
        file.set_len((offset + len) as u64).map_err(host_failure)?;
        block.move_to(&file, offset)?;
        block.part = Some(Part { file, offset, len });
    }
    let offset = block.part.as_ref().expect("it was just set").offset as u64;
    data.cast::<Pointer>().set([
        POOL,
        inode.map_err(host_failure)?,
        offset,
        block.size as u64,
        0,
        0,
        0,
        0,
    ])
}

pub fn import_pointer(
    call: &mut Call,
    address: Out<CUdeviceptr>,
    handle: CUmemoryPool,
    data: Out<CUmemPoolPtrExportData>,
) -> Result {
    address.required()?;
    let [kind, inode, offset, size, ..]: Pointer = data.input().cast().get()?;
    let pool = call.pool(handle)?;
    let file = pool.file.clone().filter(|_| pool.is_imported);
    let (file, device) =
        (file.ok_or_else(|| invalid!("the pool is not an imported one"))?, pool.device);
    let about = file.metadata().map_err(host_failure)?;
    let is_inside =
        size > 0 && offset >= LABEL as u64 && offset.saturating_add(size) <= about.len();
    ensure!(
        kind == POOL && identity(&file).is_ok_and(|it| it == inode) && is_inside,
        "the pointer was not exported from this pool"
    );
    // A process has one address for an allocation, which one free ends.
    if let Some(&(start, id)) = call.pool(handle)?.imports.get(&offset)
        && call.memory.find(start).is_some_and(|block| block.id == id && block.is_owned())
    {
        return address.set(start);
    }
    let block = call.memory.allocate(Kind::Pool(handle as usize), size as usize, device, None)?;
    let (start, id, shared) = (block.address, block.id, block.back_with(&file, offset as usize));
    shared.inspect_err(|_| call.memory.free(start))?;
    let pool = call.pool(handle)?;
    pool.used += size as usize;
    pool.imports.insert(offset, (start, id));
    address.set(start)
}
