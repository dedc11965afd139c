//! cuda-fake, built as a library that stands in for libcuda.

mod absent;
mod control;
mod exports;
