//! Compiles CUDA C++ at run time with NVRTC, links with nvJitLink, and keeps the results on disk.
//!
//! ```no_run
//! use cuda_shim::Device;
//! use cuda_shim::jit::Program;
//!
//! let context = Device::get(0)?.primary_context()?;
//! let source = "template <class T> __global__ void twice(T *x) { x[threadIdx.x] *= 2; }";
//! let module = Program::new("twice.cu", source).instantiate("twice<float>").load(&context)?;
//! let twice = module.kernel("twice<float>")?;
//! # Ok::<(), cuda_shim::Error>(())
//! ```
//!
//! The two libraries are loaded when they are first needed. Only the calls that take a context
//! need a driver.

mod byte_order_marks;
mod cache;
mod compiled;
mod compiler;
mod cuda_headers;
mod includes;
mod link_inputs;
mod linker;
mod nvjitlink;
mod nvrtc;
mod options;
mod program;
mod spelling;
mod target;
mod text;

pub use self::compiled::Compiled;
pub(crate) use self::compiled::Symbols;
pub use self::linker::Linker;
pub use self::program::{Output, Program};
pub use crate::image::Target;
use crate::{Context, Module, Result};

/// Compiles `source` for the context's device, or takes it from the cache, and loads it. Messages
/// call it `kernel.cu`. [`Program`] has the options.
#[track_caller]
pub fn load(context: &Context, source: impl AsRef<[u8]>) -> Result<Module> {
    Program::new("kernel.cu", source.as_ref()).load(context)
}
