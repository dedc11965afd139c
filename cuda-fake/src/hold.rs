//! Stops a thread at the start of a driver call, so that a test can race it the same way every time.

use std::sync::PoisonError;

use crate::driver::{self, with_driver};
use crate::names;
use crate::state::hold::Hold;
use crate::thread::PROGRESS;

/// Holds one call back while it lives. See [`hold_next`].
#[derive(Debug)]
#[must_use = "the call goes on when this is dropped"]
pub struct HoldGuard(u64);

/// Makes the next call of `function`, on any thread, wait before it does anything until the guard is
/// dropped. `function` is as for [`fail_nth`](crate::fail_nth).
///
/// # Panics
/// If the driver has no such function.
pub fn hold_next(function: &str) -> HoldGuard {
    names::require_function(function).unwrap_or_else(|why| panic!("{why}"));
    with_driver(|driver| {
        let id = driver.new_id();
        driver.holds.push(Hold { id, function: function.into(), is_reached: false });
        HoldGuard(id)
    })
}

impl HoldGuard {
    /// Blocks until another thread has made the call, and is being held.
    pub fn wait_until_reached(&self) {
        let is_reached = |hold: &Hold| hold.id == self.0 && hold.is_reached;
        let waited = PROGRESS.wait_while(driver::lock(), |it| !it.holds.iter().any(is_reached));
        drop(waited.unwrap_or_else(PoisonError::into_inner));
    }
}

impl Drop for HoldGuard {
    fn drop(&mut self) {
        with_driver(|driver| driver.holds.retain(|hold| hold.id != self.0));
        PROGRESS.notify_all();
    }
}
