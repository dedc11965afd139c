//! Launches with options.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;

use cuda_sys::driver::*;

use super::{Dim3, Function, Kernel, KernelArgs, LaunchConfig, LaunchOptions};
use crate::error::from_driver;
use crate::stream::Way;
use crate::{Error, Result, Stream};

const CALL: &str = "cuLaunchKernelEx";

/// Room for what the driver is given. The outermost function holds it, since the end of its life
/// in an inner one would keep the compiler from branching straight on the status.
#[repr(C)]
struct Room {
    config: MaybeUninit<CUlaunchConfig>,
    attributes: [MaybeUninit<CUlaunchAttribute>; 4],
}

impl Room {
    #[inline(always)]
    fn new() -> Self {
        Self { config: MaybeUninit::uninit(), attributes: [MaybeUninit::uninit(); 4] }
    }
}

impl<A: KernelArgs> Kernel<A> {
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
            options: &LaunchOptions,
            args: &[*mut c_void],
        ) -> Result<()> {
            function.require_count(CALL, args.len())?;
            // SAFETY: the promise of the outer function's caller.
            unsafe { function.launch_with(stream, config, options, args.as_ptr()) }
        }
        let (function, room) = (&self.function, &mut Room::new());
        if args.len() != function.count || stream.way([("kernel", function.state)]) != Way::Straight
        {
            // SAFETY: the caller's promise.
            return unsafe { recount(function, stream, config, options, args) };
        }
        // SAFETY: the caller's promise, and the stream and the kernel are alive.
        unsafe { function.call_ex(room, stream, config, options, args.as_ptr()) }
    }
}

impl Function {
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
        unsafe { self.call_ex(&mut Room::new(), stream, config, options, args) }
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
        let bound = stream.prepare(CALL, [("kernel", self.state)])?;
        // SAFETY: the caller's promise, and `prepare` has checked that both are alive.
        unsafe { self.call_ex(&mut Room::new(), stream, config, &options, args) }?;
        drop(bound);
        self.wait_if_strict(CALL, stream)
    }

    /// # Safety
    /// As [`Self::launch_with`], and the stream and the kernel are alive.
    #[inline(always)]
    #[track_caller]
    unsafe fn call_ex(
        &self,
        Room { config: raw, attributes }: &mut Room,
        stream: &Stream,
        config: &LaunchConfig,
        options: &LaunchOptions,
        args: *const *mut c_void,
    ) -> Result<()> {
        let mut count = 0;
        macro_rules! add {
            ($id:ident, $($($field:ident).+ = $value:expr),+) => {{
                let attribute = attributes[count].as_mut_ptr();
                // SAFETY: the fields are the attribute's own. The driver reads no others.
                unsafe {
                    (&raw mut (*attribute).id).write($id);
                    $((&raw mut (*attribute).value.$($field).+).write($value);)+
                }
                count += 1;
            }};
        }
        if options.cooperative != 0 {
            add!(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, cooperative = 1);
        }
        if options.dependent != 0 {
            add!(
                CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                programmaticStreamSerializationAllowed = 1
            );
        }
        if let Some(Dim3 { x, y, z }) = options.given_cluster() {
            add!(
                CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                clusterDim.x = x,
                clusterDim.y = y,
                clusterDim.z = z
            );
        }
        if options.has_priority | options.priority as u32 != 0 {
            add!(CU_LAUNCH_ATTRIBUTE_PRIORITY, priority = options.priority);
        }
        let raw = raw.write(CUlaunchConfig {
            gridDimX: config.grid.x,
            gridDimY: config.grid.y,
            gridDimZ: config.grid.z,
            blockDimX: config.block.x,
            blockDimY: config.block.y,
            blockDimZ: config.block.z,
            sharedMemBytes: config.shared_bytes,
            hStream: stream.raw(),
            attrs: attributes.as_mut_ptr().cast(),
            numAttrs: count as u32,
        });
        // SAFETY: the caller's promise, and the first `count` attributes have been written.
        unsafe {
            match cuLaunchKernelEx(raw, self.raw, args.cast_mut(), ptr::null_mut()) {
                CUDA_SUCCESS => Ok(()),
                status => Err(self.refusal(status, stream, raw)),
            }
        }
    }

    /// Explains a refusal from what the driver was given, so that a launch keeps nothing else for it.
    ///
    /// # Safety
    /// `raw` is from [`Self::call_ex`].
    #[cold]
    #[inline(never)]
    #[track_caller]
    unsafe fn refusal(&self, status: CUresult, stream: &Stream, raw: &CUlaunchConfig) -> Error {
        let grid = (raw.gridDimX, raw.gridDimY, raw.gridDimZ);
        let block = (raw.blockDimX, raw.blockDimY, raw.blockDimZ);
        let config = LaunchConfig::new(grid, block).with_shared_bytes(raw.sharedMemBytes);
        let mut options = LaunchOptions::new();
        for index in 0..raw.numAttrs as usize {
            // SAFETY: the id has been written, and so has the value that goes with it.
            unsafe {
                let attribute = raw.attrs.add(index);
                match (*attribute).id {
                    CU_LAUNCH_ATTRIBUTE_COOPERATIVE => options = options.cooperative(),
                    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION => {
                        let blocks = (*attribute).value.clusterDim;
                        options = options.cluster((blocks.x, blocks.y, blocks.z));
                    }
                    // No limit depends on the others.
                    _ => {}
                }
            }
        }
        self.explain(from_driver(status, CALL), stream, &config, &options)
    }
}
