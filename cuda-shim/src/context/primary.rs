//! The calls of a device that need its primary context.

use super::{Context, registry};
use crate::device::{Device, Feature};
use crate::error::{Result, call};

impl Device {
    /// The memory that is free now, in bytes. The driver needs a context to tell, so this is slow
    /// unless the primary one is held.
    #[doc(alias = "cuMemGetInfo")]
    #[track_caller]
    pub fn free_memory(self) -> Result<usize> {
        let context = self.primary_context()?;
        let _scope = context.enter("cuMemGetInfo", "context")?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(cuMemGetInfo(&mut free, &mut total)) }?;
        Ok(free)
    }

    /// Gives the device back the memory that graphs have allocated and no longer use. The driver keeps it
    /// for their next launches otherwise, even once they are destroyed.
    #[doc(alias = "cuDeviceGraphMemTrim")]
    #[track_caller]
    pub fn trim_graph_memory(self) -> Result<()> {
        const CALL: &str = "cuDeviceGraphMemTrim";
        let context = self.primary_context()?;
        let _scope = context.enter(CALL, "context")?;
        self.require(Feature::Pools, CALL)?;
        // SAFETY: the call takes no pointer, and frees nothing that is in use.
        unsafe { call!(cuDeviceGraphMemTrim(self.raw())) }
    }

    /// Retains the primary context, without making it current.
    #[doc(alias = "cuDevicePrimaryCtxRetain")]
    #[track_caller]
    pub fn primary_context(self) -> Result<Context> {
        registry::primary(self)
    }

    /// Lets pending work finish, then destroys everything in the primary context, other libraries'
    /// objects too. Older shim objects then give [`ErrorKind::Reset`](crate::ErrorKind::Reset),
    /// and drop harmlessly.
    ///
    /// # Safety
    /// No other thread uses the context during the call, though one may drop objects. No slice of
    /// its pinned, mapped or managed memory is alive, and no other library uses its older objects
    /// afterwards. No other context has unfinished work on its memory, such as a
    /// [`Transfer`](crate::Transfer).
    #[doc(alias = "cuDevicePrimaryCtxReset")]
    #[track_caller]
    pub unsafe fn reset(self) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { registry::reset(self) }
    }
}
