//! Initialisation, versions and status names.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Error, Result, ensure, invalid};
use crate::pointers::{In, Out};
use crate::process;

pub fn init(call: &mut Call, flags: c_uint) -> Result {
    ensure!(flags == 0, "the flags are {flags:#x}, and must be 0");
    if let Some(Err(why)) = &call.setup {
        return Err(invalid!("{why}"));
    }
    ensure!(!call.devices.is_empty(), CUDA_ERROR_NO_DEVICE, "the fake was given no devices");
    if !call.initialised {
        if call.config.run_when_idle.is_some() {
            call.start_worker()?;
        }
        process::shut_down_at_exit();
        call.initialised = true;
    }
    Ok(())
}

pub fn version(call: &mut Call, version: Out<c_int>) -> Result {
    version.set(call.config.driver_version as c_int)
}

/// Also gives the description, so that the fake carries none of NVIDIA's text.
pub fn error_name(_: &mut Call, code: CUresult, text: Out<*const c_char>) -> Result {
    static NAMES: LazyLock<BTreeMap<c_uint, CString>> = LazyLock::new(|| {
        let named = |code| Some((code, CString::new(CUresult(code).name()?).ok()?));
        (0..1000).filter_map(named).collect()
    });
    let name = NAMES.get(&code.0);
    text.set(name.map_or(ptr::null(), |name| name.as_ptr()))?;
    name.map(drop).ok_or(CUDA_ERROR_INVALID_VALUE.into())
}

/// The fake has none of the driver's private tables. NVRTC asks for one and does without it, but
/// libcudart and the libraries on it can't.
pub fn export_table(_: &mut Call, table: Out<*const c_void>, id: In<CUuuid>) -> Result {
    const COMPILERS: u128 = 0xda9151d3_3ae6_cc41_a5c0_4f26d533e328;
    table.set(ptr::null())?;
    match u128::from_be_bytes(id.cast().get()?) {
        COMPILERS => Err(CUDA_ERROR_NOT_SUPPORTED.into()),
        other => Err(Error::unmodelled(format_args!(
            "the private table {other:032x}, as libcudart needs,"
        ))),
    }
}

/// With no profiler attached, the real calls do nothing either.
pub fn profiler(call: &mut Call) -> Result {
    call.current().map(drop)
}
