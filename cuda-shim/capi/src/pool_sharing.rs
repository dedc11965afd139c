//! Pools shared between processes.
