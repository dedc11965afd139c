//! Runs `cuDevicePrimaryCtxReset` and `cudaDeviceReset` side by side, and prints what survives.
//! It needs libcudart, and so a real GPU.

use cuda_shim::sys::driver::{
    cuCtxCreate_v2, cuCtxDestroy, cuCtxSetCurrent, cuDevicePrimaryCtxReset,
};
use cuda_shim::sys::runtime::{cudaDeviceReset, cudaSetDevice};
use cuda_shim::{Buffer, Context, Device, Location, PointerInfo, Result, Stream, check};

#[derive(Clone, Copy)]
enum Reset {
    Driver,
    Runtime,
}

#[derive(Clone, Copy, Debug)]
enum Current {
    Primary,
    Other,
}

/// Whether the primary context's memory, pool memory and the other context's memory survive.
fn survivors(reset: Reset, current: Current, other: &Context) -> Result<[bool; 3]> {
    let primary = Device::get(0)?.primary_context()?;
    let stream = Stream::new(&primary)?;
    // SAFETY: no work uses the pool buffer.
    let pooled = unsafe { Buffer::<u8>::pooled(&stream, 16) }?;
    let buffers = [Buffer::device(&primary, 16)?, pooled, Buffer::device(other, 16)?];
    stream.synchronize()?;
    // SAFETY: this is the only thread, and it holds no slice of CUDA memory.
    unsafe {
        check!(cudaSetDevice(0))?;
        if let Current::Other = current {
            check!(cuCtxSetCurrent(other.raw()))?;
        }
        match reset {
            Reset::Driver => check!(cuDevicePrimaryCtxReset(0))?,
            Reset::Runtime => check!(cudaDeviceReset())?,
        }
    }
    let alive = |index: usize| {
        PointerInfo::of(buffers[index].ptr().as_ptr()).map(|info| info.location() != Location::Cpu)
    };
    Ok([alive(0)?, alive(1)?, alive(2)?])
}

fn main() -> Result<()> {
    cuda_shim::init()?;
    let mut raw = std::ptr::null_mut();
    // SAFETY: the new context is destroyed only after everything made from it.
    let other = unsafe {
        check!(cuCtxCreate_v2(&mut raw, 0, 0))?;
        Context::borrow_raw(raw)?
    };
    println!("{:9}{:26}{:25}cudaDeviceReset", "current", "memory", "cuDevicePrimaryCtxReset");
    for current in [Current::Primary, Current::Other] {
        let runtime = survivors(Reset::Runtime, current, &other)?;
        let driver = survivors(Reset::Driver, current, &other)?;
        for (row, memory) in
            ["of the primary context", "from a pool", "of the other context"].iter().enumerate()
        {
            let [driver, runtime] = [driver[row], runtime[row]]
                .map(|alive| if alive { "survives" } else { "destroyed" });
            println!("{:9}{memory:26}{driver:25}{runtime}", format!("{current:?}"));
        }
    }
    drop(other);
    // SAFETY: nothing uses the context any more.
    unsafe { check!(cuCtxDestroy(raw)) }
}
