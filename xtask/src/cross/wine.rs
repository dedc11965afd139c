//! Runs Windows programs under Wine, in a prefix of the project's own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::{Emulator, Platform};
use crate::tools;

const PROCESS_PRNG: &str = include_str!("wine_process_prng.c");
const HOST_COMPILER: &str = include_str!("wine_host_compiler.c");
/// What MinGW's C++ programs load.
const RUNTIME: [&str; 3] = ["libstdc++-6.dll", "libgcc_s_seh-1.dll", "libwinpthread-1.dll"];
/// Wine needs the page at 0x7ffe0000, and Debian's build does not reserve it. With random addresses
/// the heap lands there, and the program fails to start, about once in 5,000 times.
const LAUNCHER: [&str; 3] = ["setarch", "--addr-no-randomize", "wine"];

pub struct Wine {
    prefix: PathBuf,
}

impl Wine {
    pub fn start() -> Result<Self> {
        let (sh, gcc) = (Shell::new()?, Platform::Windows.tool("gcc"));
        let versions = [cmd!(sh, "wine --version"), cmd!(sh, "{gcc} --version")]
            .map(|it| it.quiet().ignore_stderr().read().context("this task needs Wine and MinGW"));
        let [wine, mingw] = versions;
        let key = [&wine?, &mingw?, PROCESS_PRNG, HOST_COMPILER];
        let prefix = tools::cached("wine", &key, fill)?;
        // Left to itself, the server would stop and start again between two programs. This fails if
        // one is running already.
        cmd!(sh, "wineserver --persistent")
            .envs(environment(&prefix))
            .quiet()
            .ignore_status()
            .run()?;
        let wine = Self { prefix };
        // The first program starts Wine's services, which keep its output open.
        wine.command(&sh, "wineboot".as_ref()).ignore_stdout().ignore_stderr().run()?;
        Ok(wine)
    }
}

fn fill(sh: &Shell, prefix: &Path) -> Result<()> {
    sh.create_dir(prefix)?;
    environment(prefix).into_iter().for_each(|(name, value)| sh.set_var(name, value));
    let boot = sh.cmd(LAUNCHER[0]).args(&LAUNCHER[1..]).args(["wineboot", "--init"]);
    boot.quiet().ignore_stdout().ignore_stderr().run()?;
    cmd!(sh, "wineserver --wait").quiet().run()?;

    let (gcc, system) = (Platform::Windows.tool("gcc"), prefix.join("drive_c/windows/system32"));
    cmd!(sh, "{gcc} -shared -xc - -o {system}/bcryptprimitives.dll -lbcrypt")
        .stdin(PROCESS_PRNG)
        .quiet()
        .run()?;
    let compiler = format!("-DCOMPILER={gcc:?}");
    cmd!(sh, "{gcc} -municode {compiler} -xc - -o {system}/cc.exe")
        .stdin(HOST_COMPILER)
        .quiet()
        .run()?;
    for name in RUNTIME {
        sh.copy_file(cmd!(sh, "{gcc} -print-file-name={name}").quiet().read()?, &system)?;
    }
    Ok(())
}

fn environment(prefix: &Path) -> Vec<(&'static str, OsString)> {
    vec![
        ("WINEPREFIX", prefix.into()),
        ("WINEDEBUG", "-all".into()),
        // No offer to download .NET or a browser, no menus, and no debugger after a crash.
        ("WINEDLLOVERRIDES", "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=".into()),
        // The locale decides how Wine spells the names of files.
        ("LC_ALL", "C.UTF-8".into()),
    ]
}

impl Emulator for Wine {
    fn launcher(&self) -> Vec<OsString> {
        LAUNCHER.map(OsString::from).into()
    }

    fn environment(&self) -> Vec<(&'static str, OsString)> {
        environment(&self.prefix)
    }

    fn compiler(&self) -> OsString {
        "cc.exe".into()
    }
}

impl Drop for Wine {
    fn drop(&mut self) {
        let mut stop = std::process::Command::new("wineserver");
        drop(stop.arg("--kill").envs(self.environment()).status());
    }
}
