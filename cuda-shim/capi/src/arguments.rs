//! Argument lists.
