//! What a test's body may return.

use std::fmt::Debug;

/// What the body of a [`Test`](crate::Test) may return: `()`, or `Result<(), E>`.
pub trait TestOutcome: Sealed {}

impl TestOutcome for () {}
impl<E: Debug> TestOutcome for Result<(), E> {}

pub trait Sealed {
    /// What to return in a process that did not run the body.
    fn passed() -> Self;
    fn error(self) -> Option<String>;
}

impl Sealed for () {
    fn passed() {}

    fn error(self) -> Option<String> {
        None
    }
}

impl<E: Debug> Sealed for Result<(), E> {
    fn passed() -> Self {
        Ok(())
    }

    fn error(self) -> Option<String> {
        self.err().map(|error| format!("{error:?}"))
    }
}
