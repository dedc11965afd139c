//! What a device is and can reach.

use cuda_sys::driver::*;

use crate::driver::Driver;
use crate::error::{Error, Result, invalid};

impl Driver {
    /// 90 for compute capability 9.0.
    pub fn arch(&self, device: usize) -> u32 {
        let (major, minor) = self.spec(device).compute_capability;
        major * 10 + minor
    }

    pub fn are_peers(&self, one: usize, other: usize) -> bool {
        one != other && self.spec(one).peer_access && self.spec(other).peer_access
    }

    /// The device that a location names.
    pub fn located(&self, location: CUmemLocation) -> Result<usize> {
        match location.type_ {
            // SAFETY: every member of the union is plain integers.
            CU_MEM_LOCATION_TYPE_DEVICE => self.device(unsafe { location.__bindgen_anon_1.id }),
            CU_MEM_LOCATION_TYPE_INVALID => Err(invalid!("the location has no type")),
            other => Err(Error::unmodelled(format_args!("memory at a location of {other:?}"))),
        }
    }
}
