//! The project's own kernels, for a GPU and for the fake.

use cuda_shim::{Context, Module};

/// The source of `kernels/kernels.ptx`.
pub const PTX: &str = include_str!("../kernels/kernels.ptx");

/// Loads [`PTX`].
pub fn load(context: &Context) -> cuda_shim::Result<Module> {
    // SAFETY: it is valid PTX.
    unsafe { Module::load(context, PTX) }
}

/// Makes the fake this process's driver, with a host kernel for each kernel in [`PTX`].
pub fn install_fake(config: cuda_fake::Config) -> anyhow::Result<()> {
    cuda_fake::install(config)?;
    register_host_kernels();
    Ok(())
}

/// Gives the fake a host kernel for each kernel in [`PTX`].
pub fn register_host_kernels() {
    unsafe extern "C" {
        static cuda_fake_kernels: cuda_fake::CKernel;
    }
    // SAFETY: `kernels/host_kernels.c` defines the table, and ends it with a null name.
    unsafe { cuda_fake::register_c_kernels(&raw const cuda_fake_kernels) };
}
