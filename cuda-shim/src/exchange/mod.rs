//! Sharing memory with other libraries, without copying it.

#[cfg(feature = "arrow")]
pub mod arrow;
#[cfg(feature = "dlpack")]
pub mod dlpack;
mod place;
