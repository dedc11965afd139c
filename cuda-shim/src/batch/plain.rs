//! Sends a sequence that has no graph, step by step.

use std::ffi::c_void;
use std::panic::Location;

use cuda_sys::driver::*;

use super::captures::Captures;
use super::sequence::TAG_BITS;
use super::steps::{Work, config_of, point_to_arguments, unpack};
use super::{Batch, Miss, chain};
use crate::{Result, Stream};

impl Batch {
    /// # Safety
    /// As [`Self::submit`].
    #[inline(always)]
    #[track_caller]
    pub(super) unsafe fn send_plain(&mut self, stream: &Stream, miss: Miss) -> Result<()> {
        let Self { open, kernels, args, .. } = self;
        if open.shape.len() >= chain::LENGTH
            || miss == Miss::Strict
            || !open.has_only_ordinary_launches()
        {
            // SAFETY: the caller's promise.
            return unsafe { self.send_steps(stream, miss) };
        }
        // Nothing makes up for a short sequence's overhead, so the usual kind is read in one pass.
        let mut values = &open.values[..];
        for word in &open.shape {
            let kernel = &kernels[&(word >> TAG_BITS)];
            let (config, words) = (config_of(values), point_to_arguments(kernel, values, args));
            values = &values[words..];
            // SAFETY: the caller's promise. The arguments were recorded with the kernel's sizes.
            unsafe { kernel.launch(stream, &config, args) }?;
        }
        Ok(())
    }

    /// # Safety
    /// As [`Self::submit`].
    #[inline(never)]
    #[track_caller]
    unsafe fn send_steps(&mut self, stream: &Stream, miss: Miss) -> Result<()> {
        // A launch needs no scope, which would cost a sequence of one about a twentieth of its time.
        let is_few_launches =
            self.open.shape.len() < chain::LENGTH && self.open.has_only_launches();
        // SAFETY: the submission has just seen the context to be alive.
        let _scope =
            (!is_few_launches).then(|| unsafe { self.enter_for_graphs(stream) }).transpose()?;
        let Self { open, kernels, captures, chains, args, stats, .. } = self;
        let (mut all, mut index, length) = (open.work(kernels), 0, open.shape.len());
        let may_chain = length >= chain::LENGTH && !matches!(miss, Miss::Capturing | Miss::Strict);
        loop {
            let mut singles = usize::MAX;
            if may_chain {
                let mut ahead = all.clone();
                // SAFETY: the caller's promise, and the batch keeps its kernels.
                let loaded = unsafe {
                    chain::next_run(&mut ahead).and_then(|run| {
                        chains.load(stream, &run, length - index, args).ok_or(chain::LENGTH)
                    })
                };
                match loaded {
                    Ok(exec) => {
                        // SAFETY: the caller's promise, and the graph holds exactly the next steps.
                        unsafe { exec.launch(stream) }?;
                        stats.chained_launches += chain::LENGTH as u64;
                        (all, index) = (ahead, index + chain::LENGTH);
                        continue;
                    }
                    Err(count) => singles = count,
                }
            }
            for _ in 0..singles {
                let Some(work) = all.next() else { return Ok(()) };
                // SAFETY: the caller's promise.
                unsafe { send_one(work, stream, miss, captures, args) }.map_err(|error| {
                    match stream.state().is_strict() {
                        true => {
                            error.about(format_args!("step {index} of the batch (counting from 0)"))
                        }
                        false => error,
                    }
                })?;
                index += 1;
            }
        }
    }
}

/// # Safety
/// As [`Batch::submit`]. Unless the work is a launch, the stream's context is current.
#[inline]
#[track_caller]
unsafe fn send_one(
    work: Work<'_>,
    stream: &Stream,
    miss: Miss,
    captures: &mut Captures,
    args: &mut Vec<*mut c_void>,
) -> Result<()> {
    let caller = Location::caller();
    let enqueue = |call, work: &dyn Fn(CUstream) -> CUresult| stream.enqueue(call, [], work);
    // SAFETY: the caller's promise. The arguments were recorded with the kernel's sizes.
    unsafe {
        match work {
            Work::Launch(launch) => {
                let config = unpack(launch.kernel, launch.values, args);
                match launch.options() {
                    None => launch.kernel.launch(stream, &config, args),
                    Some(options) => launch.kernel.launch_with(stream, &config, &options, args),
                }
            }
            Work::Fill(fill) => enqueue("cuMemsetAsync", &|raw| fill.enqueue(raw)),
            Work::Copy { to, from, size } => {
                enqueue("cuMemcpyAsync", &|raw| cuMemcpyAsync(to, from, size, raw))
            }
            Work::Rectangle(copy) => copy.enqueue(stream.raw()).map_err(Into::into),
            Work::Library { capture } if miss == Miss::Capturing => captures.embed(capture, stream),
            Work::Library { capture } => captures.launch(capture, stream),
            Work::Record(event) => enqueue("cuEventRecord", &|raw| cuEventRecord(event, raw)),
            Work::Wait { event, .. } => {
                enqueue("cuStreamWaitEvent", &|raw| cuStreamWaitEvent(raw, event, 0))
            }
        }
    }
    .map_err(|error| error.at(caller))
}
