//! What only the fake can show: call counts, failures on demand, other devices and older drivers.

#[path = "../runner/allocations.rs"]
mod allocations;
#[path = "../behaviour/fixture.rs"]
mod fixture;
#[path = "../runner/mod.rs"]
mod runner;

mod batch_steps;
mod batches;
mod budgets;
mod kernels;
mod limited;
mod order;
mod own_fake;
mod releases;
mod stream_ordered;
mod two_devices;
mod virtual_memory;

/// Runs `test` in its own process, on a fake that `change` has set up.
fn on_fake(
    change: impl FnOnce(&mut cuda_fake::Config),
    test: impl FnOnce() -> cuda_shim::Result<()>,
) {
    let mut config = cuda_fake::Config::default();
    change(&mut config);
    runner::Process { fake: Some(config), ..Default::default() }.run(test);
}

/// [`on_default_fake`] for a test that leaves a driver object behind on purpose.
fn leaking_on_fake(test: impl FnOnce(&fixture::Gpu) -> cuda_shim::Result<()>) {
    let process =
        runner::Process { fake: Some(Default::default()), leaks: true, ..Default::default() };
    process.run(|| test(&fixture::Gpu::new()?));
}

/// [`on_fake`] as it comes, with the usual objects.
fn on_default_fake(test: impl FnOnce(&fixture::Gpu) -> cuda_shim::Result<()>) {
    on_fake(|_| (), || test(&fixture::Gpu::new()?));
}
