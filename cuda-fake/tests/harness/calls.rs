//! A little driver-API code to test.

use std::ptr::null_mut;

pub use cuda_sys::driver::*;

pub type Outcome<T = ()> = Result<T, CUresult>;

/// Makes a call, and gives its status as a `Result`.
macro_rules! call {
    ($call:expr) => {
        // SAFETY: the tests pass live host memory, and the fake checks everything else.
        match unsafe { $call } {
            CUDA_SUCCESS => Ok(()),
            status => Err(status),
        }
    };
}
pub(crate) use call;

/// Device 0's primary context, retained and current.
pub struct Primary(());

impl Primary {
    pub fn new() -> Outcome<Self> {
        let mut context = null_mut();
        call!(cuInit(0))?;
        call!(cuDevicePrimaryCtxRetain(&mut context, 0))?;
        let primary = Self(());
        call!(cuCtxSetCurrent(context))?;
        Ok(primary)
    }
}

impl Drop for Primary {
    fn drop(&mut self) {
        _ = call!(cuDevicePrimaryCtxRelease(0));
    }
}

pub fn allocate(size: usize) -> Outcome<CUdeviceptr> {
    let mut address = 0;
    call!(cuMemAlloc(&mut address, size)).map(|()| address)
}

pub fn free(address: CUdeviceptr) -> Outcome {
    call!(cuMemFree(address))
}

/// It leaks the first allocation if the second fails.
pub fn allocate_two_carelessly() -> Outcome {
    let _primary = Primary::new()?;
    let (first, second) = (allocate(100)?, allocate(200)?);
    free(first).and(free(second))
}

pub fn free_twice() -> Outcome {
    let _primary = Primary::new()?;
    let address = allocate(4)?;
    free(address)?;
    assert_eq!(free(address), Err(CUDA_ERROR_INVALID_VALUE));
    Ok(())
}

pub fn leak() -> Outcome {
    let _primary = Primary::new()?;
    allocate(100).map(drop)
}

/// Two streams with no order between them write 1 and 2 to a word. It gives the word.
pub fn write_on_two_streams() -> Outcome<u32> {
    let _primary = Primary::new()?;
    let (address, mut streams, mut word) = (allocate(4)?, [null_mut(); 2], 0_u32);
    for (value, stream) in (1..).zip(&mut streams) {
        call!(cuStreamCreate(stream, CU_STREAM_NON_BLOCKING.0))?;
        call!(cuMemsetD32Async(address, value, 1, *stream))?;
    }
    call!(cuCtxSynchronize())?;
    call!(cuMemcpyDtoH((&raw mut word).cast(), address, 4))?;
    streams.into_iter().try_for_each(|stream| call!(cuStreamDestroy(stream)))?;
    free(address).map(|()| word)
}
