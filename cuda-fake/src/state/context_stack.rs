//! Each thread's stack of contexts.

use std::cell::RefCell;

use crate::error::{Result, ensure};

const DEPTH: usize = 256;

struct Stack {
    contexts: [usize; DEPTH],
    len: usize,
}

thread_local! {
    // An array, so that it has no destructor and outlasts other thread-locals.
    static STACK: RefCell<Stack> = const { RefCell::new(Stack { contexts: [0; DEPTH], len: 0 }) };
}

/// The thread's current context, alive or not, or 0.
pub fn top() -> usize {
    STACK.with_borrow(|stack| stack.len.checked_sub(1).map_or(0, |top| stack.contexts[top]))
}

pub fn push_handle(context: usize) -> Result {
    STACK.with_borrow_mut(|stack| {
        ensure!(stack.len < DEPTH, CUDA_ERROR_OUT_OF_MEMORY, "{DEPTH} pushes have had no pop");
        stack.contexts[stack.len] = context;
        stack.len += 1;
        Ok(())
    })
}

pub fn pop_handle() {
    STACK.with_borrow_mut(|stack| stack.len = stack.len.saturating_sub(1));
}
