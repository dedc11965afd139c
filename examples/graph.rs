//! Captures each iteration's work, updates one executable graph with it, and launches that.

use cuda_shim::{Buffer, Device, LaunchConfig, Module, Result, Stream, Update, launch};

fn main() -> Result<()> {
    let context = Device::get(0)?.primary_context()?;
    let stream = Stream::new(&context)?;
    // SAFETY: the file is valid PTX.
    let module = unsafe { Module::load(&context, include_str!("../kernels/kernels.ptx")) }?;
    let add = module.kernel("add")?.bind()?;
    let total = Buffer::from_slice(&stream, &[0u32])?;
    let config = LaunchConfig::new(1, 1);

    // SAFETY: `add(int *, int, unsigned)` stays within `total`, and both outlive every graph.
    let capture = |launches, value: u32| unsafe {
        stream.capture(|| {
            (0..launches).try_for_each(|_| launch!(add, &stream, config, total.ptr(), value, 1u32))
        })
    };
    let mut exec = capture(2, 0)?.instantiate()?;
    for (launches, value) in [(2, 1), (2, 10), (3, 100)] {
        let mut graph = capture(launches, value)?;
        if let Update::Refused(reason) = exec.update(&mut graph)? {
            println!("the update was refused ({reason:?}), so the graph is instantiated again");
            exec = graph.instantiate()?;
        }
        // SAFETY: as above.
        unsafe { exec.launch(&stream) }?;
    }

    assert_eq!(total.to_vec(&stream)?, [322]);
    Ok(())
}
