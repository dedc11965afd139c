//! Streams batches through the GPU, with pinned staging, a pool and async/await. Only loading the image
//! and launching need `unsafe`.

use std::collections::VecDeque;

use cuda_shim::{
    Buffer, Device, DevicePtr, Kernel, LaunchConfig, Module, PinnedOptions, Pool, Result, Stream,
    Transfer, launch,
};

const LEN: usize = 1 << 16;
const BATCHES: u32 = 4;
/// While one lane's kernel runs, the other's copies do.
const LANES: usize = 2;

type Add = Kernel<(DevicePtr<u32>, u32, u32)>;

/// A stream, and the pinned memory that its batches go in and out by.
struct Lane {
    stream: Stream,
    input: Buffer<u32>,
    output: Buffer<u32>,
}

/// A lane whose transfers hold its pinned memory.
struct Busy {
    batch: u32,
    stream: Stream,
    upload: Transfer<Buffer<u32>>,
    download: Transfer<Buffer<u32>>,
}

/// Queues all the work of one batch, and waits for none of it.
fn start(batch: u32, lane: Lane, pool: &Pool, add: &Add) -> Result<Busy> {
    let Lane { stream, mut input, output } = lane;
    input.as_mut_slice()?.fill(batch);

    let mut data = Buffer::new_in(pool, &stream, LEN)?;
    let upload = stream.start_upload(&mut data, input, ..)?;
    let config = LaunchConfig::for_elements(LEN as u32, 256);
    // SAFETY: `add(int *, int, unsigned)` stays within `data`, which is freed in this stream's order.
    unsafe { launch!(add, &stream, config, data.ptr(), 100, LEN as u32) }?;
    let download = stream.start_download(output, .., &data)?;
    Ok(Busy { batch, stream, upload, download })
}

/// Waits for a batch without blocking the thread, and checks it.
async fn finish(Busy { batch, stream, upload, download }: Busy) -> Result<Lane> {
    let (output, input) = (download.await?, upload.await?);
    assert!(output.as_slice()?.iter().all(|&value| value == batch + 100));
    println!("batch {batch} is done");
    Ok(Lane { stream, input, output })
}

async fn run() -> Result<()> {
    let context = Device::get(0)?.primary_context()?;
    // SAFETY: the file is valid PTX.
    let module = unsafe { Module::load(&context, include_str!("../kernels/kernels.ptx")) }?;
    let add = module.kernel("add")?.bind()?;
    let pool = Pool::new(&context)?;
    pool.set_release_threshold(u64::MAX)?;
    let pinned = || Buffer::pinned_with(&context, LEN, PinnedOptions::new().unzeroed());

    let mut busy = VecDeque::new();
    for batch in 0..BATCHES {
        let oldest = if busy.len() == LANES { busy.pop_front() } else { None };
        let lane = match oldest {
            Some(oldest) => finish(oldest).await?,
            None => Lane { stream: Stream::new(&context)?, input: pinned()?, output: pinned()? },
        };
        busy.push_back(start(batch, lane, &pool, &add)?);
    }
    for lane in busy {
        finish(lane).await?;
    }
    Ok(())
}

fn main() -> Result<()> {
    pollster::block_on(run())
}
