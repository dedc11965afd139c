//! Hints for managed memory, and attaching it to a stream.
//!
//! These use the unversioned symbols, which take a device number, and which drivers for CUDA 12 and
//! 13 both export.

use bytemuck::Pod;
use cuda_sys::driver::*;

use super::order::Touch;
use super::{Buffer, Location, View};
use crate::context::scope::Scope;
use crate::error::{call, refuse};
use crate::{CaptureStatus, Context, Device, Event, Feature, Result, Status, Stream};

/// Where managed memory can reside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Processor {
    /// With the host.
    Cpu,
    /// On a device.
    Device(Device),
}

impl Processor {
    fn raw(self) -> CUdevice {
        match self {
            Self::Cpu => CU_DEVICE_CPU,
            Self::Device(device) => device.raw(),
        }
    }
}

/// How managed memory will be used. See [`View::advise`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Advice {
    /// It is seldom written, so each reader may keep a copy.
    ReadMostly,
    /// Undoes `ReadMostly`.
    UnsetReadMostly,
    /// It should stay here when others touch it.
    PreferredLocation(Processor),
    /// Undoes `PreferredLocation`.
    UnsetPreferredLocation,
    /// It should stay mapped for this processor, wherever it is.
    AccessedBy(Processor),
    /// Undoes `AccessedBy`.
    UnsetAccessedBy(Processor),
}

/// Whose work may use some managed memory. See [`Stream::attach`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attachment {
    /// Every stream's, as at first.
    Global,
    /// No stream's.
    Host,
    /// This stream's, until it is destroyed.
    Stream,
}

impl<T: Pod> View<'_, T> {
    /// Tells the driver how this managed memory will be used.
    #[doc(alias = "cuMemAdvise")]
    #[track_caller]
    pub fn advise(&self, advice: Advice) -> Result<()> {
        const CALL: &str = "cuMemAdvise";
        let (advice, processor) = match advice {
            Advice::ReadMostly => (CU_MEM_ADVISE_SET_READ_MOSTLY, Processor::Cpu),
            Advice::UnsetReadMostly => (CU_MEM_ADVISE_UNSET_READ_MOSTLY, Processor::Cpu),
            Advice::PreferredLocation(at) => (CU_MEM_ADVISE_SET_PREFERRED_LOCATION, at),
            Advice::UnsetPreferredLocation => {
                (CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, Processor::Cpu)
            }
            Advice::AccessedBy(by) => (CU_MEM_ADVISE_SET_ACCESSED_BY, by),
            Advice::UnsetAccessedBy(by) => (CU_MEM_ADVISE_UNSET_ACCESSED_BY, by),
        };
        self.require_managed(CALL, processor)?;
        self.origin.state.verify(CALL, "buffer")?;
        if self.size() == 0 {
            return Ok(());
        }
        // SAFETY: the context and its memory are alive, and advice changes no contents.
        unsafe {
            let _scope = Scope::new(self.origin.state.raw())?;
            cuMemAdvise_v1(self.address(), self.size(), advice, processor.raw()).check(CALL)
        }
    }

    #[track_caller]
    fn require_managed(&self, call: &'static str, processor: Processor) -> Result<()> {
        match (self.location(), processor) {
            (Location::Managed(_), Processor::Device(device)) => {
                device.require(Feature::ConcurrentManagedAccess, call)
            }
            (Location::Managed(_), Processor::Cpu) => Ok(()),
            (other, _) => {
                refuse!(InvalidArgument, call, "this needs managed memory, and was given {other}")
            }
        }
    }
}

impl Stream {
    /// Queues a change of whose work may use a whole managed allocation. Where there is no
    /// [concurrent access](Feature::ConcurrentManagedAccess), the host may then touch the memory whenever that
    /// work is done, while other kernels run. It can't be captured.
    ///
    /// # Safety
    /// The buffer outlives the change. From then on no other work uses it, safe calls included.
    #[doc(alias = "cuStreamAttachMemAsync")]
    #[track_caller]
    pub unsafe fn attach<T: Pod>(&self, buffer: &Buffer<T>, to: Attachment) -> Result<()> {
        const CALL: &str = "cuStreamAttachMemAsync";
        let memory = buffer.view();
        memory.require_managed(CALL, Processor::Cpu)?;
        memory.origin.state.verify(CALL, "buffer")?;
        let _scope = self.enter(CALL)?;
        self.refuse_capture(CALL, "attaching memory")?;
        let flags = match to {
            Attachment::Global => CU_MEM_ATTACH_GLOBAL,
            Attachment::Host => CU_MEM_ATTACH_HOST,
            Attachment::Stream if self.is_default() && self.raw() != CU_STREAM_PER_THREAD => {
                refuse!(
                    InvalidArgument,
                    CALL,
                    "memory can't be attached to the legacy default stream alone; create a stream"
                )
            }
            Attachment::Stream => CU_MEM_ATTACH_SINGLE,
        };
        if memory.size() == 0 {
            return Ok(());
        }
        // SAFETY: the caller's promise, and the stream and the memory are alive.
        unsafe {
            call!(cuStreamAttachMemAsync(self.raw(), memory.address(), memory.size(), flags.0))
        }
        .map_err(|error| match error.is(CUDA_ERROR_INVALID_VALUE) {
            true => error.because("only a whole allocation can be attached"),
            false => error,
        })
    }

    /// Queues a move of managed memory to where it is needed next, which spares page faults.
    #[doc(alias = "cuMemPrefetchAsync")]
    #[track_caller]
    pub fn prefetch<'a, T: Pod>(
        &self,
        memory: impl Into<View<'a, T>>,
        to: Processor,
    ) -> Result<()> {
        const CALL: &str = "cuMemPrefetchAsync";
        let memory = memory.into();
        memory.require_managed(CALL, to)?;
        self.context().device().require(Feature::ConcurrentManagedAccess, CALL)?;
        let prefetch = |raw| match memory.size() {
            0 => CUDA_SUCCESS,
            // SAFETY: the stream and the memory are alive, a prefetch changes no contents, and the
            // memory's drop waits for it.
            size => unsafe { cuMemPrefetchAsync_v1(memory.address(), size, to.raw(), raw) },
        };
        let (touches, home) = ([(memory.origin, Touch::Prefetch)], memory.origin.state);
        if std::ptr::eq(home, self.state()) {
            return self.in_order(CALL, touches, || self.enqueue(CALL, [memory.used()], prefetch));
        }
        self.enqueue(CALL, [memory.used()], prefetch)?;
        if self.capture_status()? != CaptureStatus::None {
            return Ok(());
        }
        // A buffer must not depend on another context, which may end first. So a stream of its own
        // follows the prefetch, and the buffer remembers that one.
        // SAFETY: the buffer keeps its context alive, and outlives the follower.
        let follower = Stream::new(&unsafe { Context::borrow_raw(home.raw()) }?)?;
        let event = Event::new(self.context())?;
        event.record(self)?;
        follower.in_order(CALL, touches, || follower.wait(&event))
    }
}
