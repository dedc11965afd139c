//! Kernels: host functions that stand in for device code.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::{Arc, LazyLock};

use bytemuck::{Pod, Zeroable};
use cuda_sys::driver::*;

use crate::error::{Error, Result, ensure, error};
use crate::findings::MisuseKind;
use crate::image::{Entry, PARAMETER_BASE, Parameter};
use crate::state::array::Texels;
use crate::state::block::Access;
use crate::state::green::Partition;
use crate::state::limits::MULTIPROCESSORS;
use crate::thread::{RUNNING, Running};

pub struct Kernel {
    pub run: Box<dyn Fn(&Launch) + Send + Sync>,
    /// For images that do not say.
    pub argument_sizes: Option<Vec<usize>>,
}

/// What a running kernel can reach of the driver.
pub trait Reach {
    fn bytes(&self, by: &Invocation, address: u64, size: usize, access: Access) -> Result<*mut u8>;
    fn size_at(&self, address: u64) -> Option<usize>;
    fn variable(&self, by: &Invocation, name: &str) -> Option<u64>;
    fn texels(&self, object: u64) -> Result<Texels>;
}

/// Storage that is aligned for any kernel argument.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [u8; 64]);

// SAFETY: it is 64 plain bytes, with no padding.
unsafe impl Zeroable for Line {}
// SAFETY: likewise.
unsafe impl Pod for Line {}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// What a launch has besides its shape and arguments.
#[derive(Clone, Copy, Default)]
pub struct Attributes {
    /// All zeros mean no clusters.
    pub cluster: [u32; 3],
    pub cooperative: bool,
    pub priority: i32,
    /// Whether it may start before the kernel that it follows has ended.
    pub programmatic: bool,
}

/// What a kernel writes into a node of its graph.
pub struct Patch {
    pub node: usize,
    pub change: Change,
}

pub enum Change {
    /// With `cudaGraphKernelNodeSetParam`.
    Arguments { offset: usize, bytes: Vec<u8> },
    /// With `cudaGraphKernelNodeSetGridDim`.
    Grid([u32; 3]),
}

/// A launch, with its own copy of the arguments.
#[derive(Clone)]
pub struct Invocation {
    /// `None` if it has no host function, and may do nothing.
    pub kernel: Option<Arc<Kernel>>,
    pub entry: Arc<Entry>,
    pub function: usize,
    pub module: usize,
    pub context: usize,
    pub device: usize,
    pub partition: Option<Partition>,
    pub shape: Shape,
    pub attributes: Attributes,
    pub arguments: Vec<Line>,
}

impl Invocation {
    /// `priority` takes the place of its own.
    pub fn run(&self, reach: &dyn Reach, priority: Option<i32>) -> Result<Vec<Patch>> {
        let Some(kernel) = &self.kernel else { return Ok(Vec::new()) };
        let (fault, faulted, patches) = Default::default();
        let priority = priority.unwrap_or(self.attributes.priority);
        let launch = Launch { of: self, reach, priority, fault, faulted, patches };
        let from = RUNNING.replace(Running::Kernel);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| (kernel.run)(&launch)));
        RUNNING.set(from);
        if outcome.is_err() {
            launch.broken("it panicked".into());
        }
        launch.fault.into_inner().map_or(Ok(launch.patches.into_inner()), Err)
    }

    pub fn argument(&self, parameter: &Parameter) -> &[u8] {
        &bytemuck::cast_slice(&self.arguments)[PARAMETER_BASE + parameter.offset..]
            [..parameter.size]
    }

    pub fn apply(&mut self, patch: &Patch) -> Result {
        let (offset, bytes) = match &patch.change {
            Change::Arguments { offset, bytes } => (offset, bytes),
            Change::Grid(grid) => {
                ensure!(!grid.contains(&0), "it gave a node the grid {grid:?}");
                self.shape.grid = *grid;
                return Ok(());
            }
        };
        let size = self.entry.known_parameters()?.last().map_or(0, |last| last.offset + last.size);
        ensure!(offset + bytes.len() <= size, "it patched past a node's {size} bytes of arguments");
        let all: &mut [u8] = bytemuck::cast_slice_mut(&mut self.arguments);
        all[PARAMETER_BASE + offset..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }
}

/// One launch of a kernel: its shape, its arguments, and checked access to device memory.
///
/// A bad access raises a sticky fault, as on a GPU. The function goes on to its end, but from then
/// on reads give zeros and writes do nothing.
pub struct Launch<'a> {
    pub(crate) of: &'a Invocation,
    reach: &'a dyn Reach,
    priority: i32,
    fault: RefCell<Option<Error>>,
    faulted: Cell<bool>,
    pub(crate) patches: RefCell<Vec<Patch>>,
}

// SAFETY: the fake never sends one, and lends only a shared reference, which can't be sent.
unsafe impl<'a> Send for Launch<'a> {}

impl Launch<'_> {
    /// The size of the grid, in blocks.
    pub fn grid(&self) -> [u32; 3] {
        self.of.shape.grid
    }

    /// The size of a block, in threads.
    pub fn block(&self) -> [u32; 3] {
        self.of.shape.block
    }

    /// The dynamic shared memory of a block.
    pub fn shared_bytes(&self) -> u32 {
        self.of.shape.shared_bytes
    }

    /// The size of a cluster, in blocks, if the launch, its node or its function has one.
    pub fn cluster(&self) -> Option<[u32; 3]> {
        Some(self.of.attributes.cluster).filter(|cluster| *cluster != [0; 3])
    }

    /// Whether the launch is cooperative.
    pub fn is_cooperative(&self) -> bool {
        self.of.attributes.cooperative
    }

    /// The priority that it runs at: its own, or else its stream's. A node's own counts only in a
    /// graph that was instantiated with `CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY`.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// Whether it is a programmatic dependent launch, or a node that a programmatic edge leads to.
    pub fn is_programmatic(&self) -> bool {
        self.of.attributes.programmatic
    }

    /// The numbers of the multiprocessors that it may run on, in order: its green context's, or all.
    pub fn multiprocessors(&self) -> &[u32] {
        static ALL: LazyLock<Vec<u32>> = LazyLock::new(|| (0..MULTIPROCESSORS).collect());
        self.of.partition.as_ref().map_or(&ALL[..], |partition| &partition.multiprocessors)
    }

    /// The argument at `index`, which must be as large as `T`. A device pointer is a `u64`.
    pub fn arg<T: Pod>(&self, index: usize) -> T {
        match self.parameters().get(index) {
            Some(parameter) if parameter.size == size_of::<T>() => {
                return bytemuck::pod_read_unaligned(self.of.argument(parameter));
            }
            Some(Parameter { size, .. }) => self.broken(format!(
                "it read argument {index} as {} bytes, but that has {size}",
                size_of::<T>()
            )),
            None => self.broken(format!(
                "it read argument {index}, but has only {}",
                self.parameters().len()
            )),
        }
        T::zeroed()
    }

    /// Reads `count` elements at a device address.
    pub fn read<T: Pod>(&self, address: u64, count: usize) -> Vec<T> {
        let mut values = vec![T::zeroed(); count];
        let bytes = size_of_val(&values[..]);
        if let Some(from) = self.memory(address, bytes, Access::Read) {
            // SAFETY: both ranges are `bytes` long, and any bytes are a `T`.
            unsafe { ptr::copy_nonoverlapping(from, values.as_mut_ptr().cast(), bytes) };
        }
        values
    }

    /// Writes `values` at a device address.
    pub fn write<T: Pod>(&self, address: u64, values: &[T]) {
        if let Some(to) = self.memory(address, size_of_val(values), Access::Write) {
            // SAFETY: the range was just checked.
            unsafe { ptr::copy(values.as_ptr().cast(), to, size_of_val(values)) };
        }
    }

    /// Replaces the value at a device address as an atomic instruction does, and returns the old
    /// one. Such updates do not race with one another.
    pub fn atomic<T: Pod>(&self, address: u64, update: impl FnOnce(T) -> T) -> T {
        let Some(value) = self.memory(address, size_of::<T>(), Access::Atomic) else {
            return T::zeroed();
        };
        // SAFETY: the range was just checked, and any bytes are a `T`.
        let old = unsafe { value.cast::<T>().read_unaligned() };
        // SAFETY: likewise, and nothing is freed while a kernel runs.
        unsafe { value.cast::<T>().write_unaligned(update(old)) };
        old
    }

    /// The device address of a variable in the kernel's module.
    pub fn global(&self, name: &str) -> u64 {
        self.reach.variable(self.of, name).unwrap_or_else(|| {
            self.broken(format!("its module has no variable called {name:?}"));
            0
        })
    }

    /// Where the elements behind a texture or surface object are, for [`Self::read`] and
    /// [`Self::write`]. An object that is not live, or whose array is not, raises a fault.
    pub fn texels(&self, object: u64) -> Texels {
        let texels = self.reach.texels(object);
        texels
            .map_err(|error| self.fail(error.with_code(CUDA_ERROR_ILLEGAL_ADDRESS)))
            .unwrap_or_default()
    }

    /// Raises a sticky fault, as a trap or a failed assertion does.
    pub fn fault(&self, code: CUresult) {
        match code {
            CUDA_SUCCESS => self.broken("it raised success as a fault".into()),
            _ => self.fail(Error::new(code, "the kernel raised it".into())),
        }
    }

    /// The size of the allocation at `address`, or 1.
    pub(crate) fn size_at(&self, address: u64) -> usize {
        self.reach.size_at(address).unwrap_or(1)
    }

    pub(crate) fn parameters(&self) -> &[Parameter] {
        self.of.entry.parameters.as_deref().unwrap_or_default()
    }

    pub(crate) fn memory(&self, address: u64, bytes: usize, access: Access) -> Option<*mut u8> {
        if self.faulted.get() {
            return None;
        } else if bytes == 0 {
            return Some(ptr::dangling_mut::<Line>().cast());
        }
        let memory = self.reach.bytes(self.of, address, bytes, access);
        memory.map_err(|error| self.fail(error.with_code(CUDA_ERROR_ILLEGAL_ADDRESS))).ok()
    }

    fn broken(&self, text: String) {
        self.fail(error!(CUDA_ERROR_LAUNCH_FAILED, "{text}").misuse(MisuseKind::BrokenKernel));
    }

    fn fail(&self, error: Error) {
        self.faulted.set(true);
        self.fault.borrow_mut().get_or_insert(error);
    }
}
