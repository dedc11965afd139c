//! What the `cushim` command shares with the benchmarks and the tests. It is not a public API.
#![doc(hidden)]

pub mod kernels;
pub mod machine;
pub mod saxpy;
pub mod study;
