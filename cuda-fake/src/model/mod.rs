//! What the driver does with its objects, as methods of `Driver` and of `Call`, which can wait.
//!
//! All work is queued and waited for in `schedule`, and runs in `execute`. It reaches memory through
//! `access`.

pub mod access;
pub mod capture;
pub mod context;
pub mod copy;
pub mod device;
pub mod event;
pub mod exec_update;
pub mod execute;
pub mod fill;
pub mod graph;
pub mod graph_memory;
pub mod green;
pub mod launch;
pub mod leaks;
pub mod memory;
pub mod module;
pub mod pool;
pub mod races;
pub mod replay;
pub mod schedule;
pub mod stream;
#[cfg(unix)]
pub mod thread_end;
pub mod value;
pub mod virtual_memory;
pub mod worker;
