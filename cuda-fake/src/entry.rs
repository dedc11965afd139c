//! What every entry point does around its model: the lock, the process's state, injected
//! failures, the log and the trace.

use cuda_sys::driver::*;

use crate::call::Call;
use crate::error::{Result, error};
use crate::findings::{MisuseKind, say};
use crate::state::hold::Hold;
use crate::thread::{PROGRESS, RUNNING, Running};
use crate::{names, process};

/// When a function can be called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// At any time, before `cuInit` too.
    Always,
    /// `cuInit`.
    Init,
    /// After `cuInit`, even after a fault.
    Query,
    /// After `cuInit`, until a fault.
    Work,
    /// Like `Query`, and it gives something up. It does so even when it returns an injected failure
    /// or the driver has shut down, since a caller that tried has not leaked.
    Release,
    /// Like `Release`, but returns the fault.
    Destroy,
}

impl Call {
    fn run(&mut self, since: u32, class: Class, from: Running, model: Model) -> Result {
        self.wait_while_held();
        self.calls += 1;
        self.number = self.calls;
        if self.setup.is_none() {
            self.configure_from_env();
        }
        if since > self.config.driver_version {
            let version = self.config.driver_version;
            let why =
                error!(CUDA_ERROR_NOT_FOUND, "it is from {since}, and the driver is {version}");
            return Err(why.misuse(MisuseKind::TooNew));
        }
        // The real driver answers `cuStreamQuery` in a forked child and in a callback.
        if class != Class::Always && !(self.initialised && self.name.starts_with("cuStreamQuery")) {
            if process::forked() {
                return Err(CUDA_ERROR_NOT_INITIALIZED.into());
            } else if from == Running::Callback {
                let why = error!(CUDA_ERROR_NOT_PERMITTED, "a callback may not call the driver");
                return Err(why.misuse(MisuseKind::NotPermitted));
            } else if class != Class::Init && !self.initialised {
                return Err(CUDA_ERROR_NOT_INITIALIZED.into());
            }
        }
        let refusal = match class {
            Class::Always => self.injected(),
            _ if self.shut_down => Some(CUDA_ERROR_DEINITIALIZED),
            Class::Work | Class::Destroy => self.injected().or(self.fault),
            _ => self.injected(),
        };
        let Some(code) = refusal else { return model(self) };
        self.is_refused = true;
        if matches!(class, Class::Release | Class::Destroy)
            && let Err(error) = model(self)
            // Once it has shut down, the real driver looks at no handle.
            && error.misuse.is_some()
            && !self.shut_down
        {
            return Err(error.with_code(code));
        }
        Err(code.into())
    }

    fn injected(&mut self) -> Option<CUresult> {
        let (name, mut code) = (self.name, None);
        self.config.failures.retain_mut(|failure| {
            failure.calls_left -= u64::from(failure.matches(name));
            if failure.calls_left == 0 {
                say!("failing {name} with {:?}, as asked", failure.code);
                code = Some(failure.code);
            }
            failure.calls_left != 0
        });
        code
    }

    /// Waits for as long as a test holds this call back.
    fn wait_while_held(&mut self) {
        let name = self.name;
        let applies = |hold: &&mut Hold| !hold.is_reached && names::names(&hold.function, name);
        let Some(hold) = self.holds.iter_mut().find(applies) else { return };
        hold.is_reached = true;
        let id = hold.id;
        PROGRESS.notify_all();
        while self.holds.iter().any(|hold| hold.id == id) {
            self.wait();
        }
    }
}

type Model<'a> = &'a mut dyn FnMut(&mut Call) -> Result;

pub fn enter(name: &'static str, since: u32, class: Class, model: Model) -> CUresult {
    let from = RUNNING.get();
    if from == Running::Kernel {
        say!("{name}: a kernel may not call the driver");
        return CUDA_ERROR_NOT_PERMITTED;
    }
    RUNNING.set(Running::Driver);
    let mut call = Call::begin(name);
    let status = match call.run(since, class, from, model) {
        Ok(()) => CUDA_SUCCESS,
        Err(error) => call.record(name, error),
    };
    if matches!(class, Class::Release | Class::Destroy) {
        call.run_destructors();
    }
    if call.config.print_calls {
        say!("{name} -> {status:?}");
    }
    drop(call);
    crate::trace::record(name, status);
    RUNNING.set(from);
    status
}
