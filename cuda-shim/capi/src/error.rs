//! Errors.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char, c_int};
use std::sync::OnceLock;

use cuda_shim::sys::driver::CUresult;
use cuda_shim::sys::nvjitlink::nvJitLinkResult;
use cuda_shim::sys::nvrtc::nvrtcResult;
use cuda_shim::sys::runtime::cudaError_t;
use cuda_shim::{Error, ErrorKind, Status};

use crate::boundary::{text, value};

/// The call succeeded. A positive status is the driver's `CUresult`, unchanged.
pub const CUSHIM_SUCCESS: c_int = 0;
/// An argument or a setting was refused before it reached the driver.
pub const CUSHIM_ERROR_INVALID_ARGUMENT: c_int = -1;
/// The object is from before its context was reset.
pub const CUSHIM_ERROR_RESET: c_int = -2;
/// This process was forked after CUDA was initialised.
pub const CUSHIM_ERROR_FORKED: c_int = -3;
/// The device, the driver or this library lacks the feature.
pub const CUSHIM_ERROR_UNSUPPORTED: c_int = -4;
/// The call was made inside a stream callback.
pub const CUSHIM_ERROR_IN_CALLBACK: c_int = -5;
/// The call can't be captured, and the stream is capturing.
pub const CUSHIM_ERROR_CAPTURING: c_int = -6;
/// The bytes are not a whole PTX, cubin or fatbin image.
pub const CUSHIM_ERROR_BAD_IMAGE: c_int = -7;
/// The image holds no code that this device and driver can run.
pub const CUSHIM_ERROR_IMAGE_MISMATCH: c_int = -8;
/// The arguments or the size given differ from the kernel's or the variable's.
pub const CUSHIM_ERROR_SIGNATURE: c_int = -9;
/// A file could not be read or written.
pub const CUSHIM_ERROR_IO: c_int = -10;
/// The host has no memory left for what the call must keep.
pub const CUSHIM_ERROR_OUT_OF_HOST_MEMORY: c_int = -11;
/// A library step's function reported a failure of its own.
pub const CUSHIM_ERROR_STEP_FAILED: c_int = -12;
/// NVRTC failed, as for a mistake in the source. The message has its own status and its log.
pub const CUSHIM_ERROR_NVRTC: c_int = -13;
/// nvJitLink failed, as for an undefined symbol. The message has its own status and its log.
pub const CUSHIM_ERROR_NVJITLINK: c_int = -14;
/// NVRTC or nvJitLink is not installed, or the one that is can't do this.
pub const CUSHIM_ERROR_NO_COMPILER: c_int = -15;
/// The library has a bug, and stopped the call.
pub const CUSHIM_ERROR_PANIC: c_int = -1000;

macro_rules! own_statuses {
    ($($constant:ident $(= $kind:ident $(($status:expr))?)?,)*) => {
        $($(const _: () = assert!($constant == ErrorKind::$kind$(($status))?.code());)?)*

        fn own_name(status: c_int) -> Option<&'static str> {
            match status {
                $($constant => Some(concat!(stringify!($constant), "\0")),)*
                _ => None,
            }
        }
    };
}
own_statuses! {
    CUSHIM_SUCCESS,
    CUSHIM_ERROR_INVALID_ARGUMENT = InvalidArgument,
    CUSHIM_ERROR_RESET = Reset,
    CUSHIM_ERROR_FORKED = Forked,
    CUSHIM_ERROR_UNSUPPORTED = Unsupported,
    CUSHIM_ERROR_IN_CALLBACK = InCallback,
    CUSHIM_ERROR_CAPTURING = Capturing,
    CUSHIM_ERROR_BAD_IMAGE = BadImage,
    CUSHIM_ERROR_IMAGE_MISMATCH = ImageMismatch,
    CUSHIM_ERROR_SIGNATURE = Signature,
    CUSHIM_ERROR_IO = Io,
    CUSHIM_ERROR_OUT_OF_HOST_MEMORY = OutOfHostMemory,
    CUSHIM_ERROR_STEP_FAILED = StepFailed,
    CUSHIM_ERROR_NVRTC = Nvrtc(nvrtcResult(1)),
    CUSHIM_ERROR_NVJITLINK = NvJitLink(nvJitLinkResult(1)),
    CUSHIM_ERROR_NO_COMPILER = NoCompiler,
    CUSHIM_ERROR_PANIC,
}

const SHORT: usize = 1024;
const CUT: &str = " [cut short]";

thread_local! {
    // These four have no destructor, so they outlast the thread's teardown.
    static STATUS: Cell<(c_int, bool)> = const { Cell::new((CUSHIM_SUCCESS, false)) };
    static TEXT: Cell<[u8; SHORT]> = const { Cell::new([0; SHORT]) };
    static IS_CUT: Cell<bool> = const { Cell::new(false) };
    static FAILURES: Cell<u32> = const { Cell::new(0) };
    // The whole of a text that was cut, such as a compiler's log.
    static WHOLE: RefCell<CString> = RefCell::default();
}

fn store(status: c_int, fatal: bool, message: &str) -> c_int {
    let mut message = message.replace('\0', "\\0");
    IS_CUT.set(message.len() >= SHORT);
    if IS_CUT.get() {
        let _gone =
            WHOLE.try_with(|whole| whole.replace(CString::new(&*message).unwrap_or_default()));
        let end = (0..SHORT - CUT.len()).rfind(|&end| message.is_char_boundary(end));
        message.replace_range(end.unwrap_or(0).., CUT);
    }
    let mut short = [0; SHORT];
    short[..message.len()].copy_from_slice(message.as_bytes());
    TEXT.set(short);
    STATUS.set((status, fatal));
    FAILURES.set(FAILURES.get().wrapping_add(1));
    status
}

/// A number that changes with each of this thread's failures.
pub(crate) fn failures() -> u32 {
    FAILURES.get()
}

/// The C function in the type name of a closure.
fn function_in(caller: &str) -> &str {
    caller.split("::").find(|part| part.starts_with("cushim_")).unwrap_or("cuda-shim")
}

fn describe(error: &Error) -> String {
    match error.driver_log() {
        Some(log) => format!("{}\n  the driver's log says: {log}", error.message()),
        None => error.message().to_owned(),
    }
}

/// Makes `error` this thread's latest, and gives its status.
#[cold]
#[inline(never)]
pub(crate) fn record(caller: &'static str, error: Error) -> c_int {
    let (function, cause) = (function_in(caller), describe(&error));
    // A refusal names a driver call too, but one that was never made. A setting names itself.
    let message = match error.call() {
        call if error.code() > 0 || call.starts_with("CUSHIM_") => {
            format!("{function}: {call}: {cause}")
        }
        _ => format!("{function}: {cause}"),
    };
    store(error.code(), error.is_fatal(), &message)
}

#[cold]
#[inline(never)]
pub(crate) fn record_panic(caller: &'static str, payload: Box<dyn Any + Send>) -> c_int {
    let literal = payload.downcast_ref::<&str>().copied();
    let cause = literal.or(payload.downcast_ref::<String>().map(String::as_str));
    let (function, cause) = (function_in(caller), cause.unwrap_or("no message"));
    store(CUSHIM_ERROR_PANIC, false, &format!("{function}: a bug in cuda-shim: {cause}"))
}

/// The text of this thread's latest failure: the function, the cause, the cure where one is known,
/// and what the driver's log says. It is empty before the first, and a success leaves it alone.
/// The pointer lasts until the thread's next failure; in a thread's destructors, ask again.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_error_message() -> *const c_char {
    let whole = IS_CUT.get().then(|| WHOLE.try_with(|whole| whole.borrow().as_ptr()).ok());
    whole.flatten().unwrap_or_else(|| TEXT.with(|text| text.as_ptr().cast_const().cast()))
}

/// The status of this thread's latest failure, or zero before the first.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_error_code() -> c_int {
    STATUS.get().0
}

/// Whether this thread's latest failure has lost the process its GPU for good, as a kernel fault does.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_error_is_fatal() -> bool {
    STATUS.get().1
}

/// Makes `status` and `message` this thread's latest failure, and returns `status`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_error_set(status: c_int, message: *const c_char) -> c_int {
    // SAFETY: C passes a string or null.
    let Some(message) = value(|| unsafe { text("message", message) }.map(Some)) else {
        return cushim_error_code();
    };
    let driver = Error::new(ErrorKind::Driver(CUresult(status as _)), "", "");
    store(status, status == CUSHIM_ERROR_FORKED || driver.is_fatal(), message)
}

/// Returns the `CUresult` of your own driver call, and explains a failure as the shim's own are.
/// In a forked child it returns `CUSHIM_ERROR_FORKED` for one.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_check_driver(status: c_int) -> c_int {
    check(CUresult(status as _))
}

/// Returns the `cudaError_t` of your own runtime call, and explains a failure likewise.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_check_runtime(status: c_int) -> c_int {
    check(cudaError_t(status as _))
}

/// Explains the `nvrtcResult` of your own NVRTC call. A failure gives `CUSHIM_ERROR_NVRTC`, since
/// its own number would be taken for the driver's.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_check_nvrtc(status: c_int) -> c_int {
    check(nvrtcResult(status as _))
}

/// Explains the `nvJitLinkResult` of your own call. A failure gives `CUSHIM_ERROR_NVJITLINK`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_check_nvjitlink(status: c_int) -> c_int {
    check(nvJitLinkResult(status as _))
}

#[inline]
fn check(status: impl Status) -> c_int {
    crate::boundary::value_or(CUSHIM_ERROR_PANIC, || match status.check("") {
        Ok(()) => Ok(CUSHIM_SUCCESS),
        Err(error) => Ok(store(error.code(), error.is_fatal(), &describe(&error))),
    })
}

/// A status's constant, such as "CUDA_ERROR_OUT_OF_MEMORY", or "unknown status". It needs no driver.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_status_name(status: c_int) -> *const c_char {
    static OF_DRIVER: OnceLock<Vec<(c_int, CString)>> = OnceLock::new();
    if let Some(name) = own_name(status) {
        return name.as_ptr().cast();
    }
    let named = |code| Some((code, CString::new(CUresult(code as _).name()?).ok()?));
    let names = OF_DRIVER.get_or_init(|| (1..10_000).filter_map(named).collect());
    let found = names.iter().find(|(code, _)| *code == status);
    found.map_or(c"unknown status", |(_, name)| name).as_ptr()
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn panic_becomes_a_status_that_names_the_function() {
        extern "C" fn cushim_broken() -> c_int {
            crate::boundary::run(|| panic!("index {} is out", 7))
        }
        assert_eq!(cushim_broken(), CUSHIM_ERROR_PANIC);
        // SAFETY: the text ends with a NUL, and no other call fails meanwhile.
        let message = unsafe { CStr::from_ptr(cushim_error_message()) };
        assert_eq!(message, c"cushim_broken: a bug in cuda-shim: index 7 is out");
    }
}
