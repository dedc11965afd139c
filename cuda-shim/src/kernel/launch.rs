//! Launches.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use cuda_sys::driver::*;

use super::{Dim3, Function, Kernel, KernelArgs, LaunchConfig, LaunchOptions};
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
    #[inline(always)]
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
    #[inline(always)]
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

    /// [`Self::launch_raw`] with options.
    ///
    /// # Safety
    /// As [`Self::launch_raw`], and the kernel is written for the options.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn launch_raw_with(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: &[*mut c_void],
    ) -> Result<()> {
        #[cold]
        #[inline(never)]
        #[track_caller]
        unsafe fn recount(
            function: &Function,
            stream: &Stream,
            config: &LaunchConfig,
            (options, args): (LaunchOptions, &[*mut c_void]),
        ) -> Result<()> {
            function.require_count("cuLaunchKernelEx", args.len())?;
            // SAFETY: the promise of the outer function's caller.
            unsafe { function.launch_with(stream, config, &options, args.as_ptr()) }
        }
        if args.len() != self.function.count {
            // SAFETY: the caller's promise.
            return unsafe { recount(&self.function, stream, config, (*options, args)) };
        }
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
            status => self.plain_outcome(status, stream, config),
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
        if status == CUDA_SUCCESS && !stream.context().state().is_strict() {
            return Ok(());
        }
        self.plain_outcome(status, stream, config)
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    fn plain_outcome(
        &self,
        status: CUresult,
        stream: &Stream,
        config: &LaunchConfig,
    ) -> Result<()> {
        self.outcome(stream, config, (status, "cuLaunchKernel", LaunchOptions::new()))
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
    #[inline(always)]
    #[track_caller]
    unsafe fn launch_with(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: *const *mut c_void,
    ) -> Result<()> {
        if !stream.is_open([("kernel", self.state)]) {
            // SAFETY: the caller's promise.
            return unsafe { self.launch_ex_with_care(stream, config, (*options, args)) };
        }
        // SAFETY: the caller's promise, and the stream and the kernel are alive.
        match unsafe { self.call_ex(stream.raw(), config, options, args) } {
            CUDA_SUCCESS => Ok(()),
            status => self.outcome(stream, config, (status, "cuLaunchKernelEx", *options)),
        }
    }

    /// # Safety
    /// As [`Self::launch_with`].
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn launch_ex_with_care(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        (options, args): (LaunchOptions, *const *mut c_void),
    ) -> Result<()> {
        const CALL: &str = "cuLaunchKernelEx";
        // SAFETY: the caller's promise, and `dispatch` checks that both are alive.
        let status = stream.dispatch(CALL, [("kernel", self.state)], |raw| unsafe {
            self.call_ex(raw, config, &options, args)
        })?;
        self.outcome(stream, config, (status, CALL, options))
    }

    /// # Safety
    /// As [`Self::launch_with`], and the stream and the kernel are alive.
    #[inline(always)]
    unsafe fn call_ex(
        &self,
        stream: CUstream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: *const *mut c_void,
    ) -> CUresult {
        let mut attributes = [MaybeUninit::<CUlaunchAttribute>::uninit(); 4];
        let mut count = 0;
        macro_rules! add {
            ($id:ident, $($($field:ident).+ = $value:expr),+) => {{
                let attribute = attributes[count].write(CUlaunchAttribute { id: $id, ..Default::default() });
                $(attribute.value.$($field).+ = $value;)+
                count += 1;
            }};
        }
        if options.cooperative {
            add!(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, cooperative = 1);
        }
        if options.dependent {
            add!(
                CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                programmaticStreamSerializationAllowed = 1
            );
        }
        if let Some(Dim3 { x, y, z }) = options.cluster {
            add!(
                CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                clusterDim.x = x,
                clusterDim.y = y,
                clusterDim.z = z
            );
        }
        if let Some(priority) = options.priority {
            add!(CU_LAUNCH_ATTRIBUTE_PRIORITY, priority = priority);
        }
        let raw = CUlaunchConfig {
            gridDimX: config.grid.x,
            gridDimY: config.grid.y,
            gridDimZ: config.grid.z,
            blockDimX: config.block.x,
            blockDimY: config.block.y,
            blockDimZ: config.block.z,
            sharedMemBytes: config.shared_bytes,
            hStream: stream,
            attrs: attributes.as_mut_ptr().cast(),
            numAttrs: count as u32,
        };
        // SAFETY: the caller's promise, and the first `count` attributes have been written.
        unsafe { cuLaunchKernelEx(&raw, self.raw, args.cast_mut(), ptr::null_mut()) }
    }

    /// Explains a refusal, and under `CUSHIM_STRICT=1` waits for the kernel.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn outcome(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        (status, call, options): (CUresult, &'static str, LaunchOptions),
    ) -> Result<()> {
        status.check(call).map_err(|error| self.explain(error, stream, config, &options))?;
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
