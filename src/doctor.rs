//! `cushim doctor`: what was found, whether a kernel runs, and the cause and cure of each fault.

mod fault;
mod kernel_module;

use std::fmt;
use std::process::ExitCode;

use anyhow::Result;
use cuda_shim::Device;
use cuda_shim::sys::{Library, LoadErrorKind, Loaded, Origin};
use cushim::machine::{arch, cuda, driver_is_fake};
use cushim::saxpy;
use serde::Serialize;

use self::fault::{Fault, Severity};
use crate::output::{print, print_json};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 a kernel ran on every GPU with the right result, and no error was found; else 1."
)]
pub struct Args {
    /// Print JSON.
    #[arg(long)]
    pub json: bool,
}

#[derive(Default, Serialize)]
struct Report {
    ok: bool,
    /// The driver is cuda-fake.
    fake: bool,
    driver: Option<Found>,
    runtime: Option<Found>,
    nvrtc: Option<Found>,
    nvjitlink: Option<Found>,
    kernel_module_release: Option<String>,
    devices: Vec<Gpu>,
    faults: Vec<Fault>,
}

#[derive(Serialize)]
struct Found {
    path: Option<String>,
    origin: &'static str,
    version: Option<u32>,
    #[serde(skip)]
    how: String,
}

#[derive(Serialize)]
struct Gpu {
    ordinal: usize,
    name: String,
    arch: String,
    memory_bytes: usize,
    pci_bus_id: String,
    kernel_verified: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let report = Report::examine();
    if args.json { print_json(&report) } else { print(&report) }?;
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Report {
    fn examine() -> Self {
        let mut report =
            Self { kernel_module_release: kernel_module::release(), ..Self::default() };
        match Library::Driver.load() {
            Ok(driver) => {
                (report.driver, report.fake) = (Some(driver.into()), driver_is_fake());
                report.faults.extend(report.fake.then(|| Fault::fake(driver)));
                match Device::all() {
                    Ok(devices) if devices.is_empty() => report.faults.push(Fault::no_device()),
                    Ok(devices) => devices.into_iter().for_each(|device| report.try_device(device)),
                    Err(error) => report.faults.push(Fault::of_init(&error, driver)),
                }
            }
            Err(error) => report.faults.push(Fault::of_driver(&error)),
        }
        match Library::Runtime.load() {
            Ok(runtime) => {
                report.runtime = Some(runtime.into());
                let driver = report.driver.as_ref().and_then(|driver| driver.version);
                let versions = runtime.version().zip(driver);
                report.faults.extend(
                    versions.and_then(|(runtime, driver)| Fault::of_versions(runtime, driver)),
                );
            }
            Err(error) if error.kind() == LoadErrorKind::NotFound => {}
            Err(error) => report.faults.push(Fault::of_runtime(&error)),
        }
        report.nvrtc = report.find_compiler(Library::Nvrtc);
        report.nvjitlink = report.find_compiler(Library::NvJitLink);
        report.ok = report.devices.iter().any(|gpu| gpu.kernel_verified)
            && report.faults.iter().all(|fault| fault.severity == Severity::Warning);
        report
    }

    /// Having none is no fault.
    fn find_compiler(&mut self, library: Library) -> Option<Found> {
        let found = library.load();
        let unusable = found.as_ref().err().filter(|error| error.kind() != LoadErrorKind::NotFound);
        self.faults.extend(unusable.map(|error| Fault::of_compiler(library, error)));
        found.ok().map(Found::from)
    }

    fn try_device(&mut self, device: Device) {
        let mut attempt = || {
            let mut gpu = Gpu {
                ordinal: device.ordinal(),
                name: device.name()?,
                arch: arch(device)?,
                memory_bytes: device.total_memory()?,
                pci_bus_id: device.pci_bus_id()?,
                kernel_verified: false,
            };
            let ran = device
                .primary_context()
                .map_err(Into::into)
                .and_then(|context| saxpy::verify(&context));
            gpu.kernel_verified = ran.is_ok();
            self.devices.push(gpu);
            ran
        };
        if let Err(error) = attempt() {
            self.faults.push(Fault::of_kernel(device, &error));
        }
    }
}

impl From<&Loaded> for Found {
    fn from(library: &Loaded) -> Self {
        let origin = match library.origin() {
            Origin::Override => "override",
            Origin::Process => "process",
            Origin::System => "system",
            Origin::KnownPlace => "known_place",
            _ => "other",
        };
        let path = library.path().map(|path| path.display().to_string());
        Self { path, origin, version: library.version(), how: library.origin().to_string() }
    }
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.version.map_or("version unknown".into(), cuda);
        write!(
            f,
            "{version}, {}, through {}",
            self.path.as_deref().unwrap_or("path unknown"),
            self.how
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let found = |library: &Option<Found>, absent: &str| {
            library.as_ref().map_or(absent.into(), Found::to_string)
        };
        writeln!(f, "Driver:        {}", found(&self.driver, "none"))?;
        if let Some(release) = &self.kernel_module_release {
            writeln!(f, "Kernel module: {release}")?;
        }
        writeln!(f, "Runtime:       {}", found(&self.runtime, "none (cuda-shim needs none)"))?;
        writeln!(f, "NVRTC:         {}", found(&self.nvrtc, "none (only compiling needs it)"))?;
        writeln!(f, "nvJitLink:     {}", found(&self.nvjitlink, "none (only linking needs it)"))?;
        for Gpu { ordinal, name, arch, memory_bytes, pci_bus_id, kernel_verified } in &self.devices
        {
            let (label, gib) =
                (format!("Device {ordinal}:"), *memory_bytes as f64 / f64::from(1 << 30));
            let outcome = match (kernel_verified, self.fake) {
                (true, false) => "a kernel ran, and its result was verified",
                (true, true) => "the CPU stood in for a kernel, with the right result",
                (false, _) => "the test kernel FAILED",
            };
            writeln!(f, "{label:<15}{name}, {arch}, {gib:.1} GiB, {pci_bus_id}: {outcome}")?;
        }
        self.faults.iter().try_for_each(|fault| write!(f, "\n{fault}"))?;
        writeln!(f, "\n{}", if self.ok { "CUDA works." } else { "CUDA is not in working order." })
    }
}
