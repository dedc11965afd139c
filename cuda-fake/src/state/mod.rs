//! The driver's objects, as plain data. None of them knows the driver that holds it.

pub mod block;
pub mod capture;
pub mod context;
pub mod context_stack;
pub mod event;
pub mod exec;
pub mod graph;
pub mod green;
pub mod hold;
pub mod jit;
pub mod kernel;
pub mod library;
pub mod limits;
pub mod link;
pub mod log;
pub mod mapping;
pub mod memory;
pub mod module;
pub mod pool;
pub mod queue;
pub mod stream;
pub mod user_object;
pub mod value;
pub mod virtual_memory;
pub mod work;
pub mod worker;
