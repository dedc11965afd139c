//! Contexts.

use std::ffi::c_int;
use std::ptr::{self, NonNull};

use cuda_shim::sys::driver::{CUctx_st, CUlimit};
use cuda_shim::{Context, ContextGuard};

use crate::boundary::{New, Out, answer, invalid, make, need, not_null, run, value, value_or};
use crate::objects::{cushim_context, cushim_context_guard};

/// A guard and its thread, from which Rust would not let it move.
pub struct Guard {
    guard: ContextGuard,
    thread: usize,
}

/// Unlike a `ThreadId`, this allocates nothing on a thread that C made.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

/// Borrows a context that other code made. A primary one is retained; any other must outlive the
/// result and every object made from it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_context_borrow(
    raw: *mut CUctx_st,
    out: New<cushim_context>,
) -> c_int {
    // SAFETY: the contract above.
    make(out, || unsafe { Context::borrow_raw(not_null("raw", raw)?) })
}

/// Another reference to the same context, to be destroyed separately.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_clone(
    context: Option<&cushim_context>,
    out: New<cushim_context>,
) -> c_int {
    make(out, || Ok(need!(context).clone()))
}

/// Frees this reference. The context is released with the last reference and the last object.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_destroy(context: Option<Box<cushim_context>>) -> c_int {
    run(|| {
        drop(context);
        Ok(())
    })
}

/// The `CUcontext`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_raw(context: Option<&cushim_context>) -> *mut CUctx_st {
    value(|| Ok(need!(context).raw()))
}

/// The device that the context is on, or -1 for null.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_device(context: Option<&cushim_context>) -> c_int {
    value_or(-1, || Ok(need!(context).device().raw()))
}

/// Whether both are the same context, with no reset between them.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_equals(
    context: Option<&cushim_context>,
    other: Option<&cushim_context>,
) -> bool {
    value(|| Ok(need!(context) == need!(other)))
}

/// Makes this the calling thread's current context, in place of the one that was. The shim's own
/// calls don't need this; raw calls and other libraries do.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_bind(context: Option<&cushim_context>) -> c_int {
    run(|| need!(context).bind())
}

/// Makes this the calling thread's current context until `cushim_context_guard_pop`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_push(
    context: Option<&cushim_context>,
    out: New<cushim_context_guard>,
) -> c_int {
    make(out, || Ok(Guard { guard: need!(context).push()?, thread: this_thread() }))
}

/// Restores the earlier context and frees the guard. Null succeeds. On any thread but the one that
/// pushed, it is refused and the guard is kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_context_guard_pop(
    guard: Option<NonNull<cushim_context_guard>>,
) -> c_int {
    run(|| {
        let Some(guard) = guard else { return Ok(()) };
        // SAFETY: C passes a live guard.
        if unsafe { guard.as_ref() }.thread != this_thread() {
            invalid!("another thread pushed this context; pop it there");
        }
        // SAFETY: the guard is from `make`, and C gives it up.
        unsafe { Box::from_raw(guard.as_ptr()) }.guard.pop()
    })
}

/// Whether this is the calling thread's current context.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_is_current(
    context: Option<&cushim_context>,
    out: Out<bool>,
) -> c_int {
    answer(out, || need!(context).is_current())
}

/// Waits for all work in the context. This invalidates any capture in it.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_synchronize(context: Option<&cushim_context>) -> c_int {
    run(|| need!(context).synchronize())
}

/// The priorities that a stream may have. The most urgent is the lowest number.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_priority_range(
    context: Option<&cushim_context>,
    most_urgent: Out<c_int>,
    least_urgent: Out<c_int>,
) -> c_int {
    run(|| {
        let (most, least) = (need!(most_urgent), need!(least_urgent));
        let range = need!(context).priority_range()?;
        most.write(*range.start());
        least.write(*range.end());
        Ok(())
    })
}

/// Any `CUlimit` of the context, such as 0 for its kernels' stack size.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_limit(
    context: Option<&cushim_context>,
    limit: c_int,
    out: Out<usize>,
) -> c_int {
    answer(out, || need!(context).limit(CUlimit(limit as _)))
}

/// Sets a `CUlimit` for every library in the context, and gives what it has become: the driver may round or
/// clamp the value. It may wait for all the context's work. A graph that was instantiated with a larger
/// stack size must not be launched after that is lowered.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_set_limit(
    context: Option<&cushim_context>,
    limit: c_int,
    value: usize,
    out: Out<usize>,
) -> c_int {
    answer(out, || need!(context).set_limit(CUlimit(limit as _), value))
}

/// Lets this context's kernels reach `peer`'s memory. Doing so twice is no error. Pool memory
/// follows `cushim_pool_set_access` instead.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_enable_peer_access(
    context: Option<&cushim_context>,
    peer: Option<&cushim_context>,
) -> c_int {
    run(|| need!(context).enable_peer_access(need!(peer)))
}

/// Undoes `cushim_context_enable_peer_access`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_context_disable_peer_access(
    context: Option<&cushim_context>,
    peer: Option<&cushim_context>,
) -> c_int {
    run(|| need!(context).disable_peer_access(need!(peer)))
}
