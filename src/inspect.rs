//! `cushim inspect`: the device code in a file, and whether it runs on a GPU.

mod report;
mod verdict;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use cuda_shim::Device;
use cuda_shim::image::{self, Image, Target};

use report::Report;
use verdict::{Gpu, Outcome};

const EXIT_STATUS: &str = "Exit status: 0 it runs, 1 it does not, \
                           2 the file can't be read or holds no device code, 3 no verdict.";
const UNREADABLE: u8 = 2;

#[derive(clap::Args)]
#[command(after_help = EXIT_STATUS)]
pub struct Args {
    /// PTX, a cubin, a fatbin, an executable, an object, or a shared or static library.
    file: PathBuf,
    /// Judge for this GPU, such as sm_90 or 9.0, and not for those of this machine.
    #[arg(long, value_parser = capability)]
    arch: Option<(u32, u32)>,
    /// Print JSON.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> ExitCode {
    let file = args.file.display();
    let (text, status) = match inspect(args) {
        Ok(report) => {
            let status = match report.verdict {
                Outcome::Runs => 0,
                Outcome::DoesNotRun => 1,
                Outcome::Unknown => 3,
            };
            (if args.json { json(&report) } else { report.to_string() }, status)
        }
        Err(error) => {
            eprintln!("cushim: {file}: {error}");
            let report =
                serde_json::json!({ "file": file.to_string(), "error": error.to_string() });
            (if args.json { json(&report) } else { String::new() }, UNREADABLE)
        }
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            eprintln!("cushim: can't write the report: {error}");
            ExitCode::from(UNREADABLE)
        }
        _ => ExitCode::from(status),
    }
}

fn json(report: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(report).expect("a report has only strings for keys") + "\n"
}

fn inspect(args: &Args) -> Result<Report> {
    let bytes = read(&args.file)?;
    let images = image::embedded(&bytes)?;
    ensure!(
        !images.is_empty(),
        "the file holds no device code from nvcc; \
         its kernels may be in a library that it loads, or in images that it keeps as data"
    );
    let gpus = match args.arch {
        Some(capability) => Ok(vec![Gpu { name: None, capability, driver_version: None }]),
        None => local_gpus(),
    };
    Ok(Report::new(&args.file, &images, gpus))
}

/// Reads the file, but of a bare image only enough to tell that it is too large.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    (&mut file).take(4).read_to_end(&mut bytes)?;
    if bytes == b"\x7fELF" || bytes == b"!<ar" {
        file.read_to_end(&mut bytes)?;
    } else {
        file.take(Image::MAX_SIZE as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn local_gpus() -> Result<Vec<Gpu>> {
    // The alternate form leaves out our own file and line, which mean nothing to the user.
    let devices = Device::all().map_err(|error| anyhow!("{error:#}"))?;
    ensure!(!devices.is_empty(), "the driver lists no device");
    let driver_version = Some(cuda_shim::driver_version()?);
    let gpu = |(index, device): (usize, Device)| {
        let name = Some(format!("device {index} ({})", device.name()?));
        Ok(Gpu { name, capability: device.compute_capability()?, driver_version })
    };
    devices.into_iter().enumerate().map(gpu).collect()
}

/// Reads a compute capability as nvcc, CMake or nvidia-smi spells it.
fn capability(text: &str) -> Result<(u32, u32), String> {
    let name = text.trim().to_ascii_lowercase();
    let number = name.strip_prefix("sm").unwrap_or(&name);
    let digits = match number.split_once('.') {
        Some((major, minor)) if minor.trim_end_matches(['a', 'f']).len() == 1 => {
            format!("{major}{minor}")
        }
        _ => number.to_owned(),
    };
    let target = name.parse().or_else(|_| format!("sm_{digits}").parse());
    // No GPU that CUDA 12 drives is below 3.0, so "12" is a major version with no minor one.
    let capability = target.ok().map(Target::compute_capability).filter(|&(major, _)| major >= 3);
    capability.ok_or_else(|| "write a compute capability like sm_90, sm_120 or 9.0".to_owned())
}
