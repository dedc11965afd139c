//! Kernels.

mod args;
mod arguments;
#[cfg_attr(not(feature = "batch"), allow(dead_code))]
pub(crate) mod attribute_log;
mod by_value;
mod cache;
mod clusters;
mod config;
mod launch;
mod limits;
mod resources;
mod tensor_map;

use std::collections::HashMap;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, ptr};

use cuda_sys::driver::*;

pub use self::args::KernelArgs;
pub use self::arguments::Arguments;
#[doc(hidden)]
pub use self::by_value::__fields;
pub use self::by_value::{ByValue, KernelStruct};
pub use self::cache::CacheConfig;
pub use self::config::{Dim3, LaunchConfig, LaunchOptions};
#[cfg(feature = "batch")]
pub(crate) use self::launch::write_attributes;
pub use self::resources::Occupancy;
pub use self::tensor_map::{
    Im2colBox, Interleave, L2Promotion, Swizzle, TensorElement, TensorLayout, TensorMap,
    TensorMapOptions,
};
use crate::context::state::State;
use crate::error::{call, refuse};
use crate::handle::Owner;
use crate::{Context, Result, Status, driver_version, process};

/// A `__global__` function.
///
/// As it is looked up, it takes a run-time list of argument pointers. [`Kernel::bind`] checks it
/// against a tuple type `A` once, and it then takes that tuple with no further checks.
pub struct Kernel<A = Untyped> {
    pub(crate) function: Function,
    _arguments: PhantomData<fn(A)>,
}

/// The signature of a [`Kernel`] that has not been bound to one.
#[derive(Debug)]
pub enum Untyped {}

/// A kernel, whatever its signature.
#[derive(Clone)]
pub(crate) struct Function {
    pub(crate) raw: CUfunction,
    pub(crate) state: &'static State,
    /// The length of `sizes`, or `usize::MAX`, which no list has.
    pub(crate) count: usize,
    /// Stands for the function together with `sizes`.
    #[cfg_attr(not(feature = "batch"), allow(dead_code))]
    pub(crate) id: u64,
    /// From the driver, or else as the caller declared them.
    pub(crate) sizes: Option<Arc<[usize]>>,
    identity: Arc<Identity>,
    module: Arc<Owner>,
}

// SAFETY: the driver lets any number of threads use a function at once.
unsafe impl Send for Function {}
// SAFETY: as above.
unsafe impl Sync for Function {}

/// What is asked of the driver once for each kernel.
pub(crate) struct Identity {
    id: u64,
    name: String,
    sizes: Option<Arc<[usize]>>,
    /// Where each argument starts, if the driver has given `sizes`.
    offsets: Vec<usize>,
    /// Where the driver can't tell the sizes: those that callers have declared, and an id for each.
    declared: Mutex<HashMap<Vec<usize>, u64>>,
}

impl Identity {
    fn id_with(&self, sizes: &[usize]) -> u64 {
        let mut declared = self.declared.lock().unwrap_or_else(PoisonError::into_inner);
        *declared.entry(sizes.to_vec()).or_insert_with(process::unique_id)
    }

    /// # Safety
    /// `raw` is a live function.
    #[track_caller]
    pub(crate) unsafe fn of(raw: CUfunction, name: String) -> Result<Self> {
        attribute_log::forget_cache_config(raw);
        let mut identity = Self {
            id: process::unique_id(),
            name,
            sizes: None,
            offsets: Vec::new(),
            declared: Mutex::default(),
        };
        if driver_version()? >= 12040 {
            let (mut sizes, mut offset, mut size) = (Vec::new(), 0, 0);
            loop {
                // SAFETY: the caller's promise, and the pointers are to locals.
                // Gated: 12.4
                match unsafe { cuFuncGetParamInfo(raw, sizes.len(), &mut offset, &mut size) } {
                    CUDA_ERROR_INVALID_VALUE => break,
                    status => status.check("cuFuncGetParamInfo")?,
                }
                sizes.push(size);
                identity.offsets.push(offset);
            }
            identity.sizes = Some(sizes.into());
        }
        Ok(identity)
    }
}

/// # Safety
/// `raw` is a live function.
#[track_caller]
pub(crate) unsafe fn name_of(raw: CUfunction) -> Result<String> {
    if driver_version()? < 12030 {
        return Ok(format!("{raw:p}"));
    }
    let mut name = ptr::null();
    // SAFETY: the caller's promise. The driver gives a string that lives as long as the function.
    unsafe {
        // Gated: 12.3
        call!(cuFuncGetName(&mut name, raw))?;
        Ok(CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

impl Kernel {
    /// # Safety
    /// `raw` is a function of `module`'s context that lives as long as `module`.
    pub(crate) unsafe fn assemble(
        raw: CUfunction,
        identity: Arc<Identity>,
        module: Arc<Owner>,
    ) -> Self {
        let (state, id, sizes) = (module.context().state(), identity.id, identity.sizes.clone());
        let count = sizes.as_ref().map_or(usize::MAX, |sizes| sizes.len());
        Self {
            function: Function { raw, state, count, id, sizes, identity, module },
            _arguments: PhantomData,
        }
    }

    /// Borrows a function that other code loaded, such as one from `cudaGetFuncBySymbol`. It may also
    /// be a `CUkernel` that was cast to a function, as the driver's launches allow.
    ///
    /// # Safety
    /// `raw` is a live function of `context` or a live `CUkernel`, and outlives the result and any
    /// batch that it joins.
    #[track_caller]
    pub unsafe fn borrow_raw(context: &Context, raw: CUfunction) -> Result<Self> {
        if raw.is_null() {
            refuse!(InvalidArgument, "cuFuncGetName", "the function handle is null");
        }
        let _scope = context.enter("cuFuncGetName", "context")?;
        let query = CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
        // SAFETY: the caller's promise. The driver tells the two kinds of handle apart, and refuses
        // the wrong one.
        unsafe {
            if cuFuncGetAttribute(&mut 0, query, raw) == CUDA_ERROR_INVALID_HANDLE {
                return Self::borrow_from_library(context, raw.cast());
            }
            Self::borrow_function(context, raw)
        }
    }

    /// Borrows a kernel of another's library, such as one from `cudaGetKernel`, and loads it into
    /// `context`.
    ///
    /// # Safety
    /// `raw` is a live kernel, and its library outlives the result and any batch that it joins.
    #[doc(alias = "cuKernelGetFunction", alias = "CUkernel")]
    #[track_caller]
    pub unsafe fn borrow_from_library(context: &Context, raw: CUkernel) -> Result<Self> {
        const CALL: &str = "cuKernelGetFunction";
        if raw.is_null() {
            refuse!(InvalidArgument, CALL, "the kernel handle is null");
        }
        let (_scope, mut function) = (context.enter_to_allocate(CALL)?, ptr::null_mut());
        // SAFETY: the caller's promise, and the function lives as long as the library and the context.
        unsafe {
            call!(cuKernelGetFunction(&mut function, raw))?;
            Self::borrow_function(context, function)
        }
    }

    /// # Safety
    /// `raw` is a live function of `context`, which is current, and outlives the result.
    #[track_caller]
    unsafe fn borrow_function(context: &Context, raw: CUfunction) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let identity = Identity::of(raw, name_of(raw)?)?;
            Ok(Self::assemble(raw, Arc::new(identity), Arc::new(Owner::borrowed(context, 0))))
        }
    }

    /// Checks that the kernel takes arguments of the number and sizes in the tuple `A`.
    #[doc(alias = "cuFuncGetParamInfo")]
    #[track_caller]
    pub fn bind<A: KernelArgs>(&self) -> Result<Kernel<A>> {
        Ok(Kernel { function: self.declare(A::SIZES)?.function, _arguments: PhantomData })
    }

    /// [`Self::bind`] for sizes in bytes that are known only at run time.
    #[track_caller]
    pub fn declare(&self, sizes: &[usize]) -> Result<Self> {
        const CALL: &str = "cuFuncGetParamInfo";
        self.function.state.check(CALL, "kernel")?;
        let mut kernel = self.clone();
        if self.function.sizes.is_none() {
            kernel.function.sizes = Some(sizes.into());
            kernel.function.count = sizes.len();
            kernel.function.id = self.function.identity.id_with(sizes);
        }
        self.function.require_sizes(CALL, sizes)?;
        Ok(kernel)
    }
}

impl<A> Kernel<A> {
    /// The driver's handle, which is also a `cudaFunction_t`.
    #[inline]
    pub fn raw(&self) -> CUfunction {
        self.function.raw
    }

    /// The context that the kernel is loaded in.
    pub fn context(&self) -> &Context {
        self.function.context()
    }

    /// The kernel's symbol. For a borrowed one on a driver before 12.3, this is its address.
    pub fn name(&self) -> &str {
        self.function.name()
    }

    /// The size in bytes of each argument, as the driver gives them. A driver before 12.4 can't
    /// tell: then this is `None`, and [`Kernel::bind`] takes the caller's word.
    pub fn argument_sizes(&self) -> Option<&[usize]> {
        self.function.identity.sizes.as_deref()
    }
}

impl Function {
    pub(crate) fn context(&self) -> &Context {
        self.module.context()
    }

    pub(crate) fn name(&self) -> &str {
        &self.identity.name
    }

    /// Where each argument starts. It is empty on a driver before 12.4.
    #[cfg(feature = "batch")]
    #[inline]
    pub(crate) fn offsets(&self) -> &[usize] {
        &self.identity.offsets
    }

    /// Where the last argument ends, or zero without [`Self::offsets`].
    #[cfg(feature = "batch")]
    #[inline]
    pub(crate) fn argument_bytes(&self) -> usize {
        let size = self.sizes.as_deref().and_then(<[usize]>::last);
        self.offsets().last().zip(size).map_or(0, |(offset, size)| offset + size)
    }

    #[inline]
    #[track_caller]
    pub(crate) fn require_count(&self, call: &'static str, given: usize) -> Result<()> {
        #[cold]
        #[track_caller]
        fn compare(function: &Function, call: &'static str, given: usize) -> Result<()> {
            if function.sizes.is_some() {
                let (name, count) = (function.name(), function.count);
                refuse!(
                    Signature,
                    call,
                    "kernel {name:?} takes {count} arguments, and {given} were given"
                );
            }
            Ok(())
        }
        if given == self.count { Ok(()) } else { compare(self, call, given) }
    }

    /// Any sizes pass if the kernel's are not known.
    #[inline(always)]
    #[track_caller]
    fn require_sizes(&self, call: &'static str, given: &[usize]) -> Result<()> {
        #[cold]
        #[track_caller]
        fn differs(function: &Function, call: &'static str, at: [usize; 3]) -> Result<()> {
            let (name, [index, expected, given]) = (function.name(), at);
            refuse!(
                Signature,
                call,
                "argument {index} of kernel {name:?} (counting from 0) has {expected} bytes, and {given} were given"
            )
        }
        self.require_count(call, given.len())?;
        let expected = self.sizes.as_deref().unwrap_or_default();
        for (index, (&expected, &given)) in expected.iter().zip(given).enumerate() {
            if expected != given {
                return differs(self, call, [index, expected, given]);
            }
        }
        Ok(())
    }
}

impl<A> Clone for Kernel<A> {
    fn clone(&self) -> Self {
        Self { function: self.function.clone(), _arguments: PhantomData }
    }
}

impl<A> fmt::Debug for Kernel<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({:?} on {})", self.name(), self.context().device())
    }
}
