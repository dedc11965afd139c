//! Stream ordered.
