//! Addresses and physical memory as separate objects, and the mappings between them.
//!
//! These give out addresses and never views, so no safe call touches their memory. That is why it is
//! safe to unmap it, to lower its access, to map it twice and to share it.

mod granularity;
mod mapping;
mod physical;
mod reservation;

pub use self::mapping::Mapping;
pub(crate) use self::mapping::require_reach;
pub use self::physical::{PhysicalMemory, PhysicalMemoryOptions};
pub use self::reservation::{Reservation, ReservationOptions};
use crate::context::state::Life;
use crate::error::require_usable;
use crate::{Context, Result};

/// The context in which to make `call` on an object of `context`. Virtual memory outlives a reset, and
/// its calls then go to the device's new primary context.
#[track_caller]
fn live(context: &Context, call: &'static str) -> Result<Context> {
    require_usable(call)?;
    match context.state().life()? {
        Life::Alive => Ok(context.clone()),
        Life::Reset => context.device().primary_context(),
    }
}
