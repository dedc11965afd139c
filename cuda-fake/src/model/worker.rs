//! The thread that runs callbacks, which must fire without any further call from the program.

use std::sync::PoisonError;

use cuda_sys::driver::CUresult;

use crate::call::Call;
use crate::driver::{self, Driver, Guard};
use crate::error::{Result, error};
use crate::state::work::{Callback, Work};
use crate::thread::{PROGRESS, RUNNING, Running, WORK};

impl Driver {
    pub fn start_worker(&mut self) -> Result {
        if self.worker.thread.is_none() {
            let thread = std::thread::Builder::new().name("cuda-fake".into()).spawn(run);
            self.worker.thread = Some(thread.map_err(|why| {
                error!(CUDA_ERROR_OPERATING_SYSTEM, "no thread for callbacks: {why}")
            })?);
        }
        Ok(())
    }
}

impl Call {
    /// Runs on this thread, as the real driver does, those of the user objects that the call let go.
    pub fn run_destructors(&mut self) {
        for destructor in Vec::from_iter(self.worker.destructors.1.try_iter()) {
            self.unlocked(|| {
                let from = RUNNING.replace(Running::Callback);
                Callback::Host(destructor).run(None);
                RUNNING.set(from);
            });
        }
    }
}

fn run() {
    RUNNING.set(Running::Driver);
    let mut driver = driver::lock();
    while !driver.shut_down {
        let state = &mut *driver;
        state.worker.goals.retain(|_, point| !state.queues.reached(*point));
        let goals: Vec<_> = driver.worker.goals.values().copied().collect();
        if let Ok(destructor) = driver.worker.destructors.1.try_recv() {
            driver.note_destructor();
            driver = call_back(driver, Callback::Host(destructor), None);
        } else if let Some(stream) = driver.pick(Some(&goals), |_| true) {
            let work = driver.start_work(stream);
            if let Work::Callback(callback) = work {
                let fault = driver.fault;
                driver = call_back(driver, callback, fault);
                driver.note_callback_ended(stream);
            } else {
                driver.execute(&work);
            }
            driver.finish_work(stream);
            PROGRESS.notify_all();
        } else if let Some(limit) = driver.patience().filter(|_| !goals.is_empty()) {
            driver = PROGRESS.wait_timeout(driver, limit).unwrap_or_else(PoisonError::into_inner).0;
        } else if let Some(idle) = driver.config.run_when_idle {
            let calls = driver.calls;
            let woken = PROGRESS.wait_timeout(driver, idle);
            let (guard, wait) = woken.unwrap_or_else(PoisonError::into_inner);
            driver = guard;
            while wait.timed_out() && driver.calls == calls && driver.step(None) {}
        } else {
            let awaited = if goals.is_empty() { &WORK } else { &PROGRESS };
            driver = awaited.wait(driver).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Runs the program's own code, without the lock.
fn call_back(mut driver: Guard, callback: Callback, fault: Option<CUresult>) -> Guard {
    driver.worker.in_callback = true;
    drop(driver);
    RUNNING.set(Running::Callback);
    callback.run(fault);
    RUNNING.set(Running::Driver);
    let mut driver = driver::lock();
    driver.worker.in_callback = false;
    driver
}
