//! A program that is half moved: cudarc owns the stream and the memory, and the shim launches.

use std::error::Error;

use cuda_shim::{DevicePtr, LaunchConfig, Module, Stream, launch};
use cudarc::driver::{CudaContext, DevicePtrMut};

const PTX: &str = include_str!("../../kernels/kernels.ptx");

fn main() -> Result<(), Box<dyn Error>> {
    let theirs = CudaContext::new(0)?.new_stream()?;
    let mut numbers = theirs.clone_htod(&[1, 2, 3])?;

    // SAFETY: `theirs` is declared first, so it outlives `ours`.
    let ours = unsafe { Stream::borrow_raw(theirs.cu_stream().cast()) }?;
    // SAFETY: the text is valid PTX.
    let add = unsafe { Module::load(ours.context(), PTX) }?.kernel("add")?.bind()?;
    {
        // When the guard is dropped, cudarc notes a write by what has been queued on the stream.
        let (address, _guard) = numbers.device_ptr_mut(&theirs);
        let data = DevicePtr::<i32>::from_raw(address);
        // SAFETY: `add(int *, int, unsigned)` stays within the three numbers, and cudarc orders
        // their later uses and their free after it.
        unsafe { launch!(add, &ours, LaunchConfig::new(1, 3), data, 10, 3u32) }?;
    }
    assert_eq!(theirs.clone_dtoh(&numbers)?, [11, 12, 13]);

    println!("3 results are right");
    Ok(())
}
