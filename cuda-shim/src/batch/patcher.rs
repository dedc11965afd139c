//! The kernel that patches a graph's arguments on the device.

use std::sync::PoisonError;

use crate::context::registry;
use crate::error::refuse;
use crate::kernel::Function;
use crate::{Context, Module, Result, process};

const CALL: &str = "batch";

/// The context's patcher. The first call loads it, which waits for the context's work.
#[track_caller]
pub(super) fn of(context: &Context) -> Result<Function> {
    // This refuses a forked child, in which a thread that no longer exists may hold the lock.
    context.state().verify(CALL, "context")?;
    process::require_driver(12040, CALL, "patching on the device")?;
    let slot = || context.patcher().lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(patcher) = &*slot() {
        return Ok(patcher.clone());
    }
    let device = context.device();
    if let (major @ ..7, minor) = device.compute_capability()? {
        refuse!(
            Unsupported,
            CALL,
            "patching on the device needs compute capability 7.0, and {device} has {major}.{minor}"
        );
    }
    // SAFETY: the text is valid PTX.
    let patcher = unsafe { Module::load(&registry::twin(context)?, include_str!("patcher.ptx")) }
        .and_then(|module| module.kernel("cushim_patch_arguments"))
        .map_err(|error| error.about("loading the kernel that patches on the device"))?;
    // The lock is free during the load and during a spare's unload, since both run others' drops.
    let kept = slot().get_or_insert_with(|| patcher.function.clone()).clone();
    Ok(kept)
}
