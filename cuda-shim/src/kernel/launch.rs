//! Launches.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use cuda_sys::driver::*;

use super::{Dim3, Function, Kernel, KernelArgs, LaunchConfig, LaunchOptions};
use crate::error::from_driver;
use crate::stream::slow_path;
use crate::{Result, Stream};

pub(super) const LAUNCH: &str = "cuLaunchKernel";
pub(super) const LAUNCH_EX: &str = "cuLaunchKernelEx";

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
        unsafe { self.function.launch(stream, config, args.pointers().as_ref()) }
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
        unsafe { self.function.launch_with(stream, config, options, args.pointers().as_ref()) }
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
        self.function.require_count(LAUNCH, args.len())?;
        // SAFETY: the caller's promise.
        unsafe { self.function.launch(stream, config, args) }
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
        self.function.require_count(LAUNCH_EX, args.len())?;
        // SAFETY: the caller's promise.
        unsafe { self.function.launch_with(stream, config, options, args) }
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
        args: &[*mut c_void],
    ) -> Result<()> {
        let (args, extra) = (args.as_ptr().cast_mut(), ptr::null_mut());
        self.launch_by(LAUNCH, stream, config, &LaunchOptions::NONE, move |stream| {
            let LaunchConfig { grid, block, shared_bytes: shared } = *config;
            let ([gx, gy, gz], [bx, by, bz]) = (grid.sides(), block.sides());
            // SAFETY: the caller's promise, and `launch_by` has checked that the stream and the kernel
            // are alive. The driver only reads the arguments.
            unsafe { cuLaunchKernel(self.raw, gx, gy, gz, bx, by, bz, shared, stream, args, extra) }
        })
    }

    /// # Safety
    /// As [`Kernel::launch_raw_with`], with the right number of arguments.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn launch_with(
        &self,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: &[*mut c_void],
    ) -> Result<()> {
        let (args, extra) = (args.as_ptr().cast_mut(), ptr::null_mut());
        self.launch_by(
            LAUNCH_EX,
            stream,
            config,
            options,
            #[inline(always)]
            move |stream| {
                let mut attributes = [MaybeUninit::uninit(); 4];
                let launch = for_driver(stream, config, options, &mut attributes);
                // SAFETY: as in `launch`, and the first `numAttrs` attributes have been written.
                unsafe { cuLaunchKernelEx(&launch, self.raw, args, extra) }
            },
        )
    }

    /// Makes the driver call `launch`, and explains a refusal from `config` and `options`.
    #[inline(always)]
    #[track_caller]
    fn launch_by(
        &self,
        call: &'static str,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        launch: impl FnOnce(CUstream) -> CUresult,
    ) -> Result<()> {
        let uses = [("kernel", self.state)];
        let refused = move |status| {
            self.explain(from_driver(status, call), stream.context(), config, options)
        };
        if stream.is_fast(uses) {
            return match launch(stream.raw()) {
                CUDA_SUCCESS => Ok(()),
                status => slow_path(move || Err(refused(status))),
            };
        }
        slow_path(move || match stream.dispatch_bound(call, uses, launch)? {
            CUDA_SUCCESS => stream.wait_if_strict().map_err(|error| {
                error.about(format_args!("waiting for kernel {:?}", self.name())).__with_call(call)
            }),
            status => Err(refused(status)),
        })
    }
}

/// A launch as the driver takes it. It points into `attributes`.
#[inline(always)]
pub(super) fn for_driver(
    stream: CUstream,
    config: &LaunchConfig,
    options: &LaunchOptions,
    attributes: &mut [MaybeUninit<CUlaunchAttribute>; 4],
) -> CUlaunchConfig {
    CUlaunchConfig {
        numAttrs: write_attributes(options, attributes),
        attrs: attributes.as_mut_ptr().cast(),
        gridDimX: config.grid.x,
        gridDimY: config.grid.y,
        gridDimZ: config.grid.z,
        blockDimX: config.block.x,
        blockDimY: config.block.y,
        blockDimZ: config.block.z,
        sharedMemBytes: config.shared_bytes,
        hStream: stream,
    }
}

/// Writes the attributes that `options` ask for, and returns their number.
#[inline(always)]
pub(crate) fn write_attributes(
    options: &LaunchOptions,
    to: &mut [MaybeUninit<CUlaunchAttribute>; 4],
) -> u32 {
    let mut count = 0;
    let mut add = |id, set: &dyn Fn(&mut CUlaunchAttributeValue)| {
        set(&mut to[count].write(CUlaunchAttribute { id, ..Default::default() }).value);
        count += 1;
    };
    if options.cooperative != 0 {
        add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, &|value| value.cooperative = 1);
    }
    if options.dependent != 0 {
        let id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        add(id, &|value| value.programmaticStreamSerializationAllowed = 1);
    }
    if let Some(Dim3 { x, y, z }) = options.given_cluster() {
        add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &|value| {
            (value.clusterDim.x, value.clusterDim.y, value.clusterDim.z) = (x, y, z);
        });
    }
    if let Some(priority) = options.given_priority() {
        add(CU_LAUNCH_ATTRIBUTE_PRIORITY, &|value| value.priority = priority);
    }
    count as u32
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
