//! Which architecture to compile for.

use std::ffi::c_int;

use cuda_sys::nvrtc::{nvrtcGetNumSupportedArchs, nvrtcGetSupportedArchs};

use super::Target;
use super::compiler::Compiler;
use crate::{Context, Error, ErrorKind, Result, check};

/// Ten times the major version, plus the minor one.
fn number((major, minor): (u32, u32)) -> u32 {
    major * 10 + minor
}

/// Machine code for exactly this GPU, with all its features.
#[track_caller]
pub(super) fn of_device(context: &Context) -> Result<Target> {
    Ok(Target::machine_code(number(context.device().compute_capability()?)).with_all_features())
}

/// [`of_device`], or else the newest of the GPU's generation that NVRTC knows.
#[track_caller]
pub(super) fn for_nvrtc(call: &'static str, nvrtc: &Compiler, context: &Context) -> Result<Target> {
    let (own, known) = (of_device(context)?, known()?);
    let device = number(own.compute_capability());
    if known.contains(&device) {
        return Ok(own);
    }
    let is_runnable = |older: &Target| older.links_into(own);
    match known.iter().copied().map(Target::machine_code).filter(is_runnable).max() {
        Some(older) => Ok(older),
        None => {
            let subject = format!("device {} (sm_{device})", context.device().ordinal());
            Err(unknown(call, nvrtc, &known, device, &subject))
        }
    }
}

#[track_caller]
pub(super) fn require_known(call: &'static str, nvrtc: &Compiler, target: Target) -> Result<()> {
    let (wanted, known) = (number(target.compute_capability()), known()?);
    if known.contains(&wanted) {
        return Ok(());
    }
    Err(unknown(call, nvrtc, &known, wanted, &target.to_string()))
}

#[track_caller]
fn known() -> Result<Vec<u32>> {
    let mut count: c_int = 0;
    // SAFETY: the first call writes one number, and the second that many.
    unsafe {
        check!(nvrtcGetNumSupportedArchs(&mut count))?;
        let mut known = vec![0u32; usize::try_from(count).unwrap_or(0)];
        check!(nvrtcGetSupportedArchs(known.as_mut_ptr().cast()))?;
        Ok(known)
    }
}

#[track_caller]
fn unknown(
    call: &'static str,
    nvrtc: &Compiler,
    known: &[u32],
    wanted: u32,
    subject: &str,
) -> Error {
    let list: Vec<_> = known.iter().map(|number| format!("sm_{number}")).collect();
    let (age, cure) = if known.iter().all(|number| *number > wanted) {
        let cure =
            "use that of CUDA 12, which starts at sm_50, and name its file in CUDA_SYS_NVRTC";
        ("new", format!("{cure} ({})", nvrtc.install(Some(12))))
    } else {
        let (of_12, of_13) = (nvrtc.install(Some(12)), nvrtc.install(Some(13)));
        (
            "old",
            format!(
                "install a newer one ({of_13}, or under a CUDA 12 driver {of_12}), or \
                 compile PTX for one of those, which the driver can finish"
            ),
        )
    };
    let message =
        format!("{nvrtc} is too {age} for {subject}, as it knows only {}; {cure}", list.join(", "));
    Error::new(ErrorKind::NoCompiler, call, message)
}
