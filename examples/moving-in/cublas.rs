//! cuBLAS adds a matrix product to C four times: once on a shim stream, and then as a step of a
//! batch. It uses cudarc's raw bindings, so the system's loader must be able to find cuBLAS.

use cuda_shim::{Batch, Buffer, Device, Error, ErrorKind, Result, Stream};
use cudarc::cublas::sys::cublasOperation_t::CUBLAS_OP_N;
use cudarc::cublas::sys::{
    cublasCreate_v2, cublasDestroy_v2, cublasHandle_t, cublasSetStream_v2, cublasSetWorkspace_v2,
    cublasSgemm_v2, cublasStatus_t,
};

#[track_caller]
fn check_cublas(call: &'static str, status: cublasStatus_t) -> Result<()> {
    match status {
        cublasStatus_t::CUBLAS_STATUS_SUCCESS => Ok(()),
        _ => Err(Error::new(ErrorKind::StepFailed, call, format!("cuBLAS gave {status:?}"))),
    }
}

/// A cuBLAS handle, which keeps its stream and its workspace alive.
struct Blas {
    handle: cublasHandle_t,
    stream: Stream,
    workspace: Buffer<u8>,
}

impl Blas {
    /// Leaves the stream's context current on this thread, as every cuBLAS call needs.
    fn new(stream: &Stream) -> Result<Self> {
        stream.context().bind()?;
        let workspace = Buffer::device(stream.context(), 32 << 20)?;
        let mut handle = std::ptr::null_mut();
        // SAFETY: the call writes one handle.
        check_cublas("cublasCreate", unsafe { cublasCreate_v2(&mut handle) })?;
        let blas = Self { handle, stream: stream.clone(), workspace };
        let (start, size) = (blas.workspace.ptr().as_ptr().cast(), blas.workspace.len());
        // SAFETY: `blas` holds the stream and the workspace until the handle is destroyed.
        unsafe {
            check_cublas("cublasSetStream", cublasSetStream_v2(handle, stream.raw().cast()))?;
            check_cublas("cublasSetWorkspace", cublasSetWorkspace_v2(handle, start, size))?;
        }
        Ok(blas)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // Queued work may still be using the workspace. A drop can't report a failure.
        let _ = self.stream.synchronize();
        // SAFETY: the handle is ours, and is not used again.
        unsafe { cublasDestroy_v2(self.handle) };
    }
}

fn main() -> Result<()> {
    // Small whole numbers, so that the products are exact. The matrices are stored by columns.
    const N: usize = 64;
    let host_a: Vec<f32> = (0..N * N).map(|i| (i % 13) as f32).collect();
    let host_b: Vec<f32> = (0..N * N).map(|i| (i % 11) as f32).collect();

    let context = Device::get(0)?.primary_context()?;
    let stream = Stream::new(&context)?;
    let blas = Blas::new(&stream)?;
    let a = Buffer::from_slice_staged(&stream, &host_a)?;
    let b = Buffer::from_slice_staged(&stream, &host_b)?;
    let c = Buffer::<f32>::zeros(&stream, N * N)?;
    let add_product = || {
        let (n, op) = (N as i32, CUBLAS_OP_N);
        let [a, b, c] = [&a, &b, &c].map(|matrix| matrix.ptr().as_ptr());
        // SAFETY: each matrix has `n * n` elements, and is used and freed on the handle's stream
        // alone. cuBLAS reads the two factors before it returns.
        check_cublas("cublasSgemm", unsafe {
            cublasSgemm_v2(blas.handle, op, op, n, n, n, &1.0, a, n, b, n, &1.0, c, n)
        })
    };
    add_product()?;

    let mut batch = Batch::new(&context);
    for _ in 0..3 {
        let key = ("add_product", N, a.ptr(), b.ptr(), c.ptr());
        // SAFETY: the key has all that varies in the call, which queues work only on `stream`.
        // The matrices and the handle outlive the batch, and their drops follow its work.
        unsafe {
            batch.library_step(&stream, key, add_product)?;
            batch.submit(&stream)?;
        }
    }
    let result = c.to_vec(&stream)?;

    let product = |i| (0..N).map(|k| host_a[k * N + i % N] * host_b[i / N * N + k]).sum::<f32>();
    assert!(result.into_iter().eq((0..N * N).map(|i| 4.0 * product(i))));
    println!("{} results are right", N * N);
    Ok(())
}
