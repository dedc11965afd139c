//! Receives a bare pointer, finds its device and context, and copies its data home.

use cuda_shim::{Buffer, Device, Location, PointerInfo, Result, Stream};

/// What a library does when it is handed a pointer and a length, and nothing else.
///
/// # Safety
/// There are `len` numbers at `data`, and the work that writes them has finished.
unsafe fn fetch(data: *const u32, len: usize) -> Result<Vec<u32>> {
    let info = PointerInfo::of(data)?;
    println!("{data:p} is {}", info.location());
    if info.location() == Location::Cpu {
        // SAFETY: the caller's promise.
        return Ok(unsafe { std::slice::from_raw_parts(data, len) }.to_vec());
    }
    let stream = Stream::new(&info.primary_context()?)?;
    // SAFETY: the caller's promise, and the buffer is only read.
    unsafe { Buffer::borrow_raw(data.cast_mut(), len) }?.to_vec(&stream)
}

fn main() -> Result<()> {
    let numbers = [3, 1, 4, 1, 5];
    let context = Device::get(Device::count()? - 1)?.primary_context()?;
    let stream = Stream::new(&context)?;
    let on_device = Buffer::from_slice(&stream, &numbers)?;
    let mut pinned = Buffer::pinned(&context, 5)?;
    pinned.as_mut_slice()?.copy_from_slice(&numbers);

    for data in [on_device.ptr().as_ptr(), pinned.as_slice()?.as_ptr(), numbers.as_ptr()] {
        // SAFETY: each holds the five numbers.
        assert_eq!(unsafe { fetch(data, 5) }?, numbers);
    }
    Ok(())
}
