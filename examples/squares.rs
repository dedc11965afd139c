//! Compiles a CUDA C++ kernel, runs it, and checks the result. It needs NVRTC, and the feature `jit`.

use cuda_shim::{Buffer, Device, LaunchConfig, Result, Stream, jit, launch};

const KERNEL: &str = r#"
extern "C" __global__ void square(int *x, unsigned n) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i];
}"#;

fn main() -> Result<()> {
    let context = Device::get(0)?.primary_context()?;
    let stream = Stream::new(&context)?;
    let square = jit::load(&context, KERNEL)?.kernel("square")?.bind()?;
    let x = Buffer::from_slice(&stream, &[1, 2, 3, 4])?;
    // SAFETY: the kernel stays within the four numbers.
    unsafe { launch!(square, &stream, LaunchConfig::for_elements(4, 256), x.ptr(), 4u32) }?;
    assert_eq!(x.to_vec(&stream)?, [1, 4, 9, 16]);
    println!("The squares are right, on {}", context.device().name()?);
    Ok(())
}
