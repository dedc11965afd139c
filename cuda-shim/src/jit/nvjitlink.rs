//! One run of nvJitLink.

use std::ffi::{CString, c_char};
use std::ptr;

use cuda_sys::nvjitlink::*;

use super::Target;
use super::compiled::{Product, Symbols};
use super::compiler::Compiler;
use super::link_inputs::Input;
use super::text::{self, fetch};
use crate::{Error, ErrorKind, Result, Status};

pub(super) const CALL: &str = "nvJitLinkComplete";

struct Handle {
    raw: nvJitLinkHandle,
    /// What it has been given.
    inputs: Vec<Vec<u64>>,
}

impl Drop for Handle {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the handle is ours, and is not used again. This fails only for a null one.
            let _ = unsafe { nvJitLinkDestroy(&mut self.raw) };
        }
    }
}

impl Handle {
    /// `size` and `get` are one of nvJitLink's pairs.
    #[track_caller]
    fn output<T>(
        &self,
        size: unsafe fn(nvJitLinkHandle, *mut usize) -> nvJitLinkResult,
        get: unsafe fn(nvJitLinkHandle, *mut T) -> nvJitLinkResult,
    ) -> Result<Vec<u8>> {
        // SAFETY: the handle is alive, and `get` has room for what `size` said.
        unsafe {
            fetch(
                CALL,
                |len| size(self.raw, len).check(CALL),
                |to| get(self.raw, to.cast()).check(CALL),
            )
        }
    }

    fn errors(&self) -> String {
        let log = (!self.raw.is_null())
            .then(|| self.output(nvJitLinkGetErrorLogSize, nvJitLinkGetErrorLog));
        text::log(&log.and_then(Result::ok).unwrap_or_default())
    }

    #[track_caller]
    fn link(&mut self, inputs: &[Input], options: &[CString]) -> Result<Vec<u8>> {
        let mut options: Vec<*const c_char> = options.iter().map(|it| it.as_ptr()).collect();
        // SAFETY: there are that many strings. Each input has its kind and its size, is a
        // compiler's output, and outlives the handle.
        unsafe {
            nvJitLinkCreate(&mut self.raw, options.len() as u32, options.as_mut_ptr())
                .check("nvJitLinkCreate")?;
            for input in inputs {
                let (mut words, size) = input.copy()?;
                let data = words.as_mut_ptr().cast();
                self.inputs.push(words);
                nvJitLinkAddData(self.raw, input.kind, data, size, input.name.as_ptr())
                    .check("nvJitLinkAddData")?;
            }
            nvJitLinkComplete(self.raw).check(CALL)?;
        }
        self.output(nvJitLinkGetLinkedCubinSize, nvJitLinkGetLinkedCubin)
    }
}

#[track_caller]
pub(super) fn run(
    linker: &Compiler,
    inputs: &[Input],
    options: &[CString],
    target: Target,
) -> Result<Product> {
    let mut handle = Handle { raw: ptr::null_mut(), inputs: Vec::new() };
    let linked = handle.link(inputs, options);
    let errors = handle.errors();
    let (kind, call, status) = match linked {
        // Some releases report a symbol that is defined twice only in the log.
        Ok(_) if errors.lines().any(|line| line.to_ascii_lowercase().starts_with("error")) => {
            (ErrorKind::NvJitLink(NVJITLINK_ERROR_INTERNAL), CALL, "its log has errors".to_owned())
        }
        Ok(image) => {
            let info = text::log(&handle.output(nvJitLinkGetInfoLogSize, nvJitLinkGetInfoLog)?);
            let log = format!("{errors}\n{info}").trim().to_owned();
            return Ok(Product { image, log, symbols: Symbols::default() });
        }
        Err(error) => (error.kind(), error.call(), error.message().to_owned()),
    };
    // The oldest releases log only a code.
    let is_terse = errors.lines().all(|line| line.starts_with("ERROR"));
    let message = format!(
        "did not link for {target} [{status}]:\n{errors}\nThe linker is {linker}{}. It must know the \
         target, and be as new as what compiled its inputs ({})",
        if is_terse { ", which may have printed more to standard error" } else { "" },
        linker.install(linker.major())
    );
    Err(Error::new(kind, call, message))
}
