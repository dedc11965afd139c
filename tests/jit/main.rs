//! Compiling and linking at run time.
//!
//! Most of these need NVIDIA's own NVRTC, nvJitLink and headers, and so are ignored. `cargo xtask check
//! jit` runs them with each release, and the GPU bundle with the machine's.

#[path = "../runner/mod.rs"]
mod runner;

mod cache_folder;
mod cache_keys;
mod cache_permissions;
mod compiling;
mod fixture;
mod headers;
mod linking;
mod refusals;
mod results;
mod targets;
