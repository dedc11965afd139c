//! User objects, and the references that graphs hold to them.

use std::ffi::{c_uint, c_void};
use std::sync::Arc;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, invalid};
use crate::findings::MisuseKind;
use crate::pointers::Out;
use crate::state::user_object::{Destructor, HostCall, References, UserObject};

fn check_count(count: c_uint) -> Result {
    ensure!((1..=i32::MAX as u32).contains(&count), "the count of references is {count}");
    Ok(())
}

fn alive(call: &mut Call, handle: CUuserObject) -> Result<(Arc<Destructor>, &mut References)> {
    let found = call.user_objects.get_mut(handle as usize)?;
    let gone = || invalid!("user object {handle:p} was destroyed").misuse(MisuseKind::UseAfterFree);
    Ok((found.object.upgrade().ok_or_else(gone)?, &mut found.program))
}

fn too_many(holder: &str, count: c_uint) -> Error {
    invalid!("the {holder} gave up {count} references, and has fewer")
        .misuse(MisuseKind::DoubleFree)
}

pub fn create(
    call: &mut Call,
    handle: Out<CUuserObject>,
    data: *mut c_void,
    destroy: CUhostFn,
    count: c_uint,
    flags: c_uint,
) -> Result {
    handle.required()?;
    check_count(count)?;
    let valid = flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0;
    ensure!(valid, "the flags are {flags:#x}, and must be CU_USER_OBJECT_NO_DESTRUCTOR_SYNC");
    let function = destroy.ok_or_else(|| invalid!("the destructor is null"))?;
    call.start_worker()?;
    let worker = call.worker.destructors.0.clone();
    let object = Arc::new(Destructor { call: HostCall { function, data: data as usize }, worker });
    let mut new = UserObject { object: Arc::downgrade(&object), program: References::default() };
    new.program.add(object, count);
    handle.set_handle(call.user_objects.insert(new))
}

pub fn retain(call: &mut Call, handle: CUuserObject, count: c_uint) -> Result {
    check_count(count)?;
    alive(call, handle).map(|(object, program)| program.add(object, count))
}

pub fn release(call: &mut Call, handle: CUuserObject, count: c_uint) -> Result {
    check_count(count)?;
    alive(call, handle)?.1.remove(count).then_some(()).ok_or_else(|| too_many("program", count))
}

pub fn graph_retain(
    call: &mut Call,
    graph: CUgraph,
    handle: CUuserObject,
    count: c_uint,
    flags: c_uint,
) -> Result {
    check_count(count)?;
    ensure!(flags <= CU_GRAPH_USER_OBJECT_MOVE.0, "the flags {flags:#x} are not valid");
    call.graphs.get(graph as usize)?;
    let (object, program) = alive(call, handle)?;
    if flags == CU_GRAPH_USER_OBJECT_MOVE.0 && !program.remove(count) {
        return Err(too_many("program", count));
    }
    let held = &mut call.graphs.get_mut(graph as usize)?.user_objects;
    held.entry(handle as usize).or_default().add(object, count);
    Ok(())
}

pub fn graph_release(
    call: &mut Call,
    graph: CUgraph,
    handle: CUuserObject,
    count: c_uint,
) -> Result {
    check_count(count)?;
    let held = call.graphs.get_mut(graph as usize)?.user_objects.get_mut(&(handle as usize));
    held.is_some_and(|held| held.remove(count))
        .then_some(())
        .ok_or_else(|| too_many("graph", count))
}
