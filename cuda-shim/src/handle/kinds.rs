//! The table of the kinds of handle. A new kind adds one row here, and answers every column.

use std::ptr;

use cuda_sys::driver::*;

use crate::context::Waits;

/// What a reset of its context does to a handle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AtReset {
    /// It is destroyed. Releasing it afterwards would crash, or free whatever has its address now.
    Destroyed,
    /// It lives on, and must still be released.
    Survives,
    /// It is leaked, and releasing it afterwards crashes or hangs. So the shim's reset releases it
    /// first, in the order of this rank.
    ReleaseFirst(u8),
}

pub(super) struct Row {
    /// The name of the call that `release` makes.
    pub(super) call: &'static str,
    /// It needs a live handle of its kind, which is not used again.
    pub(super) release: unsafe fn(u64) -> CUresult,
    pub(super) waits: Waits,
    pub(super) at_reset: AtReset,
}

/// A range of addresses, which the driver releases by both its start and its size. The handle of a
/// kind that is marked `(Span)` is the address of one, which lasts until the release.
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) size: usize,
}

impl Span {
    pub(crate) fn handle(&self) -> u64 {
        ptr::from_ref(self).expose_provenance() as u64
    }
}

macro_rules! kinds {
    (@call $release:ident, $raw:ident) => { $release($raw as _) };
    (@call $release:ident, $raw:ident, $Span:ident) => {{
        let span = &*ptr::with_exposed_provenance::<$Span>($raw as usize);
        $release(span.start, span.size)
    }};
    ($($(#[$doc:meta])* $kind:ident: $release:ident $(($Span:ident))?, $waits:expr, $at_reset:expr;)*) => {
        /// A kind of handle.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Kind { $($(#[$doc])* $kind,)* }

        impl Kind {
            pub(super) fn row(self) -> Row {
                match self {$(
                    Self::$kind => Row {
                        call: stringify!($release),
                        // SAFETY: whoever calls `release` has a live handle of this kind.
                        release: |raw| unsafe { kinds!(@call $release, raw $(, $Span)?) },
                        waits: $waits,
                        at_reset: $at_reset,
                    },
                )*}
            }
        }
    };
}

kinds! {
    Stream:           cuStreamDestroy,     Waits::Never, AtReset::Destroyed;
    Event:            cuEventDestroy,      Waits::Never, AtReset::Destroyed;
    /// A stream of a green context, which it must not outlive.
    GreenStream:      cuStreamDestroy,     Waits::Never, AtReset::ReleaseFirst(2);
    // Gated: 12.4, since no older driver makes one.
    GreenContext:     cuGreenCtxDestroy,   Waits::Maybe, AtReset::ReleaseFirst(3);
    Module:           cuModuleUnload,      Waits::Maybe, AtReset::Destroyed;
    Graph:            cuGraphDestroy,      Waits::Maybe, AtReset::Survives;
    GraphExec:        cuGraphExecDestroy,  Waits::Maybe, AtReset::ReleaseFirst(0);
    /// A graph with nodes that the device updates.
    #[cfg_attr(not(feature = "batch"), allow(dead_code))]
    UpdatableGraph:   cuGraphDestroy,      Waits::Maybe, AtReset::ReleaseFirst(1);
    /// Device or managed memory.
    Memory:           cuMemFree,           Waits::Maybe, AtReset::Destroyed;
    PinnedMemory:     cuMemFreeHost,       Waits::Maybe, AtReset::Destroyed;
    RegisteredMemory: cuMemHostUnregister, Waits::Maybe, AtReset::Destroyed;
    IpcMemory:        cuIpcCloseMemHandle, Waits::Maybe, AtReset::Destroyed;
    Pool:             cuMemPoolDestroy,    Waits::Maybe, AtReset::Survives;
    /// This is how it is freed with no stream. See [`Owner::free_on`](super::Owner::free_on).
    PoolMemory:       cuMemFree,           Waits::Maybe, AtReset::Survives;
    PhysicalMemory:   cuMemRelease,        Waits::Maybe, AtReset::Survives;
    Mapping:          cuMemUnmap(Span),    Waits::Maybe, AtReset::Survives;
    Reservation:      cuMemAddressFree(Span), Waits::Maybe, AtReset::Survives;
}
