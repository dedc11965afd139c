//! The word that a hot call loads to learn whether it may go straight to the driver.
//!
//! States are never freed, only reused. That lets the fork handler walk them without a lock.

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use cuda_sys::driver::*;

use crate::error::refuse;
use crate::{Result, Status, process};

const RESET: u32 = 1;
const FORKED: u32 = 2;
const STRICT: u32 = 4;
pub(crate) const DEFAULT_STREAM: u32 = 8;

static ALL: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

/// Stands in for the context of plain host memory, which has none.
pub(crate) static NO_CONTEXT: State = State::new();

/// One life of one context: a reset ends it, though the driver's handle stays the same.
#[repr(C)]
pub(crate) struct State {
    word: AtomicU32,
    /// `word` with [`DEFAULT_STREAM`] set, for the context's default streams to load.
    default_word: AtomicU32,
    raw: AtomicPtr<CUctx_st>,
    id: AtomicU64,
    taken: AtomicBool,
    next: AtomicPtr<State>,
}

impl State {
    const fn new() -> Self {
        Self {
            word: AtomicU32::new(0),
            default_word: AtomicU32::new(DEFAULT_STREAM),
            raw: AtomicPtr::new(ptr::null_mut()),
            id: AtomicU64::new(0),
            taken: AtomicBool::new(true),
            next: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// A state for the context `raw`, whose id is `id`. Give it back with [`Self::free`].
    #[track_caller]
    pub(super) fn take(raw: CUcontext, id: u64) -> Result<&'static Self> {
        let word = match std::env::var_os("CUSHIM_STRICT") {
            Some(value) if value == "1" => STRICT,
            Some(value) if value != "0" && !value.is_empty() => {
                refuse!(
                    InvalidArgument,
                    "CUSHIM_STRICT",
                    "the value is {value:?}; set it to 1 or 0"
                )
            }
            _ => 0,
        };
        let state = all().find(|state| !state.taken.swap(true, Acquire)).unwrap_or_else(|| {
            let state: &'static Self = Box::leak(Box::new(Self::new()));
            let _always_ok = ALL.fetch_update(AcqRel, Acquire, |head| {
                state.next.store(head, Relaxed);
                Some(ptr::from_ref(state).cast_mut())
            });
            state
        });
        state.word.store(word, Relaxed);
        state.default_word.store(word | DEFAULT_STREAM, Relaxed);
        state.raw.store(raw, Relaxed);
        state.id.store(id, Relaxed);
        Ok(state)
    }

    pub(super) fn free(&self) {
        self.taken.store(false, Release);
    }

    /// Zero when nothing stands between a hot call and the driver.
    #[inline]
    pub(crate) fn word(&self) -> u32 {
        self.word.load(Relaxed)
    }

    #[inline]
    pub(crate) fn raw(&self) -> CUcontext {
        self.raw.load(Relaxed)
    }

    /// The driver's id for this life of the context, which it never gives out again.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        self.id.load(Relaxed)
    }

    #[inline]
    pub(crate) fn is_strict(&self) -> bool {
        self.word() & STRICT != 0
    }

    pub(super) fn mark_reset(&self) {
        self.mark(RESET);
    }

    fn mark(&self, bit: u32) {
        self.default_word.fetch_or(bit, Relaxed);
        self.word.fetch_or(bit, Relaxed);
    }

    /// The word that calls on a created stream load.
    pub(crate) fn gate(&self) -> &AtomicU32 {
        &self.word
    }

    /// Where [`Self::gate`] is, for a state that may be null.
    #[inline(always)]
    pub(crate) fn gate_of(state: *const Self) -> *const AtomicU32 {
        state.wrapping_byte_add(std::mem::offset_of!(Self, word)).cast()
    }

    pub(crate) fn default_gate(&self) -> &AtomicU32 {
        &self.default_word
    }

    /// Asks the driver whether anyone has reset the context: `CUDA_ERROR_CONTEXT_IS_DESTROYED` if so.
    pub(crate) fn probe(&self) -> CUresult {
        if self.word() & RESET == 0 {
            let mut id = 0;
            // SAFETY: a primary context's handle outlives resets, and whoever lent any other
            // context keeps it alive.
            match unsafe { cuCtxGetId(self.raw(), &mut id) } {
                CUDA_SUCCESS if id == self.id() => return CUDA_SUCCESS,
                CUDA_SUCCESS | CUDA_ERROR_CONTEXT_IS_DESTROYED => self.mark_reset(),
                other => return other,
            }
        }
        CUDA_ERROR_CONTEXT_IS_DESTROYED
    }

    /// Refuses `call` on the `noun` after a fork, in a callback, and after a reset by anyone.
    #[track_caller]
    pub(crate) fn verify(&self, call: &'static str, noun: &str) -> Result<()> {
        process::usable(call)?;
        if ptr::eq(self, &NO_CONTEXT) {
            return Ok(());
        }
        match self.probe() {
            CUDA_ERROR_CONTEXT_IS_DESTROYED => from_before_reset(call, noun),
            status => status.check("cuCtxGetId"),
        }
    }

    /// [`Self::verify`] with no call but the driver's if all is well, for a real context.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn verify_inline(&self, call: &'static str, noun: &str) -> Result<()> {
        if self.word() != 0 || process::in_callback() {
            return self.verify(call, noun);
        }
        let mut id = 0;
        // SAFETY: as in `probe`.
        match unsafe { cuCtxGetId(self.raw(), &mut id) } {
            CUDA_SUCCESS if id == self.id() => Ok(()),
            CUDA_SUCCESS | CUDA_ERROR_CONTEXT_IS_DESTROYED => self.verify(call, noun),
            status => status.check("cuCtxGetId"),
        }
    }

    /// Refuses to let the host touch memory that may be unmapped. A callback may touch it, but can't
    /// ask the driver.
    #[track_caller]
    pub(crate) fn verify_for_host(&self, call: &'static str) -> Result<()> {
        match self.word() & RESET {
            _ if ptr::eq(self, &NO_CONTEXT) => Ok(()),
            _ if process::is_forked() || !process::in_callback() => self.verify(call, "buffer"),
            0 => Ok(()),
            _ => from_before_reset(call, "buffer"),
        }
    }

    /// [`Self::verify`] at the cost of one load, so blind to a reset by other code unless strict.
    #[inline]
    #[track_caller]
    pub(crate) fn check(&self, call: &'static str, noun: &str) -> Result<()> {
        if self.word() == 0 { Ok(()) } else { self.verify(call, noun) }
    }
}

#[track_caller]
fn from_before_reset(call: &'static str, noun: &str) -> Result<()> {
    refuse!(
        Reset,
        call,
        "this {noun} is from before its device's primary context was reset; drop it and make a new one"
    )
}

fn all() -> impl Iterator<Item = &'static State> {
    // SAFETY: the list holds only leaked states.
    let follow = |link: &AtomicPtr<State>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(follow(&ALL), move |state| follow(&state.next))
}

/// The driver does not refuse every call in a forked child: `cuStreamQuery` reports success.
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) fn mark_all_forked() {
    for state in all() {
        state.mark(FORKED);
    }
}
