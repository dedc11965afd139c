//! The kernel that patches a graph's arguments on the device.
//!
//! It is loaded once in each life of a context, and ends with that. Unloading it would make the drop
//! of some other object wait for the context's work.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::{Mutex, PoisonError};

use cuda_sys::driver::CUfunction;

use crate::error::refuse;
use crate::{Context, Module, Result, process};

const CALL: &str = "batch";

/// By a context's handle: the id of its latest life that had a patcher, and that patcher.
static LOADED: Mutex<BTreeMap<usize, (u64, Patcher)>> = Mutex::new(BTreeMap::new());

/// Valid for as long as the context that it was asked for.
#[derive(Clone, Copy)]
pub(super) struct Patcher(usize);

impl Patcher {
    /// The first call for a context loads it, which waits for the context's work.
    #[track_caller]
    pub(super) fn of(context: &Context) -> Result<Self> {
        // This refuses a forked child, in which a thread that no longer exists may hold the lock.
        context.state().verify(CALL, "context")?;
        let (key, life) = (context.raw().addr(), context.state().id());
        let loaded = || LOADED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&(_, patcher)) = loaded().get(&key).filter(|(id, _)| *id == life) {
            return Ok(patcher);
        }
        // The lock is free meanwhile, since a load waits and runs others' drops. Threads that race
        // each keep the copy that they load.
        let patcher = Self::load(context)?;
        loaded().insert(key, (life, patcher));
        Ok(patcher)
    }

    #[track_caller]
    fn load(context: &Context) -> Result<Self> {
        process::require_driver(12040, CALL, "patching on the device")?;
        let device = context.device();
        if let (major @ ..7, minor) = device.compute_capability()? {
            refuse!(
                Unsupported,
                CALL,
                "patching on the device needs compute capability 7.0, and {device} has {major}.{minor}"
            );
        }
        // SAFETY: the text is valid PTX.
        let module = unsafe { Module::load(context, include_str!("patcher.ptx")) }
            .map_err(|error| error.about("loading the kernel that patches on the device"))?;
        let raw = module.kernel("cushim_patch_arguments")?.raw();
        let _ends_with_the_context = module.into_raw();
        Ok(Self(raw.expose_provenance()))
    }

    pub(super) fn raw(self) -> CUfunction {
        ptr::with_exposed_provenance_mut(self.0)
    }
}
