//! Kernels that only touch memory, and short ways to order them.

use std::ops::Range;
use std::ptr;

use cuda_fake::{CKernel, CLaunch};

use crate::fixture::*;
use crate::graph_fixture::*;

/// What the kernel does with its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum How {
    Read,
    Write,
    Atomic,
    /// It asks for the range with `memory`, and reads it.
    SilentRead,
    /// Likewise, and changes the first byte, or the last.
    SilentFirst,
    SilentLast,
}

/// The kernel `touch`, through the C interface.
#[derive(Clone, Copy)]
pub struct Toucher(CUfunction);

unsafe extern "C" fn touch(launch: *const CLaunch) {
    // SAFETY: `Toucher` passes these three arguments, and each pointer that is given has `size` bytes.
    unsafe {
        let (it, arg) = (&*launch, |index| *(*launch).args.add(index));
        let (address, size, how) = (*arg(0).cast(), *arg(1).cast::<usize>(), *arg(2).cast());
        let (bytes, changed) = match how {
            How::Read => ((it.read)(launch, address, size).cast_mut(), None),
            How::Write => ((it.write)(launch, address, size), None),
            How::Atomic => ((it.atomic)(launch, address, size), None),
            How::SilentRead => ((it.memory)(launch, address, size), None),
            How::SilentFirst => ((it.memory)(launch, address, size), Some(0)),
            How::SilentLast => ((it.memory)(launch, address, size), Some(size - 1)),
        };
        if let Some(at) = changed.filter(|_| !bytes.is_null()) {
            *bytes.cast::<u8>().add(at) ^= 1;
        }
    }
}

impl Toucher {
    pub fn load() -> Self {
        let end = CKernel { name: ptr::null(), run: None, arg_sizes: ptr::null() };
        let table = [CKernel { name: c"touch".as_ptr(), run: Some(touch), ..end }, end];
        // SAFETY: the table is valid, and ends with a null name.
        unsafe { cuda_fake::register_c_kernels(table.as_ptr()) };
        let module = load(
            ".version 7.0 .target sm_60 .address_size 64
            .visible .entry touch(.param .u64 at, .param .u64 size, .param .u8 how) { ret; }",
        );
        Self(function(module.unwrap(), c"touch"))
    }

    pub fn try_on(self, stream: CUstream, how: How, bytes: Range<u64>) -> CUresult {
        let size = bytes.end - bytes.start;
        launch(self.0, stream, &mut [pointer(&bytes.start), pointer(&size), pointer(&how)])
    }

    pub fn on(self, stream: CUstream, how: How, bytes: Range<u64>) {
        assert_eq!(self.try_on(stream, how, bytes), CUDA_SUCCESS);
    }

    pub fn node(
        self,
        graph: CUgraph,
        after: &[CUgraphNode],
        how: How,
        bytes: Range<u64>,
    ) -> CUgraphNode {
        let size = bytes.end - bytes.start;
        let mut args = [pointer(&bytes.start), pointer(&size), pointer(&how)];
        add_kernel(graph, after, &kernel_node(self.0, &mut args))
    }
}
