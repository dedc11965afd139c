//! The machine that the fake presents, and reading it from the environment.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use cuda_sys::driver::{CUDA_ERROR_UNKNOWN, CUresult};

use crate::names;
use crate::system::files::HAS_DESCRIPTORS;

/// Why the fake could not be set up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetupError(pub(crate) String);

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SetupError {}

/// The driver and devices to present. Start from [`Config::default`] or [`Config::from_env`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The devices, at most 64. With none, `cuInit` returns `CUDA_ERROR_NO_DEVICE`.
    pub devices: Vec<DeviceConfig>,
    /// As `cuDriverGetVersion` gives it: 12080 is 12.8. Newer symbols are absent.
    pub driver_version: u32,
    /// Chooses the order in which independent work runs.
    pub seed: u64,
    /// Shared objects that export `cuda_fake_kernels`.
    pub(crate) kernel_libraries: Vec<PathBuf>,
    /// Lets a kernel with no host function do nothing, and lists such kernels at exit.
    pub allow_missing_kernels: bool,
    /// Reports accesses that no wait orders as misuses, whichever of them ran first.
    pub report_races: bool,
    pub(crate) failures: Vec<Failure>,
    /// Prints every call and its status to standard error.
    pub print_calls: bool,
    /// The exit status of a process that ends with a leak or a misuse. `None` leaves it alone.
    pub exit_code: Option<u8>,
    /// Runs queued work once no call has been made for this long, for programs that spin on
    /// mapped memory. With `None`, only a call or a pending callback makes work run.
    pub run_when_idle: Option<Duration>,
}

/// One device. The default resembles an H100.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceConfig {
    /// What `cuDeviceGetName` gives.
    pub name: String,
    /// Major and minor.
    pub compute_capability: (u32, u32),
    /// In bytes. The host pays only for what is written.
    pub memory: usize,
    /// Whether it has stream-ordered allocation.
    pub pools: bool,
    /// Whether memory can be created and mapped into reserved addresses.
    pub virtual_memory: bool,
    /// Whether it can export such memory, and pools, by file descriptor. Windows has none.
    pub sharing: bool,
    /// Whether its streams can write and wait for values of 64 bits, and wait with NOR.
    pub wide_stream_values: bool,
    /// Whether it has managed memory.
    pub managed_memory: bool,
    /// Whether it reports that the host may touch managed memory while kernels run, and can prefetch.
    pub concurrent_managed_access: bool,
    /// Whether it can reach the other devices that have this set.
    pub peer_access: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            devices: vec![DeviceConfig::default()],
            driver_version: 13000,
            seed: 0,
            kernel_libraries: Vec::new(),
            allow_missing_kernels: false,
            report_races: false,
            failures: Vec::new(),
            print_calls: false,
            exit_code: None,
            run_when_idle: None,
        }
    }
}

impl DeviceConfig {
    pub(crate) fn has_concurrent_access(&self) -> bool {
        self.managed_memory && self.concurrent_managed_access
    }
}

impl Default for DeviceConfig {
    fn default() -> Self {
        Self {
            name: "cuda-fake (not a GPU)".into(),
            compute_capability: (9, 0),
            memory: 80 << 30,
            pools: true,
            virtual_memory: true,
            sharing: HAS_DESCRIPTORS,
            wide_stream_values: true,
            managed_memory: true,
            concurrent_managed_access: true,
            peer_access: true,
        }
    }
}

type Parsed<T> = Result<T, String>;

impl Config {
    /// The default, changed by the `CUDA_FAKE_*` variables. An empty variable counts as unset.
    ///
    /// # Errors
    /// If a value is bad, or a variable with that prefix is not one of the fake's.
    pub fn from_env() -> Result<Self, SetupError> {
        let mut config = Self::default();
        for (name, value) in env::vars_os() {
            let name = name.to_string_lossy();
            let Some(key) = name.strip_prefix("CUDA_FAKE_").filter(|_| !value.is_empty()) else {
                continue;
            };
            // It names libraries to load, so a privileged process must not take it.
            if key == "KERNELS" && cuda_sys::internal::trusted_variable(&name).is_none() {
                continue;
            }
            let text = value.to_str().ok_or_else(|| SetupError(format!("{name} is not UTF-8")))?;
            config.apply(key, text)?;
        }
        Ok(config)
    }

    /// Applies the variable `CUDA_FAKE_{key}`.
    pub(crate) fn apply(&mut self, key: &str, text: &str) -> Result<(), SetupError> {
        let outcome = self.set(key, text).and_then(|()| self.validate());
        outcome.map_err(|why| SetupError(format!("CUDA_FAKE_{key}={text}: {why}")))
    }

    fn set(&mut self, key: &str, text: &str) -> Parsed<()> {
        match key {
            "SEED" => self.seed = number(text)?,
            "DEVICES" => self.devices = devices(text)?,
            "DRIVER_VERSION" => self.driver_version = number(text)?,
            "KERNELS" => self.kernel_libraries = env::split_paths(text).collect(),
            "ALLOW_MISSING_KERNELS" => self.allow_missing_kernels = switch(text)?,
            "RACES" => self.report_races = switch(text)?,
            "FAIL" => self.failures = text.split(',').map(failure).collect::<Parsed<_>>()?,
            "TRACE" => self.print_calls = switch(text)?,
            "EXIT_CODE" => self.exit_code = Some(number(text)?).filter(|code| *code != 0),
            "IDLE_MS" => self.run_when_idle = Some(Duration::from_millis(number(text)?)),
            // These are read by `Test`.
            "TEST_IN_PROCESS" => _ = switch(text)?,
            "TEST_CALL" | "TEST_REPORT" => {}
            _ => {
                return Err("there is no such setting; after CUDA_FAKE_ comes SEED, DEVICES, \
                    DRIVER_VERSION, KERNELS, ALLOW_MISSING_KERNELS, RACES, FAIL, TRACE, \
                    EXIT_CODE, IDLE_MS or TEST_IN_PROCESS"
                    .into());
            }
        }
        Ok(())
    }

    pub(crate) fn validate(&self) -> Parsed<()> {
        let version = self.driver_version;
        if !(1000..100_000).contains(&version) || !version.is_multiple_of(10) {
            return Err(format!("{version} is not a driver version; write 12.8 as 12080"));
        }
        if self.run_when_idle == Some(Duration::ZERO) {
            return Err("the idle time is 0; give at least a millisecond".into());
        }
        if !HAS_DESCRIPTORS && self.devices.iter().any(|device| device.sharing) {
            return Err("sharing needs file descriptors, which this system lacks".into());
        }
        device_count(self.devices.len())?;
        self.devices.iter().try_for_each(|device| match device.compute_capability {
            (1..100, 0..10) => Ok(()),
            (major, minor) => Err(format!("{major}.{minor} is not a compute capability")),
        })
    }
}

fn device_count(count: usize) -> Parsed<usize> {
    if count > 64 {
        Err(format!("{count} devices are too many; the most is 64"))
    } else {
        Ok(count)
    }
}

fn number<T: std::str::FromStr<Err: fmt::Display>>(text: &str) -> Parsed<T> {
    text.parse().map_err(|why| format!("{text:?} is not a number that fits here ({why})"))
}

fn switch(text: &str) -> Parsed<bool> {
    match text {
        "0" | "1" => Ok(text == "1"),
        _ => Err(format!("{text:?} is neither 0 nor 1")),
    }
}

fn bytes(text: &str) -> Parsed<usize> {
    let units = [("KiB", 10), ("MiB", 20), ("GiB", 30)];
    let unit = units.iter().find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, *shift)));
    let (digits, shift) = unit.unwrap_or((text, 0));
    let count: usize = number(digits).map_err(|why| why + "; the units are KiB, MiB and GiB")?;
    count.checked_mul(1 << shift).ok_or_else(|| format!("{text} is too large"))
}

/// A count, or descriptions such as `cc=8.6,memory=4GiB;pools=0`.
fn devices(text: &str) -> Parsed<Vec<DeviceConfig>> {
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(vec![DeviceConfig::default(); device_count(number(text)?)?]);
    }
    text.split(';').map(device).collect()
}

fn device(text: &str) -> Parsed<DeviceConfig> {
    let mut device = DeviceConfig::default();
    for field in text.split(',').filter(|field| *field != "default") {
        match field.split_once('=') {
            Some(("name", name)) => device.name = name.into(),
            Some(("cc", value)) => {
                let (major, minor) = value.split_once('.').ok_or("write cc as in cc=8.6")?;
                device.compute_capability = (number(major)?, number(minor)?);
            }
            Some(("memory", value)) => device.memory = bytes(value)?,
            Some(("pools", value)) => device.pools = switch(value)?,
            Some(("virtual_memory", value)) => device.virtual_memory = switch(value)?,
            Some(("sharing", value)) => device.sharing = switch(value)?,
            Some(("wide_stream_values", value)) => device.wide_stream_values = switch(value)?,
            Some(("managed_memory", value)) => device.managed_memory = switch(value)?,
            Some(("concurrent_managed_access", value)) => {
                device.concurrent_managed_access = switch(value)?
            }
            Some(("peer_access", value)) => device.peer_access = switch(value)?,
            _ => {
                return Err(format!(
                    "{field:?} is not a count, \"default\", or one of name=, cc=, memory=, \
                     pools=, virtual_memory=, sharing=, wide_stream_values=, managed_memory=, \
                     concurrent_managed_access= and peer_access="
                ));
            }
        }
    }
    Ok(device)
}

/// A call that is to fail.
#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub function: String,
    pub calls_left: u64,
    pub code: CUresult,
}

impl Failure {
    pub fn new(function: &str, n: u64, code: CUresult) -> Parsed<Self> {
        let failure = Self { function: function.into(), calls_left: n, code };
        names::require_function(function)?;
        if n == 0 {
            Err("calls are counted from 1, not 0".into())
        } else if code.0 == 0 {
            Err("the status 0 is success, not a failure".into())
        } else {
            Ok(failure)
        }
    }

    pub fn matches(&self, symbol: &str) -> bool {
        names::names(&self.function, symbol)
    }
}

/// `function:N` or `function:N:code`.
fn failure(text: &str) -> Parsed<Failure> {
    let (function, n, code) = match text.split(':').collect::<Vec<_>>()[..] {
        [function, n] => (function, n, CUDA_ERROR_UNKNOWN),
        [function, n, code] => {
            let named = (0..1000).map(CUresult).find(|status| status.name() == Some(code));
            let numbered = || number(code).map(CUresult).map_err(|why| why + ", or a status name");
            (function, n, named.map_or_else(numbered, Ok)?)
        }
        _ => return Err(format!("{text:?} is not function:N or function:N:code")),
    };
    Failure::new(function, number(n)?, code)
}
