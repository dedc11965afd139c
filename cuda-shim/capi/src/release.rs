//! A caller's data that the library holds, with the function that lets it go.

use std::ffi::c_void;
use std::sync::{Arc, OnceLock};

use cuda_shim::Result;

/// Lets go of data that the library no longer needs. It may run on any thread.
pub type cushim_release = Option<unsafe extern "C" fn(user_data: *mut c_void)>;

/// Releases the data when it is dropped.
pub(crate) struct Held {
    release: unsafe extern "C" fn(*mut c_void),
    user_data: usize,
}

impl Drop for Held {
    fn drop(&mut self) {
        // SAFETY: `hand_over`'s caller vouched for the function and its data.
        unsafe { (self.release)(self.user_data as *mut c_void) }
    }
}

/// Gives `take` a value whose drop releases the data, but only if `take` succeeds. After a failure the
/// data is still the caller's, whenever that value is dropped.
///
/// # Safety
/// `release` may be called once with `user_data`, on any thread.
pub(crate) unsafe fn hand_over(
    release: cushim_release,
    user_data: *mut c_void,
    take: impl FnOnce(Arc<OnceLock<Held>>) -> Result<()>,
) -> Result<()> {
    let keeper = Arc::new(OnceLock::new());
    take(Arc::clone(&keeper))?;
    if let Some(release) = release {
        keeper.get_or_init(|| Held { release, user_data: user_data as usize });
    }
    Ok(())
}
