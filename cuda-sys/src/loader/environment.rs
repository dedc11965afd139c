//! The environment variables that a process can trust.

use std::env;
use std::ffi::OsString;

/// The value of a variable that names something to load or asks for a trace, unless it is empty.
///
/// A privileged process gets none, since a user with fewer rights chose its environment.
pub fn trusted_variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty() && !is_privileged())
}

/// Whether the process gained rights when it started: by setuid, setgid, a file's capabilities or
/// a security module. The system's loader goes by the same flag.
#[cfg(target_os = "linux")]
pub fn is_privileged() -> bool {
    use std::ffi::c_ulong;
    const AT_SECURE: c_ulong = 23;
    unsafe extern "C" {
        safe fn getauxval(entry: c_ulong) -> c_ulong;
    }
    getauxval(AT_SECURE) != 0
}

/// Other systems have no such flag.
#[cfg(not(target_os = "linux"))]
pub fn is_privileged() -> bool {
    false
}
