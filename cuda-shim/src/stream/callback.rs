//! Host functions that run in a stream's order.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};

use cuda_sys::driver::{CUresult, CUstream};

use super::Stream;
use crate::error::call;
use crate::{Result, Status, process};

const CALL: &str = "cuStreamAddCallback";

struct Callback<F> {
    function: F,
    added_at: &'static Location<'static>,
}

impl Stream {
    /// Calls `function` with the stream's status once the work queued so far has finished or
    /// faulted. Later work waits for it.
    ///
    /// After `Ok` it runs exactly once: on a driver thread, or before this returns if the GPU has
    /// already faulted. After `Err` it never runs; a capturing stream is refused, unharmed.
    ///
    /// It must not call CUDA or wait for anything that does. Shim objects that it drops are
    /// released by the next call that allocates or synchronises. A panic goes to the panic hook and
    /// no further.
    #[doc(alias = "cuStreamAddCallback", alias = "cuLaunchHostFunc")]
    #[track_caller]
    pub fn add_callback<F>(&self, function: F) -> Result<()>
    where
        F: FnOnce(Result<()>) + Send + 'static,
    {
        let scope = self.enter(CALL)?;
        let callback = Box::into_raw(Box::new(Callback { function, added_at: Location::caller() }));
        let added = match self.refuse_capture(CALL, "a callback") {
            // SAFETY: the stream is alive, and `trampoline::<F>` is given the box that it expects.
            Ok(()) => unsafe {
                call!(cuStreamAddCallback(self.raw, Some(trampoline::<F>), callback.cast(), 0))
            },
            refused => refused,
        };
        drop(scope);
        let Err(error) = added else { return Ok(()) };
        // SAFETY: the driver did not take the box.
        let callback = unsafe { Box::from_raw(callback) };
        if !error.is_fatal() {
            return Err(error);
        }
        contained(|| (callback.function)(Err(error)));
        Ok(())
    }
}

/// # Safety
/// `callback` is a leaked `Box<Callback<F>>`, which this takes back.
unsafe extern "C" fn trampoline<F: FnOnce(Result<()>)>(
    _: CUstream,
    status: CUresult,
    callback: *mut c_void,
) {
    // SAFETY: the caller's promise.
    let Callback { function, added_at } = *unsafe { Box::from_raw(callback.cast::<Callback<F>>()) };
    contained(|| function(status.check(CALL).map_err(|error| error.at(added_at))));
}

fn contained(body: impl FnOnce()) {
    process::as_callback(|| {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(body)) {
            // Dropping the payload may panic too.
            std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
        }
    });
}
