//! Launches.

use std::ffi::c_void;
use std::ptr;

use cuda_sys::driver::*;

use super::{Function, Kernel, KernelArgs, LaunchConfig, LaunchOptions};
use crate::{Result, Status, Stream};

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
    #[inline]
    #[track_caller]
    pub unsafe fn launch(&self, stream: &Stream, config: &LaunchConfig, args: A) -> Result<()> {
        // SAFETY: the caller's promise, and `bind` has compared the sizes.
        unsafe { self.function.launch(stream, config, args.pointers().as_ref().as_ptr()) }
    }

    /// [`Self::launch`] with options.
    ///
    /// # Safety
    /// As [`Self::launch`], and the kernel is written for the options.
    #[doc(alias = "cuLaunchKernelEx", alias = "cuLaunchCooperativeKernel")]
    #[inline]
    #[track_caller]
    pub unsafe fn launch_with(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: A,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and `bind` has compared the sizes.
        unsafe {
            self.function.launch_with(stream, config, options, args.pointers().as_ref().as_ptr())
        }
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
        self.function.require_count("cuLaunchKernel", args.len())?;
        // SAFETY: the caller's promise.
        unsafe { self.function.launch(stream, config, args.as_ptr()) }
    }

    /// [`Self::launch_raw`] with options.
    ///
    /// # Safety
    /// As [`Self::launch_raw`], and the kernel is written for the options.
    #[inline]
    #[track_caller]
    pub unsafe fn launch_raw_with(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: &[*mut c_void],
    ) -> Result<()> {
        self.function.require_count("cuLaunchKernelEx", args.len())?;
        // SAFETY: the caller's promise.
        unsafe { self.function.launch_with(stream, config, options, args.as_ptr()) }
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
            status => self.outcome(status, "cuLaunchKernel", stream, config, &LaunchOptions::new()),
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
        const CALL: &str = "cuLaunchKernel";
        // SAFETY: the caller's promise, and `dispatch` checks that both are alive.
        let status = stream.dispatch(CALL, [("kernel", self.state)], |raw| unsafe {
            self.call(raw, config, args)
        })?;
        self.outcome(status, CALL, stream, config, &LaunchOptions::new())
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

    /// # Safety
    /// As [`Kernel::launch_raw_with`], with the right number of arguments.
    #[track_caller]
    unsafe fn launch_with(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: *const *mut c_void,
    ) -> Result<()> {
        const CALL: &str = "cuLaunchKernelEx";
        let mut attributes = [CUlaunchAttribute::default(); 4];
        let mut count = 0;
        let mut add = |id, set: &dyn Fn(&mut CUlaunchAttributeValue)| {
            attributes[count].id = id;
            set(&mut attributes[count].value);
            count += 1;
        };
        if options.cooperative {
            add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|value| value.cooperative = 1);
        }
        if options.dependent {
            add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, &|value| {
                value.programmaticStreamSerializationAllowed = 1;
            });
        }
        if let Some(cluster) = options.cluster {
            add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|value| {
                (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z) =
                    (cluster.x, cluster.y, cluster.z);
            });
        }
        if let Some(priority) = options.priority {
            add(CU_LAUNCH_ATTRIBUTE_PRIORITY, &|value| value.priority = priority);
        }
        let raw = CUlaunchConfig {
            gridDimX: config.grid.x,
            gridDimY: config.grid.y,
            gridDimZ: config.grid.z,
            blockDimX: config.block.x,
            blockDimY: config.block.y,
            blockDimZ: config.block.z,
            sharedMemBytes: config.shared_bytes,
            hStream: stream.raw(),
            attrs: attributes.as_mut_ptr(),
            numAttrs: count as u32,
        };
        // SAFETY: the caller's promise, and `dispatch` checks that both are alive.
        let status = stream.dispatch(CALL, [("kernel", self.state)], |_| unsafe {
            cuLaunchKernelEx(&raw, self.raw, args.cast_mut(), ptr::null_mut())
        })?;
        self.outcome(status, CALL, stream, config, options)
    }

    /// Explains a refusal, and under `CUSHIM_STRICT=1` waits for the kernel.
    #[inline(never)]
    #[track_caller]
    fn outcome(
        &self,
        status: CUresult,
        call: &'static str,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
    ) -> Result<()> {
        status.check(call).map_err(|error| self.explain(error, stream, config, options))?;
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
