//! Options for the driver's JIT compiler, and its log.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::{iter, ptr};

use cuda_sys::driver::*;

use crate::error::refuse;
use crate::{Error, Result, driver};

/// How the driver compiles an image's PTX. They change nothing in machine code that is there already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct LoadOptions {
    optimization_level: Option<u32>,
    max_registers: u32,
    max_threads_per_block: u32,
    min_blocks_per_multiprocessor: u32,
    override_directives: bool,
    debug_info: bool,
    line_info: bool,
}

impl LoadOptions {
    /// Full optimisation, no limits, and no debug information.
    pub fn new() -> Self {
        Self::default()
    }

    /// From 0 to 4, which is the default.
    #[doc(alias = "CU_JIT_OPTIMIZATION_LEVEL")]
    pub fn optimization_level(self, level: u32) -> Self {
        Self { optimization_level: Some(level), ..self }
    }

    /// The most registers for a thread, which the compiler keeps within the GPU's range. Zero means
    /// no limit.
    #[doc(alias = "CU_JIT_MAX_REGISTERS")]
    pub fn max_registers(self, max_registers: u32) -> Self {
        Self { max_registers, ..self }
    }

    /// The first value of `__launch_bounds__`, for every kernel. Zero means none. It needs a CUDA 12.4
    /// driver, as the next two do.
    #[doc(alias = "CU_JIT_MAX_THREADS_PER_BLOCK")]
    pub fn max_threads_per_block(self, max_threads_per_block: u32) -> Self {
        Self { max_threads_per_block, ..self }
    }

    /// The second value of `__launch_bounds__`. It is a hint that counts only with the first, and
    /// without [`Self::max_registers`].
    #[doc(alias = "CU_JIT_MIN_CTA_PER_SM")]
    pub fn min_blocks_per_multiprocessor(self, min_blocks_per_multiprocessor: u32) -> Self {
        Self { min_blocks_per_multiprocessor, ..self }
    }

    /// Applies those three limits even to kernels that state their own.
    #[doc(alias = "CU_JIT_OVERRIDE_DIRECTIVE_VALUES")]
    pub fn override_directives(self) -> Self {
        Self { override_directives: true, ..self }
    }

    /// Keeps the PTX's debug information, for cuda-gdb.
    #[doc(alias = "CU_JIT_GENERATE_DEBUG_INFO")]
    pub fn debug_info(self) -> Self {
        Self { debug_info: true, ..self }
    }

    /// Keeps line numbers, for profilers and compute-sanitizer.
    #[doc(alias = "CU_JIT_GENERATE_LINE_INFO")]
    pub fn line_info(self) -> Self {
        Self { line_info: true, ..self }
    }

    /// The options and their values as the driver takes them. They point into `log`.
    #[track_caller]
    pub(super) fn for_driver(
        &self,
        call: &'static str,
        log: &Log,
    ) -> Result<(Vec<CUjit_option>, Vec<*mut c_void>)> {
        if let Some(level @ 5..) = self.optimization_level {
            refuse!(InvalidArgument, call, "the optimization level is {level}, and must be 0 to 4");
        }
        if self.max_threads_per_block != 0
            || self.min_blocks_per_multiprocessor != 0
            || self.override_directives
        {
            driver::require_driver(12040, call, "setting launch bounds at load")?;
        }
        let unless_zero = |value: u32| (value != 0).then_some(value);
        let (mut options, mut values) = (Vec::with_capacity(16), Vec::with_capacity(16));
        options.push(CU_JIT_ERROR_LOG_BUFFER);
        values.push(log.0.as_ptr().cast_mut().cast());
        for (option, value) in [
            (CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, Some(log.0.len() as u32 - 1)),
            (CU_JIT_OPTIMIZATION_LEVEL, self.optimization_level),
            (CU_JIT_MAX_REGISTERS, unless_zero(self.max_registers)),
            (CU_JIT_MAX_THREADS_PER_BLOCK, unless_zero(self.max_threads_per_block)),
            (CU_JIT_MIN_CTA_PER_SM, unless_zero(self.min_blocks_per_multiprocessor)),
            (CU_JIT_OVERRIDE_DIRECTIVE_VALUES, unless_zero(self.override_directives.into())),
            (CU_JIT_GENERATE_DEBUG_INFO, unless_zero(self.debug_info.into())),
            (CU_JIT_GENERATE_LINE_INFO, unless_zero(self.line_info.into())),
        ] {
            if let Some(value) = value {
                options.push(option);
                values.push(ptr::without_provenance_mut(value as usize));
            }
        }
        Ok((options, values))
    }
}

/// Where the JIT compiler writes its errors. For a library, it may do so in a later call on any thread.
#[derive(Clone)]
pub(super) struct Log(Arc<[AtomicU8]>);

impl Log {
    /// A cubin is not compiled, so little is ever said about it. It loads so fast that clearing a long
    /// log would show.
    pub(super) fn for_image(image: &[u8]) -> Self {
        let size = if image.starts_with(b"\x7fELF") { 1 << 10 } else { 16 << 10 };
        Self(iter::repeat_with(AtomicU8::default).take(size + 1).collect())
    }

    pub(super) fn text(&self) -> Option<String> {
        let bytes = self.0.iter().map(|byte| byte.load(Ordering::Relaxed));
        let bytes: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        Some(String::from_utf8_lossy(&bytes).trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub(super) fn explain(&self, error: Error) -> Error {
        match self.text() {
            Some(text) => error.because(format_args!("the JIT compiler says: {text}")),
            None => error,
        }
    }
}
