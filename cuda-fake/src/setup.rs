//! Fixing the configuration.

use crate::config::{Config, SetupError};
use crate::driver::{DeviceState, Driver};
use crate::findings::say;
use crate::race::tracker::Tracker;
use crate::state::context::Context;
use crate::state::pool::Pool;

impl Driver {
    pub fn ensure_unconfigured(&self) -> std::result::Result<(), SetupError> {
        let why = "the fake is already set up; configure it once, before any driver call. For a \
            fake in each test, use cuda_fake::test in Rust, or cuda_shim_add_fake_test in CMake";
        if self.setup.is_some() { Err(SetupError(why.into())) } else { Ok(()) }
    }

    /// Configures the fake if it was loaded as a library. A failure is kept for `cuInit`.
    #[cold]
    pub fn configure_from_env(&mut self) {
        let config = Config::from_env().and_then(|mut config| {
            self.overrides.iter().try_for_each(|(key, value)| config.apply(key, value))?;
            Ok(config)
        });
        if let Err(why) = config.and_then(|config| self.configure(config)) {
            say!("{why}");
            self.setup = Some(Err(why));
        }
    }

    pub fn configure(&mut self, mut config: Config) -> std::result::Result<(), SetupError> {
        self.ensure_unconfigured()?;
        config.validate().map_err(SetupError)?;
        for path in &config.kernel_libraries {
            for (name, kernel) in crate::c_kernel::load_library(path)? {
                self.kernels.entry(name).or_insert(kernel);
            }
        }
        for device in 0..config.devices.len() {
            let primary = self.contexts.insert(Context::primary(device));
            let default_pool = self.pools.insert(Pool::default_of(device));
            let (current_pool, graph_pool) = (default_pool, Pool::default_of(device));
            self.devices.push(DeviceState { primary, default_pool, current_pool, graph_pool });
        }
        config.failures.append(&mut self.config.failures);
        self.queues.seed(config.seed);
        self.races =
            config.report_races.then(|| Tracker::new(config.run_when_idle.is_some()).into());
        self.config = config;
        self.setup = Some(Ok(()));
        crate::process::watch();
        Ok(())
    }
}
