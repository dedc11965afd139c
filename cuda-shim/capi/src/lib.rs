//! The C ABI of cuda-shim. It only converts: the logic is in `cuda-shim`.
//!
//! `include/cuda_shim.h` is generated from these files, in the order of the modules below, so
//! their doc comments are written for C.

#![allow(non_camel_case_types, reason = "the names are C's")]
#![allow(clippy::missing_safety_doc, reason = "the header states C's contract once, at its top")]
#![allow(clippy::redundant_closure, reason = "a closure's type names the function in errors")]

mod boundary;
mod descriptor;
mod handle_calls;
mod release;
mod sized;

pub mod objects;

pub mod library;

pub mod error;

pub mod device;

pub mod context;

pub mod stream;

pub mod barrier;
pub mod callback;
pub mod event;
pub mod green_context;
pub mod stream_values;

pub mod buffer;
pub mod copy;
pub mod fill;
pub mod foreign;
pub mod ipc;
pub mod managed;
pub mod pointer_info;
pub mod pool;
pub mod pool_sharing;
pub mod stream_ordered;
pub mod virtual_memory;

pub mod growing_buffer;

pub mod image;
pub mod jit;
pub mod kernel_library;
pub mod module;
pub mod names;

pub mod arguments;
pub mod kernel;
pub mod launch;
pub mod tensor_map;

pub mod graph;
pub mod graph_exec;

pub mod batch;
pub mod library_step;
pub mod miss;

pub mod exchange;
