//! Runs aarch64 programs under QEMU, with no help from the kernel's binfmt_misc.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Emulator, Platform};
use crate::tools;

const EXEC: &str = include_str!("qemu_exec.c");
/// The static one, because the variables that tests set for the guest's loader would reach its own.
const QEMU: &str = "/usr/bin/qemu-aarch64-static";
/// The guest finds a file here before it looks in the real root.
const ROOT: &str = "/usr/aarch64-linux-gnu";

pub struct Qemu {
    preloaded: PathBuf,
}

impl Qemu {
    pub fn new() -> Result<Self> {
        let folder = tools::cached("qemu", &[EXEC, QEMU, ROOT], |sh, folder| {
            sh.create_dir(folder)?;
            let gcc = Platform::Aarch64.tool("gcc");
            let places = [format!("-DQEMU={QEMU:?}"), format!("-DROOT={ROOT:?}")];
            cmd!(sh, "{gcc} -shared -fPIC -O2 {places...} -xc - -o {folder}/exec.so")
                .stdin(EXEC)
                .quiet()
                .run()
                .context("this task needs a cross compiler for aarch64")
        })?;
        Ok(Self { preloaded: folder.join("exec.so") })
    }
}

impl Emulator for Qemu {
    fn launcher(&self) -> Vec<OsString> {
        let preload = format!("LD_PRELOAD={}", self.preloaded.display());
        [QEMU, "-L", ROOT, "-E", &preload].map(OsString::from).into()
    }

    fn environment(&self) -> Vec<(&'static str, OsString)> {
        Vec::new()
    }

    fn compiler(&self) -> OsString {
        Platform::Aarch64.tool("gcc").into()
    }
}
