//! Says what a raw status means.

use std::ffi::{CStr, c_char};
use std::ptr;

use cuda_sys::Library;
use cuda_sys::driver::*;
use cuda_sys::internal::driver_log;
use cuda_sys::runtime::cudaError_t;

use super::{Error, ErrorKind};
use crate::process;

/// Whether a status always leaves the process unable to use the GPU. The runtime uses the same
/// numbers. `CUDA_ERROR_EXTERNAL_DEVICE` only sometimes does, and so is not here.
pub(super) fn is_fault(code: i32) -> bool {
    matches!(
        CUresult(code as u32),
        CUDA_ERROR_ECC_UNCORRECTABLE
            | CUDA_ERROR_NVLINK_UNCORRECTABLE
            | CUDA_ERROR_CONTAINED
            | CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            | CUDA_ERROR_ILLEGAL_INSTRUCTION
            | CUDA_ERROR_MISALIGNED_ADDRESS
            | CUDA_ERROR_INVALID_ADDRESS_SPACE
            | CUDA_ERROR_INVALID_PC
            | CUDA_ERROR_LAUNCH_FAILED
            | CUDA_ERROR_TENSOR_MEMORY_LEAK
            | CUDA_ERROR_MPS_CLIENT_TERMINATED
    )
}

#[cold]
#[inline(never)]
#[track_caller]
pub(crate) fn from_driver(status: CUresult, call: &'static str) -> Error {
    if process::is_forked() {
        return super::forked(call);
    }
    let name = named(status.name(), status.0);
    let kind = ErrorKind::Driver(status);
    if let Some(cause) = load_failure(Library::Driver, status.0) {
        return Error::new(kind, call, format!("{name}: {cause}"));
    }
    // The status may come from a driver that other code loaded. Don't load ours just to describe it.
    let ask = Library::Driver.loaded().is_some() && !process::in_callback();
    let log = if ask { driver_log::about(status, call) } else { None };
    let text = if ask { description(status) } else { None };
    let mut error = Error::new(kind, call, with_advice(name, text, status.0));
    error.0.driver_log = log;
    error
}

#[cold]
#[inline(never)]
#[track_caller]
pub(super) fn from_runtime(status: cudaError_t, call: &'static str) -> Error {
    let name = named(status.name(), status.0);
    let message = match load_failure(Library::Runtime, status.0) {
        Some(cause) => format!("{name}: {cause}"),
        None => with_advice(name, None, status.0),
    };
    Error::new(ErrorKind::Runtime(status), call, message)
}

#[cold]
#[track_caller]
pub(super) fn from_compiler(
    library: Library,
    kind: ErrorKind,
    name: Option<&str>,
    code: u32,
    call: &'static str,
) -> Error {
    match load_failure(library, code) {
        Some(cause) => Error::new(ErrorKind::NoCompiler, call, cause),
        None => Error::new(kind, call, named(name, code)),
    }
}

fn named(name: Option<&str>, code: u32) -> String {
    format!("{} ({code})", name.unwrap_or("a status newer than these bindings"))
}

/// Why the call could not be made, if that is where the status came from.
fn load_failure(library: Library, code: u32) -> Option<String> {
    library.last_error().filter(|error| error.code() == code).map(|error| error.to_string())
}

fn description(status: CUresult) -> Option<String> {
    let mut text: *const c_char = ptr::null();
    // SAFETY: the driver writes a pointer to a static string, or null.
    unsafe {
        let known = cuGetErrorString(status, &mut text) == CUDA_SUCCESS && !text.is_null();
        known.then(|| CStr::from_ptr(text).to_string_lossy().into_owned())
    }
}

fn with_advice(name: String, description: Option<String>, code: u32) -> String {
    let mut message = name;
    for (separator, part) in [(": ", description), ("; ", advice(code))] {
        if let Some(part) = part {
            message = message + separator + &part;
        }
    }
    message
}

/// The driver and the runtime use the same numbers for all of these.
fn advice(code: u32) -> Option<String> {
    let advice = match CUresult(code) {
        CUDA_ERROR_ECC_UNCORRECTABLE | CUDA_ERROR_NVLINK_UNCORRECTABLE => {
            "this is a hardware fault, and only a new process can use the GPU again; \
             see `nvidia-smi -q` and the Xid errors in `dmesg`"
        }
        CUDA_ERROR_MPS_CLIENT_TERMINATED => {
            "the MPS server ended this client, and only a new process can use the GPU again; \
             the server's log says why"
        }
        _ if is_fault(code as i32) => {
            "this is fatal, and only a new process can use the GPU again. The cause may be earlier \
             work; CUSHIM_STRICT=1 reports a kernel's fault at its launch"
        }
        CUDA_ERROR_EXTERNAL_DEVICE => {
            "a device other than the GPU failed. If queued work was waiting for it, every later \
             call fails too and a new process is needed; otherwise only this call failed"
        }
        CUDA_ERROR_NOT_INITIALIZED => {
            "cuInit has failed or has not been called, or this process is a fork of one that had \
             called it"
        }
        CUDA_ERROR_CONTEXT_IS_DESTROYED => {
            "this thread's current context may be one that was reset or destroyed; bind a live one"
        }
        CUDA_ERROR_DEINITIALIZED => "the process is exiting",
        CUDA_ERROR_NO_DEVICE => match std::env::var_os("CUDA_VISIBLE_DEVICES") {
            Some(list) => return Some(format!("CUDA_VISIBLE_DEVICES={list:?} may hide the GPUs")),
            None => "check that the machine has an NVIDIA GPU, and that a container is given it",
        },
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH => {
            "libcuda and the kernel module are from different releases; after an upgrade, reboot"
        }
        CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "libcuda is set up for forward compatibility, which a visible GPU does not support; \
             take cuda-compat off the library path, or hide that GPU with CUDA_VISIBLE_DEVICES"
        }
        CUDA_ERROR_MPS_CONNECTION_FAILED | CUDA_ERROR_MPS_RPC_FAILURE => {
            "check that nvidia-cuda-mps-control is running for this user, and that \
             CUDA_MPS_PIPE_DIRECTORY names its folder"
        }
        CUDA_ERROR_MPS_SERVER_NOT_READY => {
            "the MPS server may be recovering from a fault; try again later"
        }
        CUDA_ERROR_MPS_MAX_CLIENTS_REACHED | CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED => {
            "the MPS server is full; run fewer clients at once"
        }
        CUDA_ERROR_STREAM_CAPTURE_INVALIDATED => "an earlier call spoiled the capture",
        _ => return None,
    };
    Some(advice.to_owned())
}
