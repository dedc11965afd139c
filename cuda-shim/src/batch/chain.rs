//! Sends launches that have no graph of their own by writing them over one small graph, again and again.
//!
//! Giving a node another kernel, grid and arguments costs less than half a launch, and the device starts a
//! graph's kernels sooner. A node keeps a cluster size whatever is written over it, so only launches with
//! no options, of kernels with no clusters, ever go in.

use std::ffi::c_void;
use std::ptr;

use cuda_sys::driver::*;

use super::parameters::{Parameters, has_no_clusters};
use super::steps::{AllWork, Launch, Work, unpack};
use super::submit::stack_size;
use super::topology::{Style, Topology};
use crate::graph::kernel_node;
use crate::stream::StreamKey;
use crate::{GraphExec, LaunchOptions, Node, Result, Stream};

/// Shorter chains save less, and the device is idle for longer while a longer one is written.
pub(super) const LENGTH: usize = 32;
/// The launches on which a chain saves about what building it costs.
const WORTHWHILE: usize = 6 * LENGTH;
/// One graph's launches run in order, so each stream needs its own. Past this many, the oldest goes.
const STREAMS: usize = 8;

#[derive(Default)]
pub(super) struct Chains {
    all: Vec<Chain>,
    /// The steps that have gone out without a chain since one was last built, in long enough sequences.
    missed: usize,
}

pub(super) struct Chain {
    exec: GraphExec,
    nodes: [Node; LENGTH],
    /// The ids of the kernels that its graph was built with, and of those that the nodes have now.
    kernels: [[u64; LENGTH]; 2],
    stream: StreamKey,
    stack_size: usize,
}

/// The next [`LENGTH`] steps, if a chain can take them all. Otherwise, how many it can't start at.
///
/// # Safety
/// The work's kernels are alive.
pub(super) unsafe fn next_run<'a>(work: &mut AllWork<'a>) -> Result<[Launch<'a>; LENGTH], usize> {
    let mut run: Option<[Launch<'a>; LENGTH]> = None;
    for index in 0..LENGTH {
        let launch = match work.next() {
            Some(Work::Launch(launch)) if launch.options().is_none() => launch,
            _ => return Err(index + 1),
        };
        let run = run.get_or_insert([launch; LENGTH]);
        let is_checked = index != 0 && run[index - 1].kernel.id == launch.kernel.id;
        // SAFETY: the caller's promise.
        if !is_checked && !unsafe { has_no_clusters(launch.kernel.raw) } {
            return Err(index + 1);
        }
        run[index] = launch;
    }
    run.ok_or(LENGTH)
}

impl Chains {
    pub(super) fn clear(&mut self) {
        self.all.clear();
    }

    pub(super) fn kernel_ids(&self) -> impl Iterator<Item = u64> {
        self.all.iter().flat_map(|chain| chain.kernels.as_flattened()).copied()
    }

    /// The stream's graph with `run` in it, unless the run is to go out plain. `ahead` is how many steps are
    /// left in the submission. If the driver refuses a launch here, a plain one will say why.
    ///
    /// # Safety
    /// The stream's context is current, and is that of the run's kernels, which are alive.
    pub(super) unsafe fn load(
        &mut self,
        stream: &Stream,
        run: &[Launch<'_>; LENGTH],
        ahead: usize,
        args: &mut Vec<*mut c_void>,
    ) -> Option<&mut GraphExec> {
        let (raw, stack_size) = (stream.key(), stack_size().ok()?);
        self.all.retain(|chain| chain.stack_size <= stack_size);
        if let Some(index) = self.all.iter().position(|chain| chain.stream == raw) {
            // SAFETY: the caller's promise.
            return unsafe { self.all[index].write(run, args) };
        }
        if self.missed + ahead < WORTHWHILE {
            self.missed = (self.missed + LENGTH).min(WORTHWHILE);
            return None;
        }
        self.missed = 0;
        if self.all.len() == STREAMS {
            self.all.remove(0);
        }
        self.all.try_reserve(1).ok()?;
        // SAFETY: the caller's promise.
        self.all.push(unsafe { Chain::build(stream, run, stack_size, args) }.ok()?);
        self.all.last_mut().map(|chain| &mut chain.exec)
    }
}

fn parameters(launch: &Launch<'_>, args: &mut Vec<*mut c_void>) -> Parameters {
    let config = unpack(launch.kernel, launch.values, args);
    Parameters::Kernel(kernel_node(launch.kernel.raw, &config, args))
}

impl Chain {
    /// # Safety
    /// As [`Chains::load`].
    unsafe fn build(
        stream: &Stream,
        run: &[Launch<'_>; LENGTH],
        stack_size: usize,
        args: &mut Vec<*mut c_void>,
    ) -> Result<Self> {
        let mut topology = Topology::new(stream.context(), Style::Plain)?;
        let (mut nodes, mut ids) = ([Node::from_raw(ptr::null_mut()); LENGTH], [0; LENGTH]);
        for (index, launch) in run.iter().enumerate() {
            // SAFETY: the caller's promise.
            let node = unsafe { topology.add(&parameters(launch, args), &LaunchOptions::NONE) }?;
            (nodes[index], ids[index]) = (Node::from_raw(node), launch.kernel.id);
        }
        let (exec, stream) = (topology.instantiate()?, stream.key());
        Ok(Self { exec, nodes, kernels: [ids; 2], stream, stack_size })
    }

    /// After a refusal it holds a mixture, which the next run writes over.
    ///
    /// # Safety
    /// As [`Chains::load`].
    unsafe fn write(
        &mut self,
        run: &[Launch<'_>; LENGTH],
        args: &mut Vec<*mut c_void>,
    ) -> Option<&mut GraphExec> {
        for (index, launch) in run.iter().enumerate() {
            let node = self.nodes[index].raw();
            // SAFETY: the caller's promise. The executable keeps the node's graph, and nobody else has it.
            if unsafe { parameters(launch, args).patch(&self.exec, node) } != CUDA_SUCCESS {
                return None;
            }
            self.kernels[1][index] = launch.kernel.id;
        }
        Some(&mut self.exec)
    }
}
