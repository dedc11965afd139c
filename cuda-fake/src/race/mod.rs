//! Finding races: two uses of the same bytes, one of which changes them, that no wait orders.
//!
//! `order` keeps what the calls promise, as a `clock` for each operation. The fake runs work in an
//! order that keeps those promises, so an operation need only be compared with those that have run:
//! each either is in its clock or races with it, whatever the seed. `allocation` and `history` keep
//! those that still matter. The host's own writes are seen by comparing bytes, in `watch`.

pub mod allocation;
pub mod area;
pub mod clock;
pub mod history;
pub mod order;
pub mod record;
pub mod report;
pub mod touches;
pub mod tracker;
pub mod unawaited;
pub mod watch;
