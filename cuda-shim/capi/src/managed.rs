//! Hints for managed memory, and attaching it. A processor is a device's number, or `CUSHIM_CPU`.

use std::ffi::c_int;

use cuda_shim::{Advice, Attachment, Processor, Result};

use crate::boundary::{need, run, unknown};
use crate::buffer::{CUSHIM_CPU, part};
use crate::device::numbered;
use crate::objects::{cushim_buffer, cushim_stream};

/// The memory is seldom written, so each reader may keep a copy.
pub const CUSHIM_ADVICE_READ_MOSTLY: c_int = 1;
/// Undoes `CUSHIM_ADVICE_READ_MOSTLY`.
pub const CUSHIM_ADVICE_UNSET_READ_MOSTLY: c_int = 2;
/// The memory should stay with the processor when others touch it.
pub const CUSHIM_ADVICE_PREFERRED_LOCATION: c_int = 3;
/// Undoes `CUSHIM_ADVICE_PREFERRED_LOCATION`.
pub const CUSHIM_ADVICE_UNSET_PREFERRED_LOCATION: c_int = 4;
/// The memory should stay mapped for the processor, wherever it is.
pub const CUSHIM_ADVICE_ACCESSED_BY: c_int = 5;
/// Undoes `CUSHIM_ADVICE_ACCESSED_BY` for the processor.
pub const CUSHIM_ADVICE_UNSET_ACCESSED_BY: c_int = 6;

/// Every stream's work may use the memory, as at first.
pub const CUSHIM_ATTACHMENT_GLOBAL: c_int = 0;
/// No stream's work may use the memory.
pub const CUSHIM_ATTACHMENT_HOST: c_int = 1;
/// Only this stream's work may use the memory, until the stream is destroyed. It can't be the
/// legacy default stream.
pub const CUSHIM_ATTACHMENT_STREAM: c_int = 2;

fn processor_of(processor: c_int) -> Result<Processor> {
    match processor {
        CUSHIM_CPU => Ok(Processor::Cpu),
        device => numbered(device).map(Processor::Device),
    }
}

/// Gives the driver a `CUSHIM_ADVICE_*`. Advice that names no processor ignores `processor`.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_buffer_advise(
    buffer: Option<&cushim_buffer>,
    offset: usize,
    size: usize,
    advice: c_int,
    processor: c_int,
) -> c_int {
    run(|| {
        part("buffer", need!(buffer), offset, size)?.advise(match advice {
            CUSHIM_ADVICE_READ_MOSTLY => Advice::ReadMostly,
            CUSHIM_ADVICE_UNSET_READ_MOSTLY => Advice::UnsetReadMostly,
            CUSHIM_ADVICE_PREFERRED_LOCATION => Advice::PreferredLocation(processor_of(processor)?),
            CUSHIM_ADVICE_UNSET_PREFERRED_LOCATION => Advice::UnsetPreferredLocation,
            CUSHIM_ADVICE_ACCESSED_BY => Advice::AccessedBy(processor_of(processor)?),
            CUSHIM_ADVICE_UNSET_ACCESSED_BY => Advice::UnsetAccessedBy(processor_of(processor)?),
            _ => return Err(unknown("advice", advice, "CUSHIM_ADVICE")),
        })
    })
}

/// Queues a move of managed memory to where it is needed next, which spares page faults.
#[unsafe(no_mangle)]
pub extern "C" fn cushim_stream_prefetch(
    stream: Option<&cushim_stream>,
    buffer: Option<&cushim_buffer>,
    offset: usize,
    size: usize,
    processor: c_int,
) -> c_int {
    run(|| {
        need!(stream)
            .prefetch(part("buffer", need!(buffer), offset, size)?, processor_of(processor)?)
    })
}

/// Queues a change of whose work may use a whole managed allocation, to a `CUSHIM_ATTACHMENT_*`. No other
/// work may use it from then on. Without concurrent managed access, the host may then touch the memory
/// whenever that work is done, while other kernels run. A capturing stream is refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cushim_stream_attach(
    stream: Option<&cushim_stream>,
    buffer: Option<&cushim_buffer>,
    to: c_int,
) -> c_int {
    run(|| {
        let to = match to {
            CUSHIM_ATTACHMENT_GLOBAL => Attachment::Global,
            CUSHIM_ATTACHMENT_HOST => Attachment::Host,
            CUSHIM_ATTACHMENT_STREAM => Attachment::Stream,
            _ => return Err(unknown("to", to, "CUSHIM_ATTACHMENT")),
        };
        // SAFETY: the contract above.
        unsafe { need!(stream).attach(need!(buffer), to) }
    })
}
