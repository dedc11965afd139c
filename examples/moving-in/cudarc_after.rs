//! Computes `y = 2x + y` on one stream, and makes the copies on another, with the shim.
//! `cudarc_before.rs` is the same program on cudarc.

use cuda_shim::{Buffer, Device, LaunchConfig, Module, Result, Stream, launch};

const PTX: &str = include_str!("../../kernels/kernels.ptx");

fn run(host: &[f32]) -> Result<Vec<f32>> {
    let context = Device::get(0)?.primary_context()?;
    let (compute, transfer) = (Stream::new(&context)?, Stream::new(&context)?);
    // SAFETY: the text is valid PTX.
    let module = unsafe { Module::load(&context, PTX) }?;
    let saxpy = module.kernel("saxpy")?.bind()?;

    let mut x = Buffer::<f32>::zeros(&compute, host.len())?;
    let mut y = Buffer::<f32>::zeros(&compute, host.len())?;
    transfer.upload_staged(&mut x, host)?;
    transfer.upload_staged(&mut y, host)?;

    // The shim does not track launches, so two joins put the kernel between the copies.
    let n = host.len() as u32;
    let config = LaunchConfig::for_elements(n, 1024);
    compute.join(&transfer)?;
    // SAFETY: the arguments are those of `saxpy`, which stays within `n` elements. The joins order
    // it with the copies, and both buffers are freed in this stream's order.
    unsafe { launch!(saxpy, &compute, config, 2.0f32, x.ptr(), y.ptr(), n) }?;
    transfer.join(&compute)?;
    y.to_vec(&transfer)
}

fn main() -> Result<()> {
    let x: Vec<f32> = (0..100_000).map(|i| i as f32).collect();
    assert!(run(&x)?.into_iter().eq(x.iter().map(|x| 3.0 * x)));
    println!("{} results are right", x.len());
    Ok(())
}
