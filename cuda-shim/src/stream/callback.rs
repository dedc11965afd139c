//! Host functions that run in a stream's order.

use std::ffi::c_void;
use std::panic::Location;

use cuda_sys::driver::{CUresult, CUstream};

use super::Stream;
use crate::error::call;
use crate::{CaptureStatus, Result, Status, process};

const CALL: &str = "cuStreamAddCallback";

struct Callback<F> {
    function: F,
    /// The key of the stream's context.
    context: usize,
    added_at: &'static Location<'static>,
}

impl Stream {
    /// Calls `function` with the stream's status once the work queued so far has finished or
    /// faulted. Later work waits for it.
    ///
    /// After `Ok` it runs exactly once: on a driver thread, or before this returns if the GPU has
    /// already faulted. After `Err` it never runs; a capturing stream is refused, unharmed, and
    /// takes a [host function](Self::add_host_function) instead.
    ///
    /// It must not call CUDA or wait for anything that does. Shim objects that it drops are
    /// released by the next call that synchronises in the stream's context, or that allocates or
    /// synchronises in their own. A panic goes to the panic hook and no further.
    #[doc(alias = "cuStreamAddCallback")]
    #[track_caller]
    pub fn add_callback<F>(&self, function: F) -> Result<()>
    where
        F: FnOnce(Result<()>) + Send + 'static,
    {
        let scope = self.enter(CALL)?;
        let (context, added_at) = (self.context().key(), Location::caller());
        let callback = Box::into_raw(Box::new(Callback { function, context, added_at }));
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
        process::as_callback(context, || (callback.function)(Err(error)));
        Ok(())
    }

    /// Calls `function` once the work queued so far has finished. Later work waits for it. Unlike a
    /// [callback](Self::add_callback), it can be captured, and then runs at every launch of the graph.
    /// It does not run after a fault.
    ///
    /// It has a callback's limits, and so has its drop. That comes after it has run, or in a capture once
    /// the graph, its executables and their launches are all gone.
    #[doc(alias = "cuLaunchHostFunc")]
    #[track_caller]
    pub fn add_host_function<F>(&self, function: F) -> Result<()>
    where
        F: Fn() + Send + Sync + 'static,
    {
        const CALL: &str = "cuLaunchHostFunc";
        self.state.verify(CALL, "stream")?;
        if self.capture_status()? == CaptureStatus::None {
            // The driver would never say that it has skipped a host function, which would then leak.
            return self.add_callback(move |status| {
                if status.is_ok() {
                    function();
                }
            });
        }
        let _scope = self.enter(CALL)?;
        // SAFETY: the scope shows that the stream is alive. The graph keeps what `run::<F>` is given.
        unsafe {
            let kept = self.keep_in_capture((function, self.context().key()))?;
            call!(cuLaunchHostFunc(self.raw, Some(run::<F>), kept.cast_mut().cast()))
        }
    }
}

/// # Safety
/// `function` points to a live `F`, and the key of its context.
unsafe extern "C" fn run<F: Fn()>(function: *mut c_void) {
    // SAFETY: the caller's promise.
    let (function, context) = unsafe { &*function.cast::<(F, usize)>() };
    process::as_callback(*context, function);
}

/// # Safety
/// `callback` is a leaked `Box<Callback<F>>`, which this takes back.
unsafe extern "C" fn trampoline<F: FnOnce(Result<()>)>(
    _: CUstream,
    status: CUresult,
    callback: *mut c_void,
) {
    // SAFETY: the caller's promise.
    let Callback { function, context, added_at } =
        *unsafe { Box::from_raw(callback.cast::<Callback<F>>()) };
    process::as_callback(context, || {
        function(status.check(CALL).map_err(|error| error.at(added_at)))
    });
}
