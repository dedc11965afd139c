//! cuda-fake, built as a library that stands in for libcuda.

mod control;
mod exports;
