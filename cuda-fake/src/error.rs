//! Why a call did not succeed.

use cuda_sys::driver::{CUDA_ERROR_NOT_SUPPORTED, CUresult};

use crate::findings::MisuseKind;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// A status, with the line for the driver's log.
#[derive(Clone)]
pub struct Error {
    pub code: CUresult,
    /// Empty for a status that the driver does not log, such as "not ready".
    pub text: String,
    pub misuse: Option<MisuseKind>,
}

impl Error {
    pub fn new(code: CUresult, text: String) -> Self {
        Self { code, text, misuse: None }
    }

    pub fn unmodelled(what: impl std::fmt::Display) -> Self {
        let text = format!("{what} is not modelled; test this path on a GPU");
        Self::new(CUDA_ERROR_NOT_SUPPORTED, text).misuse(MisuseKind::Unmodelled)
    }

    /// Also reports the error as a bug in the caller.
    pub fn misuse(self, kind: MisuseKind) -> Self {
        Self { misuse: Some(kind), ..self }
    }

    pub fn with_code(self, code: CUresult) -> Self {
        Self { code, ..self }
    }
}

impl From<CUresult> for Error {
    fn from(code: CUresult) -> Self {
        Self::new(code, String::new())
    }
}

macro_rules! error {
    ($code:ident, $($text:tt)+) => {
        $crate::error::Error::new(cuda_sys::driver::$code, format!($($text)+))
    };
}

macro_rules! invalid {
    ($($text:tt)+) => { $crate::error::error!(CUDA_ERROR_INVALID_VALUE, $($text)+) };
}

/// Returns an error, `CUDA_ERROR_INVALID_VALUE` unless one is named, if the condition is false.
macro_rules! ensure {
    ($condition:expr, $code:ident, $($text:tt)+) => {
        if !$condition {
            return Err($crate::error::error!($code, $($text)+));
        }
    };
    ($condition:expr, $($text:tt)+) => {
        $crate::error::ensure!($condition, CUDA_ERROR_INVALID_VALUE, $($text)+)
    };
}

pub(crate) use {ensure, error, invalid};

pub fn host_failure(why: std::io::Error) -> Error {
    error!(CUDA_ERROR_OUT_OF_MEMORY, "the host could not provide the memory: {why}")
}
