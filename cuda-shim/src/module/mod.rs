//! Modules: loaded images, with their kernels and variables.

mod checked;
mod library;
mod load;
mod options;
mod suggest;

use std::collections::BinaryHeap;
use std::collections::HashMap;
use std::ptr;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;
use cuda_sys::driver::*;

pub use self::library::Library;
pub use self::options::LoadOptions;
use crate::error::{c_string, call, refuse};
use crate::handle::{Close, Owner, adoption_calls, handle_calls};
use crate::kernel::{self, Identity};
use crate::{Allocator, Buffer, Kernel, RawParts, Result, driver};

/// An image that has been loaded into a context. Its kernels and variables keep it loaded.
pub struct Module {
    owner: Arc<Owner>,
    /// What the image said, for drivers that can't list a module's kernels.
    names: Option<Vec<String>>,
    found: Found,
    /// The C++ names that its program instantiated.
    #[cfg(feature = "jit")]
    pub(crate) symbols: crate::jit::Symbols,
}

/// The kernels that have been looked up, so that one looked up twice is the same kernel to a batch.
type Found = Arc<Mutex<HashMap<String, Arc<Identity>>>>;

handle_calls! {
    Module(CUmodule), "module":
    raw;
    /// Its kernels and variables must be dropped first.
    into_raw;
    #[doc(alias = "cuModuleUnload")]
    destroy = Self::close;
}

adoption_calls! {
    Module(CUmodule), "module":
    /// It outlives the result's kernels and variables too.
    borrow_raw;
    /// A module of a `CUlibrary` is released with its library, so borrow that instead.
    from_raw;
}

impl Module {
    fn assemble(owner: Owner) -> Self {
        Self {
            owner: Arc::new(owner),
            names: None,
            found: Found::default(),
            #[cfg(feature = "jit")]
            symbols: Default::default(),
        }
    }

    /// The symbol of an instantiated name, or else `name` itself.
    fn symbol<'a>(&'a self, name: &'a str) -> &'a str {
        #[cfg(feature = "jit")]
        let name = self.symbols.get(name).unwrap_or(name);
        name
    }

    /// The C++ names that its program instantiated.
    fn instantiated(&self) -> Vec<&String> {
        let names = std::iter::empty();
        #[cfg(feature = "jit")]
        let names = names.chain(self.symbols.names());
        names.collect()
    }

    #[track_caller]
    fn close(self) -> Result<()> {
        match self.owner.close() {
            Err(error) if error.is(CUDA_ERROR_NOT_PERMITTED) => Err(error.because(
                "the module belongs to a CUlibrary, and is unloaded only with it; borrow such a module \
                 instead of adopting it",
            )),
            result => result,
        }
    }

    /// Looks a kernel up by its symbol, which is mangled unless it is `extern "C"`, or by a name
    /// that its program instantiated. A failure suggests near names.
    #[doc(alias = "cuModuleGetFunction")]
    #[track_caller]
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        const CALL: &str = "cuModuleGetFunction";
        let name = self.symbol(name);
        let symbol = c_string(CALL, "the kernel's name", name)?;
        let _scope = self.context().enter(CALL, "module")?;
        let mut raw = ptr::null_mut();
        // SAFETY: the module is alive, and the pointers are to locals.
        match unsafe { call!(cuModuleGetFunction(&mut raw, self.raw(), symbol.as_ptr())) } {
            Err(error) if error.is(CUDA_ERROR_NOT_FOUND) => {
                let (names, instantiated) = (self.kernel_names().ok(), self.instantiated());
                return Err(error.because(suggest::missing(name, names, &instantiated)));
            }
            result => result?,
        }
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        if !found.contains_key(name) {
            // SAFETY: the function is alive.
            found.insert(name.to_owned(), Arc::new(unsafe { Identity::of(raw, name.to_owned()) }?));
        }
        // SAFETY: the function lives as long as the module, which its owner keeps.
        Ok(unsafe { Kernel::assemble(raw, Arc::clone(&found[name]), Arc::clone(&self.owner)) })
    }

    /// The symbols of the module's kernels, sorted.
    #[doc(alias = "cuModuleEnumerateFunctions")]
    #[track_caller]
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        const CALL: &str = "cuModuleEnumerateFunctions";
        let _scope = self.context().enter(CALL, "module")?;
        let mut names = self.names.clone().unwrap_or_default();
        if names.is_empty() {
            driver::require_driver(12040, CALL, "listing this module's kernels")?;
            let mut count = 0;
            // SAFETY: the module is alive, and the pointer is to a local.
            // Gated: 12.4
            unsafe { call!(cuModuleGetFunctionCount(&mut count, self.raw())) }?;
            let mut functions = vec![ptr::null_mut(); count as usize];
            if count != 0 {
                // SAFETY: there is room for `count` functions.
                // Gated: 12.4
                unsafe {
                    call!(cuModuleEnumerateFunctions(functions.as_mut_ptr(), count, self.raw()))
                }?;
            }
            for function in functions {
                // SAFETY: the driver has just given the function.
                names.push(unsafe { kernel::name_of(function) }?);
            }
        }
        // A heap sorts with kilobytes less code than a slice does.
        Ok(BinaryHeap::from(names).into_sorted_vec())
    }

    /// A `__device__`, `__constant__` or `__managed__` variable of exactly `len` elements.
    ///
    /// # Safety
    /// No other buffer of the same variable is used while this one is written, or written while
    /// this one is used.
    #[doc(alias = "cuModuleGetGlobal")]
    #[track_caller]
    pub unsafe fn global<T: Pod>(&self, name: &str, len: usize) -> Result<Buffer<T>> {
        const CALL: &str = "cuModuleGetGlobal";
        let symbol = c_string(CALL, "the variable's name", self.symbol(name))?;
        let _scope = self.context().enter(CALL, "module")?;
        let (mut address, mut size) = (0, 0);
        // SAFETY: the module is alive, and the pointers are to locals.
        match unsafe {
            call!(cuModuleGetGlobal(&mut address, &mut size, self.raw(), symbol.as_ptr()))
        } {
            Err(error) if error.is(CUDA_ERROR_NOT_FOUND) => {
                return Err(error.because(format_args!(
                    "the module has no variable {name:?}; one in a namespace has a mangled name"
                )));
            }
            result => result?,
        }
        let given = len as u128 * size_of::<T>() as u128;
        if given != size as u128 {
            refuse!(
                Signature,
                CALL,
                "variable {name:?} has {size} bytes, and {given} were asked for"
            );
        }
        let parts =
            RawParts::new(address as *mut T, len, Allocator::Foreign, self.context().clone());
        // SAFETY: the variable is initialised and lives as long as the module, which is kept below.
        let mut buffer = unsafe { Buffer::from_raw_parts(parts) }?;
        buffer.keep_alive(Box::new(Arc::clone(&self.owner)))?;
        Ok(buffer)
    }
}
