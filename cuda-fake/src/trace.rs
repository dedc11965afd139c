//! Listing a thread's calls.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use cuda_sys::driver::CUresult;

/// One call to the driver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The exported symbol, such as `cuMemAlloc_v2`.
    pub name: &'static str,
    /// What it returned.
    pub status: CUresult,
}

/// The calls of the open traces, and how many are open.
struct Trace {
    calls: Vec<Call>,
    open: usize,
}

thread_local! {
    // It has no destructor, so that calls can be made while the thread ends.
    static TRACE: RefCell<ManuallyDrop<Trace>> =
        const { RefCell::new(ManuallyDrop::new(Trace { calls: Vec::new(), open: 0 })) };
}

pub(crate) fn record(name: &'static str, status: CUresult) {
    TRACE.with_borrow_mut(|trace| {
        if trace.open > 0 {
            trace.calls.push(Call { name, status });
        }
    });
}

/// Opens a trace on this thread, and returns the mark that [`stop_trace`] takes.
fn start_trace() -> usize {
    TRACE.with_borrow_mut(|trace| {
        trace.open += 1;
        trace.calls.len()
    })
}

/// Closes the trace that was opened last.
fn stop_trace(mark: usize) -> Vec<Call> {
    TRACE.with_borrow_mut(|trace| {
        trace.open -= 1;
        if trace.open == 0 { std::mem::take(&mut trace.calls) } else { trace.calls[mark..].into() }
    })
}

/// Runs `run`, and returns the driver calls that this thread made meanwhile.
pub fn trace(run: impl FnOnce()) -> Vec<Call> {
    let mark = start_trace();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run));
    let calls = stop_trace(mark);
    outcome.map_or_else(|panic| std::panic::resume_unwind(panic), |()| calls)
}
