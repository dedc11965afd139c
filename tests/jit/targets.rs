//! Which architecture is compiled for, on fake devices of each generation.

use cuda_shim::jit::{Compiled, Program};
use cuda_shim::sys::Library;
use cuda_shim::sys::driver::CUDA_ERROR_INVALID_IMAGE;
use cuda_shim::{Device, ErrorKind, Result};

use crate::fixture::*;
use crate::runner::Process;

fn on_devices(capabilities: &[(u32, u32)], driver_version: u32, test: impl FnOnce() -> Result<()>) {
    let mut config = cuda_fake::Config::default();
    config.driver_version = driver_version;
    config.devices.resize(capabilities.len(), Default::default());
    for (device, capability) in config.devices.iter_mut().zip(capabilities) {
        device.compute_capability = *capability;
    }
    Process { fake: Some(config), ..Process::default() }.run(test);
}

fn compile_for(device: usize) -> Result<Compiled> {
    let context = Device::get(device)?.primary_context()?;
    let compiled = Project::new().store(1).compile_for(&context)?;
    compiled.load(&context)?;
    Ok(compiled)
}

#[test]
#[ignore = "needs the compilers"]
fn named_target_needs_no_driver() {
    // No test in this process has made the fake its driver.
    Program::new("a.cu", STORE).define("VALUE", 1).cache_limit(0).compile(target("sm_90")).unwrap();
    assert!(Library::Driver.loaded().is_none());
}

#[test]
#[ignore = "needs the compilers"]
fn device_gets_machine_code_with_all_its_features() {
    on_devices(&[(7, 5), (8, 9), (9, 0)], 13000, || {
        for (device, name) in ["sm_75", "sm_89", "sm_90a"].into_iter().enumerate() {
            assert_eq!(compile_for(device)?.target(), target(name));
        }
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn device_that_nvrtc_does_not_know_gets_the_newest_code_of_its_generation() {
    on_devices(&[(9, 7)], 13000, || {
        assert_eq!(compile_for(0)?.target(), target("sm_90"));
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn device_beyond_nvrtc_says_what_to_install() {
    on_devices(&[(25, 0), (3, 0)], 13000, || {
        let error =
            fails(compile_for(0), &["too old for device 0 (sm_250)", "sm_80", "pip install"]);
        assert_eq!((error.kind(), error.location().file()), (ErrorKind::NoCompiler, file!()));
        fails(compile_for(1), &["too new for device 1 (sm_30)", "nvidia-cuda-nvrtc-cu12"]);
        fails(Project::new().store(1).compile(target("sm_250")), &["too old for sm_250"]);
        Ok(())
    });
}

#[test]
#[ignore = "needs the compilers"]
fn newer_nvrtc_works_on_the_oldest_driver_of_its_major_version() {
    on_devices(&[(9, 0)], nvrtc_version() / 1000 * 1000, || compile_for(0).map(drop));
}

#[test]
#[ignore = "needs the compilers"]
fn refusal_by_a_driver_of_an_older_major_version_names_the_cure() {
    on_devices(&[(9, 0)], 12080, || {
        cuda_fake::fail_nth("cuModuleLoadDataEx", 1, CUDA_ERROR_INVALID_IMAGE);
        let error = fails(compile_for(0), &["main.cu"]);
        let names_cure = error.message().contains("nvidia-cuda-nvrtc-cu12");
        assert_eq!(names_cure, nvrtc_version() >= 13000, "{error}");
        Ok(())
    });
}
