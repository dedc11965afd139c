//! Compilation targets, and the GPUs that each runs on.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Stage {
    Real,
    Virtual,
    Lto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Scope {
    Portable,
    Family,
    Architecture,
}

const PREFIXES: [(Stage, &str); 3] =
    [(Stage::Real, "sm_"), (Stage::Virtual, "compute_"), (Stage::Lto, "lto_")];
const SUFFIXES: [(Scope, &str); 3] =
    [(Scope::Portable, ""), (Scope::Family, "f"), (Scope::Architecture, "a")];

/// What code was compiled for, spelt as nvcc spells it: `sm_90a` for machine code, `compute_100f`
/// for PTX, `lto_80` for LTO IR.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    pub(super) stage: Stage,
    /// Ten times the major version, plus the minor one.
    pub(super) number: u32,
    pub(super) scope: Scope,
}

impl Target {
    /// The major and minor version: `(10, 3)` for `sm_103a`.
    pub fn compute_capability(self) -> (u32, u32) {
        (self.number / 10, self.number % 10)
    }

    /// Machine code for the GPU `sm_{number}`, which runs on its successors too.
    #[cfg(feature = "jit")]
    pub(crate) fn machine_code(number: u32) -> Self {
        Self { stage: Stage::Real, number, scope: Scope::Portable }
    }

    /// The same GPU with all its features. From Hopper on, some need the `a`.
    #[cfg(feature = "jit")]
    pub(crate) fn with_all_features(self) -> Self {
        Self { scope: if self.number >= 90 { Scope::Architecture } else { self.scope }, ..self }
    }

    #[cfg(feature = "jit")]
    pub(crate) fn is_lto(self) -> bool {
        self.stage == Stage::Lto
    }

    /// NVRTC's option for it. LTO IR is asked for as PTX is, with a further option.
    #[cfg(feature = "jit")]
    pub(crate) fn nvrtc_option(self) -> String {
        let stage = if self.is_lto() { Stage::Virtual } else { self.stage };
        format!(
            "-arch={}{}{}",
            PREFIXES[stage as usize].1, self.number, SUFFIXES[self.scope as usize].1
        )
    }

    /// Whether machine code for this target is sure to be usable as part of code for `whole`.
    #[cfg(feature = "jit")]
    pub(crate) fn links_into(self, whole: Self) -> bool {
        (self.scope != Scope::Architecture || whole.scope == Scope::Architecture)
            && self.runs_on(whole.compute_capability(), None) == Some(true)
    }

    /// Whether code for this target runs on `device`, or `None` if only the driver can tell.
    pub(super) fn runs_on(self, device: (u32, u32), driver_version: Option<u32>) -> Option<bool> {
        let own = self.compute_capability();
        let is_same_gpu = renumbered(own) == renumbered(device);
        match (self.scope, self.stage) {
            (Scope::Architecture, _) => Some(is_same_gpu),
            (Scope::Family, _) => Some(is_later_minor(renumbered(own), renumbered(device))),
            (Scope::Portable, Stage::Real) if is_same_gpu => Some(true),
            (Scope::Portable, Stage::Real) => machine_code_carries(own, device, driver_version),
            (Scope::Portable, _) => Some(own <= device),
        }
    }
}

/// NVIDIA's rule of binary compatibility leaves out Tegra (Jetson) GPUs: each runs only its own
/// machine code, and no other GPU runs that.
const TEGRA: [(u32, u32); 5] = [(3, 2), (5, 3), (6, 2), (7, 2), (10, 1)];
/// Tegra GPUs that NVIDIA's linker keeps apart up to CUDA 13.0, and no longer does in 13.5.
const TEGRA_UP_TO_13_0: [(u32, u32); 2] = [(8, 7), (8, 8)];

/// Whether `device` has the same major version as `own`, and no lower a minor one.
fn is_later_minor(own: (u32, u32), device: (u32, u32)) -> bool {
    own.0 == device.0 && own.1 <= device.1
}

/// Whether machine code for the GPU `own` runs on a different one.
fn machine_code_carries(own: (u32, u32), device: (u32, u32), driver: Option<u32>) -> Option<bool> {
    let either_is_in = |gpus: &[(u32, u32)]| gpus.contains(&own) || gpus.contains(&device);
    if !is_later_minor(own, device) || either_is_in(&TEGRA) {
        Some(false)
    } else if either_is_in(&TEGRA_UP_TO_13_0) {
        driver.is_some_and(|driver| driver <= 13000).then_some(false)
    } else {
        Some(true)
    }
}

/// CUDA 13 calls 11.0 the GPU that CUDA 12 called 10.1. It was never in the family of 10.0.
fn renumbered(capability: (u32, u32)) -> (u32, u32) {
    if capability == (10, 1) { (11, 0) } else { capability }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (prefix, suffix) = (PREFIXES[self.stage as usize].1, SUFFIXES[self.scope as usize].1);
        f.pad(&format!("{prefix}{}{suffix}", self.number))
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Target {
    type Err = ParseTargetError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |&(stage, prefix): &(Stage, &str)| {
            let rest = text.strip_prefix(prefix)?;
            let (digits, suffix) =
                rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let &(scope, _) = SUFFIXES.iter().find(|(_, known)| *known == suffix)?;
            let number = digits.parse().ok().filter(|number| (10..1000).contains(number))?;
            Some(Self { stage, number, scope })
        };
        PREFIXES.iter().find_map(parse).ok_or_else(|| ParseTargetError(text.to_owned()))
    }
}

/// Text that is not the name of a [`Target`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseTargetError(String);

impl fmt::Display for ParseTargetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is not a target; write one like sm_90, sm_90a or compute_100f", self.0)
    }
}

impl std::error::Error for ParseTargetError {}

impl From<ParseTargetError> for crate::Error {
    #[track_caller]
    fn from(error: ParseTargetError) -> Self {
        Self::new(crate::ErrorKind::InvalidArgument, "parse", error.to_string())
    }
}
