//! Runs the tests in `tests/cpp`, which `tests/compiled` builds and lists, on the fake or a GPU.
#![cfg(not(target_env = "msvc"))]

mod runner;

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use cuda_shim_capi as _;

#[link(name = "cpp_suite", kind = "static")]
unsafe extern "C" {
    safe fn cpp_throw_from_a_host_function();
}

#[link(name = "cpp_suite_without_exceptions", kind = "static")]
#[link(name = "stdc++")]
unsafe extern "C" {
    safe fn cpp_fail_with_no_trap();
    safe fn cpp_fail_and_never_ask();
}

#[unsafe(no_mangle)]
extern "C" fn cpp_test_ptx() -> *const c_char {
    static PTX: LazyLock<CString> = LazyLock::new(|| CString::new(cushim::kernels::PTX).unwrap());
    PTX.as_ptr()
}

/// How to run the tests of one file.
fn process_for(file: &str) -> runner::Process {
    let mut config = cuda_fake::Config::default();
    match file {
        "two_devices" => config.devices.push(Default::default()),
        "no_virtual_memory" => {
            (config.devices[0].virtual_memory, config.devices[0].sharing) = (false, false);
        }
        _ => return runner::Process::default(),
    }
    runner::Process { fake: Some(config), ..Default::default() }
}

macro_rules! cpp_test {
    (jit, $name:ident) => {
        cpp_test!(jit, $name, #[ignore = "needs the compilers"]);
    };
    ($file:ident, $name:ident $(, #[$attribute:meta])?) => {
        #[test]
        $(#[$attribute])?
        fn $name() {
            unsafe extern "C" {
                /// Prints what went wrong, and gives how many things did.
                #[link_name = concat!("cpp_", stringify!($name))]
                safe fn test() -> std::ffi::c_int;
            }
            process_for(stringify!($file)).run(|| {
                assert_eq!(test(), 0);
                Ok(())
            });
        }
    };
}
compiled_tests::for_each_cpp_test!(cpp_test);

fn aborts(program: extern "C" fn(), reason: &str) {
    let ended = runner::Process::default().output(|| {
        program();
        Ok(())
    });
    let Some((status, output)) = ended else { return };
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&status),
        Some(libc::SIGABRT),
        "{output}"
    );
    // The older C library exits with 3, and the newer one fails fast.
    #[cfg(windows)]
    assert!(
        matches!(status.code().map(i32::cast_unsigned), Some(3 | 0xc000_0409)),
        "{status}\n{output}"
    );
    for part in ["no_exceptions.cpp:", "cushim_device_primary_context", "99", reason] {
        assert!(output.contains(part), "{part:?} is not in {output}");
    }
}

#[test]
fn without_exceptions_a_failure_prints_and_aborts() {
    aborts(cpp_fail_with_no_trap, "exceptions are off");
}

#[test]
fn trapped_failure_that_nobody_asks_about_aborts() {
    aborts(cpp_fail_and_never_ask, "nobody asked");
}

#[test]
fn throw_from_a_host_function_terminates_before_it_leaves_cpp() {
    let ended = runner::Process::default().output(|| {
        cpp_throw_from_a_host_function();
        Ok(())
    });
    let Some((status, output)) = ended else { return };
    assert!(status.code() == Some(7) && output.contains("terminated"), "{status}\n{output}");
}
