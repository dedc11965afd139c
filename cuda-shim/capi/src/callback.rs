//! Your own functions, run in a stream's order.

use std::any::type_name_of_val;
use std::ffi::{c_int, c_void};

use crate::boundary::{need, run, run_as};
use crate::objects::cushim_stream;
use crate::release::{cushim_release, hand_over};

/// Receives a stream's status. After a failure, `cushim_error_message` has its text.
pub type cushim_callback = Option<unsafe extern "C" fn(status: c_int, user_data: *mut c_void)>;

/// Work for the host that a stream or a graph runs.
pub type cushim_host_function = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// Calls `callback` once the work queued so far has finished or faulted. Later work waits for it.
///
/// After a success it runs exactly once: on a driver thread, or before this returns if the GPU has
/// already faulted. After a failure it never runs; a capturing stream is refused, unharmed, and
/// takes a host function instead. It must not call CUDA, wait for anything that does, or throw. It may
/// destroy shim objects, which the next call that synchronises in the stream's context then releases.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_add_callback(
    stream: Option<&cushim_stream>,
    callback: cushim_callback,
    user_data: *mut c_void,
) -> c_int {
    let (name, user_data) = (type_name_of_val(&cushim_stream_add_callback), user_data as usize);
    run(|| {
        let callback = need!(callback);
        // SAFETY: C passes a function that takes its data, on any thread.
        need!(stream).add_callback(move |result| unsafe {
            callback(run_as(name, || result), user_data as *mut c_void);
        })
    })
}

/// Calls `function` once the work queued so far has finished. Later work waits for it. Unlike a callback
/// it can be captured, and then runs at every launch of the graph, for two executables perhaps at once.
/// It does not run after a fault.
///
/// `release`, which may be null, is called once when `function` can't run again. In a capture that is
/// some time after the graph, its executables and their launches are all gone. Both run on any thread, and
/// have a callback's limits. After a failure neither is called, and `user_data` is still yours.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_add_host_function(
    stream: Option<&cushim_stream>,
    function: cushim_host_function,
    release: cushim_release,
    user_data: *mut c_void,
) -> c_int {
    run(|| {
        let (stream, function, data) = (need!(stream), need!(function), user_data as usize);
        // SAFETY: C passes functions that take their data, on any thread.
        unsafe {
            hand_over(release, user_data, |keeper| {
                stream.add_host_function(move || {
                    let _kept = &keeper;
                    function(data as *mut c_void);
                })
            })
        }
    })
}
