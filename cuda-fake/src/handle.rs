//! Handles. They are numbers that are never reused, so a stale one is always recognised.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::{Error, Result, error};
use crate::findings::MisuseKind;

/// The live objects of one kind.
pub struct Table<T> {
    pub noun: &'static str,
    first: usize,
    next: usize,
    live: BTreeMap<usize, T>,
    /// Those that went with their context.
    lost: BTreeSet<usize>,
}

const STEP: usize = 16;

impl<T> Table<T> {
    /// Tables with different `kind`s share no handle.
    pub fn new(noun: &'static str, kind: usize) -> Self {
        let first = kind << 40;
        Self { noun, first, next: first, live: BTreeMap::new(), lost: BTreeSet::new() }
    }

    pub fn insert(&mut self, object: T) -> usize {
        let handle = self.next;
        self.next += STEP;
        self.live.insert(handle, object);
        handle
    }

    /// For a handle that may be of another kind.
    pub fn find(&self, handle: usize) -> Option<&T> {
        self.live.get(&handle)
    }

    pub fn get(&self, handle: usize) -> Result<&T> {
        self.live.get(&handle).ok_or_else(|| self.stale(handle, MisuseKind::UseAfterFree))
    }

    pub fn get_mut(&mut self, handle: usize) -> Result<&mut T> {
        self.get(handle)?;
        Ok(self.live.get_mut(&handle).expect("it was just found"))
    }

    pub fn remove(&mut self, handle: usize) -> Result<T> {
        self.live.remove(&handle).ok_or_else(|| self.stale(handle, MisuseKind::DoubleFree))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.live.iter().map(|(handle, object)| (*handle, object))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.live.values_mut()
    }

    /// Removes objects because their context has ended.
    pub fn lose(&mut self, doomed: impl Fn(&T) -> bool) {
        self.live.retain(|handle, object| !(doomed(object) && self.lost.insert(*handle)));
    }

    #[cold]
    fn stale(&self, handle: usize, kind: MisuseKind) -> Error {
        let noun = self.noun;
        let (kind, what) = if handle == 0 {
            return error!(CUDA_ERROR_INVALID_HANDLE, "the {noun} is null");
        } else if self.lost.contains(&handle) {
            (MisuseKind::FromBeforeReset, "went with its context, which was reset or destroyed")
        } else if (self.first..self.next).contains(&handle) && handle.is_multiple_of(STEP) {
            (kind, "was already destroyed")
        } else {
            (MisuseKind::InvalidHandle, "was never created")
        };
        error!(CUDA_ERROR_INVALID_HANDLE, "{noun} {handle:#x} {what}").misuse(kind)
    }
}
