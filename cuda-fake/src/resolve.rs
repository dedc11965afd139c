//! Finds the entry point for a name.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use cuda_sys::driver::*;

use crate::api;
use crate::call::Call;
use crate::entry::{self, Class};
use crate::error::{Error, Result, ensure};
use crate::names::{is_per_thread, plain_name};
use crate::pointers::{In, Out};

/// A symbol that the real driver exports.
struct Export {
    name: &'static str,
    since: u32,
    /// Stands in if there is no model. The C ABI lets it ignore the caller's arguments.
    unmodelled: extern "C" fn() -> CUresult,
}

macro_rules! exports {
    ($($name:ident $since:literal,)*) => {
        static EXPORTS: &[Export] = &[$(Export {
            name: stringify!($name),
            since: $since,
            unmodelled: {
                extern "C" fn entry() -> CUresult {
                    unmodelled(stringify!($name))
                }
                entry
            },
        }),*];
    };
}
with_driver_symbols!(exports);

fn unmodelled(name: &'static str) -> CUresult {
    entry::enter(name, 0, Class::Always, &mut |_| Err(Error::unmodelled(name)))
}

impl Export {
    fn find(name: &str) -> Option<&'static Self> {
        Some(&EXPORTS[EXPORTS.binary_search_by_key(&name, |export| export.name).ok()?])
    }

    fn address(&self) -> *mut c_void {
        modelled(self.name)
            .or_else(|| api::modelled(self.name))
            .unwrap_or(self.unmodelled as *mut c_void)
    }
}

/// The entry point of an exported symbol, whatever the driver's version; null if there is none.
pub fn entry_point(symbol: &str) -> *mut c_void {
    Export::find(symbol).map_or(ptr::null_mut(), Export::address)
}

/// What `dlsym` finds in a driver of this version.
pub fn by_symbol(symbol: &CStr, version: u32) -> *mut c_void {
    let export = symbol.to_str().ok().and_then(Export::find);
    export.filter(|export| export.since <= version).map_or(ptr::null_mut(), Export::address)
}

/// What `cuGetProcAddress` finds: the newest form of `name` that `wanted` has.
fn by_plain_name(
    name: &str,
    wanted: u32,
    driver: u32,
    per_thread: bool,
) -> std::result::Result<*mut c_void, CUdriverProcAddressQueryResult> {
    let mut forms = EXPORTS
        .iter()
        .filter(|export| export.since <= driver && plain_name(export.name) == name)
        .filter(|export| per_thread || !is_per_thread(export.name))
        .peekable();
    forms.peek().ok_or(CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND)?;
    let forms = forms.filter(|export| export.since <= wanted);
    let newest = forms.max_by_key(|export| (export.since, is_per_thread(export.name)));
    newest.map(Export::address).ok_or(CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT)
}

fn proc_address(
    call: &mut Call,
    name: In<c_char>,
    address: Out<*mut c_void>,
    version: c_int,
    flags: u64,
    status: Out<CUdriverProcAddressQueryResult>,
) -> Result {
    let (wanted, driver) = (version.max(0) as u32, call.config.driver_version);
    ensure!(wanted <= driver, "version {wanted} was asked for, and the driver's is {driver}");
    ensure!(flags <= 2, "the flags {flags:#x} are not valid");
    let per_thread = flags == u64::from(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM.0);
    let found = by_plain_name(&name.text()?.to_string_lossy(), wanted, driver, per_thread);
    status.set_optional(found.err().unwrap_or(CU_GET_PROC_ADDRESS_SUCCESS));
    address.set(found.unwrap_or(ptr::null_mut()))
}

models! {
    Always {
        cuGetProcAddress_v2 => proc_address,
    }
}
