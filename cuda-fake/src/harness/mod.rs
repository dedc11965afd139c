//! Gives a `#[test]` a fake of its own.
//!
//! A process has one driver, so the test's process, the *parent*, starts its own program again for
//! each run of the body. That *child* installs the fake, runs the body, and writes a report.

mod child;
mod outcome;
mod parent;
mod plan;
mod report;
mod role;
mod test;
mod verdict;
mod watch;

pub use self::outcome::TestOutcome;
pub use self::test::{Test, test};
