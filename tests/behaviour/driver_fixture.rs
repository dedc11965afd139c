//! What the tests of the raw driver start from. They hold the fake to what a GPU does.

pub use std::ffi::{CStr, CString, c_void};
pub use std::ptr::{null, null_mut};

pub use cuda_shim::sys::driver::*;

use crate::fixture::with_gpu;

/// The primary context, which is current, a stream that doesn't block, and the shared kernel `add`.
#[derive(Clone, Copy)]
pub struct Raw {
    pub context: CUcontext,
    pub stream: CUstream,
    pub add: CUfunction,
}

/// Runs `test` in its own process.
pub fn with_driver(test: impl FnOnce(Raw)) {
    with_gpu(|gpu| {
        let _current = gpu.context.push()?;
        let stream = new_stream();
        test(Raw { context: gpu.context.raw(), stream, add: gpu.add.raw() });
        ok!(cuCtxSynchronize());
        ok!(cuStreamDestroy(stream));
        Ok(())
    });
}

pub fn new_stream() -> CUstream {
    get!(out => cuStreamCreate(out, CU_STREAM_NON_BLOCKING.0))
}

pub fn pointer<T>(to: &T) -> *mut c_void {
    std::ptr::from_ref(to).cast_mut().cast()
}

/// Device memory, which is freed on drop.
pub struct Words(pub CUdeviceptr);

impl Words {
    pub fn of(values: &[u32]) -> Self {
        let address = get!(out => cuMemAlloc(out, size_of_val(values)));
        ok!(cuMemcpyHtoD(address, values.as_ptr().cast(), size_of_val(values)));
        ok!(cuCtxSynchronize());
        Self(address)
    }
}

impl Drop for Words {
    fn drop(&mut self) {
        ok!(cuMemFree(self.0));
    }
}

/// The words at an address, once all work has finished.
pub fn read<const N: usize>(address: CUdeviceptr) -> [u32; N] {
    let mut words = [0; N];
    ok!(cuCtxSynchronize());
    ok!(cuMemcpyDtoH(words.as_mut_ptr().cast(), address, 4 * N));
    words
}

/// Launches a kernel with the signature of `add` on one word.
///
/// # Safety
/// The handles are live, and so is the word until the kernel has run.
pub unsafe fn add(kernel: CUfunction, stream: CUstream, word: CUdeviceptr, value: u32) -> CUresult {
    let mut args = [pointer(&word), pointer(&value), pointer(&1_u32)];
    status!(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, args.as_mut_ptr(), null_mut()))
}

/// PTX for compute capability 9.0, given what follows its header.
pub fn ptx(body: &str) -> CString {
    CString::new(format!(".version 7.8\n.target sm_90\n.address_size 64\n{body}\n")).unwrap()
}

/// A graph, which is destroyed on drop.
pub struct Nodes(pub CUgraph);

impl Nodes {
    pub fn new() -> Self {
        Self(get!(out => cuGraphCreate(out, 0)))
    }

    pub fn capture(stream: CUstream, work: impl FnOnce()) -> Self {
        ok!(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        work();
        Self(get!(out => cuStreamEndCapture(stream, out)))
    }

    pub fn all(&self) -> Vec<CUgraphNode> {
        let mut count = get!(out => cuGraphGetNodes(self.0, null_mut(), out));
        let mut nodes = vec![null_mut(); count];
        ok!(cuGraphGetNodes(self.0, nodes.as_mut_ptr(), &mut count));
        nodes
    }

    pub fn types(&self) -> Vec<CUgraphNodeType> {
        self.all().into_iter().map(|node| get!(out => cuGraphNodeGetType(node, out))).collect()
    }

    /// A graph whose only node is a copy of this one.
    pub fn nested(&self) -> Self {
        let parent = Self::new();
        ok!(cuGraphAddChildGraphNode(&mut null_mut(), parent.0, null(), 0, self.0));
        parent
    }

    pub fn instantiate(&self) -> Executable {
        Executable(get!(out => cuGraphInstantiate(out, self.0, 0)))
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        ok!(cuGraphDestroy(self.0));
    }
}

/// An executable graph, which is destroyed on drop.
pub struct Executable(pub CUgraphExec);

impl Executable {
    pub fn run(&self, stream: CUstream) {
        ok!(cuGraphLaunch(self.0, stream));
        ok!(cuStreamSynchronize(stream));
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        ok!(cuGraphExecDestroy(self.0));
    }
}
