//! Copies that own their buffers.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Waker};

use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::runner::{self, Process};

fn pinned(gpu: &Gpu, values: &[u32]) -> Result<Buffer<u32>> {
    let mut buffer = Buffer::pinned(&gpu.context, values.len())?;
    buffer.as_mut_slice()?.copy_from_slice(values);
    Ok(buffer)
}

#[test]
fn transfers_start_without_waiting_keep_program_order_and_hand_their_buffers_back() {
    with_gpu(|gpu| {
        let (input, output, [down]) =
            (pinned(gpu, &[1, 2, 3, 4])?, pinned(gpu, &[0; 4])?, gpu.streams());
        let (address, hold) = (input.ptr(), gpu.hold(&gpu.stream)?);
        let mut data = Buffer::new(&gpu.stream, 2)?;
        let upload = gpu.stream.start_upload(&mut data, input, 1..3)?;
        let download = down.start_download(output, 2.., &data)?;
        gpu.stream.fill_on_device(&mut data, 9)?;
        drop(data);
        assert!(!upload.is_done()? && !download.is_done()?);
        drop(hold);
        assert!(upload.is_done()?);
        assert_eq!(upload.wait()?.ptr(), address);
        assert_eq!(pollster::block_on(download)?.as_slice()?, [0, 0, 2, 3]);
        Ok(())
    });
}

#[test]
fn any_two_kinds_of_buffer_are_copied_after_their_earlier_work() {
    with_gpu(|gpu| {
        let [other] = gpu.streams();
        for (mut from, value) in gpu.every_kind(2)?.into_iter().zip(1..) {
            match from.location() {
                Location::Device(_) => {
                    gpu.delay(&gpu.stream, 5).and(gpu.stream.fill_on_device(&mut from, value))?
                }
                _ => gpu.stream.fill(&mut from, value)?,
            }
            let targets = gpu.every_kind(2)?;
            // The pool buffer among them is allocated in this stream's order.
            other.join(&gpu.stream)?;
            for mut to in targets {
                (to, from) = pollster::block_on(other.start_copy(to, from)?)?;
                assert_eq!(to.to_vec(&other)?, [value; 2]);
            }
        }
        Ok(())
    });
}

#[test]
fn refused_transfer_gives_its_buffers_back() {
    with_gpu(|gpu| {
        let (stream, mut data, mut host) =
            (&gpu.stream, gpu.numbers(&[0; 2])?, pinned(gpu, &[1, 2, 3])?);
        let failed = |host: Result<Transfer<_>, TransferError<_>>, kind, words: &[&str]| {
            let TransferError { error, buffers, .. } = host.expect_err("it should be refused");
            assert_eq!(refused::<()>(Err(error), kind, words).location().file(), file!());
            *buffers.expect("nothing was queued")
        };
        let (bad, capturing) = (ErrorKind::InvalidArgument, ErrorKind::Capturing);
        host = failed(stream.start_upload(&mut data, host, ..), bad, &["2 elements", "has 3"]);
        host = failed(stream.start_download(host, 2..4, &data), bad, &["2..4"]);
        host =
            failed(stream.start_download(host, .., &[1u32, 2, 3]), bad, &["only device buffers"]);
        // SAFETY: nothing is captured.
        unsafe { stream.begin_capture(CaptureMode::Global) }?;
        host = failed(stream.start_upload(&mut data, host, ..2), capturing, &["a transfer"]);
        assert!(stream.end_capture()?.nodes()?.is_empty());
        assert_eq!((host.as_slice()?, data.to_vec(stream)?), (&[1, 2, 3][..], vec![0; 2]));
        Ok(())
    });
}

/// Host memory that notes whether a 7 had arrived in it by the time of its drop.
struct Witness(Buffer<u32>, Arc<AtomicBool>);

impl Drop for Witness {
    fn drop(&mut self) {
        self.1.store(self.0.as_slice().unwrap() == [7], Ordering::Relaxed);
    }
}

#[test]
fn cancelled_transfer_keeps_its_buffer_until_the_copy_is_done() {
    with_gpu(|gpu| {
        let (data, [other]) = (gpu.numbers(&[7])?, gpu.streams());
        for way in 0..3 {
            let (host, had_arrived) = (pinned(gpu, &[0])?, Arc::<AtomicBool>::default());
            // SAFETY: the borrowed buffer keeps the other, which nobody uses meanwhile.
            let mut borrowed = unsafe { Buffer::borrow_raw(host.ptr().as_ptr(), 1) }?;
            borrowed.keep_alive(Box::new(Witness(host, had_arrived.clone())))?;
            gpu.delay(&gpu.stream, 30)?;
            let transfer = gpu.stream.start_download(borrowed, .., &data)?;
            match way {
                0 => drop(transfer),
                1 => _ = pin!(transfer).poll(&mut task::Context::from_waker(Waker::noop())),
                _ => drop_in_callback(&other, transfer).and(other.synchronize())?,
            }
            assert!(had_arrived.load(Ordering::Relaxed), "way {way}");
        }
        gpu.context.synchronize()
    });
}

#[test]
fn forgotten_transfer_leaves_the_other_side_in_order() {
    Process { leaks: true, ..Default::default() }.run(|| {
        let gpu = Gpu::new()?;
        let mut data = gpu.numbers(&[0])?;
        gpu.delay(&gpu.stream, 20)?;
        std::mem::forget(gpu.stream.start_upload(&mut data, pinned(&gpu, &[7])?, ..)?);
        assert_eq!(data.to_vec(&Stream::new(&gpu.context)?)?, [7]);
        Ok(())
    });
}

#[test]
fn transfer_and_event_futures_get_the_fault() {
    Process { leaks: true, ..Default::default() }.run(|| {
        let gpu = Gpu::new()?;
        let (data, host, event) =
            (gpu.numbers(&[0])?, pinned(&gpu, &[0])?, Event::new(&gpu.context)?);
        let (transfer, early) = {
            // The fault comes later than the calls, which would otherwise be refused.
            let _paused = (!runner::on_gpu()).then(cuda_fake::pause);
            gpu.delay(&gpu.stream, 200).and(gpu.fault()).and(event.record(&gpu.stream))?;
            (gpu.stream.start_download(host, .., &data)?, event.completion()?)
        };
        let fault = ErrorKind::Driver(CUDA_ERROR_ILLEGAL_ADDRESS);
        refused(pollster::block_on(transfer), fault, &[]);
        refused(pollster::block_on(early), fault, &[]);
        refused(pollster::block_on(event.completion()?), fault, &[]);
        Ok(())
    });
}

#[test]
fn transfer_from_before_a_reset_is_refused_and_dropped() {
    with_gpu(|gpu| {
        let data = gpu.numbers(&[0])?;
        let [waited, dropped] = [(); 2]
            .map(|()| gpu.stream.start_download(pinned(gpu, &[0]).unwrap(), .., &data).unwrap());
        // SAFETY: nothing else uses the context.
        unsafe { gpu.device().reset() }?;
        refused(waited.wait(), ErrorKind::Reset, &[]);
        drop(dropped);
        Ok(())
    });
}

#[test]
fn events_future_is_for_the_record_that_it_was_made_from() {
    with_gpu(|gpu| {
        let (data, event) = (Buffer::mapped(&gpu.context, 1)?, Event::new(&gpu.context)?);
        pollster::block_on(event.completion()?)?;
        gpu.delay(&gpu.stream, 20).and(gpu.add_on(&gpu.stream, &data, 4))?;
        event.record(&gpu.stream)?;
        let completion = event.completion()?;
        event.record(&Stream::new(&gpu.context)?).and(event.destroy())?;
        pollster::block_on(completion)?;
        assert_eq!(data.as_slice()?, [4]);
        gpu.context.synchronize()
    });
}
