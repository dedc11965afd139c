//! The C ABI of cuda-shim.
