//! Random programs, whose reports must be those of the brute-force model under every seed.
#![cfg(unix)]

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ops::Range;
use std::panic;
use std::sync::mpsc::{Sender, channel};

use fastrand::Rng;

use crate::fixture::*;
use crate::graph_fixture::*;
use crate::race_fixture::*;
use crate::race_model::*;

const STREAMS: usize = 6;
const EVENTS: usize = 4;
/// Buffer `n` has `SIZE + n` bytes, which names it in a report. The first is pinned, and those from
/// `FIXED` on come from a pool.
const SIZE: usize = 64;
const FIXED: usize = 4;
const STEPS: usize = 120;

struct Exec {
    handle: CUgraphExec,
    nodes: Step,
    last_launch: Past,
}

/// A word that one stream counts up, and what precedes each count.
struct Counter {
    address: u64,
    counts: Vec<Past>,
}

struct Program {
    random: Rng,
    model: Model,
    /// How many races it may have.
    allowed: usize,
    calls: usize,
    has_faulted: bool,
    touch: Toucher,
    streams: Vec<CUstream>,
    events: Vec<CUevent>,
    counters: Vec<Counter>,
    execs: Vec<Exec>,
    buffers: Vec<u64>,
    has_pool_buffer: bool,
}

fn bits(range: &Range<u64>) -> u64 {
    range.clone().fold(0, |bits, at| bits | 1 << at)
}

fn new_stream(index: usize) -> CUstream {
    match index {
        0 => CU_STREAM_LEGACY,
        1 => CU_STREAM_PER_THREAD,
        _ => get!(out => cuStreamCreate(out, (index >= NON_BLOCKING).into())),
    }
}

fn new_counter() -> Counter {
    Counter { address: allocate(4), counts: Vec::new() }
}

impl Program {
    fn new(number: u64) -> Self {
        let pinned: *mut c_void = get!(out => cuMemHostAlloc(out, SIZE, 0));
        let on_device = (1..FIXED).map(|index| allocate(SIZE + index));
        let mut program = Self {
            random: Rng::with_seed(number),
            model: Model::default(),
            allowed: [0, 1, 1, 6][number as usize % 4],
            calls: 0,
            has_faulted: false,
            touch: Toucher::load(),
            streams: (0..STREAMS).map(new_stream).collect(),
            events: (0..EVENTS).map(|_| event()).collect(),
            counters: (0..STREAMS).map(|_| new_counter()).collect(),
            execs: Vec::new(),
            buffers: [pinned as u64].into_iter().chain(on_device).collect(),
            has_pool_buffer: false,
        };
        for event in 0..EVENTS {
            ok!(cuEventRecord(program.events[event], program.streams[NON_BLOCKING]));
            program.model.events.insert(event, Past::new());
        }
        for _ in 0..4 {
            let (graph, nodes) = program.graph(2);
            let (handle, last_launch) = (instantiate(graph), Past::new());
            program.execs.push(Exec { handle, nodes, last_launch });
        }
        program
    }

    /// Some bytes of one of the first `buffers`, as the model and the driver know them.
    fn range(&mut self, buffers: usize, len: u64, how: How) -> (Use, Range<u64>) {
        let index = self.random.usize(..buffers);
        let buffer = if index == FIXED { self.buffers.len() - 1 } else { index };
        let start = self.random.u64(..=SIZE as u64 - len);
        let (bytes, base) = (bits(&(start..start + len)), self.buffers[buffer]);
        (Use { buffer, bytes, how }, base + start..base + start + len)
    }

    fn any_range(&mut self, buffers: usize) -> (Use, Range<u64>) {
        let how = self.random.choice([How::Read, How::Read, How::Write, How::Atomic]).unwrap();
        let len = self.random.choice([1, 8, 20, SIZE as u64]).unwrap();
        self.range(buffers, len, how)
    }

    fn graph(&mut self, depth: usize) -> (CUgraph, Step) {
        let (graph, mut handles, mut nodes) = (empty_graph(), Vec::new(), Vec::new());
        for index in 0..self.random.usize(1..6) {
            let after: Vec<usize> = (0..index).filter(|_| self.random.u8(..5) < 3).collect();
            let list: Vec<CUgraphNode> = after.iter().map(|earlier| handles[*earlier]).collect();
            let (from, count, event) = (list.as_ptr(), list.len(), self.random.usize(..EVENTS));
            let handle = self.events[event];
            let (node, step) = match self.random.u8(..9) {
                0 => (
                    get!(out => cuGraphAddEventRecordNode(out, graph, from, count, handle)),
                    Step::Record(event),
                ),
                1 => (
                    get!(out => cuGraphAddEventWaitNode(out, graph, from, count, handle)),
                    Step::Wait(event),
                ),
                2 if depth > 0 => {
                    let (child, step) = self.graph(depth - 1);
                    (get!(out => cuGraphAddChildGraphNode(out, graph, from, count, child)), step)
                }
                3 => {
                    (get!(out => cuGraphAddEmptyNode(out, graph, from, count)), Step::Uses(vec![]))
                }
                _ => {
                    let (used, bytes) = self.any_range(FIXED);
                    (self.touch.node(graph, &list, used.how, bytes), Step::Uses(vec![used]))
                }
            };
            handles.push(node);
            nodes.push(Node { after, step });
        }
        (graph, Step::Child(nodes))
    }

    fn call(&mut self, run: impl FnOnce() -> CUresult) {
        let mut status = CUDA_SUCCESS;
        self.calls += cuda_fake::trace(|| status = run()).len();
        assert!([CUDA_SUCCESS, CUDA_ERROR_ILLEGAL_ADDRESS].contains(&status), "{status:?}");
        self.has_faulted |= status != CUDA_SUCCESS;
    }

    /// Makes one call, unless the model then has too many races. `change` is given its number.
    fn attempt(
        &mut self,
        change: impl FnOnce(&mut Model, usize),
        run: impl FnOnce() -> CUresult,
    ) -> bool {
        let mut model = self.model.clone();
        change(&mut model, self.calls + 1);
        // Most races are passed over, so that those that are kept come anywhere in a program.
        let is_racy = model.races.len() > self.model.races.len();
        if model.races.len() > self.allowed || (is_racy && self.random.u8(..6) > 0) {
            return false;
        }
        self.model = model;
        self.call(run);
        true
    }

    fn queue(&mut self, on: usize, uses: Vec<Use>, run: impl FnOnce() -> CUresult) -> bool {
        self.attempt(|model, call| model.submit(call, on, &Step::Uses(uses), &Past::new()), run)
    }

    fn use_memory(&mut self, on: usize) {
        let (stream, touch) = (self.streams[on], self.touch);
        let buffers = FIXED + usize::from(self.has_pool_buffer);
        let mut pageable = [0_u8; 8];
        let host = pageable.as_mut_ptr().cast();
        match self.random.u8(..12) {
            0 | 1 => {
                let (mut used, Range { start, .. }) = self.range(buffers, 34, How::Write);
                used.bytes = 0x3_0303_0303 << used.bytes.trailing_zeros();
                self.queue(on, vec![used], || status!(cuMemsetD2D8Async(start, 8, 1, 2, 5, stream)))
            }
            2 | 3 => {
                let (write, to) = self.range(buffers, 8, How::Write);
                let (read, from) = self.range(buffers, 8, How::Read);
                let copy = || status!(cuMemcpyDtoDAsync(to.start, from.start, 8, stream));
                read.buffer != write.buffer && self.queue(on, vec![read, write], copy)
            }
            // A download to pageable memory waits for itself.
            4 => {
                let (used, from) = self.range(buffers, 8, How::Read);
                let change = |model: &mut Model, call| {
                    model.submit(call, on, &Step::Uses(vec![used]), &Past::new());
                    model.host.extend(model.streams[&on].clone());
                };
                self.attempt(change, || status!(cuMemcpyDtoHAsync(host, from.start, 8, stream)))
            }
            // A blocking upload from it waits only for what is before it.
            5 => {
                let (used, to) = self.range(buffers, 8, How::Write);
                let change = |model: &mut Model, call| {
                    model.host.extend(model.end_of(0));
                    model.submit(call, 0, &Step::Uses(vec![used]), &Past::new());
                };
                used.buffer != 0
                    && self.attempt(change, || status!(cuMemcpyHtoD(to.start, host, 8)))
            }
            _ => {
                let (used, bytes) = self.any_range(buffers);
                self.queue(on, vec![used], || touch.try_on(stream, used.how, bytes))
            }
        };
    }

    fn allocate_or_free(&mut self, on: usize) {
        let (stream, count) = (self.streams[on], self.buffers.len());
        let whole = |buffer| vec![Use { buffer, bytes: u64::MAX, how: How::Write }];
        if self.has_pool_buffer {
            let free = self.buffers[count - 1];
            self.has_pool_buffer =
                !self.queue(on, whole(count - 1), || status!(cuMemFreeAsync(free, stream)));
        } else if count < FIXED + 2 {
            let mut address = 0;
            let run = || status!(cuMemAllocAsync(&mut address, SIZE + count, stream));
            self.has_pool_buffer = self.queue(on, whole(count), run);
            self.buffers.push(address);
        }
    }

    fn order_streams(&mut self, on: usize) {
        let (stream, event) = (self.streams[on], self.random.usize(..EVENTS));
        let (handle, none, nothing) = (self.events[event], Past::new(), Step::Uses(vec![]));
        match self.random.u8(..6) {
            0 | 1 => {
                self.model.submit(0, on, &Step::Record(event), &none);
                self.call(|| status!(cuEventRecord(handle, stream)));
            }
            2 | 3 => {
                self.model.submit(0, on, &Step::Wait(event), &none);
                self.call(|| status!(cuStreamWaitEvent(stream, handle, 0)));
            }
            4 => {
                self.model.submit(0, on, &nothing, &none);
                let Counter { address, counts } = &mut self.counters[on];
                counts.push(self.model.streams[&on].clone());
                let (address, count) = (*address, counts.len() as u32);
                self.call(|| status!(cuStreamWriteValue32(stream, address, count, 0)));
            }
            _ => {
                let Counter { address, counts } = &self.counters[self.random.usize(..STREAMS)];
                let Some(index) = self.random.choice(0..counts.len()) else { return };
                self.model.submit(0, on, &nothing, &counts[index]);
                let address = *address;
                self.call(|| status!(cuStreamWaitValue32(stream, address, index as u32 + 1, 0)));
            }
        }
    }

    fn wait_on_host(&mut self, on: usize) {
        let (stream, event) = (self.streams[on], self.random.usize(..EVENTS));
        let (handle, which) = (self.events[event], self.random.u8(..8));
        let poll = |query: &dyn Fn() -> CUresult| {
            std::iter::repeat_with(query).find(|status| *status != CUDA_ERROR_NOT_READY).unwrap()
        };
        self.call(|| match which {
            0 | 1 => status!(cuEventSynchronize(handle)),
            2 => poll(&|| status!(cuEventQuery(handle))),
            3 | 4 => status!(cuStreamSynchronize(stream)),
            5 => poll(&|| status!(cuStreamQuery(stream))),
            6 => hear_from(stream),
            _ => status!(cuCtxSynchronize()),
        });
        if which == 6 {
            self.model.submit(0, on, &Step::Uses(vec![]), &Past::new());
        }
        let seen = match which {
            0..3 => self.model.events[&event].clone(),
            3..7 => self.model.end_of(on),
            _ => self.model.everything.clone(),
        };
        self.model.host.extend(seen);
    }

    fn launch_graph(&mut self, on: usize) {
        let (index, stream) = (self.random.usize(..self.execs.len()), self.streams[on]);
        let Exec { handle, nodes, last_launch } = &self.execs[index];
        let (handle, nodes, after) = (*handle, nodes.clone(), last_launch.clone());
        // An upload does nothing, but follows the last launch too.
        if self.random.u8(..6) == 0 {
            self.model.submit(0, on, &Step::Uses(vec![]), &after);
            return self.call(|| status!(cuGraphUpload(handle, stream)));
        }
        let change = |model: &mut Model, call| model.submit(call, on, &nodes, &after);
        if self.attempt(change, || status!(cuGraphLaunch(handle, stream))) {
            self.execs[index].last_launch = self.model.streams[&on].clone();
        }
    }

    fn replace_stream(&mut self, on: usize) {
        let (old, mut new, mut address) = (self.streams[on], null_mut(), 0);
        self.call(|| status!(cuStreamDestroy(old)));
        self.call(|| status!(cuStreamCreate(&mut new, (on >= NON_BLOCKING).into())));
        self.call(|| status!(cuMemAlloc(&mut address, 4)));
        (self.streams[on], self.counters[on]) = (new, Counter { address, counts: Vec::new() });
        self.model.streams.remove(&on);
    }

    fn run(&mut self) {
        for _ in 0..STEPS {
            let on = self.random.usize(..STREAMS);
            match self.random.u8(..32) {
                _ if self.has_faulted => break,
                0..13 => self.use_memory(on),
                13..23 => self.order_streams(on),
                23..25 => self.wait_on_host(on),
                25..28 => self.launch_graph(on),
                28..31 if on > 1 => self.replace_stream(on),
                _ => self.allocate_or_free(on),
            }
        }
        self.call(|| status!(cuCtxSynchronize()));
    }
}

/// Reads a report back into the model's terms.
fn parse(text: &str) -> Race {
    let between = |text: &str, start: &str, end: &str| {
        Some(text.split_once(start)?.1.split_once(end)?.0.to_owned())
    };
    let name = |line: &str| {
        let path = between(line, "graph node ", " ").unwrap_or_default();
        let path = path.split_terminator('.').map(|index| index.parse().unwrap());
        (between(line, "(call ", ")").unwrap().parse().unwrap(), path.collect())
    };
    let size: usize = between(text, " (", " bytes)").unwrap().parse().unwrap();
    (size.wrapping_sub(SIZE), text.lines().skip(1).take(2).map(name).collect())
}

/// Runs a program in this process, and returns whether it has a race.
fn check(number: u64, seed: u64) -> bool {
    let mut program = None;
    let setup = cuda_fake::trace(|| {
        Gpu::start(|config| (config.seed, config.report_races) = (seed, true));
        program = Some(Program::new(number));
    });
    let mut program = Program { calls: setup.len(), ..program.unwrap() };
    program.run();
    let reports = cuda_fake::misuses().into_iter().filter(|it| it.kind == MisuseKind::Race);
    let (found, real) =
        (BTreeSet::from_iter(reports.map(|it| parse(&it.text))), program.model.races);
    assert!(found.is_subset(&real), "false reports: {found:?}, where the races are {real:?}");
    let buffers = |races: &BTreeSet<Race>| BTreeSet::from_iter(races.iter().map(|race| race.0));
    // Memory that is used before its allocation or after its free stops all later work.
    let is_complete = match program.has_faulted {
        true => buffers(&found).last().is_some_and(|buffer| *buffer >= FIXED),
        false => buffers(&found) == buffers(&real),
    };
    assert!(is_complete, "missing reports: {found:?}, where the races are {real:?}");
    !real.is_empty()
}

/// Learns that a stream has got this far from a callback, with no wait that the driver sees.
fn hear_from(stream: CUstream) -> CUresult {
    unsafe extern "C" fn call(_: CUstream, _: CUresult, sender: *mut c_void) {
        // SAFETY: it is the box that was passed with this function.
        unsafe { Box::from_raw(sender.cast::<Sender<()>>()) }.send(()).unwrap();
    }
    let (sender, receiver) = channel();
    let sender: *mut Sender<()> = Box::into_raw(Box::new(sender));
    let status = status!(cuStreamAddCallback(stream, Some(call), sender.cast(), 0));
    if status == CUDA_SUCCESS {
        receiver.recv().unwrap();
    }
    status
}

#[test]
fn random_programs_report_the_races_of_a_brute_force_model_under_every_seed() {
    Test::new().without_fake().timeout(std::time::Duration::from_secs(300)).run(|| {
        let programs = std::env::var("RACE_PROGRAMS").map_or(200, |count| count.parse().unwrap());
        let mut racy = 0;
        for (number, seed) in (0..programs).flat_map(|it| (0..3).map(move |seed| (it, it + seed))) {
            let status = forked(|| {
                let code =
                    panic::catch_unwind(|| check(number, seed)).map_or(1, |it| 2 + it as i32);
                // SAFETY: it has no preconditions.
                unsafe { libc::_exit(code) }
            });
            assert!([2 << 8, 3 << 8].contains(&status), "program {number} failed with seed {seed}");
            racy += u64::from(status == 3 << 8);
        }
        assert!((programs..programs * 3 * 3 / 4).contains(&racy.saturating_sub(1)), "{racy} raced");
    });
}
