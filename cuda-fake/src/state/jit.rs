//! The options of the driver's compiler.

use std::ffi::{c_char, c_uint, c_void};

use cuda_sys::driver::*;

use crate::error::{Error, Result, ensure};
use crate::image::{Entry, Image};
use crate::pointers::Out;

/// The addresses of a log's buffer and of the option that gives its size and takes its length.
struct Log {
    buffer: usize,
    size: usize,
    capacity: usize,
}

/// Those that the fake follows. The others change only the code, which it doesn't run.
#[derive(Default)]
pub struct JitOptions {
    errors: Option<Log>,
    info: Option<Log>,
    max_threads: Option<u32>,
    overrides_directives: bool,
}

impl JitOptions {
    pub fn read(
        count: c_uint,
        options: Out<CUjit_option>,
        values: Out<*mut c_void>,
    ) -> Result<Self> {
        let options = options.input();
        let options = options.slice(count as usize)?;
        ensure!(count == 0 || !values.is_null(), "the options have no values");
        for option in options {
            ensure!(option.0 < CU_JIT_NUM_OPTIONS.0, "{} is not a JIT option", option.0);
        }
        let place = |wanted| Some(values.at(options.iter().position(|option| *option == wanted)?));
        let value = |wanted| Some(place(wanted)?.input().get().ok()? as usize);
        let number = |wanted| value(wanted).map(|value| value as u32);
        let log = |buffer, size| {
            let (buffer, capacity) = (value(buffer)?, number(size)? as usize);
            Some(Log { buffer, size: place(size)?.address(), capacity })
        };
        Ok(Self {
            errors: log(CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES),
            info: log(CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES),
            max_threads: number(CU_JIT_MAX_THREADS_PER_BLOCK).filter(|most| *most > 0),
            overrides_directives: number(CU_JIT_OVERRIDE_DIRECTIVE_VALUES)
                .is_some_and(|on| on != 0),
        })
    }

    /// They bear only on PTX.
    pub fn apply(&self, mut image: Image) -> Image {
        let entries = image.entries.iter_mut().flatten().filter(|_| image.is_ptx);
        let is_unbounded = |entry: &Entry| entry.max_threads.is_none() && entry.block.is_none();
        for entry in entries.filter(|it| is_unbounded(it) || self.overrides_directives) {
            entry.max_threads = self.max_threads.map(|most| most.min(1024)).or(entry.max_threads);
        }
        image
    }

    /// Writes the logs. Those of a link are written after the call that gave them, as the driver's are.
    pub fn report(&self, error: Option<&Error>) {
        let errors = match error {
            Some(Error {
                code: CUDA_ERROR_INVALID_PTX | CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
                text,
                ..
            }) => format!("ptxas application ptx input, {text}"),
            Some(Error { code: CUDA_ERROR_UNKNOWN, text, .. }) => format!("error   : {text}"),
            _ => String::new(),
        };
        for (log, text) in [(&self.errors, errors.as_str()), (&self.info, "")] {
            let Some(Log { buffer, size, capacity }) = *log else { continue };
            // SAFETY: both are the caller's, who keeps them for as long as the options are in use.
            let (buffer, size) =
                unsafe { (Out::nested(buffer as *mut c_char), Out::nested(size as *mut usize)) };
            size.set_optional(buffer.set_text(capacity, text).unwrap_or(0));
        }
    }
}
