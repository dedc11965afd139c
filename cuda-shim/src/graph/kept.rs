//! Values that a captured graph needs, which the driver keeps for as long as it may run them.

use std::ffi::c_void;
use std::ptr;

use cuda_sys::driver::*;

use crate::error::call;
use crate::{Result, Status, Stream, process};

struct Kept<T> {
    value: T,
    /// The key of the capture's context.
    context: usize,
}

impl Stream {
    /// Gives `value` to the graph that the stream is capturing, and returns where it now lies. It is dropped
    /// as in a callback, once that graph, its copies, their executables and their launches are all gone.
    ///
    /// # Safety
    /// The stream is alive and capturing, and its context is current.
    #[track_caller]
    pub(crate) unsafe fn keep_in_capture<T: Send + 'static>(&self, value: T) -> Result<*const T> {
        let (mut object, context) = (ptr::null_mut(), self.context().key());
        let (no_wait, moved) = (CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.0, CU_GRAPH_USER_OBJECT_MOVE.0);
        let kept = Box::into_raw(Box::new(Kept { value, context }));
        // SAFETY: the caller's promise. The box is freed once: here if there is no object, and else
        // when the object's one reference is released.
        unsafe {
            let graph = self.capture_end().and_then(|capture| {
                let Some((graph, _)) = capture else {
                    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                        .check("cuGraphRetainUserObject")
                        .map(|()| ptr::null_mut());
                };
                call!(cuUserObjectCreate(&mut object, kept.cast(), Some(free::<T>), 1, no_wait))?;
                Ok(graph)
            });
            let graph = graph.inspect_err(|_| free::<T>(kept.cast()))?;
            call!(cuGraphRetainUserObject(graph, object, 1, moved))
                .inspect_err(|_| _ = cuUserObjectRelease(object, 1))?;
            Ok(&raw const (*kept).value)
        }
    }
}

/// # Safety
/// `kept` is a leaked `Box<Kept<T>>`, which this takes back.
unsafe extern "C" fn free<T>(kept: *mut c_void) {
    // SAFETY: the caller's promise.
    let kept = unsafe { Box::from_raw(kept.cast::<Kept<T>>()) };
    process::as_callback(kept.context, || drop(kept));
}
