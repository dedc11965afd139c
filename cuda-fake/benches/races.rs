//! What race reports cost: `cargo bench -p cuda-fake --bench races [WORD]`.
//!
//! Each run is a new process. A row is the middle one, by ratio, of a few pairs of runs without reports
//! and with them. The kernels do almost nothing, so that they don't hide the cost.

use std::ffi::c_void;
use std::process::Command;
use std::ptr::{self, null_mut};
use std::{env, fs};

use cuda_fake::{CKernel, CLaunch, Config};
use cuda_sys::driver::*;

#[macro_use]
#[path = "../tests/behaviour/raw_calls.rs"]
mod raw_calls;

const PAIRS: usize = 3;
const SIZE: u64 = 1 << 16;

/// A name, how many operations are in a round, and the round.
type Case = (&'static str, u64, fn(&Bench, u64));

const CASES: [Case; 16] = [
    ("one stream", 1, |it, round| {
        it.launch(it.update, it.streams[0], it.buffer);
        it.wait_at_times(round);
    }),
    ("two streams, by events", 3, |it, round| {
        let (from, to) = (it.stream(round, 2), it.stream(round + 1, 2));
        it.launch(it.update, from, it.buffer);
        order(from, to, it.event);
    }),
    ("legacy and blocking streams", 1, |it, round| {
        it.launch(
            it.update,
            [CU_STREAM_LEGACY, CU_STREAM_PER_THREAD][round as usize % 2],
            it.buffer,
        );
        it.wait_at_times(round);
    }),
    ("short-lived streams and events, joined", 5, |it, _| {
        let (main, side, event) = (it.streams[0], new_stream(), get!(out => cuEventCreate(out, 2)));
        order(main, side, event);
        it.launch(it.update, side, it.buffer);
        order(side, main, event);
        ok!(cuEventDestroy(event));
        ok!(cuStreamDestroy(side));
    }),
    ("short-lived readers, waited for", 1, |it, round| {
        it.read_on_a_new_stream();
        it.wait_at_times(round);
    }),
    ("short-lived readers, never waited for", 1, |it, _| it.read_on_a_new_stream()),
    ("four readers of moving ranges", 1, |it, round| {
        it.launch(it.read, it.stream(round, 4), it.buffer + round * 1028 % (SIZE - 256));
    }),
    ("a kernel that does not say", 1, |it, round| {
        it.launch(it.silent, it.streams[0], it.buffer);
        it.wait_at_times(round);
    }),
    ("pinned copies of 4 KiB", 2, |it, round| {
        ok!(cuMemcpyHtoDAsync(it.buffer, it.pinned, 4096, it.streams[0]));
        ok!(cuMemcpyDtoHAsync(it.pinned.wrapping_byte_add(4096), it.buffer, 4096, it.streams[0]));
        it.wait_at_times(round);
    }),
    ("pinned copies, waits for another stream", 3, |it, _| {
        ok!(cuMemcpyHtoDAsync(it.buffer, it.pinned, 256, it.streams[0]));
        it.launch(it.update, it.streams[1], it.buffer + 256);
        ok!(cuStreamSynchronize(it.streams[1]));
    }),
    ("four writers of moving ranges", 1, |it, round| {
        let offset = round % 4 * (SIZE / 4) + round * 1028 % (SIZE / 4 - 256);
        it.launch(it.update, it.stream(round, 4), it.buffer + offset);
    }),
    ("four readers, then a writer", 17, |it, _| {
        let [main, sides @ ..] = it.streams;
        sides.iter().for_each(|side| order(main, *side, it.event));
        it.streams.iter().for_each(|stream| it.launch(it.read, *stream, it.buffer));
        sides.iter().for_each(|side| order(*side, main, it.event));
        it.launch(it.update, main, it.buffer);
    }),
    ("allocate, fill, free", 3, |it, _| {
        let address = get!(out => cuMemAlloc(out, 256));
        ok!(cuMemsetD8Async(address, 0, 256, it.streams[0]));
        ok!(cuMemFree(address));
    }),
    ("fills of 64 rows", 1, |it, round| {
        ok!(cuMemsetD2D8Async(it.buffer, 512, 0, 16, 64, it.streams[0]));
        it.wait_at_times(round);
    }),
    ("pool memory", 3, |it, round| {
        let address = get!(out => cuMemAllocAsync(out, 256, it.streams[0]));
        it.launch(it.update, it.streams[0], address);
        ok!(cuMemFreeAsync(address, it.streams[0]));
        it.wait_at_times(round);
    }),
    ("a graph of four branches", 64, |it, _| ok!(cuGraphLaunch(it.graph, it.streams[0]))),
];

struct Bench {
    streams: [CUstream; 4],
    event: CUevent,
    buffer: u64,
    pinned: *mut c_void,
    read: CUfunction,
    update: CUfunction,
    silent: CUfunction,
    graph: CUgraphExec,
}

fn new_stream() -> CUstream {
    get!(out => cuStreamCreate(out, CU_STREAM_NON_BLOCKING.0))
}

fn order(from: CUstream, to: CUstream, event: CUevent) {
    ok!(cuEventRecord(event, from));
    ok!(cuStreamWaitEvent(to, event, 0));
}

unsafe extern "C" fn silent(launch: *const CLaunch) {
    // SAFETY: its argument is the address of 256 live bytes.
    unsafe {
        let words = ((*launch).memory)(launch, *(*(*launch).args).cast(), 256).cast::<u32>();
        (0..64).for_each(|index| *words.add(index) = (*words.add(index)).wrapping_add(1));
    }
}

fn load_kernels() -> [CUfunction; 3] {
    cuda_fake::register_kernel("read", |launch| drop(launch.read::<u32>(launch.arg(0), 64)));
    cuda_fake::register_kernel("update", |launch| {
        launch.write(launch.arg(0), &launch.read::<u32>(launch.arg(0), 64));
    });
    let end = CKernel { name: ptr::null(), run: None, arg_sizes: ptr::null() };
    let table = [CKernel { name: c"silent".as_ptr(), run: Some(silent), ..end }, end];
    // SAFETY: the table is valid, and ends with a null name.
    unsafe { cuda_fake::register_c_kernels(table.as_ptr()) };
    let ptx = c".version 7.0 .target sm_60 .address_size 64
        .visible .entry read(.param .u64 at) { ret; }
        .visible .entry update(.param .u64 at) { ret; }
        .visible .entry silent(.param .u64 at) { ret; }";
    let module = get!(out => cuModuleLoadData(out, ptx.as_ptr().cast()));
    [c"read", c"update", c"silent"]
        .map(|it| get!(out => cuModuleGetFunction(out, module, it.as_ptr())))
}

impl Bench {
    fn new() -> Self {
        cuda_fake::install(Config::from_env().unwrap()).unwrap();
        ok!(cuInit(0));
        let context = get!(out => cuDevicePrimaryCtxRetain(out, 0));
        ok!(cuCtxSetCurrent(context));
        let [read, update, silent] = load_kernels();
        let mut bench = Self {
            streams: [(); 4].map(|()| new_stream()),
            event: get!(out => cuEventCreate(out, CU_EVENT_DISABLE_TIMING.0)),
            buffer: get!(out => cuMemAlloc(out, SIZE as usize)),
            pinned: get!(out => cuMemHostAlloc(out, 8192, 0)),
            read,
            update,
            silent,
            graph: null_mut(),
        };
        let [main, sides @ ..] = bench.streams;
        ok!(cuStreamBeginCapture(main, CU_STREAM_CAPTURE_MODE_GLOBAL));
        sides.iter().for_each(|side| order(main, *side, bench.event));
        for node in 0..64 {
            bench.launch(update, bench.stream(node, 4), bench.buffer + node % 4 * 256);
        }
        sides.iter().for_each(|side| order(*side, main, bench.event));
        let graph = get!(out => cuStreamEndCapture(main, out));
        bench.graph = get!(out => cuGraphInstantiate(out, graph, 0));
        bench
    }

    fn stream(&self, round: u64, of: u64) -> CUstream {
        self.streams[(round % of) as usize]
    }

    fn launch(&self, kernel: CUfunction, stream: CUstream, mut address: u64) {
        let mut args = [(&raw mut address).cast()];
        ok!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, args.as_mut_ptr(), null_mut()));
    }

    fn read_on_a_new_stream(&self) {
        let stream = new_stream();
        self.launch(self.read, stream, self.buffer);
        ok!(cuStreamDestroy(stream));
    }

    fn wait_at_times(&self, round: u64) {
        if round.is_multiple_of(16) {
            ok!(cuCtxSynchronize());
        }
    }
}

/// The processor time of this thread, which other processes disturb less than they do the clock.
#[cfg(unix)]
fn nanoseconds() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live local.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) }, 0);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

#[cfg(windows)]
fn nanoseconds() -> f64 {
    panic!("this benchmark reads its time and memory from Linux")
}

/// Prints the time of an operation, and the most memory that the process has had, in MiB.
fn child((_, per_round, round): Case, operations: u64) {
    let (bench, start) = (Bench::new(), nanoseconds());
    (0..operations / per_round).for_each(|index| round(&bench, index));
    ok!(cuCtxSynchronize());
    let time = (nanoseconds() - start) / operations as f64;
    assert_eq!(cuda_fake::misuses(), []);
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
    println!("{time} {}", peak.parse::<f64>().unwrap() / 1024.0);
}

fn measure(case: usize, operations: u64, races: &str) -> [f64; 2] {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--child", &case.to_string(), &operations.to_string()]);
    let output = command.env("CUDA_FAKE_RACES", races).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let mut numbers = text.split_whitespace().map(|number| number.parse().unwrap());
    [(); 2].map(|()| numbers.next().unwrap())
}

fn main() {
    let args: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [flag, case, operations] = &args[..]
        && flag == "--child"
    {
        return child(CASES[case.parse::<usize>().unwrap()], operations.parse().unwrap());
    }
    println!(
        "{:40} {:>10} {:>7} {:>7} {:>6} {:>8} {:>7}",
        "", "operations", "ns off", "ns on", "ratio", "MiB off", "MiB on"
    );
    let is_wanted = |name: &str| args.iter().all(|word| name.contains(word));
    for (case, (name, ..)) in CASES.iter().enumerate().filter(|(_, case)| is_wanted(case.0)) {
        for operations in [100_000, 1_000_000] {
            let mut pairs =
                [(); PAIRS].map(|()| ["0", "1"].map(|it| measure(case, operations, it)));
            pairs.sort_by(|a, b| (a[1][0] / a[0][0]).total_cmp(&(b[1][0] / b[0][0])));
            let [[off, memory_off], [on, memory_on]] = pairs[PAIRS / 2];
            let ratio = on / off;
            println!(
                "{name:40} {operations:10} {off:7.0} {on:7.0} {ratio:6.2} {memory_off:8.1} {memory_on:7.1}"
            );
        }
    }
}
