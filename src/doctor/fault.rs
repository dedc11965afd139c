//! Each thing that can be wrong with an installation, with its cause and its cure.

use std::{env, fmt};

use cuda_shim::sys::driver::*;
use cuda_shim::sys::{Attempt, Library, LoadError, LoadErrorKind, Loaded, Origin};
use cuda_shim::{Device, Error, ErrorKind};
use cushim::machine::cuda;
use serde::Serialize;

use super::kernel_module;

const DRIVER_FILE: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
/// How to keep the loader from finding a library.
const HIDE: &str = if cfg!(windows) {
    "move it out of the program's folder"
} else {
    "take its folder off LD_LIBRARY_PATH"
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Serialize)]
pub struct Fault {
    id: &'static str,
    pub severity: Severity,
    cause: String,
    cure: String,
    /// The evidence: each place tried, or the driver's own words.
    details: Vec<String>,
}

impl Fault {
    fn new(id: &'static str, cause: impl Into<String>, cure: impl Into<String>) -> Self {
        Self {
            id,
            severity: Severity::Error,
            cause: cause.into(),
            cure: cure.into(),
            details: Vec::new(),
        }
    }

    fn warning(self) -> Self {
        Self { severity: Severity::Warning, ..self }
    }

    fn after(self, error: &LoadError) -> Self {
        Self { details: error.attempts().iter().map(Attempt::to_string).collect(), ..self }
    }

    pub fn fake(driver: &Loaded) -> Self {
        Self::new(
            "fake_driver",
            format!(
                "the driver {driver} is cuda-fake, a test double, so no kernel can run on a GPU"
            ),
            format!("to use a GPU, unset CUDA_SYS_DRIVER and {HIDE}"),
        )
    }

    pub fn of_driver(error: &LoadError) -> Self {
        let overridden =
            error.attempts().iter().any(|attempt| attempt.origin() == Origin::Override);
        match error.kind() {
            LoadErrorKind::Stub => Self::new(
                "stub_driver",
                "the only libcuda on offer is the toolkit's stub, which is for linking and can run nothing",
                if overridden {
                    format!("unset CUDA_SYS_DRIVER, or point it at the driver's own {DRIVER_FILE}")
                } else {
                    "take the `stubs` folder off LD_LIBRARY_PATH and install the NVIDIA driver; \
                     start a container with `--gpus all`".into()
                },
            ),
            _ if overridden => Self::new(
                "bad_driver_override",
                "CUDA_SYS_DRIVER names a file that is not a usable driver",
                format!("unset it, or point it at the driver's own {DRIVER_FILE}"),
            ),
            _ => Self::new(
                "no_driver",
                "no CUDA driver was found",
                "install the NVIDIA driver (the toolkit alone is not enough), start a container with \
                 `--gpus all`, or set CUDA_SYS_DRIVER to the library's path",
            ),
        }
        .after(error)
    }

    pub fn of_runtime(error: &LoadError) -> Self {
        Self::new(
            "unusable_runtime",
            "the CUDA runtime that was found can't be used, which affects only calls to `cuda_sys::runtime`",
            "point CUDA_SYS_RUNTIME at a libcudart 12 or 13, or unset it",
        )
        .after(error)
        .warning()
    }

    pub fn of_compiler(library: Library, error: &LoadError) -> Self {
        let (id, variable) = match library {
            Library::Nvrtc => ("unusable_nvrtc", "CUDA_SYS_NVRTC"),
            _ => ("unusable_nvjitlink", "CUDA_SYS_NVJITLINK"),
        };
        let cause = format!(
            "the {library} that was found can't be used, which affects only kernels built at run time"
        );
        let cure = format!("point {variable} at that library of CUDA 12 or 13, or unset it");
        Self::new(id, cause, cure).after(error).warning()
    }

    /// Why `driver` has loaded and can't list its devices.
    pub fn of_init(error: &Error, driver: &Loaded) -> Self {
        let fault = match error.kind() {
            ErrorKind::Driver(CUDA_ERROR_NO_DEVICE) => Self::no_device(),
            ErrorKind::Driver(CUDA_ERROR_INVALID_DEVICE) if visible().is_some() => {
                Self::no_device()
            }
            ErrorKind::Driver(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH) => Self::mismatch(
                driver,
                "",
                "after a driver upgrade, reboot; in a container, remove any libcuda that the image \
                 holds, so that the host's is used",
            ),
            ErrorKind::Driver(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE) => Self::mismatch(
                driver,
                ", which needs forward compatibility, and a visible GPU does not support that",
                "remove the cuda-compat package or take its folder off the library path, hide that GPU \
                 with CUDA_VISIBLE_DEVICES, or upgrade the host's driver",
            ),
            ErrorKind::Driver(CUDA_ERROR_SYSTEM_NOT_READY | CUDA_ERROR_FABRIC_NOT_READY) => {
                Self::new(
                    "system_not_ready",
                    "a service that the driver needs is not running, or is still starting",
                    "on a machine with NVSwitch, start nvidia-fabricmanager of the driver's release",
                )
            }
            kind if mps_cure(kind).is_some() => Self::new(
                "mps_unavailable",
                "the driver goes through the Multi-Process Service (MPS), which does not take this client",
                mps_cure(kind).unwrap_or_default(),
            ),
            ErrorKind::Unsupported => Self::new(
                "driver_too_old",
                format!("the driver {driver} is older than CUDA 12.0"),
                "upgrade it to release 525 or newer",
            ),
            _ => Self::new(
                "init_failed",
                "the driver has loaded, and can't start",
                "see what `nvidia-smi` and `dmesg` say; on Linux, check that nvidia_uvm is loaded and \
                 that this user may open /dev/nvidia*",
            ),
        };
        Self { details: vec![format!("{error:#}")], ..fault }
    }

    pub fn no_device() -> Self {
        match (visible(), kernel_module::gpus()) {
            (Some(list), count) if count != Some(0) => {
                let count = count.map_or("any that the machine has".into(), |count| {
                    format!("the machine's {count}")
                });
                Self::new(
                    "hidden_devices",
                    format!("CUDA_VISIBLE_DEVICES={list:?} selects no GPU, and so hides {count}"),
                    "unset it, or list numbers or UUIDs from `nvidia-smi -L`; under a job scheduler, ask for a GPU",
                )
            }
            _ => Self::new(
                "no_device",
                "the driver is installed, and sees no GPU",
                "check that `nvidia-smi` lists one and that the kernel module is loaded; start a \
                 container with `--gpus all`",
            ),
        }
    }

    fn mismatch(driver: &Loaded, consequence: &str, cure: &str) -> Self {
        let file = driver.path().and_then(|path| path.file_name()?.to_str());
        let library = file
            .and_then(|name| name.strip_prefix("libcuda.so."))
            .filter(|it| kernel_module::is_release(it));
        let [library, module] = [library, kernel_module::release().as_deref()]
            .map(|release| release.map(|release| format!(" ({release})")).unwrap_or_default());
        let cause = format!(
            "libcuda{library} and the loaded kernel module{module} are from different releases{consequence}"
        );
        Self::new("kernel_module_mismatch", cause, cure)
    }

    /// A runtime works on any driver of its major version, except for features newer than the driver.
    pub fn of_versions(runtime: u32, driver: u32) -> Option<Self> {
        let fault = |effect| {
            let (runtime, driver) = (cuda(runtime), cuda(driver));
            Self::new(
                "runtime_newer_than_driver",
                format!("the runtime is {runtime} and the driver supports {driver}, so {effect}"),
                format!(
                    "upgrade the driver to one for {runtime}, or use the toolkit and runtime of {driver}"
                ),
            )
        };
        if runtime / 1000 > driver / 1000 {
            return Some(fault(
                "programs that use that runtime fail with cudaErrorInsufficientDriver",
            ));
        }
        (runtime / 10 > driver / 10)
            .then(|| fault("that toolkit's PTX and newest calls are refused").warning())
    }

    pub fn of_kernel(device: Device, error: &anyhow::Error) -> Self {
        let cure = match error.downcast_ref().map(Error::kind) {
            Some(ErrorKind::Driver(CUDA_ERROR_OUT_OF_MEMORY)) => {
                "its memory is full; `nvidia-smi` lists the processes that hold it"
            }
            Some(ErrorKind::Driver(CUDA_ERROR_DEVICE_UNAVAILABLE)) => {
                "its compute mode is exclusive or prohibited; see `nvidia-smi -q -d COMPUTE`, and who is using it"
            }
            Some(ErrorKind::Driver(CUDA_ERROR_JIT_COMPILER_NOT_FOUND)) => {
                "install libnvidia-ptxjitcompiler of the driver's release"
            }
            kind => kind
                .and_then(mps_cure)
                .unwrap_or("look for Xid errors in `dmesg` and for ECC errors in `nvidia-smi -q`"),
        };
        let details = vec![format!("{error:#}")];
        Self {
            details,
            ..Self::new("kernel_failed", format!("the test kernel failed on {device}"), cure)
        }
    }
}

/// The cure, if the error is from the Multi-Process Service.
fn mps_cure(kind: ErrorKind) -> Option<&'static str> {
    let ErrorKind::Driver(status) = kind else { return None };
    Some(match status {
        CUDA_ERROR_MPS_CONNECTION_FAILED | CUDA_ERROR_MPS_RPC_FAILURE => {
            "check that nvidia-cuda-mps-control is running for this user, and that \
             CUDA_MPS_PIPE_DIRECTORY names its folder; to do without MPS, stop it and unset that"
        }
        CUDA_ERROR_MPS_SERVER_NOT_READY | CUDA_ERROR_MPS_CLIENT_TERMINATED => {
            "see the MPS server's log for a fault, and try again once it has recovered"
        }
        CUDA_ERROR_MPS_MAX_CLIENTS_REACHED | CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED => {
            "the MPS server is full; run fewer clients at once"
        }
        _ => return None,
    })
}

fn visible() -> Option<std::ffi::OsString> {
    env::var_os("CUDA_VISIBLE_DEVICES")
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "Error" } else { "Warning" };
        writeln!(f, "{severity} ({}): {}", self.id, self.cause)?;
        self.details.iter().try_for_each(|detail| writeln!(f, "    {detail}"))?;
        writeln!(f, "  Cure: {}", self.cure)
    }
}
