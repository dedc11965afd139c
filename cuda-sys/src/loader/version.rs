//! Asks a library for its version, as 12040 for CUDA 12.4. None of these calls needs `cuInit`.

use std::ffi::{CStr, c_int, c_uint, c_void};
use std::mem;

use super::LoadErrorKind;
use super::error::Unfit;
use super::loaded::Resolver;

/// From a function that writes one number. A link stub gives itself away by its answer.
pub(super) fn whole(resolver: &Resolver, symbol: &CStr) -> Result<Option<u32>, Unfit> {
    type GetVersion = unsafe extern "C" fn(*mut c_int) -> c_uint;
    let address = resolver(symbol);
    if address.is_null() {
        return Ok(None);
    }
    let mut version = 0;
    // SAFETY: the driver's and the runtime's symbols have this signature, and write one `int`.
    match unsafe { mem::transmute::<*mut c_void, GetVersion>(address)(&mut version) } {
        0 => Ok(u32::try_from(version).ok().filter(|version| *version > 0)),
        code if code == LoadErrorKind::Stub.code() => Err(Unfit::Stub),
        _ => Ok(None),
    }
}

/// From a function that writes the major and the minor version.
pub(super) fn in_parts(resolver: &Resolver, symbol: &CStr) -> Option<u32> {
    type GetVersion = unsafe extern "C" fn(*mut u32, *mut u32) -> c_uint;
    let (address, mut major, mut minor) = (resolver(symbol), 0, 0);
    // SAFETY: NVRTC's and nvJitLink's symbols have this signature, and write two 32-bit numbers.
    let is_known = !address.is_null()
        && unsafe { mem::transmute::<*mut c_void, GetVersion>(address)(&mut major, &mut minor) }
            == 0;
    (is_known && (1..1000).contains(&major) && minor < 100).then(|| major * 1000 + minor * 10)
}

/// Before 12.3, nvJitLink shows its version only in the names of its symbols.
pub(super) fn of_linker(resolver: &Resolver) -> Option<u32> {
    let early = [
        (c"__nvJitLinkCreate_12_2", 12020),
        (c"__nvJitLinkCreate_12_1", 12010),
        (c"__nvJitLinkCreate_12_0", 12000),
    ];
    in_parts(resolver, c"nvJitLinkVersion").or_else(|| {
        early.into_iter().find_map(|(name, version)| (!resolver(name).is_null()).then_some(version))
    })
}
