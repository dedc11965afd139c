//! Kernels: host functions that stand in for device code.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_uint, c_ulonglong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use cuda_sys::driver::*;

use crate::call::{PLACE, Place};
use crate::config::SetupError;
use crate::control::with_driver;
use crate::driver::Driver;
use crate::error::{Error, Result, error};
use crate::image::{Entry, PARAMETER_BASE, Parameter};
use crate::memory::Access;
use crate::report::MisuseKind;

pub struct Kernel {
    run: Box<dyn Fn(&Launch) + Send + Sync>,
    /// For images that do not say.
    pub argument_sizes: Option<Vec<usize>>,
}

/// Makes `run` the body of every kernel called `name`, replacing an earlier one.
///
/// It is called once per launch, not per thread, when the stream gets to it. It must not call the
/// driver or this crate's other functions. A panic in it becomes `CUDA_ERROR_LAUNCH_FAILED`.
pub fn register_kernel(name: &str, run: impl Fn(&Launch) + Send + Sync + 'static) {
    register(name.into(), Arc::new(Kernel { run: Box::new(run), argument_sizes: None }));
}

/// Like [`register_kernel`], with the size of each argument. A kernel in a cubin or fatbin needs
/// these, since the fake reads signatures only from PTX.
pub fn register_kernel_with_sizes(
    name: &str,
    argument_sizes: &[usize],
    run: impl Fn(&Launch) + Send + Sync + 'static,
) {
    let argument_sizes = Some(argument_sizes.into());
    register(name.into(), Arc::new(Kernel { run: Box::new(run), argument_sizes }));
}

fn register(name: String, kernel: Arc<Kernel>) {
    // The old closure may own something that calls the driver, so it is dropped outside the lock.
    drop(with_driver(|driver| driver.kernels.insert(name, kernel)));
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

/// A launch, with its own copy of the arguments.
pub struct Invocation {
    pub kernel: Arc<Kernel>,
    pub entry: Arc<Entry>,
    pub module: usize,
    pub context: usize,
    pub device: usize,
    pub shape: Shape,
    pub arguments: Vec<Line>,
}

impl Invocation {
    pub fn run(&self, driver: &Driver) -> Result {
        driver.modules.get(self.module).map_err(|e| e.with_code(CUDA_ERROR_LAUNCH_FAILED))?;
        let launch = Launch { of: self, driver, fault: RefCell::new(None), faulted: false.into() };
        let from = PLACE.replace(Place::Kernel);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| (self.kernel.run)(&launch)));
        PLACE.set(from);
        if outcome.is_err() {
            launch.broken("it panicked".into());
        }
        launch.fault.into_inner().map_or(Ok(()), Err)
    }
}

/// One launch of a kernel: its shape, its arguments, and checked access to device memory.
///
/// A bad access raises a sticky fault, as on a GPU. The function goes on to its end, but from then
/// on reads give zeros and writes do nothing.
pub struct Launch<'a> {
    of: &'a Invocation,
    driver: &'a Driver,
    fault: RefCell<Option<Error>>,
    faulted: Cell<bool>,
}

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

    /// The argument at `index`, which must be as large as `T`. A device pointer is a `u64`.
    pub fn arg<T: Pod>(&self, index: usize) -> T {
        match self.parameters().get(index) {
            Some(parameter) if parameter.size == size_of::<T>() => {
                return bytemuck::pod_read_unaligned(self.argument(parameter));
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

    /// The device address of a variable in the kernel's module.
    pub fn global(&self, name: &str) -> u64 {
        let module = self.driver.modules.get(self.of.module).ok();
        let address = module.and_then(|module| module.variables.get(name));
        address.copied().unwrap_or_else(|| {
            self.broken(format!("its module has no variable called {name:?}"));
            0
        })
    }

    /// Raises a sticky fault, as a trap or a failed assertion does.
    pub fn fault(&self, code: CUresult) {
        match code {
            CUDA_SUCCESS => self.broken("it raised success as a fault".into()),
            _ => self.fail(Error::new(code, "the kernel raised it".into())),
        }
    }

    fn parameters(&self) -> &[Parameter] {
        self.of.entry.parameters.as_deref().unwrap_or_default()
    }

    fn argument(&self, parameter: &Parameter) -> &[u8] {
        &bytemuck::cast_slice(&self.of.arguments)[PARAMETER_BASE + parameter.offset..]
            [..parameter.size]
    }

    fn memory(&self, address: u64, bytes: usize, access: Access) -> Option<*mut u8> {
        if self.faulted.get() {
            return None;
        } else if bytes == 0 {
            return Some(ptr::dangling_mut::<Line>().cast());
        }
        let memory = self.driver.memory.bytes_now(address, bytes, access).and_then(|memory| {
            self.driver.check_reach(self.of.context, self.of.device, address, access)?;
            Ok(memory)
        });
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

/// `cuda_fake_launch` of `cuda_fake.h`: what a kernel written in C is given.
#[repr(C)]
#[non_exhaustive]
pub struct CLaunch {
    /// The size of this struct.
    pub size: usize,
    /// The size of the grid, in blocks.
    pub grid: [c_uint; 3],
    /// The size of a block, in threads.
    pub block: [c_uint; 3],
    /// The dynamic shared memory of a block.
    pub shared_bytes: c_uint,
    /// A pointer to each argument.
    pub args: *const *mut c_void,
    /// How many there are.
    pub arg_count: usize,
    /// The host address of device memory; null, with a fault, if the range is not valid.
    pub memory: unsafe extern "C" fn(*const CLaunch, c_ulonglong, usize) -> *mut c_void,
    /// The host address of a variable in the module; null, with a fault, if there is none.
    pub global: unsafe extern "C" fn(*const CLaunch, *const c_char) -> *mut c_void,
    /// Raises a sticky fault.
    pub fault: unsafe extern "C" fn(*const CLaunch, CUresult),
    launch: *const c_void,
}

/// `cuda_fake_kernel` of `cuda_fake.h`: one row of a table of kernels written in C.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct CKernel {
    /// The kernel's name. Null ends the table.
    pub name: *const c_char,
    /// Its body.
    pub run: Option<unsafe extern "C" fn(*const CLaunch)>,
    /// The size of each argument, ended by 0; or null. Only cubins and fatbins need it.
    pub arg_sizes: *const usize,
}

/// Registers each kernel of a table, as [`register_kernel`] does.
///
/// # Safety
/// `table` points to valid rows, ended by one with a null name, whose functions are never unloaded
/// and can be called on any thread.
///
/// # Panics
/// If a row has a name and no function.
pub unsafe fn register_c_kernels(table: *const CKernel) {
    // SAFETY: the caller's promise.
    let kernels = unsafe { read_table(table) }.unwrap_or_else(|why| panic!("{why}"));
    kernels.into_iter().for_each(|(name, kernel)| register(name, kernel));
}

type Table = std::result::Result<Vec<(String, Arc<Kernel>)>, SetupError>;

/// # Safety
/// As for [`register_c_kernels`].
unsafe fn read_table(table: *const CKernel) -> Table {
    // SAFETY: the rows are valid up to the one with a null name, where this stops.
    let rows = (0..).map(|index| unsafe { *table.add(index) });
    let rows = rows.take_while(|row| !row.name.is_null()).map(|row| {
        // SAFETY: a valid row's name is a C string.
        let name = unsafe { CStr::from_ptr(row.name) }.to_string_lossy().into_owned();
        let run = row.run.ok_or_else(|| SetupError(format!("kernel {name:?} has no function")))?;
        // SAFETY: a valid row's sizes end with 0.
        let size = |index| unsafe { *row.arg_sizes.add(index) };
        let sizes = || (0..).map(size).take_while(|size| *size != 0).collect();
        let argument_sizes = (!row.arg_sizes.is_null()).then(sizes);
        let run = Box::new(move |launch: &Launch| run_c(run, launch));
        Ok((name, Arc::new(Kernel { run, argument_sizes })))
    });
    rows.collect()
}

/// Reads the table of a shared object, which stays loaded.
pub fn load_library(path: &Path) -> Table {
    let failed = |why: &str| SetupError(format!("no kernels from {}: {why}", path.display()));
    // A bare file name would make `dlopen` search for it.
    let file = std::path::absolute(path).map_err(|why| failed(&why.to_string()))?;
    let file = CString::new(file.as_os_str().as_bytes()).map_err(|_| failed("it has a NUL"))?;
    // SAFETY: whoever names a library in the environment vouches for it and for its table.
    unsafe {
        let library = libc::dlopen(file.as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return Err(failed(&CStr::from_ptr(libc::dlerror()).to_string_lossy()));
        }
        let table = libc::dlsym(library, c"cuda_fake_kernels".as_ptr());
        if table.is_null() {
            return Err(failed("it does not export cuda_fake_kernels; see cuda_fake.h"));
        }
        read_table(table.cast())
    }
}

fn run_c(run: unsafe extern "C" fn(*const CLaunch), launch: &Launch) {
    /// # Safety
    /// `c` is what the running kernel was given.
    unsafe fn of<'a>(c: *const CLaunch) -> &'a Launch<'a> {
        // SAFETY: `run_c` stored this pointer, and is still running.
        unsafe { &*(*c).launch.cast() }
    }
    unsafe extern "C" fn memory(c: *const CLaunch, at: c_ulonglong, bytes: usize) -> *mut c_void {
        // SAFETY: the header tells the kernel to pass its own launch.
        unsafe { of(c) }.memory(at, bytes, Access::Read).map_or(ptr::null_mut(), <*mut u8>::cast)
    }
    unsafe extern "C" fn global(c: *const CLaunch, name: *const c_char) -> *mut c_void {
        // SAFETY: likewise, with a C string.
        unsafe { memory(c, of(c).global(&CStr::from_ptr(name).to_string_lossy()), 1) }
    }
    unsafe extern "C" fn fault(c: *const CLaunch, code: CUresult) {
        // SAFETY: likewise.
        unsafe { of(c) }.fault(code);
    }
    // A kernel may change its arguments, and a graph must replay the originals.
    let mut arguments = launch.of.arguments.clone();
    let base = arguments.as_mut_ptr().cast::<c_void>().wrapping_byte_add(PARAMETER_BASE);
    let pointers = launch.parameters().iter().map(|p| base.wrapping_byte_add(p.offset));
    let pointers: Vec<_> = pointers.collect();
    let c = CLaunch {
        size: size_of::<CLaunch>(),
        grid: launch.grid(),
        block: launch.block(),
        shared_bytes: launch.shared_bytes(),
        args: pointers.as_ptr(),
        arg_count: pointers.len(),
        memory,
        global,
        fault,
        launch: ptr::from_ref(launch).cast(),
    };
    // SAFETY: whoever registered the function vouched for it, and `c` outlives the call.
    unsafe { run(&c) }
}
