//! Thin checked wrappers over the CUDA driver, at the driver's own cost.
//!
//! The driver is loaded at the first call, so this builds with Rust alone. It needs a driver for
//! CUDA 12.0 or newer.
//!
//! ```no_run
//! use cuda_shim::{Buffer, Device, LaunchConfig, Module, Stream, launch};
//!
//! let context = Device::get(0)?.primary_context()?;
//! let stream = Stream::new(&context)?;
//! // SAFETY: the file is valid PTX.
//! let module = unsafe { Module::load_file(&context, "kernels/kernels.ptx") }?;
//! let add = module.kernel("add")?.bind()?;
//!
//! let numbers = Buffer::from_slice(&stream, &[1, 2, 3])?;
//! // SAFETY: `add(int *, int, unsigned)` stays within the three numbers, which outlive it.
//! unsafe { launch!(add, &stream, LaunchConfig::new(1, 3), numbers.ptr(), 10i32, 3u32) }?;
//! assert_eq!(numbers.to_vec(&stream)?, [11, 12, 13]);
//! # Ok::<(), cuda_shim::Error>(())
//! ```
//!
//! - Every object works from any thread and keeps its context alive. No call changes the thread's
//!   current context, but for [`Context::bind`] and [`Context::push`].
//! - Launches, event records, stream waits, queries, and asynchronous copies and fills of buffers
//!   are one driver call each, with no allocation or lock.
//! - Safe calls give the results of program order, on any streams and threads. Launches and other
//!   `unsafe` calls are not tracked.
//!
//! | Feature | Gives |
//! |---|---|
//! | `image` (default) | checks of PTX, cubins and fatbins before the driver sees them |
//! | `batch` | `Batch` |
//! | `future` | `Stream::completion`, `Event::completion`, and awaiting a [`Transfer`] |
//! | `jit` | the module of that name, which compiles CUDA C++ at run time |
//! | `dlpack`, `arrow` | modules of those names, which share buffers with other libraries |

#[cfg(feature = "batch")]
mod batch;
mod context;
mod device;
mod driver;
mod error;
mod event;
#[cfg(any(feature = "arrow", feature = "dlpack"))]
mod exchange;
mod graph;
mod handle;
#[cfg(feature = "image")]
pub mod image;
#[cfg(feature = "jit")]
pub mod jit;
mod kernel;
mod memory;
mod module;
mod poll;
mod process;
mod stream;
mod virtual_memory;

pub use bytemuck;
pub use cuda_sys as sys;

#[cfg(feature = "batch")]
pub use self::batch::{Batch, BatchOptions, BatchStats, Miss, Patching};
pub use self::context::{Context, ContextGuard};
pub use self::device::{ContextState, Device, Feature};
pub use self::driver::{driver_symbol, driver_symbol_exact, driver_version, init};
pub use self::error::{Error, ErrorKind, Result, Status};
pub use self::event::{Event, EventOptions};
#[cfg(feature = "arrow")]
pub use self::exchange::arrow;
#[cfg(feature = "dlpack")]
pub use self::exchange::dlpack;
pub use self::graph::{
    CaptureMode, CaptureStatus, Graph, GraphExec, InstantiateOptions, Node, Refusal, Update,
};
#[doc(hidden)]
pub use self::kernel::__fields;
pub use self::kernel::{
    Arguments, ByValue, CacheConfig, Dim3, Im2colBox, Interleave, Kernel, KernelArgs, KernelStruct,
    L2Promotion, LaunchConfig, LaunchOptions, Occupancy, Swizzle, TensorElement, TensorLayout,
    TensorMap, TensorMapOptions, Untyped,
};
pub use self::memory::{
    Access, Advice, Allocator, Attachment, Buffer, DevicePtr, GrowingBuffer, IpcEvent, IpcMemory,
    IpcPoolMemory, Location, MemoryKind, PinnedOptions, PointerInfo, Pool, PoolOptions, PoolUsage,
    Processor, RawParts, Rectangle, Transfer, TransferError, View, ViewMut,
};
pub use self::module::{Library, LoadOptions, Module};
#[cfg(feature = "future")]
pub use self::stream::Completion;
pub use self::stream::{Barrier, Condition, GreenContext, Stream, StreamOptions};
pub use self::virtual_memory::{
    Mapping, PhysicalMemory, PhysicalMemoryOptions, Reservation, ReservationOptions,
};

const _: () = assert!(size_of::<Result<()>>() == size_of::<usize>());
