//! All of the driver's state, under one lock.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use cuda_sys::driver::*;

use crate::config::{Config, DeviceConfig, SetupError};
use crate::error::{Error, Result, error};
use crate::findings::{Findings, say};
use crate::handle::Table;
use crate::race::tracker::Tracker;
use crate::state::array::{Array, Texture};
use crate::state::capture::Capture;
use crate::state::context::Context;
use crate::state::event::Event;
use crate::state::exec::Exec;
use crate::state::graph::{Graph, GraphMemory};
use crate::state::green::{Green, Resource};
use crate::state::hold::Hold;
use crate::state::kernel::Kernel;
use crate::state::library::{Library, LibraryKernel};
use crate::state::link::Link;
use crate::state::log::Log;
use crate::state::memory::Memory;
use crate::state::module::{Function, Module};
use crate::state::pool::Pool;
use crate::state::queue::Queues;
use crate::state::stream::Stream;
use crate::state::user_object::UserObject;
use crate::state::virtual_memory::{Arena, Physical, Reservation};
use crate::state::worker::Worker;
use crate::thread::{RUNNING, Running};

pub struct Driver {
    pub config: Config,
    /// `None` until the configuration is fixed, by a call or from the environment.
    pub setup: Option<std::result::Result<(), SetupError>>,
    /// What `cuda_fake_set` has put in place of variables.
    pub overrides: Vec<(String, String)>,
    pub initialised: bool,
    pub shut_down: bool,
    /// Once set it stays: only a new process recovers.
    pub fault: Option<CUresult>,
    pub has_used_pools: bool,
    pub calls: u64,
    next_id: u64,
    pub devices: Vec<DeviceState>,
    pub contexts: Table<Context>,
    pub streams: Table<Stream>,
    pub events: Table<Event>,
    pub modules: Table<Module>,
    pub functions: Table<Function>,
    pub graphs: Table<Graph>,
    /// The graph that each node is in.
    pub nodes: Table<usize>,
    pub execs: Table<Exec>,
    pub pools: Table<Pool>,
    pub physical: Table<Physical>,
    pub greens: Table<Green>,
    pub resources: Table<Resource>,
    pub user_objects: Table<UserObject>,
    pub libraries: Table<Library>,
    pub library_kernels: Table<LibraryKernel>,
    pub links: Table<Link>,
    pub arenas: Vec<Arena>,
    pub arrays: Table<Array>,
    pub textures: Table<Texture>,
    pub reservations: BTreeMap<u64, Reservation>,
    pub graph_memory: BTreeMap<u64, GraphMemory>,
    pub captures: BTreeMap<u64, Capture>,
    pub kernels: BTreeMap<String, Arc<Kernel>>,
    pub memory: Memory,
    pub queues: Queues,
    /// `None` unless races are reported.
    pub races: Option<Box<Tracker>>,
    pub holds: Vec<Hold>,
    pub worker: Worker,
    pub log: Log,
    pub findings: Findings,
}

pub struct DeviceState {
    pub primary: usize,
    pub default_pool: usize,
    pub current_pool: usize,
    /// The accounts of the memory that graphs allocate.
    pub graph_pool: Pool,
}

pub type Guard = MutexGuard<'static, Driver>;

static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(|| Mutex::new(Driver::new()));

pub fn lock() -> Guard {
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(windows)]
pub fn is_locked() -> bool {
    matches!(DRIVER.try_lock(), Err(std::sync::TryLockError::WouldBlock))
}

impl Driver {
    fn new() -> Self {
        Self {
            config: Config::default(),
            setup: None,
            overrides: Vec::new(),
            initialised: false,
            shut_down: false,
            fault: None,
            has_used_pools: false,
            calls: 0,
            next_id: 0,
            devices: Vec::new(),
            contexts: Table::new("context", 1),
            streams: Table::new("stream", 2),
            events: Table::new("event", 3),
            modules: Table::new("module", 4),
            functions: Table::new("function", 5),
            graphs: Table::new("graph", 6),
            nodes: Table::new("graph node", 10),
            execs: Table::new("executable graph", 7),
            pools: Table::new("memory pool", 8),
            physical: Table::new("physical allocation", 9),
            greens: Table::new("green context", 11),
            resources: Table::new("resource description", 12),
            user_objects: Table::new("user object", 13),
            libraries: Table::new("library", 14),
            library_kernels: Table::new("kernel", 15),
            links: Table::new("link", 16),
            arenas: Vec::new(),
            arrays: Table::new("array", 17),
            textures: Table::new("texture or surface object", 18),
            reservations: BTreeMap::new(),
            graph_memory: BTreeMap::new(),
            captures: BTreeMap::new(),
            kernels: BTreeMap::new(),
            memory: Memory::default(),
            queues: Queues::default(),
            races: None,
            holds: Vec::new(),
            worker: Worker::default(),
            log: Log::default(),
            findings: Findings::default(),
        }
    }

    /// A number, never 0, that nothing else in the process has.
    pub fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    /// Checks a device number and returns it as an index.
    pub fn device(&self, device: c_int) -> Result<usize> {
        let count = self.devices.len();
        usize::try_from(device).ok().filter(|index| *index < count).ok_or_else(|| {
            error!(CUDA_ERROR_INVALID_DEVICE, "there is no device {device}; the count is {count}")
        })
    }

    pub fn spec(&self, device: usize) -> &DeviceConfig {
        &self.config.devices[device]
    }

    pub fn unfaulted(&self) -> Result {
        self.fault.map_or(Ok(()), |code| Err(code.into()))
    }
}

impl Driver {
    /// Logs an error, reports it if it is a misuse, and returns its status.
    #[cold]
    pub fn record(&mut self, place: &str, error: Error) -> CUresult {
        if !error.text.is_empty() {
            self.log.write(&error.text);
            self.log.write(&format!("Returning {} ({:?}) from {place}", error.code.0, error.code));
            match error.misuse {
                Some(kind) => self.findings.misuse(kind, place, error.text),
                None if self.config.print_calls => say!("{place}: {}", error.text),
                None => {}
            }
        }
        error.code
    }
}

pub fn with_driver<T>(run: impl FnOnce(&mut Driver) -> T) -> T {
    assert!(
        RUNNING.get() != Running::Kernel,
        "a kernel can reach the fake only through its `Launch`"
    );
    run(&mut lock())
}

pub fn add_kernel_body(name: String, kernel: Arc<Kernel>) {
    // The old closure may own something that calls the driver, so it is dropped outside the lock.
    drop(with_driver(|driver| driver.kernels.insert(name, kernel)));
}
