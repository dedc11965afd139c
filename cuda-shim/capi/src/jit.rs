//! Kernels from source.
