//! Memory of every kind.

mod allocate;
mod bare;
mod buffer;
mod captured;
mod copy;
#[cfg(unix)]
pub(crate) mod descriptor;
mod directional;
mod extent;
mod fill;
mod fill_plan;
mod growing;
mod host_access;
mod host_memory;
mod ipc;
mod location;
mod managed;
mod order;
mod pitched;
mod pointer_info;
mod pool;
mod pool_sharing;
mod ptr;
mod raw_parts;
mod rectangle;
mod release;
mod staging;
mod stream_ordered;
mod transfer;
mod view;

pub(crate) use self::allocate::out_of_memory;
pub use self::allocate::{Access, PinnedOptions};
#[cfg(feature = "batch")]
pub(crate) use self::bare::{Side, plan_copy, plan_fill};
pub use self::buffer::Buffer;
pub(crate) use self::captured::CapturedMemory;
#[cfg(feature = "batch")]
pub(crate) use self::copy::bytes_to_copy;
#[cfg(feature = "batch")]
pub(crate) use self::fill_plan::{Fill, FillPlan, FillStep, Row};
pub use self::growing::GrowingBuffer;
pub use self::ipc::{IpcEvent, IpcMemory};
pub use self::location::{Location, MemoryKind};
pub use self::managed::{Advice, Attachment, Processor};
pub use self::pointer_info::PointerInfo;
pub use self::pool::{Pool, PoolUsage};
pub use self::pool_sharing::{IpcPoolMemory, PoolOptions};
pub use self::ptr::DevicePtr;
pub use self::raw_parts::{Allocator, RawParts};
pub use self::rectangle::Rectangle;
#[cfg(feature = "batch")]
pub(crate) use self::rectangle::RectangleCopy;
pub use self::transfer::{Transfer, TransferError};
pub use self::view::{View, ViewMut};
