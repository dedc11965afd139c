//! What a buffer's release comes after: its safe work, and for a graph's memory, a launch.

use cuda_sys::driver::{CUstream, cuCtxSynchronize};

use super::captured::Leaving;
use crate::error::twice;
use crate::handle::{Later, Ready, When};
use crate::stream::{Capture, Timeline, Unreachable, capture_of};

/// Some safe work: its stream, and the period that it was queued in.
pub(super) type Work<'a> = (&'a Timeline, u64);

/// Makes a release come after `work`. Unless the context has been reset, it is current.
pub(super) fn prepare<'a>(
    when: When,
    mut work: impl Iterator<Item = Work<'a>>,
    captured: Option<&Leaving>,
) -> Result<Ready, Later> {
    let ready = match (when, captured) {
        (When::InOrderOf(stream), _) if is_in_own_capture(stream, captured)? => Ready::InCapture,
        (_, Some(leaving @ Leaving { memory, address, .. })) => {
            leaving.disown();
            match twice(|| memory.is_allocated(*address)) {
                Ok(true) => Ready::Yes,
                Ok(false) | Err(_) => return Ok(Ready::Nothing),
            }
        }
        (_, None) => Ready::Yes,
    };
    work.try_for_each(|(timeline, period)| {
        let ordered = match when {
            When::Now => timeline.wait(period),
            // SAFETY: the owner keeps the stream alive, and has made its context current.
            When::InOrderOf(stream) => unsafe { timeline.order(period, stream) }.map(drop),
            When::AfterReset => Ok(()),
        };
        match ordered {
            Ok(()) => {}
            Err(Unreachable::Capturing) => return Err(Later),
            // SAFETY: it takes no pointer. If it fails too, the GPU has faulted or the process is ending.
            Err(Unreachable::Failed(_)) => drop(unsafe { cuCtxSynchronize() }),
        }
        Ok(())
    })?;
    Ok(ready)
}

/// Whether `stream` is in the capture that allocates the memory. In any other, the free must be put off.
fn is_in_own_capture(stream: CUstream, captured: Option<&Leaving>) -> Result<bool, Later> {
    // SAFETY: the owner keeps the stream alive, and has made its context current.
    match twice(|| unsafe { capture_of(stream) }) {
        Ok(Capture::None) | Err(_) => Ok(false),
        Ok(Capture::Active(id)) if captured.is_some_and(|it| it.memory.is_of(id)) => Ok(true),
        Ok(Capture::Active(_) | Capture::Spoiled | Capture::Implicit) => Err(Later),
    }
}
