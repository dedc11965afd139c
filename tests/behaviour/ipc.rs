use std::io::Write;
use std::process::Stdio;

use cuda_shim::bytemuck::{Zeroable, bytes_of, bytes_of_mut, cast};
use cuda_shim::sys::driver::*;
use cuda_shim::*;

use crate::fixture::*;
use crate::runner;

const IMPORTER: &str = "CUSHIM_TEST_IMPORTER";

/// Runs the test again in another process, sends it `message`, and waits for it after `meanwhile`.
fn run_importer(message: &[u8], meanwhile: impl FnOnce()) {
    let mut importer =
        runner::this_test().env(IMPORTER, "1").stdin(Stdio::piped()).spawn().unwrap();
    importer.stdin.take().unwrap().write_all(message).unwrap();
    meanwhile();
    assert!(importer.wait().unwrap().success());
}

#[test]
fn another_process_works_on_shared_memory_after_a_shared_event() {
    with_gpu(|gpu| {
        if std::env::var_os(IMPORTER).is_some() {
            return import(gpu);
        }
        let data = gpu.numbers(&[1, 2, 3])?;
        let event = Event::with_options(&gpu.context, EventOptions::new().interprocess())?;
        gpu.add_on(&gpu.stream, &data, 10)?;
        event.record(&gpu.stream)?;
        // SAFETY: the buffer outlives the other process, and is left alone meanwhile.
        let tail = unsafe { Buffer::borrow_raw(data.slice(1..)?.ptr().as_ptr(), 2)?.export_ipc() }?;
        let message = [bytes_of(&tail), bytes_of(&event.export_ipc()?)].concat();
        run_importer(&message, || gpu.stream.synchronize().unwrap());
        assert_eq!(data.to_vec(&gpu.stream)?, [11, 112, 113]);
        Ok(())
    });
}

fn import(gpu: &Gpu) -> Result<()> {
    let (mut memory, mut event) = (IpcMemory::zeroed(), IpcEvent::zeroed());
    for part in [bytes_of_mut(&mut memory), bytes_of_mut(&mut event)] {
        std::io::Read::read_exact(&mut std::io::stdin(), part).unwrap();
    }
    // SAFETY: the exporter waits for this process.
    let (data, event) = unsafe {
        invalid(Buffer::<[u32; 3]>::open_ipc(&gpu.context, &memory), &["8 bytes", "12-byte"]);
        (Buffer::open_ipc(&gpu.context, &memory)?, Event::open_ipc(&gpu.context, &event)?)
    };
    gpu.stream.wait(&event)?;
    gpu.add_on(&gpu.stream, &data, 100)?;
    assert_eq!(data.to_vec(&gpu.stream)?, [112, 113]);
    Ok(())
}

#[test]
fn handles_convert_to_and_from_the_drivers_bytes() {
    with_gpu(|gpu| {
        let _current = gpu.context.push()?;
        if std::env::var_os(IMPORTER).is_some() {
            return import_driver_bytes(gpu);
        }
        let data = gpu.numbers(&[1, 2, 3])?;
        let event = Event::with_options(&gpu.context, EventOptions::new().interprocess())?;
        event.record(&gpu.stream)?;
        gpu.stream.synchronize()?;
        let (mut raw_memory, mut raw_event) =
            (CUipcMemHandle::default(), CUipcEventHandle::default());
        // SAFETY: the buffer outlives the other process, and is left alone meanwhile.
        let tail = unsafe {
            check!(cuIpcGetMemHandle(&mut raw_memory, data.ptr().raw()))?;
            check!(cuIpcGetEventHandle(&mut raw_event, event.raw()))?;
            Buffer::borrow_raw(data.slice(1..)?.ptr().as_ptr(), 2)?.export_ipc()?
        };
        let (bytes, offset) = tail.to_driver_bytes();
        assert_eq!((offset, tail.size()), (4, 8));
        let ours = event.export_ipc()?.to_driver_bytes();
        let message = [cast(raw_memory.reserved), cast(raw_event.reserved), bytes, ours];
        run_importer(message.as_flattened(), || ());
        assert_eq!(data.to_vec(&gpu.stream)?, [1, 102, 103]);
        Ok(())
    });
}

/// Opens the driver's two handles through the shim, and then the shim's two through the driver.
fn import_driver_bytes(gpu: &Gpu) -> Result<()> {
    let mut message = [[0; 64]; 4];
    std::io::Read::read_exact(&mut std::io::stdin(), message.as_flattened_mut()).unwrap();
    let [raw_memory, raw_event, our_memory, our_event] = message;
    // SAFETY: the exporter waits for this process, and what is opened raw is closed.
    unsafe {
        let open = |offset, size| {
            let memory = IpcMemory::from_driver_bytes(raw_memory, offset, size);
            Buffer::<u32>::open_ipc(&gpu.context, &memory)
        };
        invalid(open(0, 1 << 30), &["the handle's range", "past the end"]);
        invalid(open(usize::MAX - 3, 8), &["the handle's range", "past the end"]);
        invalid(open(1, 4), &["not aligned"]);
        Event::open_ipc(&gpu.context, &IpcEvent::from_driver_bytes(raw_event))?.synchronize()?;
        let tail = open(4, 8)?;
        gpu.add_on(&gpu.stream, &tail, 100)?;
        gpu.stream.synchronize()?;
        tail.destroy()?;

        let (mut base, mut event) = (0, std::ptr::null_mut());
        let flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS.0;
        check!(cuIpcOpenEventHandle(&mut event, CUipcEventHandle { reserved: cast(our_event) }))?;
        Event::from_raw(&gpu.context, event).synchronize()?;
        check!(cuIpcOpenMemHandle(
            &mut base,
            CUipcMemHandle { reserved: cast(our_memory) },
            flags
        ))?;
        assert_eq!(Buffer::borrow_raw(base as *mut u32, 3)?.to_vec(&gpu.stream)?, [1, 102, 103]);
        check!(cuIpcCloseMemHandle(base))
    }
}

#[test]
fn what_cannot_be_shared_says_why() {
    with_gpu(|gpu| {
        let error = Event::new(&gpu.context)?.export_ipc().unwrap_err();
        assert!(error.message().contains("interprocess option"), "{error}");
        let buffers = gpu.every_kind(1)?;
        // SAFETY: nothing is opened.
        unsafe {
            invalid(buffers[1].export_ipc(), &["pool memory"]);
            invalid(buffers[2].export_ipc(), &["only device memory"]);
            invalid(gpu.numbers(&[])?.export_ipc(), &["empty"]);
            let error =
                Buffer::<u32>::open_ipc(&gpu.context, &buffers[0].export_ipc()?).unwrap_err();
            assert!(error.message().contains("another process"), "{error}");
        }
        Ok(())
    });
}
