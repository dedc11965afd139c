//! Runs the tests in `tests/c`, each in its own process. `tests/compiled` builds and lists them.
#![cfg(not(target_env = "msvc"))]

#[path = "runner/allocations.rs"]
mod allocations;
mod runner;

use std::ffi::{CString, c_char, c_int};
use std::fs;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use cuda_fake::{Config, PauseGuard};
use cuda_shim_capi as _;
use runner::Process;

#[link(name = "c_suite_exit", kind = "static")]
#[link(name = "stdc++")]
unsafe extern "C" {
    safe fn leave_objects_for_exit();
}

#[link(name = "c_suite", kind = "static")]
unsafe extern "C" {}

macro_rules! c_test {
    (with_compilers, $name:ident) => {
        c_test!(plain, $name, #[ignore = "needs the compilers"]);
    };
    ($process:ident, $name:ident $(, #[$attribute:meta])?) => {
        #[test]
        $(#[$attribute])?
        fn $name() {
            unsafe extern "C" {
                safe fn $name();
            }
            crate::setups::$process().run(|| {
                $name();
                Ok(())
            });
        }
    };
}
compiled_tests::for_each_c_test!(c_test);

/// What `TEST_IN` may name, besides `with_compilers`.
mod setups {
    use super::{Config, Process};

    pub fn plain() -> Process {
        Process::default()
    }

    pub fn faulting() -> Process {
        Process { leaks: true, ..plain() }
    }

    pub fn strict() -> Process {
        Process { env: &[("CUSHIM_STRICT", "1")], ..faulting() }
    }

    fn fake_with(change: impl FnOnce(&mut Config)) -> Process {
        let mut config = Config::default();
        change(&mut config);
        Process { fake: Some(config), ..plain() }
    }

    pub fn fake() -> Process {
        fake_with(|_| ())
    }

    pub fn two_devices() -> Process {
        fake_with(|config| config.devices.push(Default::default()))
    }

    pub fn no_device() -> Process {
        fake_with(|config| config.devices.clear())
    }

    pub fn no_virtual_memory() -> Process {
        fake_with(|config| {
            (config.devices[0].virtual_memory, config.devices[0].sharing) = (false, false);
        })
    }

    pub fn old_machine() -> Process {
        fake_with(|config| {
            config.driver_version = 12000;
            (config.devices[0].pools, config.devices[0].managed_memory) = (false, false);
        })
    }
}

#[test]
fn destroying_in_static_and_thread_destructors_and_atexit_is_silent() {
    let Some((status, output)) = setups::faulting().output(|| {
        leave_objects_for_exit();
        Ok(())
    }) else {
        return;
    };
    assert!(status.success() && output.contains(" 1 passed"), "{status}");
    // The fake would add a report of any leak or misuse.
    let harness = |line: &&str| ["running ", "test "].iter().any(|it| line.starts_with(it));
    let said: Vec<_> = output.lines().filter(|line| !line.is_empty() && !harness(line)).collect();
    assert_eq!(said, ["thread_local: ok", "atexit: ok", "static: ok"]);
}

// The rest is what `tests/c/fixture.h` declares as the runner's.

#[unsafe(no_mangle)]
extern "C" fn runner_on_gpu() -> bool {
    runner::on_gpu()
}

#[unsafe(no_mangle)]
extern "C" fn runner_ptx() -> *const c_char {
    static PTX: LazyLock<CString> = LazyLock::new(|| CString::new(cushim::kernels::PTX).unwrap());
    PTX.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn runner_new_folder() -> *const c_char {
    let folder = tempfile::tempdir().unwrap().keep();
    CString::new(folder.to_str().unwrap()).unwrap().into_raw()
}

/// # Safety
/// `folder` is from `runner_new_folder`, and is not used again.
#[unsafe(no_mangle)]
unsafe extern "C" fn runner_remove_cache(folder: *mut c_char) -> c_int {
    // SAFETY: the caller's promise.
    let folder = PathBuf::from(unsafe { CString::from_raw(folder) }.into_string().unwrap());
    let files = fs::read_dir(folder.join("kernels")).unwrap().count();
    fs::remove_dir_all(folder).unwrap();
    files as c_int
}

#[unsafe(no_mangle)]
extern "C" fn runner_pause_fake(paused: bool) {
    static PAUSE: Mutex<Option<PauseGuard>> = Mutex::new(None);
    *PAUSE.lock().unwrap() = paused.then(cuda_fake::pause);
}

#[unsafe(no_mangle)]
extern "C" fn runner_cost(
    call: extern "C" fn(c_int),
    which: c_int,
    allocations: &mut usize,
) -> usize {
    let measured = || {
        let before = allocations::count();
        call(which);
        *allocations = allocations::count() - before;
    };
    cuda_fake::trace(measured).len()
}
