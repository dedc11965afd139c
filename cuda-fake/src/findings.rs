//! Leaks and misuses.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::fmt;

/// Prints a line to standard error, past the test harness's capture and without panicking.
macro_rules! say {
    ($($text:tt)+) => {
        $crate::system::processes::write_error(&format!("cuda-fake: {}\n", format_args!($($text)+)))
    };
}
pub(crate) use say;

/// The kinds of [`Misuse`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MisuseKind {
    /// Memory or an object was used after it was freed or destroyed.
    UseAfterFree,
    /// Memory or an object was freed, destroyed or released twice.
    DoubleFree,
    /// Memory or an object was used after its context was reset or destroyed.
    FromBeforeReset,
    /// A handle did not come from the driver, or is of another kind.
    InvalidHandle,
    /// No context was current, in a call that the real driver does not check for that.
    NoContext,
    /// A callback called the driver.
    NotPermitted,
    /// A registered kernel panicked, or asked for an argument or variable that it does not have.
    BrokenKernel,
    /// The function is newer than the configured driver, whose library would not have it.
    TooNew,
    /// The call needs something that the fake does not model.
    Unmodelled,
    /// Two operations use the same bytes, one changes or frees them, and no wait orders the two.
    Race,
    /// The real driver would never return.
    Hang,
}

/// A call that the real driver might crash on or silently accept, or that the fake cannot answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misuse {
    /// What went wrong.
    pub kind: MisuseKind,
    /// The exported symbol that was called, or the queued work that was running.
    pub place: String,
    /// The details.
    pub text: String,
}

impl fmt::Display for Misuse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            MisuseKind::UseAfterFree => "use after free",
            MisuseKind::DoubleFree => "double free",
            MisuseKind::FromBeforeReset => "handle from before a reset",
            MisuseKind::InvalidHandle => "invalid handle",
            MisuseKind::NoContext => "no current context",
            MisuseKind::NotPermitted => "forbidden call",
            MisuseKind::BrokenKernel => "broken kernel",
            MisuseKind::TooNew => "call newer than the driver",
            MisuseKind::Unmodelled => "unmodelled call",
            MisuseKind::Race => "race",
            MisuseKind::Hang => "hang",
        };
        write!(f, "{kind} in {}: {}", self.place, self.text)
    }
}

/// Something that was created or retained, and not destroyed or released.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leak {
    /// What it is, such as `"stream"`, `"device memory"` or `"primary context"`.
    pub kind: &'static str,
    /// Its handle or address.
    pub handle: u64,
    pub(crate) details: String,
    pub(crate) context: Option<usize>,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:#x}{}", self.kind, self.handle, self.details)
    }
}

/// How many misuses, and leaks from ended contexts, are kept.
pub const KEPT: usize = 1000;

#[derive(Default)]
pub struct Findings {
    pub misuses: Vec<Misuse>,
    pub misuse_count: u64,
    /// Objects that were still alive when their context was released or destroyed.
    pub abandoned: Vec<Leak>,
    /// How often each kernel with no host function did nothing.
    pub missing_kernels: BTreeMap<CString, u64>,
}

impl Findings {
    pub fn misuse(&mut self, kind: MisuseKind, place: &str, text: String) {
        self.misuse_count += 1;
        if self.misuses.len() < KEPT {
            let misuse = Misuse { kind, place: place.into(), text };
            say!("{misuse}");
            self.misuses.push(misuse);
        }
    }
}
