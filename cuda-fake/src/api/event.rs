//! Events.

use std::ffi::c_uint;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, error};
use crate::pointers::Out;
use crate::state::capture::Frontier;
use crate::state::event::{Event, Recorded};
use crate::state::queue::Role;
use crate::state::work::Operation;

pub fn create(call: &mut Call, event: Out<CUevent>, flags: c_uint) -> Result {
    let context = call.current()?;
    event.required()?;
    ensure!(flags < 8, "the event flags {flags:#x} are not valid");
    let timed_and_shared = flags & !CU_EVENT_BLOCKING_SYNC.0 == CU_EVENT_INTERPROCESS.0;
    ensure!(!timed_and_shared, "an interprocess event must have timing disabled");
    let new = Event { context, flags, is_shared: false, recorded: Recorded::Never };
    event.set_handle(call.events.insert(new))
}

pub fn destroy(call: &mut Call, event: CUevent) -> Result {
    call.events.remove(event as usize).map(drop)
}

pub fn record(call: &mut Call, event: CUevent, stream: CUstream) -> Result {
    record_with_flags(call, event, stream, 0)
}

pub fn record_with_flags(
    call: &mut Call,
    event: CUevent,
    stream: CUstream,
    flags: c_uint,
) -> Result {
    let handle = call.stream_for_work(stream)?;
    let is_external = is_external(call, handle, flags)?;
    let context = call.events.get(event as usize)?.context;
    let stream = call.streams.get(handle)?;
    let same = stream.context == context;
    ensure!(same, CUDA_ERROR_INVALID_HANDLE, "the event and the stream are of different contexts");
    if is_external {
        return call.capture(handle, Ok(Operation::Record(event as usize)));
    }
    let Some(frontier) = &stream.capture else { return call.queue_record(event as usize, handle) };
    call.valid_capture(frontier.capture)?;
    let recorded = Recorded::InCapture(frontier.clone());
    call.events.get_mut(event as usize)?.recorded = recorded;
    Ok(())
}

/// Whether the flags ask for a node of its own, which orders the graph against other work.
fn is_external(call: &Call, stream: usize, flags: c_uint) -> Result<bool> {
    ensure!(flags <= 1, "the flags {flags:#x} are not valid");
    let allowed = flags == 0 || call.streams.get(stream)?.capture.is_some();
    ensure!(
        allowed,
        CUDA_ERROR_ILLEGAL_STATE,
        "the external flag needs a stream that is capturing"
    );
    Ok(flags == 1)
}

pub fn wait(call: &mut Call, stream: CUstream, event: CUevent, flags: c_uint) -> Result {
    let handle = call.stream_for_work(stream)?;
    if is_external(call, handle, flags)? {
        let event = call.live_event(event)?;
        return call.capture(handle, Ok(Operation::Wait(event)));
    }
    let stream = call.streams.get(handle)?;
    let (ours, role) = (stream.capture.clone(), stream.role);
    match (call.events.get(event as usize)?.recorded.clone(), ours) {
        (Recorded::InCapture(theirs), ours) if call.captures.contains_key(&theirs.capture) => {
            call.valid_capture(theirs.capture)?;
            let mut ours = ours.unwrap_or(Frontier { nodes: Vec::new(), ..theirs });
            if ours.capture != theirs.capture || role == Role::Legacy {
                call.invalidate(ours.capture);
                call.invalidate(theirs.capture);
                let code = match role {
                    Role::Legacy => CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                    _ => CUDA_ERROR_STREAM_CAPTURE_MERGE,
                };
                return Err(Error::new(code, "the stream cannot join the event's capture".into()));
            }
            ours.nodes.extend(theirs.nodes);
            ours.nodes.sort_unstable();
            ours.nodes.dedup();
            call.streams.get_mut(handle)?.capture = Some(ours);
            Ok(())
        }
        (Recorded::At(..), Some(ours)) => {
            call.invalidate(ours.capture);
            Err(error!(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "the event is outside the capture"))
        }
        _ => call.queue_wait(event as usize, handle),
    }
}

pub fn query(call: &mut Call, event: CUevent) -> Result {
    let goal = call.event_goal(event)?;
    call.unsafe_during_capture()?;
    call.poll(goal.as_slice())
}

pub fn synchronize(call: &mut Call, event: CUevent) -> Result {
    let goal = call.event_goal(event)?;
    call.unsafe_during_capture()?;
    call.synchronize(goal.as_slice())
}

pub fn elapsed(call: &mut Call, milliseconds: Out<f32>, start: CUevent, end: CUevent) -> Result {
    let mut timed = |event: CUevent| {
        call.event_goal(event)?;
        match &call.events.get(event as usize)?.recorded {
            Recorded::At(point, Some(time)) => Ok((*point, time.clone())),
            _ => Err(error!(CUDA_ERROR_INVALID_HANDLE, "an event is unrecorded or has no timing")),
        }
    };
    let ((first, start), (last, end)) = (timed(start)?, timed(end)?);
    call.poll(&[first, last])?;
    let (start, end) = (*start.wait(), *end.wait());
    let seconds = (end - start).as_secs_f32() - (start - end).as_secs_f32();
    milliseconds.set(seconds * 1000.0)
}
