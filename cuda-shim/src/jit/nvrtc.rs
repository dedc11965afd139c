//! One run of NVRTC.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;

use cuda_sys::nvrtc::*;

use super::compiled::{Product, Symbols};
use super::text::{self, fetch};
use crate::error::c_string;
use crate::{Error, Result, Status, check};

pub(super) const CALL: &str = "nvrtcCompileProgram";

#[derive(Clone)]
pub(super) struct File {
    pub name: CString,
    pub text: CString,
}

/// All that NVRTC is given.
#[derive(Clone)]
pub(super) struct Request<'a> {
    pub source: File,
    pub headers: Vec<File>,
    pub options: Vec<CString>,
    pub names: &'a [String],
}

/// NVRTC ran, and gave no code.
pub(super) struct Rejection {
    pub status: Error,
    pub log: String,
}

struct Handle(nvrtcProgram);

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the program is ours, and is not used again. This fails only for a null one.
        let _ = unsafe { nvrtcDestroyProgram(&mut self.0) };
    }
}

impl Request<'_> {
    #[track_caller]
    pub fn run(&self, more_options: &[CString]) -> Result<Result<Product, Rejection>> {
        let program = self.create()?;
        let mut names = Vec::new();
        for name in self.names {
            let name = c_string(CALL, "a name to instantiate", name.as_str())?;
            // SAFETY: the program is alive, and the string outlives it.
            unsafe { nvrtcAddNameExpression(program.0, name.as_ptr()) }
                .check("nvrtcAddNameExpression")?;
            names.push(name);
        }
        let options: Vec<_> =
            self.options.iter().chain(more_options).map(|it| it.as_ptr()).collect();
        // SAFETY: there are that many strings.
        let status =
            unsafe { nvrtcCompileProgram(program.0, options.len() as c_int, options.as_ptr()) };
        let log = text::log(&program.output(nvrtcGetProgramLogSize, nvrtcGetProgramLog)?);
        if let Err(status) = status.check(CALL) {
            return Ok(Err(Rejection { status, log }));
        }
        let mut symbols = Symbols::default();
        for (name, expression) in self.names.iter().zip(&names) {
            symbols.0.push((name.clone(), program.symbol(expression)?));
        }
        // The options decide which of these there are, and the earlier is the one that was asked for.
        let mut image = program.output(nvrtcGetLTOIRSize, nvrtcGetLTOIR)?;
        if image.is_empty() {
            image = program.output(nvrtcGetCUBINSize, nvrtcGetCUBIN)?;
        }
        if image.is_empty() {
            image = program.output(nvrtcGetPTXSize, nvrtcGetPTX)?;
        }
        drop(program);
        Ok(Ok(Product { image, log, symbols }))
    }

    #[track_caller]
    fn create(&self) -> Result<Handle> {
        let (names, texts): (Vec<_>, Vec<_>) =
            self.headers.iter().map(|file| (file.name.as_ptr(), file.text.as_ptr())).unzip();
        let (File { name, text }, count) = (&self.source, names.len() as c_int);
        let mut raw = ptr::null_mut();
        // SAFETY: both arrays have `count` strings.
        unsafe {
            nvrtcCreateProgram(
                &mut raw,
                text.as_ptr(),
                name.as_ptr(),
                count,
                texts.as_ptr(),
                names.as_ptr(),
            )
        }
        .check("nvrtcCreateProgram")?;
        Ok(Handle(raw))
    }
}

impl Handle {
    /// `size` and `get` are one of NVRTC's pairs.
    #[track_caller]
    fn output(
        &self,
        size: unsafe fn(nvrtcProgram, *mut usize) -> nvrtcResult,
        get: unsafe fn(nvrtcProgram, *mut c_char) -> nvrtcResult,
    ) -> Result<Vec<u8>> {
        // SAFETY: the program is alive, and `get` has room for what `size` said.
        unsafe {
            fetch(
                CALL,
                |len| size(self.0, len).check(CALL),
                |to| get(self.0, to.cast()).check(CALL),
            )
        }
    }

    #[track_caller]
    fn symbol(&self, expression: &CStr) -> Result<String> {
        let mut symbol = ptr::null();
        // SAFETY: NVRTC gives a string that lives as long as the program.
        unsafe {
            check!(nvrtcGetLoweredName(self.0, expression.as_ptr(), &mut symbol))
                .map_err(|error| error.about(expression.to_string_lossy()))?;
            Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
        }
    }
}
