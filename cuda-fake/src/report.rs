//! Leaks and misuses.

use std::fmt;

use crate::driver::Driver;

/// Prints a line to standard error, past the test harness's capture and without panicking.
macro_rules! say {
    ($($text:tt)+) => {{
        let line = format!("cuda-fake: {}\n", format_args!($($text)+));
        // SAFETY: the pointer and length are those of `line`. Unlike `stderr()`, this takes no lock
        // that a forked child could inherit.
        unsafe { libc::write(2, line.as_ptr().cast(), line.len()) };
    }};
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
    details: String,
    pub(crate) context: Option<usize>,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:#x}{}", self.kind, self.handle, self.details)
    }
}

/// How many misuses, and leaks from ended contexts, are kept.
const KEPT: usize = 1000;

#[derive(Default)]
pub struct Findings {
    pub misuses: Vec<Misuse>,
    misuse_count: u64,
    /// Objects that were still alive when their context was released or destroyed.
    abandoned: Vec<Leak>,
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

impl Driver {
    pub fn leaks(&self) -> Vec<Leak> {
        let mut leaks = self.findings.abandoned.clone();
        leaks.extend(self.live_objects());
        leaks
    }

    /// Remembers as leaks the objects that are about to go with `context`.
    pub fn note_abandoned(&mut self, context: usize) {
        let room = KEPT - self.findings.abandoned.len();
        let owned = self.live_objects().into_iter().filter(|leak| leak.context == Some(context));
        self.findings.abandoned.extend(owned.take(room).map(|leak| Leak {
            details: leak.details + ", still alive when its context ended",
            context: None,
            ..leak
        }));
    }

    fn live_objects(&self) -> Vec<Leak> {
        let mut leaks = Vec::new();
        let mut add = |kind, handle: usize, context, details| {
            leaks.push(Leak { kind, handle: handle as u64, details, context });
        };
        for (handle, context) in self.contexts.iter() {
            let (device, retains) = (context.device, context.retains);
            if !context.is_primary {
                add("context", handle, None, format!(" on device {device}"));
            } else if retains > 0 {
                let details = format!(" of device {device}, with {retains} retains unreleased");
                add("primary context", handle, None, details);
            }
        }
        for (handle, stream) in self.streams.iter().filter(|(_, stream)| !stream.is_default) {
            add(self.streams.noun, handle, Some(stream.context), String::new());
        }
        for (handle, event) in self.events.iter() {
            add(self.events.noun, handle, Some(event.context), String::new());
        }
        for (handle, module) in self.modules.iter().filter(|(_, module)| !module.is_patcher) {
            add(self.modules.noun, handle, Some(module.context), String::new());
        }
        for (handle, _) in self.graphs.iter() {
            add(self.graphs.noun, handle, None, String::new());
        }
        for (handle, exec) in self.execs.iter() {
            add(self.execs.noun, handle, exec.context, String::new());
        }
        for (handle, _) in self.pools.iter().filter(|(_, pool)| pool.is_owned()) {
            add(self.pools.noun, handle, None, String::new());
        }
        for (handle, _) in self.physical.iter().filter(|(_, physical)| !physical.released) {
            add(self.physical.noun, handle, None, String::new());
        }
        for (address, reservation) in &self.reservations {
            add(
                "address range",
                *address as usize,
                None,
                format!(" of {} bytes", reservation.size),
            );
        }
        for block in self.memory.blocks().filter(|block| block.is_owned()) {
            let details = format!(" of {} bytes", block.size);
            add(block.kind.noun(), block.address as usize, block.context, details);
        }
        leaks
    }

    /// Prints what is left to say, and returns whether the run was clean.
    pub fn report_at_exit(&self) -> bool {
        for failure in &self.config.failures {
            let (function, left) = (&failure.function, failure.calls_left);
            say!("the failure of {function} was never reached: it needed {left} more calls");
        }
        let (leaks, misuses) = (self.leaks(), self.findings.misuse_count);
        for leak in leaks.iter().take(KEPT) {
            say!("leaked {leak}");
        }
        let clean = leaks.is_empty() && misuses == 0;
        if !clean {
            say!("at exit, leaks: {}, misuses: {misuses}", leaks.len());
        }
        clean
    }
}
