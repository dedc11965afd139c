//! The functions of `cuda_fake.h`, which documents them.

use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_int, c_ulonglong, c_void};
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use cuda_fake::{CKernel, PauseGuard, library};
use cuda_sys::driver::{CUDA_SUCCESS, CUresult};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;
type Visitor = Option<unsafe extern "C" fn(*const c_char, *mut c_void)>;

static PAUSES: Mutex<Vec<PauseGuard>> = Mutex::new(Vec::new());

fn status(function: &str, run: impl FnOnce() -> Result) -> c_int {
    let Err(why) = run() else { return 0 };
    drop(writeln!(io::stderr(), "cuda-fake: {function}: {why}"));
    -1
}

/// # Safety
/// `pointer` is null or a C string.
unsafe fn text<'a>(argument: &str, pointer: *const c_char) -> Result<&'a str> {
    if pointer.is_null() {
        return Err(format!("{argument} is null").into());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(pointer) }.to_str()?)
}

/// # Safety
/// `visitor` can be called with a string and `data`.
unsafe fn visit(lines: &[impl Display], visitor: Visitor, data: *mut c_void) -> usize {
    if let Some(visitor) = visitor {
        for line in lines {
            let line = CString::new(line.to_string().replace('\0', " ")).unwrap_or_default();
            // SAFETY: the caller's promise.
            unsafe { visitor(line.as_ptr(), data) };
        }
    }
    lines.len()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuda_fake_register_kernels(table: *const CKernel) -> c_int {
    // SAFETY: the header asks for a valid table.
    status("cuda_fake_register_kernels", || Ok(unsafe { library::try_register_c_kernels(table) }?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuda_fake_set(name: *const c_char, value: *const c_char) -> c_int {
    // SAFETY: the header asks for strings.
    status("cuda_fake_set", || unsafe {
        Ok(library::set(text("name", name)?, text("value", value)?)?)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuda_fake_fail_nth(
    name: *const c_char,
    n: c_ulonglong,
    code: CUresult,
) -> c_int {
    // SAFETY: the header asks for a string.
    let function = unsafe { text("function", name) };
    status("cuda_fake_fail_nth", || Ok(library::try_fail_nth(function?, n, code)?))
}

#[unsafe(no_mangle)]
extern "C" fn cuda_fake_raise_fault(code: CUresult) -> c_int {
    status("cuda_fake_raise_fault", || {
        if code == CUDA_SUCCESS {
            return Err("the status 0 is success, not a fault".into());
        }
        cuda_fake::raise_fault(code);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuda_fake_pause() {
    PAUSES.lock().unwrap_or_else(PoisonError::into_inner).push(cuda_fake::pause());
}

#[unsafe(no_mangle)]
extern "C" fn cuda_fake_resume() -> c_int {
    let pause = PAUSES.lock().unwrap_or_else(PoisonError::into_inner).pop();
    status("cuda_fake_resume", || Ok(pause.map(drop).ok_or("there is no pause to end")?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuda_fake_leaks(visitor: Visitor, data: *mut c_void) -> usize {
    // SAFETY: the program passed the two together.
    unsafe { visit(&cuda_fake::leaks(), visitor, data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuda_fake_misuses(visitor: Visitor, data: *mut c_void) -> usize {
    // SAFETY: the program passed the two together.
    unsafe { visit(&cuda_fake::misuses(), visitor, data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuda_fake_take_misuses(visitor: Visitor, data: *mut c_void) -> usize {
    // SAFETY: the program passed the two together.
    unsafe { visit(&cuda_fake::take_misuses(), visitor, data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuda_fake_trace(
    run: Option<unsafe extern "C" fn(*mut c_void)>,
    visitor: Visitor,
    data: *mut c_void,
) -> usize {
    // SAFETY: the program passed the three together.
    unsafe {
        let calls = cuda_fake::trace(|| run.map_or((), |run| run(data)));
        visit(&calls.iter().map(|call| call.name).collect::<Vec<_>>(), visitor, data)
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuda_fake_primary_retain_count(device: c_int) -> c_int {
    match usize::try_from(device).ok().and_then(library::try_primary_retain_count) {
        Some(count) => count as c_int,
        None => status("cuda_fake_primary_retain_count", || {
            Err(format!("there is no device {device}, or no driver call has been made").into())
        }),
    }
}
