//! Kernels written in C.

use std::ffi::{CStr, c_char, c_uint, c_ulonglong, c_void};
use std::path::Path;
use std::ptr;
use std::sync::Arc;

use cuda_sys::driver::CUresult;

use crate::config::SetupError;
use crate::driver::add_kernel_body;
use crate::image::PARAMETER_BASE;
use crate::state::array::Texels;
use crate::state::block::Access;
use crate::state::kernel::{Kernel, Launch};
use crate::system::files::open_library;

/// `cuda_fake_launch` of `cuda_fake.h`: what a kernel written in C is given.
#[repr(C)]
#[non_exhaustive]
pub struct CLaunch {
    /// The size of the public fields.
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
    /// The numbers of the multiprocessors that it may run on.
    pub multiprocessors: *const c_uint,
    /// How many there are.
    pub multiprocessor_count: usize,
    /// Where the elements behind a texture or surface object are; zeros, with a fault, if nowhere.
    pub texels: unsafe extern "C" fn(*const CLaunch, c_ulonglong) -> Texels,
    /// Like `memory`, for bytes that the kernel only reads.
    pub read: unsafe extern "C" fn(*const CLaunch, c_ulonglong, usize) -> *const c_void,
    /// Like `memory`, for bytes that it writes, and may read too.
    pub write: unsafe extern "C" fn(*const CLaunch, c_ulonglong, usize) -> *mut c_void,
    /// Like `memory`, for bytes that it reaches only with atomic instructions.
    pub atomic: unsafe extern "C" fn(*const CLaunch, c_ulonglong, usize) -> *mut c_void,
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
    /// The size of each argument, ended by 0; or null. Only compressed fatbins and Tile IR need it.
    pub arg_sizes: *const usize,
}

/// Registers each kernel of a table, as [`crate::register_kernel`] does.
///
/// # Safety
/// `table` points to valid rows, ended by one with a null name, whose functions are never unloaded
/// and can be called on any thread.
///
/// # Panics
/// If `table` is null, or a row has a name and no function.
pub unsafe fn register_c_kernels(table: *const CKernel) {
    // SAFETY: the caller's promise.
    unsafe { try_register_c_kernels(table) }.unwrap_or_else(|why| panic!("{why}"));
}

/// [`register_c_kernels`], returning what it would panic with.
///
/// # Safety
/// As for [`register_c_kernels`].
pub unsafe fn try_register_c_kernels(table: *const CKernel) -> Result<(), SetupError> {
    if table.is_null() {
        return Err(SetupError("the table of kernels is null".into()));
    }
    // SAFETY: the caller's promise.
    unsafe { read_table(table) }?
        .into_iter()
        .for_each(|(name, kernel)| add_kernel_body(name, kernel));
    Ok(())
}

type Table = Result<Vec<(String, Arc<Kernel>)>, SetupError>;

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
    // A bare file name would make the system search for it.
    let file = std::path::absolute(path).map_err(|why| failed(&why.to_string()))?;
    // SAFETY: whoever names a library in the environment vouches for it and for its table.
    unsafe {
        let library = open_library(&file)
            .map_err(|why| failed(&std::error::Error::source(&why).unwrap_or(&why).to_string()))?;
        let table = library.get::<*const CKernel>(c"cuda_fake_kernels").map(|table| *table);
        std::mem::forget(library);
        read_table(
            table.map_err(|_| failed("it does not export cuda_fake_kernels; see cuda_fake.h"))?,
        )
    }
}

fn run_c(run: unsafe extern "C" fn(*const CLaunch), launch: &Launch) {
    /// # Safety
    /// `c` is what the running kernel was given.
    unsafe fn of<'a>(c: *const CLaunch) -> &'a Launch<'a> {
        // SAFETY: `run_c` stored this pointer, and is still running.
        unsafe { &*(*c).launch.cast() }
    }
    macro_rules! accessors {
        ($($name:ident: $access:ident -> $Pointer:ty;)*) => {$(
            unsafe extern "C" fn $name(c: *const CLaunch, at: c_ulonglong, size: usize) -> $Pointer {
                // SAFETY: the header tells the kernel to pass its own launch.
                let bytes = unsafe { of(c) }.memory(at, size, Access::$access);
                bytes.unwrap_or(ptr::null_mut()).cast()
            }
        )*};
    }
    accessors! {
        memory: Unknown -> *mut c_void;
        read: Read -> *const c_void;
        write: Write -> *mut c_void;
        atomic: Atomic -> *mut c_void;
    }
    unsafe extern "C" fn global(c: *const CLaunch, name: *const c_char) -> *mut c_void {
        // SAFETY: likewise, with a C string.
        unsafe {
            let address = of(c).global(&CStr::from_ptr(name).to_string_lossy());
            memory(c, address, of(c).size_at(address))
        }
    }
    unsafe extern "C" fn fault(c: *const CLaunch, code: CUresult) {
        // SAFETY: likewise.
        unsafe { of(c) }.fault(code);
    }
    unsafe extern "C" fn texels(c: *const CLaunch, object: c_ulonglong) -> Texels {
        // SAFETY: likewise.
        unsafe { of(c) }.texels(object)
    }
    // A kernel may change its arguments, and a graph must replay the originals.
    let mut arguments = launch.of.arguments.clone();
    let base = arguments.as_mut_ptr().cast::<c_void>().wrapping_byte_add(PARAMETER_BASE);
    let pointers = launch.parameters().iter().map(|p| base.wrapping_byte_add(p.offset));
    let pointers: Vec<_> = pointers.collect();
    let c = CLaunch {
        size: std::mem::offset_of!(CLaunch, launch),
        grid: launch.grid(),
        block: launch.block(),
        shared_bytes: launch.shared_bytes(),
        args: pointers.as_ptr(),
        arg_count: pointers.len(),
        memory,
        global,
        fault,
        multiprocessors: launch.multiprocessors().as_ptr(),
        multiprocessor_count: launch.multiprocessors().len(),
        texels,
        read,
        write,
        atomic,
        launch: ptr::from_ref(launch).cast(),
    };
    // SAFETY: whoever registered the function vouched for it, and `c` outlives the call.
    unsafe { run(&c) }
}
