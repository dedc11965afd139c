//! Which kernels have had an attribute changed, and when. A graph keeps the values that it was built
//! with, so batches read this to know which of theirs to build again.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use cuda_sys::driver::*;

/// By function and attribute, since one function may have many `Kernel`s that know nothing of each other.
static LOG: Mutex<BTreeMap<(usize, u32), Entry>> = Mutex::new(BTreeMap::new());
/// How many changes there have been. It is their clock.
static CHANGES: AtomicU64 = AtomicU64::new(0);
/// When a context's setting, which any kernel may follow, last changed.
static ALL_CHANGED_AT: AtomicU64 = AtomicU64::new(0);

/// Stands for the cache configuration, which is no attribute to the driver.
const CACHE_CONFIG: CUfunction_attribute = CUfunction_attribute(u32::MAX);

struct Entry {
    value: i32,
    changed_at: u64,
    /// Whether that change gave the kernel another cluster size.
    reshaped: bool,
}

/// What has happened to a kernel's attributes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Changed {
    Nothing,
    /// A limit or a hint.
    Other,
    /// Its cluster size, on which its results may depend.
    ClusterSize,
}

/// Notes that `attribute` was `old`, if the driver could tell, and is now `value`.
pub(super) fn note(
    function: CUfunction,
    attribute: CUfunction_attribute,
    old: Option<i32>,
    value: i32,
) {
    let (key, mut log) =
        ((function.addr(), attribute.0), LOG.lock().unwrap_or_else(PoisonError::into_inner));
    // If the log lacks the value that the driver had, a raw call has set it.
    if old == Some(value) && log.get(&key).is_some_and(|entry| entry.value == value) {
        return;
    }
    let is_cluster_size = matches!(
        attribute,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH
            | CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT
            | CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH
    );
    let changed_at = CHANGES.fetch_add(1, Ordering::Relaxed) + 1;
    log.insert(key, Entry { value, changed_at, reshaped: is_cluster_size && old != Some(value) });
}

/// The driver can't tell a function's cache configuration, so the log's word is taken for the old one.
pub(super) fn note_cache_config(function: CUfunction, value: i32) {
    note(function, CACHE_CONFIG, Some(value), value);
}

/// Makes the next cache configuration count as a change, since `function` may be a new one at the
/// address of one that is gone.
pub(super) fn forget_cache_config(function: CUfunction) {
    let mut log = LOG.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(entry) = log.get_mut(&(function.addr(), CACHE_CONFIG.0)) {
        entry.value = -1;
    }
}

/// Notes a change that may concern any kernel.
pub(super) fn note_for_all() {
    // Whoever has seen the new time then waits in `since` until it has been stored.
    let _log = LOG.lock().unwrap_or_else(PoisonError::into_inner);
    ALL_CHANGED_AT.store(CHANGES.fetch_add(1, Ordering::Relaxed) + 1, Ordering::Relaxed);
}

#[inline(always)]
pub(crate) fn now() -> u64 {
    CHANGES.load(Ordering::Relaxed)
}

/// What has changed for `function` since [`now`] gave `time`.
pub(crate) fn since(time: u64, function: CUfunction) -> Changed {
    let log = LOG.lock().unwrap_or_else(PoisonError::into_inner);
    let entries = log.range((function.addr(), 0)..=(function.addr(), u32::MAX));
    let change = |(_, entry): (_, &Entry)| match entry.reshaped {
        _ if entry.changed_at <= time => Changed::Nothing,
        true => Changed::ClusterSize,
        false => Changed::Other,
    };
    let of_all = (ALL_CHANGED_AT.load(Ordering::Relaxed) > time).then_some(Changed::Other);
    entries.map(change).chain(of_all).max().unwrap_or(Changed::Nothing)
}
