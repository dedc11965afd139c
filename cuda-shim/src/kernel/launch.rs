//! Launches.

use std::ffi::c_void;
use std::ptr;

use cuda_sys::driver::*;

use super::{Function, Kernel, KernelArgs, LaunchConfig, LaunchOptions};
use crate::error::from_driver;
use crate::{Error, Result, Stream};

impl<A: KernelArgs> Kernel<A> {
    /// Queues the kernel on `stream`. A refusal says which limit was passed.
    ///
    /// # Safety
    /// The arguments have the types that the kernel declares, and it is correct with this
    /// configuration. Until it has finished, the memory that it uses stays allocated, and the host
    /// touches none that it writes and writes none that it reads. Without
    /// [concurrent access](crate::Feature::ConcurrentManagedAccess), the host touches no managed
    /// memory at all meanwhile.
    #[doc(alias = "cuLaunchKernel")]
    #[inline(always)]
    #[track_caller]
    pub unsafe fn launch(&self, stream: &Stream, config: &LaunchConfig, args: A) -> Result<()> {
        // SAFETY: the caller's promise, and `bind` has compared the sizes.
        unsafe { self.function.launch(stream, config, args.pointers().as_ref().as_ptr()) }
    }
}

impl<A> Kernel<A> {
    /// Queues the kernel with a pointer to each argument. Their number is checked where it is known.
    ///
    /// # Safety
    /// As [`Self::launch`], and each pointer is to a value of its argument's size.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn launch_raw(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        args: &[*mut c_void],
    ) -> Result<()> {
        #[cold]
        #[inline(never)]
        #[track_caller]
        unsafe fn recount(
            function: &Function,
            stream: &Stream,
            config: &LaunchConfig,
            args: &[*mut c_void],
        ) -> Result<()> {
            function.require_count("cuLaunchKernel", args.len())?;
            // SAFETY: the promise of the outer function's caller.
            unsafe { function.launch(stream, config, args.as_ptr()) }
        }
        if args.len() != self.function.count {
            // SAFETY: the caller's promise.
            return unsafe { recount(&self.function, stream, config, args) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.function.launch(stream, config, args.as_ptr()) }
    }
}

impl Function {
    /// # Safety
    /// As [`Kernel::launch_raw`], with the right number of arguments.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn launch(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        args: *const *mut c_void,
    ) -> Result<()> {
        if !stream.is_open([("kernel", self.state)]) {
            // SAFETY: the caller's promise.
            return unsafe { self.launch_with_care(stream, config, args) };
        }
        // SAFETY: the caller's promise, and the stream and the kernel are alive.
        match unsafe { self.call(stream.raw(), config, args) } {
            CUDA_SUCCESS => Ok(()),
            status => Err(self.refused(status, stream, config)),
        }
    }

    /// # Safety
    /// As [`Self::launch`].
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn launch_with_care(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        args: *const *mut c_void,
    ) -> Result<()> {
        let bound = stream.prepare("cuLaunchKernel", [("kernel", self.state)])?;
        // SAFETY: the caller's promise, and `prepare` has checked that both are alive.
        let status = unsafe { self.call(stream.raw(), config, args) };
        drop(bound);
        match status {
            CUDA_SUCCESS => self.wait_if_strict("cuLaunchKernel", stream),
            status => Err(self.refused(status, stream, config)),
        }
    }

    /// # Safety
    /// As [`Self::launch`], and the stream and the kernel are alive.
    #[inline(always)]
    unsafe fn call(
        &self,
        stream: CUstream,
        config: &LaunchConfig,
        args: *const *mut c_void,
    ) -> CUresult {
        let LaunchConfig { grid, block, shared_bytes } = *config;
        let (args, extra) = (args.cast_mut(), ptr::null_mut());
        // SAFETY: the caller's promise. The driver only reads the arguments.
        unsafe {
            cuLaunchKernel(
                self.raw,
                grid.x,
                grid.y,
                grid.z,
                block.x,
                block.y,
                block.z,
                shared_bytes,
                stream,
                args,
                extra,
            )
        }
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn refused(&self, status: CUresult, stream: &Stream, config: &LaunchConfig) -> Error {
        self.explain(from_driver(status, "cuLaunchKernel"), stream, config, &LaunchOptions::new())
    }

    /// Under `CUSHIM_STRICT=1`, waits for the kernel that `call` has just launched.
    #[track_caller]
    pub(super) fn wait_if_strict(&self, call: &'static str, stream: &Stream) -> Result<()> {
        stream.synchronize_if_strict().map_err(|error| {
            error.about(format_args!("waiting for kernel {:?}", self.name())).__with_call(call)
        })
    }
}

/// Launches a bound [`Kernel`]: `launch!(kernel, &stream, config, arguments...)`.
///
/// It evaluates each part once, and an error holds the launch's text, file and line. It is as
/// `unsafe` as [`Kernel::launch`].
#[macro_export]
macro_rules! launch {
    ($kernel:expr, $stream:expr, $config:expr $(, $argument:expr)* $(,)?) => {
        $kernel.launch($stream, &$config, ($($argument,)*)).map_err(|error| {
            error.__with_call(::core::concat!("launch!(", ::core::stringify!($kernel, $stream, $config $(, $argument)*), ")"))
        })
    };
}
