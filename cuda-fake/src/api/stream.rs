//! Streams and host callbacks.

use std::ffi::{c_int, c_uint, c_ulonglong, c_void};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, ensure, invalid};
use crate::pointers::Out;
use crate::state::green::CONTEXT_OFFSET;
use crate::state::limits::HIGHEST_PRIORITY;
use crate::state::queue::Role;
use crate::state::user_object::HostCall;
use crate::state::work::{Callback, Operation, Work};

pub fn priority_range(call: &mut Call, least: Out<c_int>, greatest: Out<c_int>) -> Result {
    call.current()?;
    least.set_optional(0);
    greatest.set_optional(HIGHEST_PRIORITY);
    Ok(())
}

pub fn create(call: &mut Call, stream: Out<CUstream>, flags: c_uint) -> Result {
    create_with_priority(call, stream, flags, 0)
}

pub fn create_with_priority(
    call: &mut Call,
    stream: Out<CUstream>,
    flags: c_uint,
    priority: c_int,
) -> Result {
    let context = call.current()?;
    stream.required()?;
    let partition = call.current_partition();
    stream.set_handle(call.create_stream(context, partition, flags, priority)?)
}

pub fn destroy(call: &mut Call, stream: CUstream) -> Result {
    let is_default = stream as usize <= CU_STREAM_PER_THREAD as usize;
    ensure!(!is_default, CUDA_ERROR_INVALID_HANDLE, "a default stream cannot be destroyed");
    if let Some(frontier) = call.streams.remove(stream as usize)?.capture {
        call.abandon_capture_from(stream as usize, frontier.capture);
    }
    Ok(())
}

pub fn query(call: &mut Call, stream: CUstream) -> Result {
    let stream = call.stream_outside_capture(stream)?;
    call.unsafe_during_capture()?;
    let goals = call.stream_goals(stream)?;
    call.poll(&goals).inspect(|()| call.note_stream_idle(stream))
}

pub fn synchronize(call: &mut Call, stream: CUstream) -> Result {
    let stream = call.stream_outside_capture(stream)?;
    call.unsafe_during_capture()?;
    call.synchronize_stream(stream)
}

pub fn flags(call: &mut Call, handle: CUstream, flags: Out<c_uint>) -> Result {
    let stream = call.stream(handle)?;
    call.refuse_if_capturing(stream)?;
    flags.set((call.streams.get(stream)?.role == Role::NonBlocking).into())
}

pub fn priority(call: &mut Call, stream: CUstream, priority: Out<c_int>) -> Result {
    priority.set(call.describe(stream)?.priority)
}

pub fn context(call: &mut Call, stream: CUstream, context: Out<CUcontext>) -> Result {
    let stream = call.describe(stream)?;
    context.set_handle(
        stream.partition.as_ref().map_or(stream.context, |it| it.green + CONTEXT_OFFSET),
    )
}

pub fn device(call: &mut Call, stream: CUstream, device: Out<CUdevice>) -> Result {
    let context = call.describe(stream)?.context;
    device.set(call.device_of(context)? as CUdevice)
}

pub fn id(call: &mut Call, stream: CUstream, id: Out<c_ulonglong>) -> Result {
    id.set(call.stream(stream)? as c_ulonglong)
}

pub fn add_callback(
    call: &mut Call,
    handle: CUstream,
    callback: CUstreamCallback,
    data: *mut c_void,
    flags: c_uint,
) -> Result {
    let stream = call.stream_outside_capture(handle)?;
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    let callback = callback.ok_or_else(|| invalid!("the callback is null"))?;
    call.start_worker()?;
    let callback = Callback::Stream(callback, handle as usize, data as usize);
    call.enqueue(stream, Work::Callback(callback), None).map(drop)
}

pub fn launch_host_function(
    call: &mut Call,
    stream: CUstream,
    function: CUhostFn,
    data: *mut c_void,
) -> Result {
    let stream = call.stream_for_work(stream)?;
    let function = function.ok_or_else(|| invalid!("the function is null"))?;
    call.submit(stream, Ok(Operation::Host(HostCall { function, data: data as usize })))
}
