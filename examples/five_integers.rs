//! Changes five integers in a kernel, and reads them on the host in three ways.

use cuda_shim::{Buffer, Device, LaunchConfig, Module, Result, Stream, launch};

const BEFORE: [i32; 5] = [1, 2, 3, 4, 5];
const AFTER: [i32; 5] = [11, 12, 13, 14, 15];

fn main() -> Result<()> {
    let context = Device::get(0)?.primary_context()?;
    let stream = Stream::new(&context)?;
    // SAFETY: the file is valid PTX.
    let module = unsafe { Module::load(&context, include_str!("../kernels/kernels.ptx")) }?;
    let add = module.kernel("add")?.bind()?;
    let add_ten = |numbers: &Buffer<i32>| {
        // SAFETY: `add(int *, int, unsigned)` stays within five numbers, and is waited for.
        unsafe { launch!(add, &stream, LaunchConfig::new(1, 5), numbers.ptr(), 10i32, 5u32) }?;
        stream.synchronize()
    };

    // The CPU can't reach device memory, so the numbers are copied there and back.
    let numbers = Buffer::from_slice(&stream, &BEFORE)?;
    add_ten(&numbers)?;
    assert_eq!(numbers.host_data(), None);
    report("copy", &numbers.to_vec(&stream)?);

    // Mapped memory stays on the host, and managed memory moves to whoever touches it.
    for (way, mut numbers) in
        [("mapped", Buffer::mapped(&context, 5)?), ("managed", Buffer::managed(&context, 5)?)]
    {
        numbers.as_mut_slice()?.copy_from_slice(&BEFORE);
        add_ten(&numbers)?;
        report(way, numbers.as_slice()?);
    }
    Ok(())
}

fn report(way: &str, numbers: &[i32]) {
    println!("{way:>8}: {numbers:?}");
    assert_eq!(numbers, AFTER);
}
