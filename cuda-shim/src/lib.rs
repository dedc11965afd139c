//! Thin checked wrappers over the CUDA driver, at the driver's own cost.

#[cfg(feature = "image")]
pub mod image;
