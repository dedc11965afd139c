//! The baselines: NVRTC and the driver, called directly.

use std::collections::HashSet;
use std::ffi::{CStr, CString, c_char};
use std::{fs, ptr};

use anyhow::Result;
use cuda_shim::check;
use cuda_shim::jit::Target;
use cuda_shim::sys::driver::{CUmodule, cuModuleLoad, cuModuleLoadData};
use cuda_shim::sys::internal::{toolkit_folders, wheel_folders};
use cuda_shim::sys::nvrtc::*;

pub struct Direct {
    options: Vec<CString>,
    name: CString,
}

impl Direct {
    /// Compiles the kernel `name` for `target`, with CUDA's headers.
    pub fn new(target: Target, name: &str) -> Result<Self> {
        let packages = wheel_folders().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut options = vec![CString::new(format!("-arch={target}"))?];
        for root in toolkit_folders().into_iter().chain(packages.map(|package| package.path())) {
            for folder in ["include", "include/cccl"].map(|folder| root.join(folder)) {
                if folder.is_dir() {
                    options.push(CString::new(format!("-I{}", folder.display()))?);
                }
            }
        }
        Ok(Self { options, name: CString::new(name)? })
    }

    fn cubin(&self, source: &CStr, more_options: &[CString]) -> Result<Vec<u8>> {
        let options: Vec<*const c_char> =
            self.options.iter().chain(more_options).map(|it| it.as_ptr()).collect();
        let (mut program, mut size, mut symbol) = (ptr::null_mut(), 0, ptr::null());
        // SAFETY: the strings outlive the program, and the cubin has the room that NVRTC asks for.
        unsafe {
            check!(nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                ptr::null(),
                ptr::null()
            ))?;
            check!(nvrtcAddNameExpression(program, self.name.as_ptr()))?;
            check!(nvrtcCompileProgram(program, options.len() as _, options.as_ptr()))?;
            check!(nvrtcGetLoweredName(program, self.name.as_ptr(), &mut symbol))?;
            check!(nvrtcGetCUBINSize(program, &mut size))?;
            let mut cubin = vec![0u8; size];
            check!(nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()))?;
            check!(nvrtcDestroyProgram(&mut program))?;
            Ok(cubin)
        }
    }

    /// Loads into the current context.
    pub fn compile_and_load(&self, source: &CStr) -> Result<CUmodule> {
        let (cubin, mut module) = (self.cubin(source, &[])?, ptr::null_mut());
        // SAFETY: it is a compiler's output.
        unsafe { check!(cuModuleLoadData(&mut module, cubin.as_ptr().cast())) }?;
        Ok(module)
    }

    /// How many files `source` includes.
    pub fn count_headers(&self, source: &CStr) -> Result<usize> {
        let list = tempfile::NamedTempFile::new()?;
        let output = CString::new(format!("-Xcudafe=--error_output={}", list.path().display()))?;
        self.cubin(source, &[output, c"-Xcudafe=-H".into()])?;
        let list = fs::read_to_string(list)?;
        Ok(list
            .lines()
            .flat_map(|line| fs::canonicalize(line.trim()))
            .collect::<HashSet<_>>()
            .len())
    }
}

/// Loads into the current context.
///
/// # Safety
/// The file is a compiler's output.
pub unsafe fn load_file(path: &CStr) -> Result<CUmodule> {
    let mut module = ptr::null_mut();
    // SAFETY: the caller's promise.
    unsafe { check!(cuModuleLoad(&mut module, path.as_ptr())) }?;
    Ok(module)
}
