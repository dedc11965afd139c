//! Captured.
