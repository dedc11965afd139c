//! Another Rust static library, with its own standard library, allocator and panics.

#[global_allocator]
static ALLOCATOR: std::alloc::System = std::alloc::System;

/// Gives 42, by way of an allocation and an unwind.
#[unsafe(no_mangle)]
pub extern "C" fn neighbour_answer() -> i32 {
    let thrown = std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(42i32)));
    thrown.err().and_then(|payload| payload.downcast().ok()).map_or(0, |answer| *answer)
}
