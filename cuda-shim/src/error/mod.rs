//! The error type.

mod check;
mod failure;
mod refusals;
mod status;

use std::fmt;
use std::panic::Location;

use cuda_sys::driver::CUresult;
use cuda_sys::nvjitlink::nvJitLinkResult;
use cuda_sys::nvrtc::nvrtcResult;
use cuda_sys::runtime::cudaError_t;

pub use self::check::Status;
pub(crate) use self::failure::{Failure, attempt, twice};
pub(crate) use self::refusals::{c_string, forked, host_room, require_usable};
pub(crate) use self::status::from_driver;

/// The result of every call. `Result<()>` fits a register.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The driver returned this status, or could not be loaded.
    Driver(CUresult),
    /// A runtime call inside [`check!`](crate::check) returned this status.
    Runtime(cudaError_t),
    /// An argument or a setting was refused before it reached the driver.
    InvalidArgument,
    /// The object is from before its context was reset.
    Reset,
    /// This process was forked after CUDA was initialised.
    Forked,
    /// The device or the driver lacks the feature.
    Unsupported,
    /// The call was made inside a stream callback.
    InCallback,
    /// The call can't be captured, and the stream is capturing.
    Capturing,
    /// The bytes are not a whole PTX, cubin or fatbin image.
    BadImage,
    /// The image holds no code that this device and driver can run.
    ImageMismatch,
    /// The arguments or the size given differ from the kernel's or the variable's.
    Signature,
    /// A file could not be read or written.
    Io,
    /// The host has no memory left for what the call must keep.
    OutOfHostMemory,
    /// The function of a batch's library step reported a failure of its own.
    StepFailed,
    /// NVRTC returned this status. `NVRTC_ERROR_COMPILATION` is a mistake in the source.
    Nvrtc(nvrtcResult),
    /// nvJitLink returned this status.
    NvJitLink(nvJitLinkResult),
    /// NVRTC or nvJitLink is not installed, or the one that is can't do this.
    NoCompiler,
}

impl ErrorKind {
    /// The status as C sees it: the driver's or the runtime's own, or a negative one of the shim's.
    /// The compilers' statuses would clash with the driver's, so each compiler has one negative one.
    pub const fn code(self) -> i32 {
        match self {
            Self::Driver(status) => status.0 as i32,
            Self::Runtime(status) => status.0 as i32,
            Self::InvalidArgument => -1,
            Self::Reset => -2,
            Self::Forked => -3,
            Self::Unsupported => -4,
            Self::InCallback => -5,
            Self::Capturing => -6,
            Self::BadImage => -7,
            Self::ImageMismatch => -8,
            Self::Signature => -9,
            Self::Io => -10,
            Self::OutOfHostMemory => -11,
            Self::StepFailed => -12,
            Self::Nvrtc(_) => -13,
            Self::NvJitLink(_) => -14,
            Self::NoCompiler => -15,
        }
    }
}

/// A failed call: what failed, where it was called, why, and whether the GPU is still usable.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    call: &'static str,
    location: &'static Location<'static>,
    message: String,
    driver_log: Option<String>,
}

impl Error {
    /// An error of `call`, located at the caller.
    #[cold]
    #[track_caller]
    pub fn new(kind: ErrorKind, call: &'static str, message: impl Into<String>) -> Self {
        let (location, message) = (Location::caller(), message.into());
        Self(Box::new(Details { kind, call, location, message, driver_log: None }))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The status as C sees it.
    pub fn code(&self) -> i32 {
        self.0.kind.code()
    }

    /// The call that failed or was refused. From a macro, this is the call's text.
    pub fn call(&self) -> &'static str {
        self.0.call
    }

    /// The file and line of your code that made the call.
    pub fn location(&self) -> &'static Location<'static> {
        self.0.location
    }

    /// The cause, and the cure where one is known.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What the driver's log says about this failure. Drivers before 12.9 keep no log.
    pub fn driver_log(&self) -> Option<&str> {
        self.0.driver_log.as_deref()
    }

    /// Whether this process has lost the GPU for good, as after a kernel fault.
    pub fn is_fatal(&self) -> bool {
        match self.0.kind {
            ErrorKind::Driver(_) | ErrorKind::Runtime(_) => status::is_fault(self.code()),
            kind => kind == ErrorKind::Forked,
        }
    }

    /// Whether the driver returned `status`.
    pub(crate) fn is(&self, status: CUresult) -> bool {
        self.0.kind == ErrorKind::Driver(status)
    }

    /// Puts the cause that the shim found ahead of the status's general description.
    pub(crate) fn because(mut self, cause: impl fmt::Display) -> Self {
        self.0.message = format!("{cause} [{}]", self.0.message);
        self
    }

    /// Names what the error is about.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.message = format!("{subject}: {}", self.0.message);
        self
    }

    #[doc(hidden)]
    #[cold]
    pub fn __with_call(mut self, call: &'static str) -> Self {
        self.0.call = call;
        self
    }

    /// Moves the error to the line that asked for the work, when it was made somewhere else.
    pub(crate) fn at(mut self, location: &'static Location<'static>) -> Self {
        self.0.location = location;
        self
    }
}

/// `file:line: call: message`, then the driver's log. `{:#}` leaves out the file and line.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { call, location, message, driver_log, .. } = &*self.0;
        if !f.alternate() {
            write!(f, "{}:{}: ", location.file(), location.line())?;
        }
        write!(f, "{call}: {message}")?;
        match driver_log {
            Some(log) => write!(f, "\n  the driver's log says: {log}"),
            None => Ok(()),
        }
    }
}

/// The same text as `Display`, since this is what `unwrap` and a failing `main` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl std::error::Error for Error {}

/// Returns one of the shim's own errors: `refuse!(InvalidArgument, call, "format", ...)`.
macro_rules! refuse {
    ($kind:ident, $call:expr, $($message:tt)+) => {
        return Err($crate::error::Error::new($crate::error::ErrorKind::$kind, $call, format!($($message)+)))
    };
}
pub(crate) use refuse;

/// Calls the driver, and names the function alone in the error.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::error::Status::check(::cuda_sys::driver::$function($($argument),*), stringify!($function))
    };
}
pub(crate) use call;
