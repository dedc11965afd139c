//! Tests of code on the shim, written as `docs/writing-tests.md` says.

use cuda_fake::Test;
use cuda_shim::sys::driver::CUDA_ERROR_UNKNOWN;
use cuda_shim::{Buffer, Device, Result, Stream};

fn round_trip() -> Result<()> {
    let context = Device::get(0)?.primary_context()?;
    let (first, second) = (Stream::new(&context)?, Stream::new(&context)?);
    let numbers = Buffer::from_slice(&first, &[1, 2, 3])?;
    assert_eq!(numbers.try_clone(&second)?.to_vec(&first)?, [1, 2, 3]);
    Ok(())
}

#[test]
fn numbers_come_back() -> Result<()> {
    cuda_fake::test(round_trip)
}

#[test]
fn full_device_is_an_error() {
    Test::new().configure(|config| config.devices[0].memory = 0).run(|| {
        let error = round_trip().unwrap_err().to_string();
        assert!(error.contains("CUDA_ERROR_OUT_OF_MEMORY"), "{error}");
    });
}

#[test]
fn numbers_come_back_in_any_order() -> Result<()> {
    Test::new().seeds(0..16).run(round_trip)
}

#[test]
fn any_call_may_fail() -> Result<()> {
    Test::new().fail_each("*", CUDA_ERROR_UNKNOWN).run(round_trip)
}
