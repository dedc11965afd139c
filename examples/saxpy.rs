//! Uploads two vectors, computes `y = 2x + y` on the GPU, and checks the result.

use cuda_shim::{Buffer, Device, LaunchConfig, Module, Result, Stream, launch};

fn main() -> Result<()> {
    let context = Device::get(0)?.primary_context()?;
    let stream = Stream::new(&context)?;
    // SAFETY: the file is valid PTX.
    let module = unsafe { Module::load(&context, include_str!("../kernels/kernels.ptx")) }?;
    let saxpy = module.kernel("saxpy")?.bind()?;

    let n = 100_000u32;
    let host: Vec<f32> = (0..n).map(|i| i as f32).collect();
    let x = Buffer::from_slice(&stream, &host)?;
    let y = Buffer::from_slice(&stream, &host)?;
    let config = LaunchConfig::for_elements(n, 256);
    // SAFETY: `saxpy(float, const float *, float *, unsigned)` stays within `n` elements.
    unsafe { launch!(saxpy, &stream, config, 2.0f32, x.ptr(), y.ptr(), n) }?;

    assert!(y.to_vec(&stream)?.iter().zip(&host).all(|(y, x)| *y == 3.0 * x));
    println!("{n} results are right, on {}", context.device().name()?);
    Ok(())
}
