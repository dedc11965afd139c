//! Copies, which block the host exactly when the driver's reference says that they do.

use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, error};
use crate::findings::MisuseKind;
use crate::model::copy::{Request, with_depth};
use crate::pointers::In;
use crate::state::block::Kind;
use crate::state::work::{Claim, End, Operation, Rows, Transfer, Work};

/// `stream` is `None` for the calls that are not asynchronous.
fn copy(call: &mut Call, request: Request, stream: Option<CUstream>) -> Result {
    let blocking = stream.is_none();
    let stream = match stream {
        Some(stream) => call.stream_for_work(stream)?,
        None => call.stream_outside_capture(ptr::null_mut())?,
    };
    if request.size.contains(&0) {
        return Ok(());
    }
    call.refuse_reset_current()?;
    call.require_allocated(stream, request.to.rows.address)?;
    call.require_allocated(stream, request.from.rows.address)?;
    // A refusal leaves a capture valid.
    let mut transfer = call.plan_copy(request)?;
    if call.streams.get(stream)?.capture.is_some() {
        let has_no_context = |end: End| {
            let block = call.memory.find(end.rows.address);
            block.is_some_and(|block| matches!(block.kind, Kind::Pool(_) | Kind::Mapped))
        };
        let crashes = |it: &Transfer| {
            (it.to.on_host || it.from.on_host) && (has_no_context(it.to) || has_no_context(it.from))
        };
        if call.current().is_err() && crashes(&transfer) {
            let why = "a copy between the host and pool or mapped memory, captured with no current \
                       context, crashes the driver later";
            return Err(error!(CUDA_ERROR_INVALID_CONTEXT, "{why}").misuse(MisuseKind::NoContext));
        }
        return call.submit(stream, Ok(Operation::Copy(Arc::new(transfer))));
    }
    let (to, from) = (transfer.to, transfer.from);
    let is_managed =
        |end: End| call.memory.find(end.rows.address).is_some_and(|b| b.kind == Kind::Managed);
    let host_visible = [to, from].into_iter().any(|end| end.on_host || is_managed(end));
    let mut waits = to.pageable || (to.on_host && from.on_host) || (blocking && host_visible);
    // A pageable upload returns once the source is staged, before the device has the bytes.
    if from.pageable && !to.on_host && !(blocking && is_managed(to)) {
        if blocking {
            call.synchronize_stream(stream)?;
        }
        stage(&mut transfer);
        waits = false;
    }
    let point = call.enqueue(stream, Work::Operation(Operation::Copy(Arc::new(transfer))), None)?;
    if waits { call.synchronize(&[point]) } else { Ok(()) }
}

fn stage(transfer: &mut Transfer) {
    let (from, width) = (transfer.from, transfer.width);
    for offset in transfer.offsets(from) {
        let start = from.rows.address as usize + offset;
        // SAFETY: the caller answers for the pageable memory that it passes.
        transfer
            .staged
            .extend_from_slice(unsafe { slice::from_raw_parts(start as *const u8, width) });
    }
    let rows = Rows { address: transfer.staged.as_ptr() as u64, pitch: width };
    transfer.from = End { rows, slice_pitch: width * transfer.height, ..from };
}

/// Defines the blocking and the asynchronous form of a copy of one line.
macro_rules! lines {
    ($($blocking:ident $queued:ident: $To:ty as $to:ident, $From:ty as $from:ident;)*) => {$(
        pub fn $blocking(call: &mut Call, to: $To, from: $From, size: usize) -> Result {
            copy(call, Request::line((to as _, Claim::$to), (from as _, Claim::$from), size), None)
        }

        pub fn $queued(call: &mut Call, to: $To, from: $From, size: usize, on: CUstream) -> Result {
            let request = Request::line((to as _, Claim::$to), (from as _, Claim::$from), size);
            copy(call, request, Some(on))
        }
    )*};
}

lines! {
    any any_async: CUdeviceptr as Any, CUdeviceptr as Any;
    upload upload_async: CUdeviceptr as Device, *const c_void as Host;
    download download_async: *mut c_void as Host, CUdeviceptr as Device;
    within within_async: CUdeviceptr as Device, CUdeviceptr as Device;
}

pub fn peer(
    call: &mut Call,
    to: CUdeviceptr,
    to_context: CUcontext,
    from: CUdeviceptr,
    from_context: CUcontext,
    size: usize,
) -> Result {
    // It is ordered after the work of both contexts, and before their later work.
    let contexts = [call.active(to_context)?, call.active(from_context)?];
    contexts.into_iter().for_each(|context| call.drain(context));
    within(call, to, from, size)?;
    let current = call.current()?;
    call.drain(current);
    call.unfaulted()
}

pub fn peer_async(
    call: &mut Call,
    to: CUdeviceptr,
    to_context: CUcontext,
    from: CUdeviceptr,
    from_context: CUcontext,
    size: usize,
    stream: CUstream,
) -> Result {
    call.active(to_context)?;
    call.active(from_context)?;
    within_async(call, to, from, size, stream)
}

pub fn rows(call: &mut Call, request: In<CUDA_MEMCPY2D>) -> Result {
    copy(call, call.read_copy(&with_depth(&request.get()?)?)?, None)
}

pub fn rows_async(call: &mut Call, request: In<CUDA_MEMCPY2D>, stream: CUstream) -> Result {
    copy(call, call.read_copy(&with_depth(&request.get()?)?)?, Some(stream))
}

pub fn volume(call: &mut Call, request: In<CUDA_MEMCPY3D>) -> Result {
    copy(call, call.read_copy(&request.get()?)?, None)
}

pub fn volume_async(call: &mut Call, request: In<CUDA_MEMCPY3D>, stream: CUstream) -> Result {
    copy(call, call.read_copy(&request.get()?)?, Some(stream))
}

pub fn upload_array(
    call: &mut Call,
    to: CUarray,
    offset: usize,
    from: *const c_void,
    size: usize,
) -> Result {
    upload(call, call.array_line(to, offset, size)?, from, size)
}

pub fn upload_array_async(
    call: &mut Call,
    to: CUarray,
    offset: usize,
    from: *const c_void,
    size: usize,
    stream: CUstream,
) -> Result {
    upload_async(call, call.array_line(to, offset, size)?, from, size, stream)
}

pub fn download_array(
    call: &mut Call,
    to: *mut c_void,
    from: CUarray,
    offset: usize,
    size: usize,
) -> Result {
    download(call, to, call.array_line(from, offset, size)?, size)
}

pub fn download_array_async(
    call: &mut Call,
    to: *mut c_void,
    from: CUarray,
    offset: usize,
    size: usize,
    stream: CUstream,
) -> Result {
    download_async(call, to, call.array_line(from, offset, size)?, size, stream)
}

pub fn into_array(
    call: &mut Call,
    to: CUarray,
    offset: usize,
    from: CUdeviceptr,
    size: usize,
) -> Result {
    within(call, call.array_line(to, offset, size)?, from, size)
}

pub fn from_array(
    call: &mut Call,
    to: CUdeviceptr,
    from: CUarray,
    offset: usize,
    size: usize,
) -> Result {
    within(call, to, call.array_line(from, offset, size)?, size)
}
