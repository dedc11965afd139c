//! Runs the kernel `add` from the PTX file named in the first argument.

use cuda_shim::{Buffer, Device, LaunchConfig, Module, Stream, launch};

fn main() -> cuda_shim::Result<()> {
    let ptx = std::env::args().nth(1).expect("give the path of kernels.ptx");
    let context = Device::get(0)?.primary_context()?;
    let stream = Stream::new(&context)?;
    // SAFETY: the file is valid PTX.
    let module = unsafe { Module::load_file(&context, ptx) }?;
    let add = module.kernel("add")?.bind()?;
    let numbers = Buffer::from_slice(&stream, &[1, 2, 3])?;
    // SAFETY: `add(int *, int, unsigned)` stays within the three numbers, which outlive it.
    unsafe { launch!(add, &stream, LaunchConfig::new(1, 3), numbers.ptr(), 10i32, 3u32) }?;
    let result = numbers.to_vec(&stream)?;
    println!("{} {} {}", result[0], result[1], result[2]);
    Ok(())
}
