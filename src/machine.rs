//! The device that measurements run on: the first GPU, or else the fake.

use std::process::{self, Command};
use std::{env, fmt};

use anyhow::{Context as _, Result, bail};
use cuda_shim::sys::Library;
use cuda_shim::{Context, Device};
use serde::Serialize;

use crate::kernels;

/// Tells a restarted process why its parent had no GPU.
const RESTARTED: &str = "CUSHIM_INTERNAL_NO_GPU";

#[derive(Clone, Serialize)]
pub struct Machine {
    pub device: String,
    pub arch: String,
    /// As `cuDriverGetVersion` gives it.
    pub driver_version: u32,
    pub driver_path: Option<String>,
    pub fake: bool,
    /// Why the fake was put in a GPU's place.
    pub no_gpu_reason: Option<String>,
}

/// What to do without a GPU.
#[derive(Clone, Copy, PartialEq)]
pub enum WithoutGpu {
    Fail,
    UseFake,
}

impl WithoutGpu {
    /// `CUSHIM_TEST_GPU=1` asks the benchmarks for a GPU, as it does the tests.
    pub fn for_benchmarks() -> Self {
        let asked =
            env::var_os("CUSHIM_TEST_GPU").is_some_and(|value| value != "0" && !value.is_empty());
        if asked { Self::Fail } else { Self::UseFake }
    }
}

/// Opens device 0.
///
/// A process can't change its driver. So if a real one has loaded and is of no use, this runs the
/// program again on the fake, and exits with its status. Call it before printing anything.
pub fn open(without_gpu: WithoutGpu) -> Result<(Machine, Context)> {
    let first = || Device::get(0)?.primary_context();
    let restarted = env::var(RESTARTED).ok().filter(|_| without_gpu == WithoutGpu::UseFake);
    let found = restarted.map_or_else(|| first().map_err(one_line), Err);
    let (context, no_gpu_reason) = match found {
        Ok(_) if without_gpu == WithoutGpu::Fail && driver_is_fake() => {
            bail!(
                "a GPU is required, and the driver is cuda-fake; `cushim doctor` says where it came from"
            )
        }
        Ok(context) => (context, None),
        Err(reason) if without_gpu == WithoutGpu::Fail => bail!("a GPU is required: {reason}"),
        Err(reason) if Library::Driver.loaded().is_some() => {
            let mut again = Command::new(env::current_exe()?);
            let status = again.args(env::args_os().skip(1)).env(RESTARTED, &reason).status();
            let status = status.with_context(|| format!("no GPU ({reason}), and can't restart"))?;
            process::exit(
                status
                    .code()
                    .with_context(|| format!("the run on the fake ended with {status}"))?,
            )
        }
        Err(reason) => {
            kernels::install_fake(cuda_fake::Config::default())?;
            (first()?, Some(reason))
        }
    };
    let path = Library::Driver.loaded().and_then(|driver| driver.path());
    let machine = Machine {
        device: context.device().name()?,
        arch: arch(context.device())?,
        driver_version: cuda_shim::driver_version()?,
        driver_path: path.map(|path| path.display().to_string()),
        fake: no_gpu_reason.is_some() || driver_is_fake(),
        no_gpu_reason,
    };
    Ok((machine, context))
}

/// A failed search lists every place that it tried, which is left to `doctor`.
fn one_line(error: cuda_shim::Error) -> String {
    match Library::Driver.last_error().filter(|search| search.attempts().len() > 1) {
        Some(search) => format!("{}; `cushim doctor` lists the places tried", search.summary()),
        None => error.message().to_owned(),
    }
}

/// Whether the driver in use is cuda-fake's library, whatever it calls its devices.
pub fn driver_is_fake() -> bool {
    Library::Driver.loaded().is_some() && Library::Driver.symbol(c"cuda_fake_fail_nth").is_ok()
}

/// A device's compute capability as nvcc spells it.
pub fn arch(device: Device) -> cuda_shim::Result<String> {
    device.compute_capability().map(|(major, minor)| format!("sm_{major}{minor}"))
}

/// Spells 12040 as `CUDA 12.4`.
pub fn cuda(version: u32) -> String {
    format!("CUDA {}.{}", version / 1000, version % 1000 / 10)
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(reason) = &self.no_gpu_reason {
            writeln!(
                f,
                "No GPU: {reason}\nUsing cuda-fake, a test driver that runs kernels on the CPU.\n"
            )?;
        }
        writeln!(f, "Device: {} ({})", self.device, self.arch)?;
        let path = self.driver_path.as_deref().unwrap_or("built in");
        let fake = if self.fake { ", cuda-fake" } else { "" };
        writeln!(f, "Driver: {path} ({}{fake})", cuda(self.driver_version))
    }
}
