//! Streams that other code made.

use std::ptr;
use std::sync::Arc;

use cuda_sys::driver::*;

use super::{Green, Stream};
use crate::error::{call, refuse};
use crate::handle::{Kind, Owner, is_default_stream};
use crate::{Context, Result, driver};

impl Stream {
    /// Borrows a stream that other code made. Null and the two default handles mean the default
    /// streams of the context that is current now. A stream that was created on a green context is in
    /// that one's primary context.
    ///
    /// # Safety
    /// `raw` is a live stream, and it and its context outlive the result, its clones and the pool buffers
    /// that are freed on it. One dropped in a callback or a capture lasts until the next synchronise.
    /// A result that is forgotten lasts as long as the buffers that it has queued safe work for.
    /// Its green context, if any, also outlives the graphs captured on it and the batches submitted to it.
    #[track_caller]
    pub unsafe fn borrow_raw(raw: CUstream) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let (context, green) = contexts_of(raw)?;
            Ok(Self::of_others(Owner::borrowed(&context, raw as u64), green))
        }
    }

    /// Adopts a stream, which is destroyed on drop.
    ///
    /// # Safety
    /// `raw` is a live stream that nobody else destroys. Its context is as for [`Context::borrow_raw`],
    /// and its green context as for [`Self::borrow_raw`].
    #[track_caller]
    pub unsafe fn from_raw(raw: CUstream) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            if is_default_stream(raw) {
                return Self::borrow_raw(raw);
            }
            let (context, green) = contexts_of(raw)?;
            let kind = if green.is_some() { Kind::GreenStream } else { Kind::Stream };
            Ok(Self::of_others(Owner::new(&context, kind, raw as u64), green))
        }
    }

    /// Wraps a stream that may be capturing already.
    ///
    /// # Safety
    /// The stream is alive.
    unsafe fn of_others(owner: Owner, green: Option<Arc<Green>>) -> Self {
        let stream = Self::assemble(owner, None, green);
        if !stream.is_default {
            // SAFETY: the caller's promise. If the driver won't say, a safe call that needs to know
            // is refused later.
            let _ = unsafe { stream.timeline().note_capture() };
        }
        stream
    }
}

/// # Safety
/// As [`Stream::borrow_raw`].
#[track_caller]
unsafe fn contexts_of(raw: CUstream) -> Result<(Context, Option<Arc<Green>>)> {
    driver::init()?;
    if raw as isize == -1 {
        refuse!(
            InvalidArgument,
            "cuStreamGetCtx",
            "the handle is -1, which DLPack uses for \"no stream\"; there is nothing to wait for"
        );
    }
    let (mut context, mut green) = (ptr::null_mut(), ptr::null_mut());
    // SAFETY: the caller's promise, and the pointers are to locals.
    unsafe {
        // A default stream is reached by making its context current, so that must be the very one.
        let asked = match !is_default_stream(raw) && driver::driver_version()? >= 12050 {
            // Gated: 12.5
            true => call!(cuStreamGetCtx_v2(raw, &mut context, &mut green)),
            false => call!(cuStreamGetCtx(raw, &mut context)),
        };
        asked.map_err(|error| {
            match is_default_stream(raw) && error.is(CUDA_ERROR_INVALID_CONTEXT) {
                true => error.because(
                    "a default stream belongs to the current context, and this thread has none; \
                 ask for the legacy or per-thread stream of a context instead",
                ),
                false => error,
            }
        })?;
        let context = Context::borrow_raw(context)?;
        let green = if green.is_null() { None } else { Some(Green::borrow(&context, green)?) };
        Ok((context, green))
    }
}
