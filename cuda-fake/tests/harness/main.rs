//! `cuda_fake::Test`, as a user's tests use it.
//!
//! The tests in `passing` run like any other. Those in `failing` are ignored, and the rest run them and
//! read what their user would read.

mod calls;
mod failing;
mod passing;
mod program;
mod running;
mod sweeps;
mod verdicts;
