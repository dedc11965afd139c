//! Copies on bare pointers, which are checked against what they really point to.

use std::ffi::c_void;

use cuda_sys::driver::cuMemcpyAsync;

use super::copy::{CALL, require_apart};
use super::host_memory::stray;
use super::{Location, MemoryKind, PointerInfo};
use crate::error::refuse;
use crate::{CaptureStatus, Result, Status, Stream};

/// Which side of a copy the caller says is device memory.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Upload,
    Download,
    Any,
}

macro_rules! copies {
    ($($(#[$doc:meta])* $blocking:ident, $queued:ident: $direction:ident;)*) => {$(
        $(#[$doc])*
        ///
        /// It runs after the work queued so far, and waits. After a refusal nothing is written.
        ///
        /// # Safety
        /// `size` bytes may be written at `to` and read at `from`. The checks can't see the extent
        /// of plain host memory, or that a freed address has been allocated again.
        #[track_caller]
        pub unsafe fn $blocking(&self, to: *mut c_void, from: *const c_void, size: usize) -> Result<()> {
            let blocking = self.begin_blocking_on(CALL, [])?;
            // SAFETY: the caller's promise, which lasts until the copy has finished.
            unsafe { self.$queued(to, from, size) }?;
            blocking.finish()
        }

        #[doc = concat!("[`Self::", stringify!($blocking), "`] without the wait.")]
        ///
        /// # Safety
        /// The same, until the copy has finished.
        #[track_caller]
        pub unsafe fn $queued(&self, to: *mut c_void, from: *const c_void, size: usize) -> Result<()> {
            self.context().state().check(CALL, "stream")?;
            check(self, Direction::$direction, to, from, size)?;
            // SAFETY: the caller's promise.
            let copy = move |raw| unsafe { cuMemcpyAsync(to as u64, from as u64, size, raw) };
            self.dispatch_bound(CALL, [], copy)?.check(CALL)
        }
    )*};
}

impl Stream {
    copies! {
        /// Copies from the host to device or managed memory. A host address as `to`, swapped
        /// arguments, a freed pointer and a range past an allocation's end are refused.
        upload_raw, upload_raw_async: Upload;
        /// Copies from device or managed memory to the host, with the checks of [`Self::upload_raw`].
        download_raw, download_raw_async: Download;
        /// Copies between any two kinds of memory. Null, overlap and a range past the end of a CUDA
        /// allocation are refused. Two host addresses are not, so prefer a directional call.
        copy_raw, copy_raw_async: Any;
    }

    /// Looks for an address that the driver doesn't know among the memory of graphs, if the stream is
    /// capturing. Outside a capture the driver would take it for the host's.
    #[cold]
    #[track_caller]
    pub(super) fn find_in_capture(
        &self,
        info: &mut PointerInfo,
        call: &'static str,
        what: &str,
        size: usize,
    ) -> Result<()> {
        if self.capture_status()? == CaptureStatus::None {
            return Ok(());
        }
        info.find_in_graphs(self.context(), call, what, size)
    }
}

#[track_caller]
fn check(
    stream: &Stream,
    direction: Direction,
    to: *const c_void,
    from: *const c_void,
    size: usize,
) -> Result<()> {
    if size == 0 {
        return Ok(());
    }
    let mut sides = [
        ("the destination", to, PointerInfo::with_mapping(to)?),
        ("the source", from, PointerInfo::with_mapping(from)?),
    ];
    let call = match direction {
        Direction::Upload => "upload",
        Direction::Download => "download",
        Direction::Any => "copy",
    };
    for (name, pointer, _) in sides {
        require_non_null(call, name, pointer)?;
    }
    if direction != Direction::Any {
        let (name, _, info) = &mut sides[usize::from(direction == Direction::Download)];
        if info.location() == Location::Cpu {
            info.require_room(call, name, size)?;
            stream.find_in_capture(info, call, name, size)?;
        }
        let [device, host] =
            if direction == Direction::Upload { sides } else { [sides[1], sides[0]] };
        let ((device_name, device_ptr, device), (host_name, host_ptr, host)) = (device, host);
        let (at_device, at_host) = (device.location(), host.location());
        let on_device = |kind| matches!(kind, MemoryKind::Device | MemoryKind::Managed);
        if !on_device(at_device.kind()) {
            let really = match at_device.kind() {
                MemoryKind::Host => stray(device_ptr as u64).to_owned(),
                _ => format!("{at_device}; the plain copy call takes any kind"),
            };
            if on_device(at_host.kind()) {
                let really = really.split(';').next().unwrap_or_default();
                refuse!(
                    InvalidArgument,
                    call,
                    "{device_name} {device_ptr:p} is {really}, and {host_name} {host_ptr:p} is {at_host}; \
                     the arguments look swapped: the destination comes first"
                );
            }
            refuse!(
                InvalidArgument,
                call,
                "{device_name} {device_ptr:p} must be device memory, but it is {really}"
            );
        }
        if !at_host.is_host_accessible() {
            refuse!(
                InvalidArgument,
                call,
                "{host_name} {host_ptr:p} must be host memory, but it is {at_host}; the plain copy call takes any kind"
            );
        }
    }
    for (name, _, info) in sides {
        info.require_room(call, name, size)?;
    }
    require_apart(to as u64, from as u64, size)
}

#[inline]
#[track_caller]
pub(super) fn require_non_null(
    call: &'static str,
    name: &str,
    pointer: *const c_void,
) -> Result<()> {
    if pointer.is_null() {
        refuse!(InvalidArgument, call, "{name} is null; check that its allocation succeeded");
    }
    Ok(())
}
