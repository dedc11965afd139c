//! Computes `y = 2x + y` on one stream, and makes the copies on another, with cudarc.
//! `cudarc_after.rs` is the same program on the shim.

use cudarc::driver::{CudaContext, DriverError, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;

const PTX: &str = include_str!("../../kernels/kernels.ptx");

fn run(host: &[f32]) -> Result<Vec<f32>, DriverError> {
    let context = CudaContext::new(0)?;
    let (compute, transfer) = (context.new_stream()?, context.new_stream()?);
    let module = context.load_module(Ptx::from_src(PTX))?;
    let saxpy = module.load_function("saxpy")?;

    let mut x = compute.alloc_zeros::<f32>(host.len())?;
    let mut y = compute.alloc_zeros::<f32>(host.len())?;
    transfer.memcpy_htod(host, &mut x)?;
    transfer.memcpy_htod(host, &mut y)?;

    // cudarc sees `x` and `y` here, so it puts the kernel between the uploads and the download.
    let n = host.len() as u32;
    let mut launch = compute.launch_builder(&saxpy);
    launch.arg(&2.0f32).arg(&x).arg(&mut y).arg(&n);
    // SAFETY: the arguments are those of `saxpy`, which stays within `n` elements.
    unsafe { launch.launch(LaunchConfig::for_num_elems(n)) }?;
    transfer.clone_dtoh(&y)
}

fn main() -> Result<(), DriverError> {
    let x: Vec<f32> = (0..100_000).map(|i| i as f32).collect();
    assert!(run(&x)?.into_iter().eq(x.iter().map(|x| 3.0 * x)));
    println!("{} results are right", x.len());
    Ok(())
}
