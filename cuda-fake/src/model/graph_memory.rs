//! Memory that a graph allocates. Its address is fixed at the capture, and each launch uses it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::driver::Driver;
use crate::error::{Result, ensure, invalid};
use crate::state::block::{Block, Kind};
use crate::state::graph::GraphMemory;
use crate::state::pool::CHUNK;
use crate::state::work::{Node, Operation};

impl Driver {
    /// The id and the graph of a capturing stream's capture.
    fn capture_of(&self, stream: usize) -> Result<(u64, usize)> {
        let frontier = self.streams.get(stream)?.capture.as_ref().expect("the stream is capturing");
        Ok((frontier.capture, self.valid_capture(frontier.capture)?.graph))
    }

    /// Adds an allocation node for a stream that is capturing, and returns its address.
    pub fn capture_allocation(&mut self, stream: usize, device: usize, size: usize) -> Result<u64> {
        let (capture, _) = self.capture_of(stream)?;
        if size == 0 {
            return Ok(0);
        }
        self.retire_graph_memory();
        self.check_room(device, size)?;
        let block = self.memory.allocate(Kind::Graph, size, device, None)?;
        // The program has nothing to use or to free until a launch.
        (block.pending, block.freeing) = (true, true);
        let (start, address) = (block.address, Arc::new(block.address));
        let node = Operation::Allocate(address.clone());
        let memory = GraphMemory { address, capture, is_freed_by_its_graph: false };
        self.graph_memory.insert(start, memory);
        self.capture(stream, Ok(node)).map(|()| start)
    }

    /// Adds a free node for a stream that is capturing.
    pub fn capture_free(&mut self, stream: usize, address: u64) -> Result {
        let (capture, graph) = self.capture_of(stream)?;
        let frees = |node: &Node| matches!(&node.operation, Operation::Free(it) if **it == address);
        let again = self.graphs.get(graph)?.nodes.iter().any(frees);
        let memory = self.graph_memory.get_mut(&address);
        let memory =
            memory.ok_or_else(|| invalid!("a capture can free only what a graph allocated"))?;
        ensure!(!again && !memory.is_freed_by_its_graph, "a graph frees {address:#x} already");
        memory.is_freed_by_its_graph = memory.capture == capture;
        let node = Operation::Free(memory.address.clone());
        self.capture(stream, Ok(node))
    }

    /// Notes what the program owns once `nodes` are launched, or refuses and changes nothing.
    pub fn launch_memory_nodes(&mut self, nodes: &[Node], frees_on_launch: bool) -> Result {
        let mut owned = BTreeMap::new();
        for node in nodes {
            let (address, allocates) = match &node.operation {
                Operation::Allocate(address) => (**address, true),
                Operation::Free(address) => (**address, false),
                _ => continue,
            };
            let before = self.memory.holding(address, 1)?.is_owned();
            let was_owned = owned.insert(address, allocates).unwrap_or(before);
            if allocates {
                let is_free = !was_owned || frees_on_launch;
                ensure!(is_free, "{address:#x} has not been freed since the graph's last launch");
            } else {
                ensure!(was_owned, "the graph frees {address:#x}, which is not allocated");
            }
        }
        // Each device sets aside enough for this launch beside what is allocated.
        let blocks = owned.keys().filter_map(|address| self.memory.find(*address));
        let mut wanted = BTreeMap::new();
        for block in blocks.filter(|block| !is_in_use(block)) {
            *wanted.entry(block.device).or_insert_with(|| self.graph_bytes_in_use(block.device)) +=
                block.size;
        }
        for (device, bytes) in wanted {
            let more = bytes.saturating_sub(self.devices[device].graph_pool.reserved);
            self.check_room(device, more)?;
            let pool = &mut self.devices[device].graph_pool;
            pool.reserved = pool.reserved.max(bytes.next_multiple_of(CHUNK));
            pool.used_high = pool.used_high.max(pool.reserved);
            pool.reserved_high = pool.reserved_high.max(pool.reserved);
        }
        for (address, is_owned) in owned {
            self.memory.find_mut(address).expect("it was just found").freeing = !is_owned;
        }
        Ok(())
    }

    /// Gives up the addresses that are free and that no node holds.
    pub fn retire_graph_memory(&mut self) {
        self.graph_memory.retain(|&address, memory| {
            let is_needed = Arc::strong_count(&memory.address) > 1
                || self.memory.find(address).is_some_and(is_in_use);
            if !is_needed {
                self.memory.retire(address);
            }
            is_needed
        });
    }

    pub fn graph_bytes_in_use(&self, device: usize) -> usize {
        let blocks = self.graph_memory.keys().filter_map(|address| self.memory.find(*address));
        blocks.filter(|it| it.device == device && is_in_use(it)).map(|block| block.size).sum()
    }

    /// What a pointer query finds. It knows graph memory only between a launch and its free.
    pub fn queryable(&self, address: u64) -> Option<&Block> {
        self.memory.find(address).filter(|block| !block.awaits_launch())
    }

    /// Refuses graph memory that is not allocated now, unless `stream` is capturing.
    pub fn require_allocated(&self, stream: usize, address: u64) -> Result {
        let is_absent = self.memory.find(address).is_some_and(Block::awaits_launch);
        ensure!(
            !is_absent || self.streams.get(stream)?.capture.is_some(),
            "graph memory {address:#x} is allocated only between its graph's launch and its free"
        );
        Ok(())
    }
}

/// Whether the program or running work has the graph memory.
fn is_in_use(block: &Block) -> bool {
    block.is_owned() || !block.pending
}
