//! What library steps have captured, and the keys that it is remembered by.

use std::ptr;

use cuda_sys::driver::*;

use super::CALL;
use super::form::Form;
use super::sequence::Map;
use super::submit::stack_size;
use crate::error::{call, host_room};
use crate::stream::StreamKey;
use crate::{Graph, GraphExec, Result, Status, Stream, process};

#[derive(Default)]
pub(super) struct Captures {
    /// By an id that is never reused. A sequence's graph has its own copy of each, so they can go freely.
    all: Map<u64, Capture>,
    keys: Map<Vec<u8>, Known>,
    /// The ids that no key names. They last until the next submission.
    unkeyed: Vec<u64>,
    /// How often a key has been used.
    clock: u64,
}

struct Capture {
    /// For plain submissions, with the stack size and the stream that it was made for. One graph's launches
    /// run in order, so sharing it would tie two streams together.
    exec: Option<(GraphExec, usize, StreamKey)>,
    graph: Graph,
}

#[derive(Clone, Copy)]
pub(super) struct Known {
    pub(super) id: u64,
    pub(super) form: Form,
    used_at: u64,
    /// The id of the green context that it was captured on, whose multiprocessors it runs on, or zero.
    green: u64,
}

impl Captures {
    #[inline]
    pub(super) fn recall(&mut self, key: &[u8]) -> Option<Known> {
        let known = self.keys.get_mut(key)?;
        self.clock += 1;
        known.used_at = self.clock;
        Some(*known)
    }

    /// Forgets `key` if it was captured for other multiprocessors than `stream`'s, and returns whether it stays.
    #[inline]
    pub(super) fn keep_if_suited(
        &mut self,
        stream: &Stream,
        key: &[u8],
        known: Known,
    ) -> Result<bool> {
        if known.green == stream.key().1 {
            return Ok(true);
        }
        // An earlier step of the open sequence may still name the capture.
        host_room(CALL, self.unkeyed.try_reserve(1))?;
        self.unkeyed.push(known.id);
        self.keys.remove(key);
        Ok(false)
    }

    /// Keeps `graph`, and gives its id. The key must be new.
    #[track_caller]
    pub(super) fn insert(
        &mut self,
        stream: &Stream,
        key: Option<&[u8]>,
        graph: Graph,
        form: Form,
    ) -> Result<u64> {
        let id = process::unique_id();
        host_room(CALL, self.all.try_reserve(1).and(self.unkeyed.try_reserve(1)))?;
        match key {
            Some(key) => {
                let mut owned = Vec::new();
                host_room(CALL, self.keys.try_reserve(1).and(owned.try_reserve_exact(key.len())))?;
                owned.extend_from_slice(key);
                self.clock += 1;
                self.keys
                    .insert(owned, Known { id, form, used_at: self.clock, green: stream.key().1 });
            }
            None => self.unkeyed.push(id),
        }
        self.all.insert(id, Capture { exec: None, graph });
        Ok(id)
    }

    pub(super) fn graph(&self, id: u64) -> CUgraph {
        self.all[&id].graph.raw()
    }

    pub(super) fn graph_mut(&mut self, id: u64) -> &mut Graph {
        &mut self.get_mut(id).graph
    }

    fn get_mut(&mut self, id: u64) -> &mut Capture {
        self.all.get_mut(&id).expect("a capture is kept until the batch is emptied")
    }

    /// Lets go of the captures with no key, and leaves at most `limit` of the others. No step may name any.
    #[inline]
    pub(super) fn trim(&mut self, limit: usize) {
        if !self.unkeyed.is_empty() || self.keys.len() > limit {
            self.forget(limit);
        }
    }

    fn forget(&mut self, limit: usize) {
        self.unkeyed.drain(..).for_each(|id| _ = self.all.remove(&id));
        if self.keys.len() <= limit {
            return;
        }
        // Making room for many at once keeps the search rare. It finds the earliest time to keep.
        let (keep, mut low, mut high) = (limit - limit / 8, 0, self.clock + 1);
        while low < high {
            let middle = low.midpoint(high);
            match self.keys.values().filter(|known| known.used_at >= middle).count() > keep {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        self.keys.retain(|_, known| known.used_at >= low || self.all.remove(&known.id).is_none());
    }

    /// Queues a capture's work by itself.
    ///
    /// # Safety
    /// The stream's context is current and is the capture's, and the work's contract is met.
    #[track_caller]
    pub(super) unsafe fn launch(&mut self, id: u64, stream: &Stream) -> Result<()> {
        let (Capture { exec, graph }, stack_size) = (self.get_mut(id), stack_size()?);
        // The old one goes first, since a graph that allocates may have only one.
        let raw = stream.key();
        exec.take_if(|&mut (_, its_stack, its_stream)| stack_size < its_stack || raw != its_stream);
        let (exec, ..) = match exec {
            Some(exec) => exec,
            None => exec.insert((graph.instantiate()?, stack_size, raw)),
        };
        // SAFETY: the caller's promise.
        unsafe { exec.launch(stream) }
    }

    /// Adds a capture's work to the capture that `stream` is in, which a launch would spoil.
    ///
    /// # Safety
    /// As [`Self::launch`], and nobody else is using the stream's capture.
    #[track_caller]
    pub(super) unsafe fn embed(&self, id: u64, stream: &Stream) -> Result<()> {
        let (mut node, set) = (ptr::null_mut(), CU_STREAM_SET_CAPTURE_DEPENDENCIES.0);
        // SAFETY: the caller's promise. The driver's nodes are read before the next call on the stream.
        unsafe {
            let Some((graph, after)) = stream.capture_end()? else {
                return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED.check(CALL);
            };
            let first = after.first().map_or(ptr::null(), |_| after.as_ptr());
            call!(cuGraphAddChildGraphNode(&mut node, graph, first, after.len(), self.graph(id)))?;
            call!(cuStreamUpdateCaptureDependencies_v1(stream.raw(), &mut node, 1, set))
        }
    }
}
