//! A buffer that C gives up only if the call succeeds.

use std::mem::{self, ManuallyDrop, MaybeUninit};
use std::ptr::NonNull;
use std::sync::Arc;

use crate::objects::cushim_buffer;

/// A copy of C's buffer, which a drop forgets.
pub(super) struct Offer {
    object: NonNull<cushim_buffer>,
    shared: ManuallyDrop<Arc<cushim_buffer>>,
}

impl Offer {
    /// # Safety
    /// `object` is a live object that nothing else uses meanwhile. Unless the offer is accepted,
    /// no clone of [`Self::shared`] outlives it.
    pub(super) unsafe fn new(object: NonNull<cushim_buffer>) -> Self {
        // SAFETY: the caller's promise. Only one of the two copies is ever dropped.
        Self { object, shared: ManuallyDrop::new(Arc::new(unsafe { object.read() })) }
    }

    pub(super) fn shared(&self) -> &Arc<cushim_buffer> {
        &self.shared
    }

    /// Frees C's object, and leaves the memory to the clones.
    pub(super) fn accept(self) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: the object is a box whose value has moved out, and `this` is not used again.
        unsafe {
            drop(Box::from_raw(this.object.as_ptr().cast::<MaybeUninit<cushim_buffer>>()));
            ManuallyDrop::drop(&mut this.shared);
        }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        mem::forget(Arc::into_inner(unsafe { ManuallyDrop::take(&mut self.shared) }));
    }
}
