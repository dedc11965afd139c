//! "Not ready" as a value, and waiting with a time limit.

use std::thread;
use std::time::{Duration, Instant};

use cuda_sys::driver::{CUDA_ERROR_NOT_READY, CUresult};

use crate::{Result, Status};

/// Short waits spin, since no sleep is this short.
const SPIN: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

#[inline]
#[track_caller]
pub(crate) fn is_ready(status: CUresult, call: &'static str) -> Result<bool> {
    if status == CUDA_ERROR_NOT_READY {
        return Ok(false);
    }
    status.check(call).map(|()| true)
}

/// The driver has no timed wait, so this polls, at least once.
#[track_caller]
pub(crate) fn until_ready(
    limit: Duration,
    call: &'static str,
    query: impl Fn() -> CUresult,
) -> Result<bool> {
    let start = Instant::now();
    while !is_ready(query(), call)? {
        let waited = start.elapsed();
        if waited >= limit {
            return Ok(false);
        }
        if waited > SPIN {
            thread::sleep((waited / 8).min(LONGEST_SLEEP).min(limit - waited));
        }
    }
    Ok(true)
}
